//! The audit log.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Id, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditLog {
    pub entries: Vec<AuditEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub at: Time,
    pub user: String,
    pub role: String,
    /// `anonymous`, `token`, `oidc` or `proxy`.
    pub via: String,
    pub address: String,
    pub action: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub node: Option<AuditedNode>,
    pub ok: bool,
    /// What came of the action, or why it failed or was refused.
    pub result: String,
}

/// A node as it was at the time. What it did not have is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditedNode {
    pub id: Id,
    pub kind: String,
    pub name: String,
    pub namespace: String,
    pub cluster: String,
    pub host: String,
}
