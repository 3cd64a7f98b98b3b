//! Who is asking, and what they may do.

use std::net::IpAddr;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::{Deserialize, Serialize};

use super::problem::problem;
use crate::graph::{Node, Scope};
use crate::schema::Problem;

/// Each role may do all that the ones before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Viewer,
    Operator,
    Admin,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Operator => "operator",
            Self::Admin => "admin",
        }
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let known = [Self::Viewer, Self::Operator, Self::Admin].into_iter().find(|role| role.name() == text);
        known.ok_or("the role must be viewer, operator or admin")
    }
}

/// How a caller proved who they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Via {
    Anonymous,
    Token,
}

impl Via {
    pub fn name(self) -> &'static str {
        match self {
            Self::Anonymous => "anonymous",
            Self::Token => "token",
        }
    }
}

/// The caller of a route whose rule names a role.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Principal {
    pub name: String,
    pub role: Role,
    pub scope: Scope,
    pub via: Via,
    pub address: IpAddr,
}

impl Principal {
    #[allow(dead_code)]
    pub fn may_see(&self, node: &Node) -> bool {
        self.scope.holds(node)
    }
}

/// The caller of a route whose rule is `Probe`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Reporter {
    /// The one Kubernetes Node that its credential speaks for, if it is limited to one.
    pub node: Option<String>,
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
