//! Who may read the map, and who may report to it.

use std::net::IpAddr;
use std::time::Duration;

use axum::http::header::{AUTHORIZATION, COOKIE, FORWARDED, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use super::Config;
use super::principal::{Principal, Role, Via};
use super::problem::problem;
use super::refusals::Reason;
use crate::graph::Scope;
use crate::schema::Problem;

pub(super) const COOKIE_NAME: &str = "heddle_session";
pub(super) const SESSION_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Debug, PartialEq)]
pub(super) struct Caller {
    pub role: Role,
    pub logged_in: bool,
}

impl Caller {
    pub fn principal(self, address: IpAddr) -> Principal {
        let (name, via) = if self.logged_in { ("api-token", Via::Token) } else { ("anonymous", Via::Anonymous) };
        Principal { name: name.into(), role: self.role, scope: Scope::EVERYTHING, via, address }
    }
}

/// Only a token's hash is kept. Hashes compare in constant time, whatever the tokens' lengths.
struct Secret(blake3::Hash);

impl Secret {
    fn new(token: &str) -> Self {
        Self(blake3::hash(token.as_bytes()))
    }

    fn is(&self, token: &str) -> bool {
        same(&self.0, &Self::new(token).0)
    }

    fn sign(&self, expiry: &str) -> blake3::Hash {
        blake3::keyed_hash(self.0.as_bytes(), expiry.as_bytes())
    }

    fn signed(&self, session: &str, now_ms: i64) -> bool {
        session.split_once('.').is_some_and(|(expiry, signature)| {
            expiry.parse().is_ok_and(|expiry: i64| now_ms < expiry)
                && blake3::Hash::from_hex(signature).is_ok_and(|signature| same(&signature, &self.sign(expiry)))
        })
    }
}

fn same(a: &blake3::Hash, b: &blake3::Hash) -> bool {
    a.as_bytes().ct_eq(b.as_bytes()).into()
}

pub(super) struct Access {
    probe: Option<Secret>,
    api: Option<Secret>,
    anonymous: Option<Role>,
    /// The names under which callers without a token are served; any, if absent.
    hosts: Option<Vec<String>>,
}

impl Access {
    pub fn new(config: &Config) -> Self {
        let open = config.on_loopback() && config.api_token.is_none();
        Self {
            probe: config.probe_token.as_deref().map(Secret::new),
            api: config.api_token.as_deref().map(Secret::new),
            anonymous: config.anonymous.or(open.then_some(Role::Viewer)),
            hosts: (config.on_loopback() || !config.allowed_hosts.is_empty()).then(|| config.allowed_hosts.clone()),
        }
    }

    pub fn has_api_token(&self) -> bool {
        self.api.is_some()
    }

    pub fn caller(&self, headers: &HeaderMap, now_ms: i64) -> Result<Caller, Problem> {
        if let Some(api) = &self.api {
            let admin = Ok(Caller { role: Role::Admin, logged_in: true });
            match bearer(headers) {
                Some(token) if api.is(token) => return admin,
                // A cookie still counts, as a proxy in front may add a bearer token of its own.
                _ if sessions(headers).any(|session| api.signed(session, now_ms)) => return admin,
                Some(_) => return Err(wrong_token()),
                None => {}
            }
        }
        self.anonymous(headers)
    }

    pub fn anonymous(&self, headers: &HeaderMap) -> Result<Caller, Problem> {
        let Some(role) = self.anonymous else {
            let detail =
                "this app needs its API token: log in, give --api-token, or send `Authorization: Bearer TOKEN`";
            return Err(problem(StatusCode::UNAUTHORIZED, detail));
        };
        if self.hosts.as_ref().is_some_and(|allowed| !names_us(headers, allowed)) {
            let detail = "without a token, this app answers only to localhost and IP addresses, so that no website can \
                          read it through a name of its own; start it with --allow-host NAME to add the name you used";
            return Err(problem(StatusCode::FORBIDDEN, detail));
        }
        Ok(Caller { role, logged_in: false })
    }

    /// A session for the holder of the API token. It needs no storage, and ends when the token changes.
    pub fn log_in(&self, token: &str, now_ms: i64) -> Result<String, Problem> {
        match &self.api {
            Some(api) if api.is(token.trim()) => {
                let expiry = (now_ms + SESSION_LIFE.as_millis() as i64).to_string();
                Ok(format!("{expiry}.{}", api.sign(&expiry)))
            }
            Some(_) => Err(wrong_token()),
            None => Err(problem(StatusCode::UNAUTHORIZED, "this app has no API token, so there is no need to log in")),
        }
    }

    pub fn admit_probe(&self, headers: &HeaderMap, peer: IpAddr) -> Result<(), Reason> {
        match (&self.probe, bearer(headers)) {
            (Some(probe), Some(token)) if probe.is(token) => Ok(()),
            (Some(_), Some(_)) => Err(Reason::WrongToken),
            (Some(_), None) => Err(Reason::NoToken),
            (None, _) => {
                // Any web page can open a WebSocket to loopback, and a local proxy makes every sender look local.
                let relayed = [ORIGIN.as_str(), FORWARDED.as_str(), "x-forwarded-for", "x-real-ip"];
                let local = peer.is_loopback() && !relayed.iter().any(|name| headers.contains_key(*name));
                if local { Ok(()) } else { Err(Reason::NotLocal) }
            }
        }
    }
}

fn wrong_token() -> Problem {
    problem(
        StatusCode::UNAUTHORIZED,
        "that is not this app's API token; use its --api-token, or the link that it printed",
    )
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn sessions(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    // Split as bytes, since another site's cookie on the same host need not be ASCII.
    let cookies = headers.get_all(COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='))
}

/// Whether the Host header is one that no stranger's DNS can point here.
fn names_us(headers: &HeaderMap, allowed: &[String]) -> bool {
    let Some(header) = headers.get(HOST) else { return true };
    let Ok(authority) = Authority::try_from(header.as_bytes()) else { return false };
    let host = authority.host().trim_end_matches('.').to_ascii_lowercase();
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || host == "localhost"
        || host.ends_with(".localhost")
        || allowed.iter().any(|name| name.eq_ignore_ascii_case(&host))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.as_bytes().try_into().unwrap())).collect()
    }

    fn role(config: &Config, pairs: &[(&'static str, &str)]) -> Result<Role, u16> {
        Access::new(config).caller(&headers(pairs), 0).map(|caller| caller.role).map_err(|problem| problem.status)
    }

    #[test]
    fn loopback_is_open_only_under_its_own_names() {
        let config = Config { allowed_hosts: vec!["map.test".into()], ..Config::example("127.0.0.1:1") };
        for host in ["localhost:4040", "127.0.0.1", "[::1]:80", "MAP.test:8080"] {
            assert_eq!(role(&config, &[("host", host)]), Ok(Role::Viewer), "{host}");
        }
        for host in ["other.test", "localhost.other.test", "127.0.0.1.other.test", ""] {
            assert_eq!(role(&config, &[("host", host)]), Err(403), "{host}");
        }
    }

    #[test]
    fn a_token_closes_the_app_unless_anonymous_opens_it() {
        let mut config = Config { api_token: Some("a".into()), ..Config::example("127.0.0.1:1") };
        assert_eq!(role(&config, &[]), Err(401));
        assert_eq!(role(&config, &[("authorization", "bearer a"), ("host", "other.test")]), Ok(Role::Admin));
        config.anonymous = Some(Role::Viewer);
        assert_eq!(role(&config, &[]), Ok(Role::Viewer));
        assert_eq!(role(&config, &[("authorization", "Bearer b")]), Err(401));
        assert_eq!(role(&Config::example("0.0.0.0:1"), &[]), Err(401));
    }

    #[test]
    fn a_session_ends_with_its_time_or_its_token() {
        let access = |token: &str| Access::new(&Config { api_token: Some(token.into()), ..Config::example("[::]:1") });
        let session = access("a").log_in("a", 0).unwrap();
        let cookie = |session: &str| headers(&[("cookie", &format!("other=é; {COOKIE_NAME}={session}"))]);
        assert!(access("a").caller(&cookie(&session), 1).is_ok());
        assert!(access("a").caller(&cookie(&session), SESSION_LIFE.as_millis() as i64).is_err());
        assert!(access("a").caller(&cookie(&format!("9{session}")), 1).is_err());
        assert!(access("b").caller(&cookie(&session), 1).is_err());
    }

    #[test]
    fn without_a_probe_token_only_a_local_program_reports() {
        let access = Access::new(&Config::example("127.0.0.1:1"));
        let admit = |pairs, peer: &str| access.admit_probe(&headers(pairs), peer.parse().unwrap());
        assert_eq!(admit(&[], "::1"), Ok(()));
        assert_eq!(admit(&[], "192.0.2.1"), Err(Reason::NotLocal));
        assert_eq!(admit(&[("origin", "https://other.test")], "127.0.0.1"), Err(Reason::NotLocal));
        assert_eq!(admit(&[("x-forwarded-for", "192.0.2.1")], "127.0.0.1"), Err(Reason::NotLocal));
    }
}
