//! Which facts read each topic. A large map has tens of millions of such pairs, and a tree of them would miss the
//! processor's cache several times for each, so they are kept in short sorted runs that take new ones in batches.
//!
//! No list says what one fact has read. Each pair has the version of its fact's derivation instead, and those of
//! earlier versions go when their run is next merged.

use heddle_graph::{FactId, grown};

use super::topic::Tag;

const SHARD_BITS: u32 = 12;
/// When the versions come round, an old pair can only cause a needless derivation.
const VERSION_BITS: u32 = 4;
/// A shard's new pairs are merged once they are this many, and this part of the others.
const LEAST_BATCH: usize = 16;
const BATCH_SHARE: usize = 16;

pub struct Readers {
    shards: Vec<Shard>,
    /// By fact.
    versions: Vec<u8>,
}

#[derive(Clone, Default)]
struct Shard {
    /// By topic.
    sorted: Vec<Pair>,
    added: Vec<Pair>,
}

#[derive(Clone, Copy)]
#[repr(Rust, packed(2))]
struct Pair {
    /// The bits of its tag after those that choose the shard.
    topic: u16,
    /// The fact, and in the lowest bits its version.
    reader: u32,
}

impl Default for Readers {
    fn default() -> Self {
        Self { shards: vec![Shard::default(); 1 << SHARD_BITS], versions: Vec::new() }
    }
}

impl Readers {
    /// Replaces all that the fact had read.
    pub fn set(&mut self, fact: FactId, topics: &[Tag]) {
        let version = grown(&mut self.versions, fact);
        *version = (*version + 1) % (1 << VERSION_BITS);
        let reader = fact.checked_mul(1 << VERSION_BITS).expect("no machine holds 268 million facts");
        let reader = reader | u32::from(*version);
        for (shard, topic) in topics.iter().copied().map(place_of) {
            let shard = &mut self.shards[shard];
            shard.added.push(Pair { topic, reader });
            if shard.added.len() >= LEAST_BATCH.max(shard.sorted.len() / BATCH_SHARE) {
                shard.merge(&self.versions);
            }
        }
    }

    /// Every fact that reads the topic, and seldom one that does not.
    pub fn of(&self, topic: Tag) -> impl Iterator<Item = FactId> {
        let (shard, topic) = place_of(topic);
        let Shard { sorted, added } = &self.shards[shard];
        let held =
            sorted[sorted.partition_point(|it| it.topic < topic)..].iter().take_while(move |it| it.topic == topic);
        held.chain(added.iter().filter(move |it| it.topic == topic)).filter_map(|it| it.fact(&self.versions))
    }
}

impl Pair {
    /// Absent if it has been derived again.
    #[inline]
    fn fact(self, versions: &[u8]) -> Option<FactId> {
        let fact = self.reader >> VERSION_BITS;
        (u32::from(versions[fact as usize]) == self.reader % (1 << VERSION_BITS)).then_some(fact)
    }
}

impl Shard {
    fn merge(&mut self, versions: &[u8]) {
        [&mut self.sorted, &mut self.added].into_iter().for_each(|all| all.retain(|it| it.fact(versions).is_some()));
        self.added.sort_unstable_by_key(|it| it.topic);
        let (mut merged, mut rest) = (Vec::with_capacity(self.sorted.len() + self.added.len()), &self.sorted[..]);
        for pair in self.added.drain(..) {
            let (before, after) = rest.split_at(rest.iter().position(|it| it.topic > pair.topic).unwrap_or(rest.len()));
            merged.extend_from_slice(before);
            merged.push(pair);
            rest = after;
        }
        merged.extend_from_slice(rest);
        self.sorted = merged;
    }
}

fn place_of(topic: Tag) -> (usize, u16) {
    ((topic >> (Tag::BITS - SHARD_BITS)) as usize, (topic >> (Tag::BITS - SHARD_BITS - u16::BITS)) as u16)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn no_reader_is_ever_missed_and_none_is_kept_past_a_merge() {
        let (mut readers, mut truth, mut random) = (Readers::default(), vec![Vec::new(); 20], StdRng::seed_from_u64(5));
        let topics = [0, 16, 32, 1 << 19];
        let held = |truth: &[Vec<Tag>], topic| -> BTreeSet<FactId> {
            (0..).zip(truth).filter(|(_, read)| read.contains(&topic)).map(|(fact, _)| fact).collect()
        };
        for _ in 0..2000 {
            let fact = random.random_range(0..20);
            truth[fact] = topics.into_iter().filter(|_| random.random()).collect();
            readers.set(fact as FactId, &truth[fact]);
            assert!(topics.iter().all(|topic| held(&truth, *topic).is_subset(&readers.of(*topic).collect())));
        }
        readers.shards[0].merge(&readers.versions);
        assert_eq!(readers.shards[0].sorted.len(), truth.iter().map(Vec::len).sum::<usize>());
        topics.into_iter().for_each(|it| assert_eq!(readers.of(it).collect::<BTreeSet<_>>(), held(&truth, it)));
    }
}
