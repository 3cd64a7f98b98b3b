//! The part of the map that a caller may see.

use std::sync::Arc;

use super::{Node, Place};

/// Everything, or some namespaces.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope(Option<Arc<[String]>>);

impl Scope {
    pub const EVERYTHING: Self = Self(None);

    /// Each entry is a namespace's name in any cluster, or `CLUSTER/NAME`.
    pub fn of(namespaces: impl IntoIterator<Item = String>) -> Self {
        let sorted: std::collections::BTreeSet<_> = namespaces.into_iter().collect();
        Self(Some(sorted.into_iter().collect()))
    }

    /// Absent for everything.
    pub fn namespaces(&self) -> Option<&[String]> {
        self.0.as_deref()
    }

    pub fn is_limited(&self) -> bool {
        self.0.is_some()
    }

    pub fn union(&self, other: &Self) -> Self {
        self.0.as_ref().zip(other.0.as_ref()).map_or(Self::EVERYTHING, |(a, b)| Self::of(a.iter().chain(&**b).cloned()))
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.union(other) == *self
    }

    /// A limited scope holds nothing that namespaces share, such as a host.
    pub fn holds(&self, node: &Node) -> bool {
        self.holds_place(&node.place)
    }

    pub(super) fn holds_place(&self, place: &Place) -> bool {
        !self.is_limited() || place.namespace_name.as_ref().is_some_and(|name| self.holds_name(&place.cluster, name))
    }

    fn holds_name(&self, cluster: &str, namespace: &str) -> bool {
        let names = |entry: &String| entry.rsplit_once('/').map_or(entry == namespace, |it| it == (cluster, namespace));
        self.0.as_ref().is_none_or(|entries| entries.iter().any(names))
    }
}
