//! Who is asking, and what they may do.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use heddle_engine::ingest::ProbeGrant;
use heddle_graph::{Node, Scope};
use serde::{Deserialize, Serialize};

use super::problem::{Problem, problem};
use crate::auth::Credential;

/// Each role may do all that the ones before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Viewer,
    Operator,
    Admin,
}

impl Role {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// How a caller proved who they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Via {
    Anonymous,
    Token,
    Oidc,
    Proxy,
}

impl Via {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Among a person's groups, marks one whose provider says that their mail address is not verified. Like
/// [`domain_group`], it begins with a character that no header can hold, and that is never taken from a provider.
pub(crate) const UNVERIFIED: &str = "\0unverified";

/// The group of everyone whose mail address is known to be at this domain.
pub(crate) fn domain_group(domain: &str) -> String {
    format!("\0@{}", domain.to_ascii_lowercase())
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Grant {
    pub role: Role,
    pub scope: Scope,
}

/// The caller of a route whose rule names a role.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Principal {
    pub name: String,
    /// The highest role that they have throughout `scope`.
    pub role: Role,
    /// Where they have the role that the route asks for.
    pub scope: Scope,
    /// A person in several groups has several.
    pub grants: Vec<Grant>,
    pub via: Via,
    pub address: IpAddr,
    pub proof: Credential,
}

impl Principal {
    /// In their highest role. Absent if they have none.
    pub fn new(name: String, via: Via, address: IpAddr, grants: Vec<Grant>, proof: Credential) -> Option<Self> {
        let role = grants.iter().map(|grant| grant.role).max()?;
        Some(Self { name, role, scope: reach(&grants, role)?, grants, via, address, proof })
    }

    /// Wherever they have at least this role.
    pub fn acting_as(self, least: Role) -> Option<Self> {
        let scope = reach(&self.grants, least)?;
        let throughout = |role: &Role| reach(&self.grants, *role).is_some_and(|reach| reach.covers(&scope));
        let role = self.grants.iter().map(|grant| grant.role).filter(throughout).max()?;
        Some(Self { role, scope, ..self })
    }

    pub fn may_see(&self, node: &Node) -> bool {
        self.scope.holds(node)
    }

    /// Their role for one node, which may be above the one that they have throughout.
    pub fn role_at(&self, node: &Node) -> Option<Role> {
        self.grants.iter().filter(|grant| grant.scope.holds(node)).map(|grant| grant.role).max()
    }

    /// What is left of their session.
    pub fn life_ms(&self, now_ms: i64) -> i64 {
        self.proof.cookie_id().map_or(0, |cookie_id| cookie_id.expires_ms - now_ms)
    }
}

fn reach(grants: &[Grant], least: Role) -> Option<Scope> {
    grants.iter().filter(|grant| grant.role >= least).map(|grant| grant.scope.clone()).reduce(|a, b| a.union(&b))
}

/// The caller of a route whose rule is `Probe`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Reporter {
    pub grant: ProbeGrant,
    /// The hash of its token, if the app itself lists that.
    pub key: Option<blake3::Hash>,
}

/// The other end of the connection, which may be a proxy.
pub(crate) struct Peer(pub IpAddr);

impl<S: Sync> FromRequestParts<S> for Peer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        admitted(parts).map(|ConnectInfo::<SocketAddr>(peer)| Self(peer.ip().to_canonical()))
    }
}

fn admitted<T: Clone + Send + Sync + 'static>(parts: &Parts) -> Result<T, Problem> {
    let missing = || problem(StatusCode::INTERNAL_SERVER_ERROR, "this route's rule does not fit it, which is a bug");
    parts.extensions.get().cloned().ok_or_else(missing)
}

impl<S: Sync> FromRequestParts<S> for Principal {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        admitted(parts)
    }
}

impl<S: Sync> FromRequestParts<S> for Reporter {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        admitted(parts)
    }
}
