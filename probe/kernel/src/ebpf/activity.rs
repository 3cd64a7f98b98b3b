//! Which TCP sockets have had traffic, so that silent ones need not be read.
//!
//! The kernel stamps one byte, chosen by the socket's ports, with the number of the current period. Sockets
//! may share a byte and old stamps come round again; either only costs a needless reading.

use aya::maps::{Array, MapData};

use super::event::raw::{STAMP_FACTOR, STAMPS};
use crate::socket::Tuple;

type Stamps = [u8; STAMPS];

pub struct ActivityMaps {
    stamps: Array<MapData, Stamps>,
    period: Array<MapData, u8>,
    current: u8,
}

pub struct Activity {
    stamps: Stamps,
    periods: [u8; 2],
}

impl ActivityMaps {
    pub fn new(stamps: Array<MapData, Stamps>, period: Array<MapData, u8>) -> Self {
        Self { stamps, period, current: 0 }
    }

    /// Starts a new period, and gives the activity since the last one began.
    pub fn turn(&mut self) -> Option<Activity> {
        // A byte that was never stamped is 0.
        let periods = [self.current, self.current % u8::MAX + 1];
        self.period.set(0, periods[1], 0).ok()?;
        self.current = periods[1];
        Some(Activity { stamps: self.stamps.get(&0, 0).ok()?, periods })
    }
}

impl Activity {
    pub fn includes(&self, tuple: Tuple) -> bool {
        let index = (tuple.from.port * STAMP_FACTOR) ^ tuple.to.port;
        self.periods.contains(&self.stamps[index as usize % STAMPS])
    }
}
