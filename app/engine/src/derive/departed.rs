//! Traffic stays on the map for a minute, and so may outlive the container or the pod that made it.

use std::collections::BTreeSet;
use std::sync::Arc;

use heddle_graph::{End, Level, Node, Origin, Place, REMOVED};
use heddle_model::cgroup::Placement;
use heddle_model::{Kind, NodeId, Record};

use super::Reader;
use super::holders::Vantage;
use crate::Topic;

impl Reader<'_> {
    /// The end for traffic of a container or a sandbox that has lately been removed.
    ///
    /// A deleted pod leaves the map, and its workload stands for it. A container outside a pod may have nothing
    /// else to stand for it, so it stays itself, marked as gone.
    pub(super) fn departed(&self, host: NodeId, placement: &Placement) -> Option<End> {
        let ids = placement.containers.iter().map(|id| NodeId::container(host, id));
        // Reading its place is what has this fact derived again when it departs or is forgotten.
        let node = ids.inspect(|id| drop(self.end(*id))).find_map(|id| self.nodes?.departed(id))?;
        let Place { container, image, pod, .. } = *node.place;
        if let Some(pod) = pod.and_then(|pod| self.end(pod)) {
            let image = image.filter(|id| self.keep(*id));
            let place = Place { container, image, finest: Level::Pod, ..Place::clone(&pod.place) };
            return Some(End { id: node.id, place: place.into() });
        }
        let mut place = Place::clone(&node.place);
        place.workload = pod.and_then(|pod| self.owner_now(pod)).or(place.workload);
        [&mut place.workload, &mut place.namespace, &mut place.image].into_iter().for_each(|id| {
            id.take_if(|id| !self.keep(*id));
        });
        match pod {
            Some(pod) => place.services = self.services_of_departed(pod).unwrap_or_default(),
            None => place.services.retain(|id| self.keep(*id)),
        }
        place.host = place.host.filter(|id| self.end(*id).is_some());
        if pod.is_none() {
            return Some(self.draft(Node { place: Arc::new(place), ..Node::clone(node) }));
        }
        place.workload?;
        Some(End { id: node.id, place: Place { finest: Level::Workload, ..place }.into() })
    }

    /// A pod may have left before the watcher told whose its ReplicaSet or Job is, as while the app was starting.
    fn owner_now(&self, departed_pod: NodeId) -> Option<NodeId> {
        let pod = self.nodes?.departed(departed_pod)?;
        let owner = pod.facts.first()?.record().meta()?.owner.as_ref()?;
        let id = NodeId::object(Kind::Workload, &pod.place.cluster, &self.top_owner(&pod.place.cluster, owner).uid);
        self.end(id).map(|end| end.id)
    }

    /// Those that select it. Endpoints drop a pod just before it leaves the map or just after, so they cannot say.
    fn services_of_departed(&self, pod: NodeId) -> Option<Vec<NodeId>> {
        let pod = self.nodes?.departed(pod)?;
        let (cluster, identity) = (&*pod.place.cluster, pod.pod.as_ref()?);
        let meta = self.last_known(cluster, identity.mirror_uid.as_ref().unwrap_or(&identity.uid))?.meta()?;
        let selecting = self
            .records(Topic::Selectors(cluster, &meta.namespace), Record::as_service)
            .filter(|(_, it)| it.selects(&meta.labels));
        let ids = selecting.map(|(_, service)| NodeId::object(Kind::Service, cluster, &service.meta.uid));
        Some(Vec::from_iter(BTreeSet::from_iter(ids.filter(|id| self.end(*id).is_some()))))
    }

    /// The end for traffic of a pod or a container that was removed before the app came to know it.
    pub(super) fn removed(&self, origin: &Origin, inbound: bool) -> End {
        self.draft_outside(origin, REMOVED, "Removed pods and containers", inbound)
    }

    /// Whether a network namespace has lost its addresses, which an unlisted container that is still to come has not.
    pub(super) fn has_ended(&self, at: Vantage<'_>) -> bool {
        let mut addresses = self.records(Topic::Network(at.host, at.network), Record::as_address).peekable();
        at.network != 0 && addresses.peek().is_some() && addresses.all(|(_, address)| address.until_ms != 0)
    }

    /// Whether a node is on the map, or can be kept there for this fact's sake.
    fn keep(&self, id: NodeId) -> bool {
        if self.end(id).is_some() {
            return true;
        }
        let Some(node) = self.nodes.and_then(|nodes| nodes.departed(id)) else { return false };
        let holders_stay = node.parents().all(|parent| self.keep(parent));
        holders_stay.then(|| self.draft(Node::clone(node))).is_some()
    }
}
