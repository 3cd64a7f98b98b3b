//! A small set of records that is reported whole.

use foldhash::HashSet;
use heddle_model::outbox::Editor;
use heddle_model::report::{SLICE_MS, WINDOW_MS};
use heddle_model::{Key, Record};

/// How long a record outlives its end: longer than any traffic from its time.
pub const AFTERLIFE_MS: i64 = WINDOW_MS + 3 * SLICE_MS;

#[derive(Default)]
pub struct ReportedSet {
    keys: HashSet<Key>,
    pub outdated: bool,
}

impl ReportedSet {
    pub fn publish(&mut self, editor: &mut Editor, records: impl Iterator<Item = impl Into<Record>>) {
        if std::mem::take(&mut self.outdated) {
            let keys: HashSet<Key> = records.map(|record| editor.put(record)).collect();
            self.keys.difference(&keys).for_each(|key| editor.remove(key));
            self.keys = keys;
        }
    }
}
