//! The one definition of what is counted about traffic.
//!
//! A line in the table below gives a counter its field in a [`Slice`], which is how it travels, and in [`Counts`],
//! which is how it is added up. Its tag names it on the wire and in history, so never change or reuse one.
//! Everything between the probe and a reply treats the counters as a list, and names none.

use super::Breakdown;
use crate::Shared;

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident: $wire:ident as $width:ty = $tag:literal,)*) => {
        /// What happened in at most [`super::SLICE_MS`]. Slices let the app give traffic to whoever held an address
        /// at the time.
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
        pub struct Slice {
            /// Identifies the slice.
            #[prost(int64, tag = 1)]
            pub start_ms: i64,
            /// Time from `start_ms` to the first and to the last attempt to connect, if there was one.
            #[prost(uint32, tag = 2)]
            pub first_after_ms: u32,
            #[prost(uint32, tag = 3)]
            pub last_after_ms: u32,
            #[prost(message, optional, tag = 11)]
            pub breakdown: Option<Shared<Breakdown>>,
            $($(#[$doc])* #[prost($wire, tag = $tag)] pub $name: $width,)*
        }

        /// The sum of any slices, over any time and any flows.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct Counts {
            $($(#[$doc])* pub $name: u64,)*
        }

        /// Each counter's tag, in the order of [`Counts::to_array`].
        pub const COUNTER_TAGS: [u32; COUNTERS] = [$($tag),*];
        pub const COUNTERS: usize = [$($tag),*].len();

        impl Counts {
            #[inline]
            pub fn to_array(self) -> [u64; COUNTERS] {
                [$(self.$name),*]
            }

            #[inline]
            pub fn from_array([$($name),*]: [u64; COUNTERS]) -> Self {
                Self { $($name),* }
            }
        }

        impl Slice {
            #[inline]
            pub fn counts(&self) -> Counts {
                Counts { $($name: u64::from(self.$name)),* }
            }

            /// As protobuf would, by its tag. Absent if no number has that.
            #[inline]
            pub(crate) fn set_number(&mut self, tag: u64, number: u64) -> Option<()> {
                match tag {
                    1 => self.start_ms = number as i64,
                    2 => self.first_after_ms = number as u32,
                    3 => self.last_after_ms = number as u32,
                    $($tag => self.$name = number as $width,)*
                    _ => return None,
                }
                Some(())
            }

            /// A count that is too large for its field stops at the largest that fits.
            pub fn with_counts(self, counts: Counts) -> Self {
                Self { $($name: counts.$name.min(u64::from(<$width>::MAX)) as $width,)* ..self }
            }
        }
    };
}

counters! {
    /// Connections that were established. For UDP, sockets that began to talk to this peer.
    opened: uint32 as u32 = 4,
    refused: uint32 as u32 = 5,
    /// Attempts that got no answer, or an unreachable error.
    timed_out: uint32 as u32 = 6,
    /// Payload from the client to the server, whichever end reports it.
    bytes_to_server: uint64 as u64 = 7,
    bytes_to_client: uint64 as u64 = 8,
    retransmits: uint32 as u32 = 9,
    /// Connections that ended. With `opened`, it tells how many were open at any earlier time in the last minute.
    closed: uint32 as u32 = 10,
    /// Requests that were answered, or will not be.
    requests: uint32 as u32 = 12,
    /// Of `requests`, those whose answer was an error.
    request_errors: uint32 as u32 = 13,
    /// Of `requests`, those that got no answer before their connection ended or a long time had passed.
    unanswered: uint32 as u32 = 14,
    /// Of `requests`, those whose answer was seen but not its status, as over HTTP/2 that is older than the probe.
    unknown_status: uint32 as u32 = 15,
    /// What was published or delivered, in protocols that have no requests.
    messages: uint32 as u32 = 16,
    /// Of `requests` and `messages`, those that were scaled up from a sample.
    sampled: uint32 as u32 = 17,
    /// How often the probe lost its place in a connection, so that requests may be missing.
    gaps: uint32 as u32 = 18,
    /// How often a request was found still waiting, a second or more after it was asked. A probe looks every 2 s.
    stalls: uint32 as u32 = 19,
    /// Connections to a database that switched to TLS, and ended within the few turns of a login.
    short_logins: uint32 as u32 = 20,
}

impl Slice {
    pub fn attempts(&self) -> u64 {
        self.counts().attempts()
    }
}

impl Counts {
    pub fn failed(&self) -> u64 {
        self.refused.saturating_add(self.timed_out)
    }

    pub fn attempts(&self) -> u64 {
        self.opened.saturating_add(self.failed())
    }

    /// Whether anything was tried or sent.
    pub fn has_traffic(&self) -> bool {
        self.attempts() > 0 || self.bytes_to_server > 0 || self.bytes_to_client > 0 || self.requests > 0
    }

    /// Only what belongs to attempts that failed.
    pub fn failures(self) -> Self {
        Self { refused: self.refused, timed_out: self.timed_out, ..Self::default() }
    }

    #[inline]
    pub fn zip(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        let (own, other) = (self.to_array(), other.to_array());
        Self::from_array(std::array::from_fn(|index| join(own[index], other[index])))
    }

    #[inline]
    pub fn plus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }

    #[inline]
    pub fn less(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}
