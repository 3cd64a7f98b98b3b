//! How much one probe has the app hold, across its snapshot and all its deltas.

use std::collections::HashMap;

use heddle_model::weight::Weight;
use heddle_model::{EncodedTraffic, Frame};

use super::Refused;

/// Records, and their bytes in memory.
#[derive(Clone, Copy, Default)]
struct Amount {
    records: usize,
    bytes: usize,
}

const MOST_OF_A_HOST: Amount = Amount { records: 250_000, bytes: 256 << 20 };
/// Several times what a 5,000-node cluster's watcher sends.
const MOST_OF_A_CLUSTER: Amount = Amount { records: 2_000_000, bytes: 3 << 30 };

#[derive(Default)]
pub struct Holdings {
    /// Probes count their slots up from 0, so nearly all fit in 32 bits.
    by_low_slot: HashMap<u32, u32>,
    by_high_slot: HashMap<u64, u32>,
    bytes: usize,
    /// In the frames of an update that is not yet whole.
    pending: Amount,
}

impl Holdings {
    /// Gives the bytes that the slot had.
    fn replace(&mut self, slot: u64, bytes: Option<u32>) -> usize {
        let before = match (u32::try_from(slot), bytes) {
            (Ok(low), Some(bytes)) => self.by_low_slot.insert(low, bytes),
            (Ok(low), None) => self.by_low_slot.remove(&low),
            (Err(_), Some(bytes)) => self.by_high_slot.insert(slot, bytes),
            (Err(_), None) => self.by_high_slot.remove(&slot),
        };
        before.unwrap_or(0) as usize
    }

    pub fn add(&mut self, frame: &Frame, traffic: &[(u64, EncodedTraffic)], of_cluster: bool) -> Result<(), Refused> {
        for slot in &frame.removals {
            self.bytes -= self.replace(*slot, None);
        }
        let mut total = size_of_val(&*frame.removals) + traffic.iter().map(|(_, it)| it.weight()).sum::<usize>();
        for entry in &frame.entries {
            let bytes = Weight::of(entry).bytes;
            total += bytes;
            if entry.record.is_some() || entry.usage.is_none() {
                self.bytes += bytes;
                self.bytes -= self.replace(entry.slot, Some(bytes as u32));
            }
        }
        let pending = Amount { records: self.pending.records + frame.entries.len(), bytes: self.pending.bytes + total };
        self.pending = if frame.more { pending } else { Amount::default() };

        let most = if of_cluster { MOST_OF_A_CLUSTER } else { MOST_OF_A_HOST };
        if (self.by_low_slot.len() + self.by_high_slot.len()).max(pending.records) > most.records {
            Err(Refused::TooManyRecords(most.records))
        } else if self.bytes.max(pending.bytes) > most.bytes {
            Err(Refused::TooHeavy(most.bytes >> 20))
        } else {
            Ok(())
        }
    }
}
