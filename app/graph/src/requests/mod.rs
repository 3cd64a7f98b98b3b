//! What was asked over a flow, and how it was answered.
//!
//! The counts of requests are ordinary counters. What lies behind them is kept as bytes beside each slice:
//! [`PackedOperations`], each with its [`PackedTimes`]. Readers add those up in [`Operations`] and [`Times`], and
//! only for what they show. Names are held in the row of the flow that has them, so they go when it does.

mod intake;
mod operations;
mod protocols;
mod shares;
mod sidecars;
mod times;
mod verdicts;

use heddle_model::report::Counts;

pub(crate) use intake::{Names, pack_slice, rest_row};
pub use operations::{Operation, Operations, PackedOperation, PackedOperations, Status};
pub use protocols::Protocols;
pub use shares::{Borrowed, Carriers};
pub use sidecars::SidecarFlows;
pub use times::{PackedTimes, Times};
pub use verdicts::Verdicts;

/// Only the counters that a probe gets by reading payloads.
#[inline]
pub(crate) fn request_counts(counts: Counts) -> Counts {
    let Counts { requests, request_errors, unanswered, unknown_status, messages, sampled, gaps, .. } = counts;
    Counts { requests, request_errors, unanswered, unknown_status, messages, sampled, gaps, ..Counts::default() }
}
