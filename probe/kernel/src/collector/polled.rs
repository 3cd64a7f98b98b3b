//! Connections from socket tables: those older than the probe, and the bytes of those still open.

use foldhash::HashSet;
use heddle_model::report::Method;

use super::Collector;
use crate::connections::{Connection, Life, MAX_CONNECTIONS};
use crate::descriptors;
use crate::listeners::MAX_LISTENERS;
use crate::nat::Attempt;
use crate::netlink::sockets::Socket;
use crate::slices::Outcome;
use crate::socket::{NamespaceId, SocketId};

/// With eBPF, the tables of a namespace with nothing open are read at one sweep in this many.
const QUIET_SWEEPS: u32 = 5;

pub struct Table {
    pub namespace: NamespaceId,
    bound: Vec<Socket>,
    connected: Vec<Socket>,
}

impl Collector {
    pub(super) fn read_tables(&mut self) -> Vec<Table> {
        let open = self.connections.table.iter().filter(|(_, it)| matches!(it.life, Life::Socket { .. }));
        let busy: HashSet<_> = open.map(|(socket, _)| socket.namespace).chain(self.listeners.unsettled()).collect();
        let (mut tables, mut room) = (Vec::new(), MAX_CONNECTIONS);
        for (&id, namespace) in &mut self.namespaces.all {
            let turn = id % QUIET_SWEEPS == self.sweeps % QUIET_SWEEPS;
            let due = self.tracer.is_none() || namespace.surveyed_ms == 0 || turn || busy.contains(&id);
            let Some(sockets) = namespace.inside.as_mut().filter(|_| due).map(|it| &mut it.sockets) else { continue };
            // Listeners are read second, so that each connection's is among them.
            let read = sockets.connected(room).and_then(|connected| Ok((connected, sockets.bound(MAX_LISTENERS)?)));
            if id == self.namespaces.host {
                self.socket_fault = read.as_ref().err().map(|error| format!("cannot list sockets: {error}"));
            }
            if let Ok((connected, bound)) = read {
                room -= connected.len();
                tables.push(Table { namespace: id, bound, connected });
            }
        }
        self.connections.ledger.overflowed += u64::from(room == 0);
        tables
    }

    pub(super) fn on_table(&mut self, mut table: Table) {
        let now_ms = self.clock.now_ms;
        let id = |socket: &Socket| SocketId { namespace: table.namespace, tuple: socket.tuple };
        let Some(namespace) = self.namespaces.all.get_mut(&table.namespace) else { return };
        table.bound.retain(|socket| !self.just_closed.contains(&id(socket).listener()));
        self.listeners.survey(namespace, &table.bound, 0, &self.processes, now_ms);
        namespace.surveyed_ms = now_ms;
        let unknown_owner = namespace.owner();

        table.connected.retain(|socket| match self.connections.table.get_mut(&id(socket)) {
            _ if self.just_closed.contains(&id(socket)) => false,
            Some(known) if matches!(known.life, Life::Socket { .. }) => {
                known.life = Life::Socket { seen_ms: now_ms, missed: 0 };
                known.measure(&mut self.connections.ledger, now_ms, socket.totals);
                false
            }
            _ => socket.inode != 0 && socket.tuple.is_drawn() && !self.pending.will_report(id(socket)),
        });
        let (accepted, dialled): (Vec<_>, Vec<_>) = (table.connected.into_iter())
            .partition(|socket| self.listeners.owner(id(socket)).is_some() || self.namespaces.answered(id(socket)));

        for socket in accepted {
            let account = self.inbound(id(&socket), Method::SocketTable);
            self.follow(id(&socket), &socket, Connection::new(account, true, now_ms, Life::Connecting));
        }
        let found = descriptors::find(&self.processes, table.namespace, dialled.iter().map(|it| it.inode).collect());
        for socket in dialled {
            // A socket can close between the reading of the table and the search for its owner.
            if !found.contains_key(&socket.inode) && self.may_be_relayed(id(&socket)) {
                continue;
            }
            let Some(sent) = self.namespaces.translate(id(&socket), Attempt::default()) else { continue };
            let owner = found.get(&socket.inode).map_or(&unknown_owner, |it| &it.owner).clone();
            let pid = owner.process.map_or(0, |key| key.pid);
            let account = self.outbound(id(&socket), sent, owner, pid, Method::SocketTable);
            self.follow(id(&socket), &socket, Connection::new(account, false, now_ms, Life::Connecting));
        }
    }

    fn follow(&mut self, id: SocketId, socket: &Socket, mut connection: Connection) {
        let (now_ms, earlier) = (self.clock.now_ms, self.connections.table.remove(&id));
        if self.connections.is_full() {
            return;
        }
        let ledger = &mut self.connections.ledger;
        let opened_ms = match earlier {
            // Conntrack knew it by namespace only, and now its owner is known.
            Some(earlier) if earlier.life != Life::Connecting => {
                let opened_ms = earlier.counted.then_some(earlier.since_ms);
                earlier.retract(ledger);
                opened_ms
            }
            _ => (self.sweeps > 0).then_some(now_ms),
        };
        match opened_ms {
            Some(at_ms) => connection.count(ledger, at_ms, Outcome::Opened),
            None => connection = connection.starting_from(crate::socket::Totals { rtt_us: 0, ..socket.totals }),
        }
        connection.life = Life::Socket { seen_ms: now_ms, missed: 0 };
        connection.hold(ledger);
        connection.measure(ledger, now_ms, socket.totals);
        self.connections.insert(id, connection);
    }
}
