//! Who a caller is: by a token, a session cookie, or the word of a trusted proxy.

mod attempts;
mod browser;
mod cookies;
mod ended;
mod keys;
pub(crate) mod logouts;
pub(crate) mod oidc;
mod proxy;
mod reporters;
mod review;
mod sessions;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arc_swap::ArcSwap;
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use url::Url;

pub(crate) use crate::auth::logouts::CookieId;
pub(crate) use browser::browser_key;
pub(crate) use cookies::{CookieKind, SESSION, Signer};
pub use keys::check_access_file;
pub use proxy::ProxyConfig;
pub use review::ReviewConfig;

use heddle_graph::Scope;

use crate::http::Config;
use crate::http::principal::{Grant, Principal, Role, Via};
use crate::http::problem::{Problem, problem};
use attempts::{Attempts, LoginKind};
use keys::{Keys, Sources, digest};

/// What a caller showed. Rights are looked up from it anew each time, so a change to them holds at once.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Credential {
    Nothing,
    Token(blake3::Hash, Option<CookieId>),
    /// A name and groups: in a session from the OIDC provider, or without one, from the proxy.
    Person(String, Vec<String>, Option<CookieId>),
}

impl Credential {
    pub fn cookie_id(&self) -> Option<CookieId> {
        match self {
            Self::Nothing => None,
            Self::Token(_, cookie_id) | Self::Person(_, _, cookie_id) => *cookie_id,
        }
    }
}

pub(crate) struct Access {
    sources: Sources,
    keys: ArcSwap<Keys>,
    pub signer: Signer,
    /// What this app sets for a token's session.
    pub cookie: CookieKind,
    ended: ended::Ended,
    /// False while a replica has yet to read the others' logouts.
    knows_logouts: AtomicBool,
    /// The hashes of tokens that end with this process, and of the lasting ones that they stand for.
    aliases: HashMap<blake3::Hash, blake3::Hash>,
    attempts: Attempts,
    proxy: ProxyConfig,
    reviewer: Option<review::Reviewer>,
    anonymous: Option<Role>,
    /// The names under which callers without a token are served; any, if absent.
    hosts: Option<Vec<String>>,
    public_url: Option<Url>,
    serves_tls: bool,
}

impl Access {
    pub fn new(config: &Config, session_key: &str) -> anyhow::Result<Self> {
        let (sources, ended) = (Sources::of(config), ended::Ended::open(config));
        let public_url = config.public_url.as_ref().map(|url| url.route(""));
        let public_host = public_url.as_ref().and_then(Url::host_str).map(str::to_owned);
        let hosts = config.allowed_hosts.iter().cloned().chain(public_host).collect::<Vec<_>>();
        Ok(Self {
            keys: ArcSwap::from_pointee(sources.read()?),
            sources,
            signer: Signer::new(&digest(&format!("{session_key}{}", ended.key))),
            cookie: SESSION,
            ended,
            knows_logouts: AtomicBool::new(config.replica.is_none()),
            aliases: HashMap::new(),
            attempts: Attempts::default(),
            proxy: config.proxy.clone(),
            reviewer: config.review.clone().map(review::Reviewer::new).transpose()?,
            anonymous: config.anonymous,
            hosts: (config.on_loopback() || !hosts.is_empty()).then_some(hosts),
            public_url,
            serves_tls: config.tls.is_some(),
        })
    }

    /// Reads the token files again, and says whether anything changed. After an error, the last keys still hold.
    pub fn reload(&self) -> anyhow::Result<bool> {
        let keys = Arc::new(self.sources.read()?);
        Ok(self.keys.swap(keys.clone()) != keys)
    }

    /// Lets `alias` do for `token` as a bearer token. It opens no session.
    pub fn add_alias(&mut self, alias: &str, token: &str) {
        self.aliases.insert(digest(alias), digest(token));
    }

    fn hash_of(&self, bearer: &str) -> blake3::Hash {
        let hash = digest(bearer);
        self.aliases.get(&hash).copied().unwrap_or(hash)
    }

    pub fn has_tokens(&self) -> bool {
        !self.keys.load().tokens.is_empty()
    }

    pub fn caller(&self, headers: &HeaderMap, peer: IpAddr, now_ms: i64) -> Result<Principal, Problem> {
        let address = self.address(headers, peer);
        let admit = |proof| self.principal(proof, address, now_ms);
        let token = bearer(headers);
        // A barred address gets the same answer for a right guess as for a wrong one.
        let allowed = token.filter(|token| self.attempts.right(LoginKind::People, address, token, now_ms).is_ok());
        if let Some(principal) = allowed.and_then(|token| admit(Credential::Token(self.hash_of(token), None))) {
            return Ok(principal);
        }
        // These count beside an unknown token, as a proxy in front may add a bearer token of its own.
        let session = self.sessions(headers, address, now_ms).find_map(admit);
        if session.is_some() {
            self.check_logouts_known()?;
        }
        let proxied = if session.is_some() { None } else { self.proxy.person(headers, peer)? };
        let known = session.is_some() || proxied.is_some() || !self.has_tokens();
        if let Some(token) = token {
            // Counted all the same, or a viewer could guess at an admin's token without limit.
            let counted = self.attempts.wrong(LoginKind::People, address, token, now_ms);
            if !known {
                return Err(counted.err().unwrap_or_else(wrong_token));
            }
        }
        match (session, proxied) {
            (Some(principal), _) => Ok(principal),
            (_, Some(person)) => admit(person).ok_or_else(no_role),
            _ => self.anonymous(headers, address),
        }
    }

    fn anonymous(&self, headers: &HeaderMap, address: IpAddr) -> Result<Principal, Problem> {
        let Some(principal) = self.principal(Credential::Nothing, address, 0) else {
            let detail = "this app needs an API token: log in, give --api-token or --api-token-file, or send \
                          `Authorization: Bearer TOKEN`";
            return Err(problem(StatusCode::UNAUTHORIZED, detail));
        };
        if self.hosts.as_ref().is_some_and(|allowed| !browser::names_us(headers, allowed)) {
            let detail = "without a token, this app answers only to localhost and IP addresses, so that no website can \
                          read it through a name of its own; start it with --allow-host NAME to add the name you used";
            return Err(problem(StatusCode::FORBIDDEN, detail));
        }
        Ok(principal)
    }

    /// Whether the caller would still get the rights that they were given.
    pub fn still_holds(&self, principal: &Principal, now_ms: i64) -> bool {
        let now = self.principal(principal.proof.clone(), principal.address, now_ms);
        now.and_then(|now| now.acting_as(principal.role)).is_some_and(|now| now.scope.covers(&principal.scope))
    }

    /// Whether a stranger's failure may still have a line in the audit log. It counts as one.
    pub fn may_audit_stranger(&self, address: IpAddr, now_ms: i64) -> bool {
        self.attempts.failed(LoginKind::Audit, address, now_ms).is_ok()
    }

    /// Counts a failed login by OIDC, and refuses once there have been too many.
    pub fn count_failure(&self, address: IpAddr, now_ms: i64) -> Result<(), Problem> {
        self.attempts.failed(LoginKind::Provider, address, now_ms)
    }

    pub fn check_failures(&self, address: IpAddr, now_ms: i64) -> Result<(), Problem> {
        self.attempts.open(LoginKind::Provider, address, now_ms)
    }

    /// The client's address, through any trusted proxies.
    pub fn address(&self, headers: &HeaderMap, peer: IpAddr) -> IpAddr {
        self.proxy.client(headers, peer)
    }

    fn principal(&self, proof: Credential, address: IpAddr, now_ms: i64) -> Option<Principal> {
        if proof
            .cookie_id()
            .is_some_and(|cookie_id| cookie_id.expires_ms <= now_ms || self.ended.list.read().holds(cookie_id))
        {
            return None;
        }
        let keys = self.keys.load();
        let (name, via, grants) = match &proof {
            Credential::Nothing => {
                ("anonymous", Via::Anonymous, vec![Grant { role: self.anonymous?, scope: Scope::EVERYTHING }])
            }
            Credential::Token(hash, _) => {
                keys.tokens.get(hash).map(|(name, it)| (&**name, Via::Token, vec![it.clone()]))?
            }
            Credential::Person(name, groups, cookie_id) => {
                (&**name, if cookie_id.is_some() { Via::Oidc } else { Via::Proxy }, keys.grants(name, groups))
            }
        };
        Principal::new(name.to_owned(), via, address, grants, proof.clone())
    }
}

fn wrong_token() -> Problem {
    let detail = "that is not this app's API token; use its --api-token, one from its --access-file, or the link that \
                  it printed";
    problem(StatusCode::UNAUTHORIZED, detail)
}

fn no_role() -> Problem {
    let detail = "you have no role here; an administrator must name you, or a group of yours, in the --access-file";
    problem(StatusCode::FORBIDDEN, detail)
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
