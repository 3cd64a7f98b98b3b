//! Parts that many records have in common, held once.

use std::collections::HashSet;
use std::fmt;
use std::hash::Hash;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType};
use prost::{DecodeError, Message};

use crate::Record;
use crate::cgroup::Placement;
use crate::report::{Labels, Meta, Owner, PodContainer, Reference};

/// Reads, compares and travels as a `T`. Writing to one that is shared copies it first.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shared<T>(Arc<T>);

impl<T> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: Message + Clone> Message for Shared<T> {
    fn encode_raw(&self, buf: &mut impl BufMut) {
        self.0.encode_raw(buf);
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        (**self).merge_field(tag, wire_type, buf, context)
    }

    fn encoded_len(&self) -> usize {
        self.0.encoded_len()
    }

    fn clear(&mut self) {
        (**self).clear();
    }
}

/// Makes the records of one frame small enough to keep.
#[derive(Default)]
pub(crate) struct Pool {
    owners: HashSet<Shared<Owner>>,
    placements: HashSet<Shared<Placement>>,
}

/// The replicas of a workload have these in common, whichever probes report them.
static LABELS: Common<Labels> = Common::new();
static REFERENCES: Common<Reference> = Common::new();
static POD_CONTAINERS: Common<PodContainer> = Common::new();

impl Pool {
    pub fn compact(&mut self, record: &mut Record) {
        let of_meta = |meta: &mut Meta| {
            LABELS.share(&mut meta.labels);
            LABELS.share(&mut meta.annotations);
            meta.owner.iter_mut().for_each(|owner| REFERENCES.share(owner));
        };
        match record {
            Record::Flow(flow) => {
                share(&mut self.placements, &mut flow.owner.placement);
                return share(&mut self.owners, &mut flow.owner);
            }
            Record::Process(process) => share(&mut self.placements, &mut process.placement),
            Record::Listener(listener) => share(&mut self.placements, &mut listener.owner.placement),
            Record::Address(address) => share(&mut self.placements, &mut address.holder),
            Record::Pod(pod) => {
                of_meta(&mut pod.meta);
                pod.containers.iter_mut().for_each(|container| POD_CONTAINERS.share(container));
            }
            Record::Controller(controller) => of_meta(&mut controller.meta),
            Record::Container(container) => LABELS.share(&mut container.labels),
            Record::Sandbox(sandbox) => {
                LABELS.share(&mut sandbox.labels);
                LABELS.share(&mut sandbox.annotations);
            }
            _ => {}
        }
        // Decoding leaves room for four items in every list, and a copy leaves none.
        *record = record.clone();
    }
}

/// A pool for the whole app, which lets go of what no record has.
struct Common<T>(LazyLock<Mutex<HashSet<Shared<T>>>>);

impl<T: Clone + Eq + Hash> Common<T> {
    const fn new() -> Self {
        Self(LazyLock::new(Mutex::default))
    }

    fn share(&self, value: &mut Shared<T>) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() == all.capacity() {
            all.retain(|held| Arc::strong_count(&held.0) > 1);
            let kept = all.len();
            all.shrink_to(2 * kept);
            all.reserve(kept);
        }
        share(&mut all, value);
    }
}

fn share<T: Clone + Eq + Hash>(pool: &mut HashSet<Shared<T>>, value: &mut Shared<T>) {
    *value = pool.get(value).cloned().unwrap_or_else(|| {
        let fitted = Shared::from(T::clone(value));
        pool.insert(fitted.clone());
        fitted
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Flow;

    #[test]
    fn equal_parts_are_held_once_and_a_write_to_one_leaves_the_other() {
        let flow = |network| Flow {
            network,
            owner: Owner { program: "curl".into(), ..Owner::default() }.into(),
            ..Flow::default()
        };
        let (mut pool, mut records) = (Pool::default(), [flow(1), flow(2)].map(Record::from));
        records.iter_mut().for_each(|record| pool.compact(record));
        let [Record::Flow(first), Record::Flow(second)] = &mut records else { unreachable!() };
        assert!(Arc::ptr_eq(&first.owner.0, &second.owner.0));
        first.owner.program.clear();
        assert_eq!(**second, flow(2));
    }
}
