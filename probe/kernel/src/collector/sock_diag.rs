//! Connections from socket tables: those older than the probe, and the bytes of those still open.
//!
//! Listing a namespace's table costs as much for silent sockets as for busy ones. So where eBPF tells which
//! have had traffic, only those are asked for, and a table is listed only if the events may have missed something.

use foldhash::{HashMap, HashSet};
use heddle_model::report::{Alarm, AlarmKind, Method};

use super::Collector;
use super::flows::Call;
use crate::accept_queues::overflows_of;
use crate::clock::Clock;
use crate::connections::{Connection, Liveness, MAX_CONNECTIONS};
use crate::descriptors::{self, Descriptor};
use crate::ebpf::Tracer;
use crate::listeners::MAX_LISTENERS;
use crate::nat::Attempt;
use crate::netlink::sockets::Socket;
use crate::slices::Outcome;
use crate::socket::{NamespaceId, SocketId, Tuple};

/// With eBPF, a namespace's listeners are read at one sweep in this many. UDP's have no events.
const QUIET_SWEEPS: u32 = 5;
/// Each sweep lists one table that has gone unlisted this long, for what the kernel dropped without a count.
const AUDIT_AFTER_MS: i64 = 60_000;
/// A listing costs about as much as asking for this many sockets, and then half as much for each that it gives.
const LISTING_COST: usize = 200;

pub struct Table {
    pub namespace: NamespaceId,
    pub bound: Option<Vec<Socket>>,
    /// Whether `connected` has them all.
    pub whole: bool,
    connected: Vec<Socket>,
    /// Those that were asked for, and not found.
    absent: Vec<Tuple>,
}

/// A namespace's open sockets, as we know them.
#[derive(Default)]
struct Open {
    count: usize,
    active: Vec<Tuple>,
    /// One was missing at the last reading.
    doubted: bool,
}

impl Collector {
    pub(super) fn read_tables(&mut self) -> Vec<Table> {
        let activity = self.tracer.as_mut().and_then(Tracer::activity);
        let mut open: HashMap<NamespaceId, Open> = HashMap::default();
        for (socket, connection) in &self.connections.table {
            let Liveness::Socket { missed, read, .. } = connection.life else { continue };
            let open = open.entry(socket.namespace).or_default();
            open.count += 1;
            open.doubted |= missed > 0;
            // Its first traffic may have been stamped before its event was taken in.
            if activity.as_ref().is_some_and(|activity| !read || activity.includes(socket.tuple)) {
                open.active.push(socket.tuple);
            }
        }
        let lost = self.lost_events();
        let trusted = std::mem::replace(&mut self.lost_at_reading, lost) == lost && self.tracer.is_some();
        let entered = self.namespaces.all.iter().filter(|(_, it)| it.inside.is_some());
        let oldest = entered.map(|(id, it)| (it.read_whole_ms, *id)).min();
        let audited = oldest.filter(|(at_ms, _)| self.clock.now_ms - at_ms >= AUDIT_AFTER_MS).map(|(_, id)| id);
        let unsettled: HashSet<_> = self.listeners.unsettled().collect();

        let (mut tables, mut room) = (Vec::new(), MAX_CONNECTIONS);
        for (&id, namespace) in &mut self.namespaces.all {
            let Some(sockets) = namespace.inside.as_mut().map(|it| &mut it.sockets) else { continue };
            let Open { count, active, doubted } = open.remove(&id).unwrap_or_default();
            if let Some(tracer) = self.tracer.as_mut().filter(|_| namespace.read_whole_ms == 0) {
                tracer.unignore(id);
            }
            namespace.in_step &= trusted && !doubted;
            let turn = id % QUIET_SWEEPS == self.sweeps % QUIET_SWEEPS;
            let cheaper = if activity.is_some() { active.len() > LISTING_COST + count / 2 } else { count > 0 };
            let whole = !namespace.in_step || cheaper || audited == Some(id);
            let is_watched = unsettled.contains(&id) || self.accept_queues.is_watched(id, self.clock.now_ms);
            let with_bound = !namespace.in_step || turn || is_watched;
            if !whole && !with_bound && active.is_empty() {
                continue;
            }
            let read =
                (if whole { sockets.connected(room).map(|all| (all, Vec::new())) } else { sockets.find(active) })
                    .and_then(|(connected, absent)| {
                        // Listeners are read second, so that each connection's is among them.
                        let bound = with_bound.then(|| sockets.bound(MAX_LISTENERS)).transpose()?;
                        Ok(Table { namespace: id, bound, whole, connected, absent })
                    });
            namespace.in_step &= read.is_ok();
            if id == self.namespaces.host {
                self.socket_fault = read.as_ref().err().map(|error| format!("cannot list sockets: {error}"));
            }
            if let Ok(table) = read {
                room = room.saturating_sub(table.connected.len());
                tables.push(table);
            }
        }
        self.connections.ledger.overflowed += u64::from(room == 0);
        tables
    }

    pub(super) fn on_table(&mut self, mut table: Table) {
        let now_ms = self.clock.now_ms;
        let id = |socket: &Socket| SocketId { namespace: table.namespace, tuple: socket.tuple };
        table.bound.iter().for_each(|bound| self.on_accept_queues(table.namespace, bound));
        let Some(namespace) = self.namespaces.all.get_mut(&table.namespace) else { return };
        if let Some(mut bound) = table.bound {
            bound.retain(|socket| !self.just_closed.contains(&id(socket).listener()));
            self.listeners.survey(namespace, &bound, 0, &self.processes, now_ms);
            namespace.surveyed_ms = now_ms;
        }
        let unknown_owner = namespace.owner();

        // Asking misses a socket that is bound to a device, so only a listing may end one.
        for socket in table.absent.into_iter().map(|tuple| SocketId { namespace: table.namespace, tuple }) {
            namespace.in_step &= self.just_closed.contains(&socket) || !self.connections.table.contains_key(&socket);
        }
        table.connected.retain(|socket| match self.connections.table.get_mut(&id(socket)) {
            _ if self.just_closed.contains(&id(socket)) => false,
            Some(known) if matches!(known.life, Liveness::Socket { .. }) => {
                known.life = Liveness::Socket { seen_ms: now_ms, missed: 0, read: true };
                known.measure(&mut self.connections.ledger, now_ms, socket.totals);
                false
            }
            _ => socket.tuple.is_drawn() && !self.repeats.as_ref().is_some_and(|it| it.covers(id(socket))),
        });
        if table.whole {
            // A listing that brings news may have skipped more, or be unable to place it yet.
            (namespace.read_whole_ms, namespace.in_step) = (now_ms, table.connected.is_empty());
        }
        table.connected.retain(|socket| socket.inode != 0 && !self.pending.will_report(id(socket)));
        let (accepted, dialled): (Vec<_>, Vec<_>) = (table.connected.into_iter())
            .partition(|socket| self.listeners.owner(id(socket)).is_some() || self.namespaces.answered(id(socket)));

        for socket in accepted {
            let dialled = self.namespaces.entered_for(id(&socket), false);
            let account = self.inbound(id(&socket), dialled, Method::SocketTable);
            self.follow(id(&socket), &socket, Connection::new(account, true, now_ms, Liveness::Connecting));
        }
        let mut found = self.find_owners(table.namespace, dialled.iter().map(|it| it.inode).collect());
        // Their process may have started between the scan and the listing.
        let ownerless: HashSet<_> = dialled.iter().map(|it| it.inode).filter(|it| !found.contains_key(it)).collect();
        if !ownerless.is_empty() && self.processes.scan_new(self.clock) {
            found.extend(self.find_owners(table.namespace, ownerless));
        }
        for socket in dialled {
            // A socket can close between the reading of the table and the search for its owner.
            if !found.contains_key(&socket.inode) && self.may_be_relayed(id(&socket)) {
                continue;
            }
            let Some(sent) = self.namespaces.translate(id(&socket), Attempt::default()) else { continue };
            let owner = found.get(&socket.inode).map_or(&unknown_owner, |it| &it.owner).clone();
            let account = self.outbound(Call::new(id(&socket), sent, owner), Method::SocketTable);
            self.follow(id(&socket), &socket, Connection::new(account, false, now_ms, Liveness::Connecting));
        }
    }

    fn on_accept_queues(&mut self, namespace: NamespaceId, bound: &[Socket]) {
        let inside = self.processes.iter().filter(|live| live.network == Some(namespace));
        let overflows = || inside.map(|live| live.record.key.pid).find_map(overflows_of);
        for (tuple, queue) in self.accept_queues.read(namespace, bound, overflows, self.clock.now_ms) {
            let Some(owner) = self.listeners.owner(SocketId { namespace, tuple }) else { continue };
            let (placement, address) = ((*owner.placement).clone(), tuple.from.to_string());
            if let Some(alarm) =
                self.alarms.raise(Alarm::new(AlarmKind::AcceptQueueOverflow, placement, address, self.clock.now_ms))
            {
                (alarm.count, alarm.backlog) = (alarm.count + u64::from(queue.drops), queue.backlog);
            }
        }
    }

    fn find_owners(&self, namespace: NamespaceId, inodes: HashSet<u32>) -> HashMap<u32, Descriptor> {
        let proxies = self.listeners.proxies(namespace);
        let users =
            self.processes.iter().filter(|it| it.network == Some(namespace) || proxies.contains(&it.record.key));
        descriptors::find(users, inodes)
    }

    fn follow(&mut self, id: SocketId, socket: &Socket, mut connection: Connection) {
        let (now_ms, earlier) = (self.clock.now_ms, self.connections.table.remove(&id));
        if self.connections.is_full() {
            return;
        }
        let ledger = &mut self.connections.ledger;
        let opened_ms = match earlier {
            // Conntrack knew it by namespace only, and now its owner is known.
            Some(earlier) if earlier.life != Liveness::Connecting => {
                let opened_ms = earlier.counted.then_some(earlier.since_ms);
                earlier.retract(ledger);
                opened_ms
            }
            // It may have opened after this step read the clock.
            _ => (self.sweeps > 0).then(|| Clock::read().now_ms),
        };
        match opened_ms {
            Some(at_ms) => connection.count(ledger, at_ms, Outcome::Opened),
            None => connection = connection.starting_from(crate::socket::Totals { rtt_us: 0, ..socket.totals }),
        }
        connection.life = Liveness::Socket { seen_ms: now_ms, missed: 0, read: true };
        connection.hold(ledger);
        connection.measure(ledger, now_ms, socket.totals);
        self.connections.insert(id, connection);
    }
}
