//! Counts the requests on each connection, from the payloads that eBPF copies. Those stay in this module.
//!
//! [`Requests`] takes records from the `ring` and gives each to the [`Reading`] of its connection, where
//! `heddle-requests` parses it. The figures gather in the ledger. The `budget` says how much may be copied.

mod budget;
mod reading;
pub mod ring;

use std::os::fd::{AsFd, BorrowedFd};

use foldhash::HashMap;
use heddle_model::report::Source;
use heddle_model::{Ip, Protocol};
pub use heddle_requests::Detail;

use self::budget::Budget;
pub use self::reading::Reading;
use self::ring::Ring;
use crate::connections::{Connection, Connections};
use crate::ebpf::event::{raw, socket_id};
use crate::ledger::Ledger;
use crate::socket::SocketId;

/// The most segments that may wait for the event of their connection.
const MAX_EARLY: usize = 256;

pub struct Requests {
    pub ring: Ring,
    detail: Detail,
    budget: Budget,
    /// The sockets of which the kernel reports something else than is wanted.
    misreported: Vec<SocketId>,
    /// Segments that came before their connection was accepted.
    early: HashMap<SocketId, (raw::Segment, Box<[u8]>)>,
}

impl Requests {
    pub fn new(ring: Ring, detail: Detail, now_ns: u64) -> Self {
        Self { ring, detail, budget: Budget::new(now_ns), misreported: Vec::new(), early: HashMap::default() }
    }

    /// Call it once events have been fetched and before they are taken in, so that no connection ends unaware of a loss.
    pub fn note_drops(&self, ledger: &mut Ledger) {
        if let Some((books, times)) = ledger.requests.as_mut().zip(self.ring.drop_times()) {
            *books.dropped_ns = times;
        }
    }

    /// Takes in the records that were made by a time. The events until then must have been taken in.
    pub fn read_until(&mut self, until_ns: u64, connections: &mut Connections) {
        let Self { ring, budget, misreported, early, .. } = self;
        ring.read_until(until_ns, |head, tail| {
            budget.spend(head.group, head.weight, head.copied as usize);
            let protocol = if head.kind == raw::DATAGRAM { Protocol::Udp } else { Protocol::Tcp };
            let socket = socket_id(head.socket, protocol);
            match connections.table.get_mut(&socket) {
                _ if head.flags & raw::EARLY != 0 && early.len() < MAX_EARLY => {
                    early.insert(socket, (*head, tail.into()));
                }
                Some(connection) => {
                    misreported.extend(connection.read(&mut connections.ledger, head, tail).then_some(socket))
                }
                None => {}
            }
        });
    }

    /// Takes in what came before the connection was accepted.
    pub fn on_accepted(&mut self, socket: SocketId, connection: &mut Connection, ledger: &mut Ledger) {
        if let Some((head, tail)) = (!self.early.is_empty()).then(|| self.early.remove(&socket)).flatten()
            && connection.read(ledger, &head, &tail)
        {
            self.misreported.push(socket);
        }
    }

    /// Tells the kernel what has been learned since the last call.
    pub fn steer(&mut self, now_ns: u64, connections: &mut Connections) {
        for socket in self.misreported.drain(..) {
            if let Some(wanted) = connections.table.get_mut(&socket).and_then(Connection::take_order) {
                self.ring.order(socket, wanted);
            }
        }
        let changes = self.budget.review(now_ns);
        if !changes.is_empty() {
            self.ring.set_weights(&changes);
        }
    }

    /// Gives up on old requests, and tries again to read connections of unknown protocols.
    pub fn sweep(&mut self, now_ns: u64, connections: &mut Connections, is_own: impl Fn(Ip) -> bool) {
        let (Connections { table, ledger }, lossy) = (connections, self.ring.groups_with_losses());
        ledger.requests.iter_mut().for_each(|books| books.recount(&lossy));
        for (socket, connection) in table {
            self.misreported.extend(connection.review_reading(ledger, now_ns).then_some(*socket));
        }
        self.early.retain(|_, (head, _)| head.at_ns + 1_000_000_000 > now_ns);
        self.ring.retain_own_clients(is_own);
        self.ring.forget_earlier_weights();
    }

    pub fn source(&self) -> Source {
        let read = match self.detail {
            Detail::Routes => "counted by operation",
            Detail::Totals => "counted in totals, without operations",
        };
        match self.budget.greatest_weight() {
            1 => Source::ok("requests", read),
            weight => Source::ok("requests", format!("{read}; the busiest flow is sampled at 1 in {weight}")),
        }
    }
}

/// Can be read when records should be taken in at once.
impl AsFd for Requests {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }
}
