//! Connections from eBPF events.

use foldhash::HashMap;
use heddle_model::report::{Flow, Method, Owner};
use heddle_model::{Endpoint, Ip};

use super::Collector;
use super::flows::Call;
use crate::connections::{Connection, Liveness};
use crate::ebpf::event::{Event, Exchange, Kind, Message, Task};
use crate::ledger::Account;
use crate::nat::Attempt;
use crate::processes::program_name;
use crate::slices::Outcome;
use crate::socket::{NamespaceId, SocketId, Tuple};

/// The kernel names a cgroup in use once a minute, and a connect may take over two more to fail.
pub const CGROUP_LIFE_MS: i64 = 240_000;
/// A handshake that takes this long has sent its SYN again.
const RESENT_MS: i64 = 900;
/// A connect counts as timed out at the SYN that is sent after 7 s. Its client may wait for two minutes.
const OVERDUE_MS: i64 = 6_500;
const MAX_CGROUPS: usize = 8192;
/// In the probe's first moments, the first packet seen of an exchange may well be a reply.
const WARM_UP_MS: i64 = 2_000;
/// A UDP exchange shows as open once it has lasted this long.
const LASTING_MS: i64 = 1_000;

/// All of an event that decides its account: it leaves out the client's port.
#[derive(PartialEq, Eq, Hash)]
pub enum Route {
    Outbound { socket: SocketId, task: Task, dialled: Endpoint, sent_from: Ip, server: Endpoint },
    Inbound { socket: SocketId, dialled: Endpoint },
}

impl Route {
    /// Whether nothing on this host changed where the connection went.
    fn is_direct(&self) -> bool {
        match self {
            Self::Outbound { socket, dialled, server, .. } => [*dialled, *server] == [socket.tuple.to; 2],
            Self::Inbound { socket, dialled } => *dialled == socket.tuple.from,
        }
    }
}

impl Collector {
    pub(super) fn on_messages(&mut self, messages: Vec<Message>) {
        // A connection's first bytes come after its start, and are needed to name it.
        for message in &messages {
            if let Message::Event(Event { kind: Kind::Greeting(name), socket, .. }) = message {
                self.greetings.insert(*socket, name.clone());
            }
        }
        messages.into_iter().for_each(|message| self.on_message(message));
        (self.accounts, self.greetings) = (HashMap::default(), HashMap::default());
        self.repeats.iter_mut().for_each(|repeats| repeats.hand_over(&self.connections, &mut self.namespaces));
    }

    fn on_message(&mut self, message: Message) {
        match message {
            Message::Cgroup(id, placement) if self.cgroups.len() < MAX_CGROUPS => {
                self.cgroups.insert(id, (placement.into(), self.clock.now_ms));
            }
            Message::Cgroup(..) => self.connections.ledger.overflowed += 1,
            Message::Event(event) => _ = self.on_event(&event),
        }
    }

    fn on_event(&mut self, event: &Event) -> Option<()> {
        let (socket, at_ms) = (event.socket, self.clock.wall_ms(event.at_ns));
        // A connection's data must be read before its end, and before another takes its ports.
        self.requests.iter_mut().for_each(|requests| requests.read_until(event.at_ns, &mut self.connections));
        if matches!(
            event.kind,
            Kind::Answer(_) | Kind::AnswerSegment { .. } | Kind::Listening { .. } | Kind::Unlistened { .. }
        ) {
            self.forget_accounts(socket.namespace);
        } else if matches!(event.kind, Kind::Connected { .. } | Kind::Closed) {
            self.follow_dns_stream(event);
        }
        match &event.kind {
            Kind::Answer(answer) => self.on_answer(event, event.task?, answer)?,
            Kind::AnswerSegment { sequence, bytes } => self.on_answer_segment(event, *sequence, bytes)?,
            _ if !socket.tuple.is_drawn() || self.namespaces.addresses.is_hidden_by_ipvs(socket.tuple) => {}
            Kind::Greeting(name) => self.on_greeting(event, name)?,
            Kind::FirstRead => self.on_first_read(event)?,
            Kind::Connecting => {
                let mut connection = self.dialled(event)?;
                if at_ms - connection.since_ms >= OVERDUE_MS {
                    connection.time_out(&mut self.connections.ledger, at_ms);
                }
                self.connections.insert(socket, connection);
            }
            Kind::Connected { .. } | Kind::Accepted => {
                // A socket table can show it a moment before its event can be read.
                let from_sock_diag =
                    |known: &Connection| matches!(known.life, Liveness::Socket { .. }) && known.since_ms > at_ms;
                if !self.connections.table.get(&socket).is_some_and(from_sock_diag) {
                    let mut connection = if event.task.is_some() { self.dialled(event) } else { self.accepted(event) }?;
                    connection.life = Liveness::Socket { seen_ms: at_ms, missed: 0, read: false };
                    connection.count(&mut self.connections.ledger, at_ms, Outcome::Opened);
                    connection.hold(&mut self.connections.ledger);
                    if let Some(requests) = &mut self.requests {
                        requests.on_accepted(socket, &mut connection, &mut self.connections.ledger);
                    }
                    self.connections.insert(socket, connection);
                }
            }
            Kind::Refused => self.dialled(event)?.count(&mut self.connections.ledger, at_ms, Outcome::Refused),
            Kind::Unanswered => self.dialled(event)?.time_out(&mut self.connections.ledger, at_ms),
            Kind::Closed => self.on_closed(event)?,
            Kind::Listening { inode } => {
                let (network, owner) = self.place(event)?;
                self.listeners.note_proxy(self.namespaces.all.get(&socket.namespace)?, &owner, &self.processes);
                self.listeners.start(socket.listener(), network, *inode, owner, at_ms);
            }
            Kind::Unlistened { inode } => {
                self.just_closed.insert(socket.listener());
                self.listeners.stop(socket.listener(), *inode, at_ms);
            }
            Kind::Datagrams(exchange) => self.on_datagrams(event, *exchange)?,
        }
        Some(())
    }

    /// Something has changed in a namespace that its connections' accounts are found from.
    fn forget_accounts(&mut self, namespace: NamespaceId) {
        self.accounts.clear();
        self.repeats.iter_mut().for_each(|repeats| repeats.take_back(namespace));
    }

    fn on_first_read(&mut self, event: &Event) -> Option<()> {
        let reader = self.owner(event.task?)?;
        let owner = self.listeners.note_reader(event.socket, &reader, &self.processes)?;
        self.forget_accounts(event.socket.namespace);
        let connection = self.connections.table.get_mut(&event.socket)?;
        connection.move_to(&mut self.connections.ledger, Flow { owner: owner.into(), ..connection.flow()? });
        Some(())
    }

    fn on_closed(&mut self, event: &Event) -> Option<()> {
        if self.sweeping {
            self.just_closed.insert(event.socket);
        }
        let mut connection = match self.connections.table.get(&event.socket) {
            Some(known) if known.life != Liveness::Connecting => self.connections.table.remove(&event.socket)?,
            _ => {
                let mut connection = self.dialled(event)?;
                connection.count(&mut self.connections.ledger, self.clock.wall_ms(event.began_ns), Outcome::Opened);
                connection
            }
        };
        let at_ms = self.clock.wall_ms(event.at_ns);
        connection.measure(&mut self.connections.ledger, at_ms, event.totals);
        connection.end(&mut self.connections.ledger, at_ms);
        Some(())
    }

    fn on_datagrams(&mut self, event: &Event, exchange: Exchange) -> Option<()> {
        let (began_ms, at_ms) = (self.clock.wall_ms(event.began_ns), self.clock.wall_ms(event.at_ns));
        let life = Liveness::Datagrams { began_ns: event.began_ns, last_ms: at_ms, busy: exchange.busy };
        let same = |known: &Connection| matches!(known.life, Liveness::Datagrams { began_ns, .. } if began_ns == event.began_ns);
        if !self.connections.table.get(&event.socket).is_some_and(same) {
            let unsure = !exchange.certain && !exchange.resumed && began_ms - self.started_ms < WARM_UP_MS;
            let inbound = if unsure { exchange.bound } else { exchange.inbound };
            let mut connection = if inbound { self.accepted(event) } else { self.dialled(event) }?;
            if !exchange.resumed {
                connection.count(&mut self.connections.ledger, began_ms, Outcome::Opened);
            }
            self.connections.insert(event.socket, connection);
        }
        let connection = self.connections.table.get_mut(&event.socket)?;
        connection.life = life;
        connection.measure(&mut self.connections.ledger, at_ms, event.totals);
        if at_ms - began_ms >= LASTING_MS {
            connection.hold(&mut self.connections.ledger);
        }
        Some(())
    }

    /// The client's side of a connection: as resolved while it was connecting, or anew.
    fn dialled(&mut self, event: &Event) -> Option<Connection> {
        let (socket, began_ms) = (event.socket, self.clock.wall_ms(event.began_ns));
        // The two clocks' offset is read anew at each step, and may round another way.
        let waiting =
            |known: &Connection| known.life == Liveness::Connecting && known.since_ms.abs_diff(began_ms) < 500;
        if self.connections.table.get(&socket).is_some_and(waiting) {
            let mut connection = self.connections.table.remove(&socket);
            if !matches!(event.kind, Kind::Connecting | Kind::Unanswered) {
                connection.iter_mut().for_each(|it| it.note_answer(&mut self.connections.ledger));
            }
            // A SYN that is sent again may meet a rule that the first did not, as when a Service is new.
            let resent =
                matches!(event.kind, Kind::Connected { .. }) && self.clock.wall_ms(event.at_ns) - began_ms >= RESENT_MS;
            return resent.then(|| self.resolved(event)).flatten().or(connection);
        }
        self.resolved(event)
    }

    fn resolved(&mut self, event: &Event) -> Option<Connection> {
        let (socket, began_ms) = (event.socket, self.clock.wall_ms(event.began_ns));
        // Placing an event finds its namespace, whose NAT is needed next.
        let entered = self.namespaces.all.get(&socket.namespace).is_some_and(|it| it.inside.is_some());
        let (task, placed) = (event.task?, if entered { None } else { Some(self.place(event)?) });
        let attempt = Attempt { began_ms, refused: matches!(event.kind, Kind::Refused) };
        let sent = self.namespaces.translate(socket, attempt);
        self.lost += u64::from(sent.is_none());
        let sent = sent?;
        let tuple = Tuple { from: Endpoint { port: 0, ..socket.tuple.from }, ..socket.tuple };
        let dialled = event.dialled.unwrap_or(socket.tuple.to);
        let route = Route::Outbound {
            socket: SocketId { tuple, ..socket },
            task,
            dialled,
            sent_from: sent.from.ip,
            server: sent.to,
        };
        // Each connection to an address of several names may mean another.
        if self.names.is_shared(dialled.ip) || self.greetings.contains_key(&socket) {
            self.accounts.remove(&route);
        }
        let account = self.account_by(event, route, |it| {
            let (_, owner) = placed.or_else(|| it.place(event))?;
            Some(it.outbound(Call { socket, dialled, sent, owner, pid: task.key.pid }, Method::Ebpf))
        })?;
        Some(Connection::new(account, false, began_ms, Liveness::Connecting))
    }

    /// Busy clients repeat themselves, and to build and look up a whole flow is most of the cost of an event.
    fn account_by(
        &mut self,
        event: &Event,
        route: Route,
        find: impl FnOnce(&mut Self) -> Option<Option<Account>>,
    ) -> Option<Option<Account>> {
        if let Some(account) = self.accounts.get(&route) {
            if let Some(repeats) = self.repeats.as_mut().filter(|_| route.is_direct()) {
                repeats.note_opened(event, account);
            }
            return Some(Some(account.clone()));
        }
        let overflowed = self.connections.ledger.overflowed;
        let account = find(self)?;
        // Each connection that overflows must be counted.
        if let Some(account) = account.as_ref().filter(|_| self.connections.ledger.overflowed == overflowed) {
            self.accounts.insert(route, account.clone());
        }
        Some(account)
    }

    /// The server's side of a connection, if its namespace is this host's.
    fn accepted(&mut self, event: &Event) -> Option<Connection> {
        let id = event.socket.namespace;
        if !self.namespaces.all.contains_key(&id) {
            self.discover();
        }
        let Some(namespace) = self.namespaces.all.get(&id) else {
            self.tracer.as_mut()?.ignore(id, event.at_ns);
            return None;
        };
        // The inode of a namespace that we do not hold may have passed to another host's.
        if namespace.inside.is_none() && self.listeners.owner(event.socket).is_none() {
            return None;
        }
        let at_ms = self.clock.wall_ms(event.at_ns);
        if namespace.inside.is_none() {
            self.namespaces.addresses.note_in_use(&namespace.holder, event.socket.tuple.from.ip, at_ms - 1, at_ms);
        }
        let tuple = Tuple { to: Endpoint { port: 0, ..event.socket.tuple.to }, ..event.socket.tuple };
        let dialled = self.namespaces.entered_for(event.socket, true);
        let route = Route::Inbound { socket: SocketId { tuple, ..event.socket }, dialled };
        let account = self.account_by(event, route, |it| Some(it.inbound(event.socket, dialled, Method::Ebpf)))?;
        Some(Connection::new(account, true, at_ms, Liveness::Connecting))
    }

    /// The network and the owner of a socket that one of this host's processes used.
    pub(super) fn place(&mut self, event: &Event) -> Option<(u64, Owner)> {
        let (task, id) = (event.task?, event.socket.namespace);
        let owner = self.owner(task)?;
        if !self.namespaces.all.contains_key(&id) {
            self.discover();
        }
        self.namespaces.get_or_insert(id, &owner.placement, self.clock.now_ms)?;
        let namespace = self.namespaces.all.get(&id)?;
        if namespace.inside.is_none() {
            let (from_ms, at_ms) = (self.clock.wall_ms_of_ticks(task.key.start_ticks), self.clock.wall_ms(event.at_ns));
            self.namespaces.addresses.note_in_use(&namespace.holder, event.socket.tuple.from.ip, from_ms, at_ms);
        }
        Some((namespace.holder.network, owner))
    }

    fn owner(&mut self, task: Task) -> Option<Owner> {
        let live =
            self.processes.confirm(task.key, self.clock).is_some().then(|| self.processes.get(task.key)).flatten();
        let program = program_name(live, task.name());
        let live = live.map(|it| &it.record);
        let named = self.cgroups.get(&task.cgroup).map(|(placement, _)| placement);
        // To leave it on the host would draw an edge that no process of the host made.
        let Some(placement) = named.or(live.map(|process| &process.placement)) else {
            self.lost += 1;
            return None;
        };
        Some(Owner { process: live.map(|_| task.key), program, placement: placement.clone() })
    }
}
