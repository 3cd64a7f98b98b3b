//! Joins what the kernel shows into the report. One thread owns all of it.
//!
//! It sleeps until there are events. A step reads them and reports what is new; every [`SWEEP`] one also reads
//! processes and socket tables, and reports figures.
//!
//! Connections come from three sources, each with its module: `ebpf`, `sock_diag` (the socket tables) and
//! `conntrack`, whose new entries wait in `pending` until their outcome is known. `flows` finds the flow that each counts
//! towards, and `lookups` takes in what gives its server a name.

mod conntrack;
mod ebpf;
mod flows;
mod lookups;
mod pending;
mod repeats;
mod sock_diag;
mod status;

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use heddle_model::Section;
use heddle_model::Shared;
use heddle_model::cgroup::Placement;
use heddle_model::report::{Capture, Source};
use rustix::event::{PollFd, PollFlags, poll};

use self::pending::Pending;
use self::repeats::{Repeats, insert_by_time};
use crate::accept_queues::AcceptQueues;
use crate::alarms::Alarms;
use crate::clock::Clock;
use crate::connections::{Connections, Liveness, idle_ms};
use crate::ebpf::Tracer;
use crate::ebpf::event::Task;
use crate::host::HostReader;
use crate::ledger::{Account, RequestLedger};
use crate::listeners::Listeners;
use crate::names::{HostsFiles, Names, Searches, Stream, search_path};
use crate::namespaces::Namespaces;
use crate::netlink::conntrack::Subscription;
use crate::processes::Processes;
use crate::requests::{Detail, Requests};
use crate::socket::{NamespaceId, SocketId};
use crate::{Mask, system};

/// The pause after a step with events, so that the next takes many at once.
const STEP: Duration = Duration::from_millis(100);
/// The pause after a step with many events, which keeps the kernel's buffers from filling.
const BUSY_STEP: Duration = Duration::from_millis(25);
const BUSY_EVENTS: usize = 2000;
/// A new address is dated from the last step that did not see it.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
const SWEEP: Duration = Duration::from_secs(2);
/// By then every source has made its first reading.
const SETTLED_SWEEPS: u32 = 3;
/// Memory that a burst or a listing has left free is given back at one sweep in this many.
const TRIM_SWEEPS: u32 = 5;
/// No connect stays unanswered this long.
const MAX_CONNECTING_MS: i64 = 10 * 60_000;

pub struct Collector {
    section: Section,
    clock: Clock,
    started_ms: i64,
    next_sweep: Instant,
    sweeps: u32,
    host: HostReader,
    processes: Processes,
    namespaces: Namespaces,
    listeners: Listeners,
    accept_queues: AcceptQueues,
    alarms: Alarms,
    connections: Connections,
    names: Names,
    hosts_files: HostsFiles,
    searches: Searches,
    /// The server's name in the first bytes of each connection that has sent them in this step.
    greetings: HashMap<SocketId, Box<str>>,
    /// The open TCP connections to DNS servers, each with its client.
    dns_streams: HashMap<SocketId, (Task, Stream)>,
    tracer: Option<Tracer>,
    tracer_source: Source,
    /// Absent unless requests are wanted, and eBPF can show them.
    requests: Option<Requests>,
    wants_requests: bool,
    /// Where each cgroup that eBPF has named is, and when it last did.
    cgroups: HashMap<u64, (Shared<Placement>, i64)>,
    pending: Pending,
    repeats: Option<Repeats>,
    /// Sockets that closed during this step, after its tables were read. Only a sweep has them.
    just_closed: HashSet<SocketId>,
    sweeping: bool,
    /// The accounts that this step has found, until it hears of something that they depend on.
    accounts: HashMap<ebpf::Route, Account>,
    /// Whether this step has looked for new namespaces.
    discovered: bool,
    /// Events lost outside eBPF, and connections whose NAT was lost with them.
    lost: u64,
    /// All that had been lost when the socket tables were last read.
    lost_at_reading: u64,
    capture: Capture,
    socket_fault: Option<String>,
}

impl Collector {
    pub fn new(
        section: Section,
        mask: Mask,
        mut tracer: Option<Tracer>,
        tracer_source: Source,
        detail: Option<Detail>,
    ) -> std::io::Result<Self> {
        let clock = Clock::read();
        let sees_all = tracer.as_ref().is_some_and(|it| it.udp_fault.is_none());
        let namespaces =
            Namespaces::new(if sees_all { Subscription::Translations } else { Subscription::All }, clock.now_ms)?;
        let repeats = tracer.as_mut().and_then(|it| it.repeats.take()).map(Repeats::new);
        let mut connections = Connections::default();
        let requests = tracer.as_mut().and_then(|it| it.payloads.take()).zip(detail).map(|(ring, detail)| {
            connections.ledger.requests = Some(RequestLedger::new(detail, clock));
            Requests::new(ring, detail, clock.since_boot_ns(clock.now_ms))
        });
        Ok(Self {
            section,
            clock,
            started_ms: clock.now_ms,
            next_sweep: Instant::now(),
            sweeps: 0,
            host: HostReader::default(),
            processes: Processes::new(mask),
            pending: Pending::new(tracer.as_ref(), &namespaces, clock.now_ms),
            repeats,
            namespaces,
            listeners: Listeners::new(),
            accept_queues: AcceptQueues::default(),
            alarms: Alarms::default(),
            connections,
            names: Names::default(),
            hosts_files: HostsFiles::default(),
            searches: Searches::default(),
            greetings: HashMap::default(),
            dns_streams: HashMap::default(),
            tracer,
            tracer_source,
            requests,
            wants_requests: detail.is_some(),
            cgroups: HashMap::default(),
            just_closed: HashSet::default(),
            sweeping: false,
            accounts: HashMap::default(),
            discovered: false,
            lost: 0,
            lost_at_reading: 0,
            capture: Capture::default(),
            socket_fault: None,
        })
    }

    /// Reports until `stop` can be read.
    pub fn run(mut self, stop: BorrowedFd) {
        loop {
            let pause = match self.step() {
                0 if !self.awaits_kernel() => Duration::ZERO,
                0..=BUSY_EVENTS => STEP,
                _ => BUSY_STEP,
            };
            let stepped = Instant::now();
            let coming_of_age = self.processes.next_shown_in(Clock::read()).map(|wait| stepped + wait);
            let verdicts = self.awaits_kernel().then_some(stepped + pause);
            let due = [coming_of_age, verdicts, Some(stepped + LONGEST_SLEEP)]
                .into_iter()
                .flatten()
                .fold(self.next_sweep, Instant::min);
            let urgent = self.requests.as_ref().map(AsFd::as_fd);
            let events = self.tracer.iter().map(AsFd::as_fd).chain([self.namespaces.news()]).chain(urgent);
            if wait(stop, urgent, due.min(stepped + pause)) || wait(stop, events, due) {
                return;
            }
        }
    }

    /// Whether there is something to ask the kernel, of which no event will tell.
    fn awaits_kernel(&self) -> bool {
        !self.pending.is_empty() || self.repeats.as_ref().is_some_and(|it| !it.is_empty())
    }

    /// Gives the number of events that it took in.
    fn step(&mut self) -> usize {
        self.clock = Clock::read();
        self.connections.ledger.requests.iter_mut().for_each(|books| books.clock = self.clock);
        let sweeping = Instant::now() >= self.next_sweep;
        (self.sweeping, self.discovered) = (sweeping, sweeping);
        let mut tables = Vec::new();
        if sweeping {
            self.next_sweep = Instant::now() + SWEEP;
            self.host.report(&self.section);
            self.processes.scan(self.clock);
            self.namespaces.adopt(&self.processes, self.clock.now_ms);
            tables = self.read_tables();
        }

        // Conntrack is read last, so that it has announced the NAT of all that was read before.
        self.requests.iter().for_each(|requests| requests.ring.acknowledge());
        let held = self.repeats.as_mut().map(Repeats::read).unwrap_or_default();
        let (mut messages, drained_ns) = self.tracer.as_mut().map(Tracer::drain).unwrap_or_default();
        self.requests.iter().for_each(|requests| requests.note_drops(&mut self.connections.ledger));
        held.into_iter().for_each(|event| insert_by_time(&mut messages, event));
        let verdicts = self.judge_pending();
        let events = messages.len() + self.read_conntrack();
        self.count_repeats();
        self.on_messages(messages);
        verdicts.into_iter().for_each(|verdict| self.on_verdict(verdict));
        let listed = tables.iter().filter(|table| table.whole).map(|table| table.namespace).collect();
        let surveyed = tables.iter().filter(|table| table.bound.is_some()).map(|table| table.namespace).collect();
        tables.into_iter().for_each(|table| self.on_table(table));
        self.read_requests(drained_ns);
        if sweeping {
            self.resynchronise();
            self.expire(&listed, &surveyed);
            self.sweeps += 1;
            if self.sweeps == SETTLED_SWEEPS {
                system::release_code();
            }
            if self.sweeps % TRIM_SWEEPS == SETTLED_SWEEPS {
                system::release_freed();
            }
        }
        self.just_closed = HashSet::default();
        self.publish(sweeping);
        events
    }

    fn read_requests(&mut self, until_ns: u64) {
        let Some(requests) = &mut self.requests else { return };
        requests.read_until(until_ns, &mut self.connections);
        if self.sweeping {
            requests.sweep(until_ns, &mut self.connections, |ip| self.namespaces.addresses.holder(ip).is_some());
        }
        requests.steer(until_ns, &mut self.connections);
    }

    /// Looks for namespaces that are newer than the last sweep, once in a step.
    fn discover(&mut self) {
        if !std::mem::replace(&mut self.discovered, true) && self.processes.scan_new(self.clock) {
            self.namespaces.adopt(&self.processes, self.clock.now_ms);
        }
    }

    /// Drops what has ended. All connections of the `listed` namespaces, and all listeners of the `surveyed`
    /// ones, have just been taken in.
    fn expire(&mut self, listed: &HashSet<NamespaceId>, surveyed: &HashSet<NamespaceId>) {
        let (clock, now_ms) = (self.clock, self.clock.now_ms);
        let (namespaces, tracer) = (&mut self.namespaces, &self.tracer);
        namespaces.expire(now_ms);
        self.listeners.expire(now_ms, |id, seen_ms| {
            !namespaces.all.contains_key(&id) || surveyed.contains(&id) && seen_ms < now_ms
        });
        self.connections.expire(now_ms, |socket, connection, ledger| {
            match &mut connection.life {
                Liveness::Connecting => now_ms - connection.since_ms < MAX_CONNECTING_MS,
                Liveness::Socket { seen_ms, missed, .. } => {
                    // A table that changes while it is read can skip a socket. One that outlives its
                    // namespace's last process may still have its closing to report.
                    let absent = listed.contains(&socket.namespace) || !namespaces.all.contains_key(&socket.namespace);
                    *missed += u8::from(absent && *seen_ms < now_ms);
                    *missed < 2
                }
                Liveness::Datagrams { began_ns, last_ms, busy } => {
                    let current = tracer.as_ref().filter(|_| *busy).and_then(|tracer| tracer.exchange(socket));
                    let current = current.filter(|event| event.began_ns == *began_ns);
                    *last_ms = current.as_ref().map_or(*last_ms, |event| clock.wall_ms(event.at_ns));
                    let last_ms = *last_ms;
                    current.inspect(|event| connection.measure(ledger, last_ms, event.totals));
                    now_ms - last_ms <= idle_ms(socket) + 1000
                }
                Liveness::Conntrack { .. } => conntrack::is_alive(namespaces, socket, connection, ledger, now_ms),
            }
        });
        self.names.expire(now_ms);
        self.hosts_files.expire(now_ms);
        let search_path = |placement: &Placement| search_path(placement, &self.processes);
        self.searches.judge(&mut self.alarms, search_path, now_ms);
        self.accept_queues.retain(|id| self.namespaces.all.contains_key(&id));
        self.dns_streams.retain(|socket, _| self.connections.table.contains_key(socket));
        self.cgroups.retain(|_, (_, named_ms)| now_ms - *named_ms < ebpf::CGROUP_LIFE_MS);
    }

    fn publish(&mut self, sweeping: bool) {
        let exited = self.processes.settle(self.clock);
        if !exited.is_empty() {
            self.listeners.fold(&exited);
            self.connections.ledger.fold(&exited);
        }
        for (listener, is_shared) in std::mem::take(&mut self.listeners.newly_shared) {
            self.tracer.iter_mut().for_each(|tracer| tracer.report_every_reader(listener, is_shared));
        }
        let status = if sweeping { self.status() } else { Vec::new() };
        let mut editor = self.section.edit();
        status.into_iter().for_each(|record| drop(editor.put(record)));
        if sweeping {
            self.alarms.publish(&mut editor, self.clock.now_ms);
        }
        self.processes.publish(&mut editor);
        self.namespaces.addresses.publish(&mut editor);
        self.listeners.publish(&mut editor, &self.processes);
        self.connections.ledger.publish(&mut editor, |key| self.processes.is_shown(key));
        drop(editor);
        if sweeping {
            self.section.ready();
        }
    }
}

/// Sleeps until something can be read, or it is time. Says whether that was `stop`.
fn wait<'a>(stop: BorrowedFd<'a>, others: impl IntoIterator<Item = BorrowedFd<'a>>, until: Instant) -> bool {
    let mut fds: Vec<_> =
        [stop].into_iter().chain(others).map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    let timeout = until.saturating_duration_since(Instant::now()).try_into().unwrap_or_default();
    if poll(&mut fds, Some(&timeout)).is_err() {
        std::thread::sleep(BUSY_STEP);
    }
    !fds[0].revents().is_empty()
}
