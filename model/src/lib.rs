//! What probes and the app must agree on: identities, reports and the wire format. Nothing here does I/O.
//!
//! A probe's report is a set of [`Record`]s, each with a [`Key`]. Sources write to it through a [`Section`]; the
//! [`Outbox`] turns what changed into [`Frame`]s; the app applies them in order. A [`Hello`] says whose report it is,
//! and [`control`] has the calls that go the other way.
//!
//! A [`Key`] names a record within one probe's report. A [`NodeId`] names a node of the map, which the app may join
//! from the records of several probes. That joining is left to `heddle-engine`, and sending to `heddle-uplink`.
//!
//! Times are Unix milliseconds on the probe's clock, and 0 means unknown.

pub mod cgroup;
pub mod cluster_name;
pub mod control;
pub mod dense;
mod encoded_traffic;
pub mod id;
mod net;
pub mod outbox;
mod received;
pub mod report;
mod shared;
pub mod varint;
pub mod weight;
pub mod wire;

pub use encoded_traffic::EncodedTraffic;
pub use id::{Kind, NodeId};
pub use net::{Endpoint, Ip, Protocol};
pub use outbox::{Outbox, Section};
pub use received::Received;
pub use report::{Key, Record};
pub use shared::Shared;
pub use wire::{Frame, Hello};

use std::time::{SystemTime, UNIX_EPOCH};

/// The wall clock, in the unit that reports use.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
