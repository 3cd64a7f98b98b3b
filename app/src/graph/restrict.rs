//! A snapshot cut down to a scope, so that no view needs to know of limits.

use heddle_model::Kind;

use super::{Scope, Snapshot};

impl Snapshot {
    pub fn restricted(&self, scope: &Scope) -> Self {
        if !scope.is_limited() {
            return self.clone();
        }
        let mut part = Self::default();
        for node in Kind::ALL.into_iter().flat_map(|kind| self.nodes(kind)).filter(|node| scope.holds(node)) {
            part.set_node(node.id, Some(node.clone()));
        }
        Self { version: self.version, at_ms: self.at_ms, ..part }
    }
}
