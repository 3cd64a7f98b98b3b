//! What a trusted proxy says of its client. From any other address, the same headers mean nothing.

use std::net::IpAddr;

use axum::http::{HeaderMap, HeaderName, StatusCode};
use ipnet::IpNet;

use super::Credential;
use crate::http::principal::domain_group;
use crate::http::problem::{Problem, problem};

#[derive(Clone, Default)]
pub struct ProxyConfig {
    pub trusted: Vec<IpNet>,
    pub user_header: Option<HeaderName>,
    pub groups_header: Option<HeaderName>,
}

impl ProxyConfig {
    /// Each proxy appends its own client, so the list is believed from its end, as far as the first stranger.
    pub(super) fn client(&self, headers: &HeaderMap, peer: IpAddr) -> IpAddr {
        let lines = headers.get_all("x-forwarded-for").into_iter().rev();
        let hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
        let mut hops = hops.map(|hop| str::from_utf8(hop).ok()?.trim().parse::<IpAddr>().ok());
        let mut client = peer;
        while self.trusts(client)
            && let Some(hop) = hops.next().flatten()
        {
            client = hop.to_canonical();
        }
        client
    }

    pub(super) fn person(&self, headers: &HeaderMap, peer: IpAddr) -> Result<Option<Credential>, Problem> {
        let values = |name: &Option<HeaderName>| {
            let all = name.iter().filter(|_| self.trusts(peer)).flat_map(|name| headers.get_all(name));
            all.map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_owned()).collect::<Vec<_>>()
        };
        let (users, groups) = (values(&self.user_header), values(&self.groups_header));
        match &users[..] {
            [] => Ok(None),
            [name] if name.is_empty() => Ok(None),
            [name] => {
                let groups = groups.iter().flat_map(|line| line.split(',')).map(|group| group.trim().to_owned());
                let domain = name.rsplit_once('@').map(|(_, domain)| domain_group(domain));
                Ok(Some(Credential::Person(name.clone(), groups.chain(domain).collect(), None)))
            }
            _ => Err(problem(StatusCode::FORBIDDEN, "the proxy named two users; it must replace the client's header")),
        }
    }

    fn trusts(&self, address: IpAddr) -> bool {
        self.trusted.iter().any(|range| range.contains(&address))
    }
}
