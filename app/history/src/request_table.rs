//! Between the operations of edges and a stored [`RequestTable`].

use heddle_graph::{Operations, PackedOperations};
use heddle_model::varint::{put_bytes, put_signed, take_bytes, take_signed};

use super::format::RequestTable;

#[derive(Default)]
pub struct RequestRows {
    bytes: Vec<u8>,
    last_serial: u32,
    /// Kept for their memory.
    scratch: [Vec<u8>; 2],
}

impl RequestRows {
    /// Passes over operations that add up to nothing.
    pub fn push(&mut self, serial: u32, operations: &Operations) {
        self.scratch.iter_mut().for_each(Vec::clear);
        let [names, rows] = &mut self.scratch;
        operations.write(names, rows);
        if !rows.is_empty() {
            put_signed(
                i64::from(serial) - i64::from(std::mem::replace(&mut self.last_serial, serial)),
                &mut self.bytes,
            );
            [names, rows].into_iter().for_each(|part| put_bytes(part, &mut self.bytes));
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Absent if it has no rows.
    pub fn into_table(self, step_ms: i64) -> Option<RequestTable> {
        (!self.bytes.is_empty()).then(|| RequestTable { step_ms, rows: self.bytes.into() })
    }
}

impl RequestTable {
    pub fn rows(&self) -> impl Iterator<Item = (u32, PackedOperations<'_>)> {
        let (mut bytes, mut serial) = (&self.rows[..], 0_u32);
        std::iter::from_fn(move || {
            bytes.first()?;
            serial = serial.wrapping_add(take_signed(&mut bytes) as u32);
            Some((
                serial,
                PackedOperations { names: take_bytes(&mut bytes).into(), rows: take_bytes(&mut bytes).into() },
            ))
        })
    }
}
