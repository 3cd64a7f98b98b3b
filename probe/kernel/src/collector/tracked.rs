//! Connections from conntrack: those that this host translates for others, and without eBPF, those too
//! short for the socket tables to show.
//!
//! Only new entries are announced to us. Asking once how each has fared costs less than hearing of
//! every change.

use foldhash::HashMap;
use heddle_model::report::{Method, Translation};
use heddle_model::{Ip, Protocol};

use super::Collector;
use crate::connections::{Connection, Life};
use crate::ebpf::Tracer;
use crate::ledger::{Account, Ledger};
use crate::namespaces::Namespaces;
use crate::nat::Attempt;
use crate::netlink::conntrack::Entry;
use crate::netlink::deletions::Deletions;
use crate::slices::Outcome;
use crate::socket::{NamespaceId, SocketId};

const MAX_PENDING: usize = 14_000;
const UNANSWERED_MS: i64 = 3_000;
const ASK_EVERY_MS: i64 = 6_000;
/// Stands for a namespace in the ID of a connection that is not one namespace's own.
const SHARED: NamespaceId = 0;

/// New entries whose outcome is not yet known.
pub struct Pending {
    attempts: HashMap<SocketId, Sighting>,
    /// The protocols that eBPF does not trace.
    untraced: &'static [Protocol],
    /// Heard only where eBPF does not trace TCP, since the kernel then describes the end of every entry.
    deletions: Option<Deletions>,
    /// When the events were last read.
    read_ms: i64,
    /// The host's table must be listed, because events are missing.
    out_of_step: bool,
    /// Whether the host's table has ever had an entry: without firewall rules it stays empty.
    pub is_tracking: bool,
    /// When a listener was last looked for, for the ports that have none.
    surveyed: HashMap<SocketId, i64>,
}

#[derive(Clone, Copy)]
struct Sighting {
    namespace: NamespaceId,
    entry: Entry,
    /// An event bears no time: it came between these two.
    after_ms: i64,
    at_ms: i64,
    fate: Fate,
}

/// What it means if an entry is no longer there.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Reset,
    Deleted {
        assured: bool,
    },
    /// Some deletions were not heard.
    Unknown,
}

pub type Verdict = (SocketId, Outcome);

impl Pending {
    pub fn new(tracer: Option<&Tracer>, namespaces: &Namespaces, now_ms: i64) -> Self {
        let untraced: &[_] = match tracer {
            None => &[Protocol::Tcp, Protocol::Udp],
            Some(tracer) if tracer.udp_fault.is_some() => &[Protocol::Udp],
            Some(_) => &[],
        };
        let (attempts, surveyed) = Default::default();
        // What keeps this from opening keeps conntrack from being read, and its source says so.
        let deletions = tracer.is_none().then(|| namespaces.deletions_on_host().ok()).flatten();
        Self { attempts, untraced, deletions, read_ms: now_ms, out_of_step: true, is_tracking: false, surveyed }
    }

    pub fn is_empty(&self) -> bool {
        self.attempts.is_empty()
    }

    /// Whether a verdict is about to count this socket's connection.
    pub fn will_report(&self, socket: SocketId) -> bool {
        let is_this = |it: &Sighting| it.entry.translated == socket.tuple.reversed();
        self.untraced.contains(&Protocol::Tcp)
            && (self.attempts.contains_key(&attempt_id(socket)) || self.attempts.values().any(is_this))
    }

    fn read_deletions(&mut self, host: NamespaceId) {
        let Some(deletions) = &self.deletions else { return };
        let complete = deletions.drain(|entry| {
            if let Some(it) = self.attempts.get_mut(&attempt_id(SocketId { namespace: host, tuple: entry.original })) {
                it.fate = Fate::Deleted { assured: entry.assured };
            }
        });
        if !complete {
            self.attempts.values_mut().filter(|it| it.fate == Fate::Reset).for_each(|it| it.fate = Fate::Unknown);
        }
    }

    /// Limits how often connections to a port without a known listener make us look for one.
    pub fn may_survey(&mut self, socket: SocketId, now_ms: i64) -> bool {
        self.surveyed.retain(|_, at_ms| now_ms - *at_ms < 2_000);
        self.surveyed.len() < 32 && !self.surveyed.contains_key(&socket.listener()) && {
            self.surveyed.insert(socket.listener(), now_ms);
            true
        }
    }
}

/// A container's conntrack and the host's may both announce one connection.
fn attempt_id(socket: SocketId) -> SocketId {
    if socket.tuple.is_loopback() { socket } else { SocketId { namespace: SHARED, ..socket } }
}

/// The client's own address, and the server's.
fn ends(entry: Entry) -> impl Iterator<Item = Ip> {
    [entry.original.from.ip, entry.translated.to.ip].into_iter()
}

impl Collector {
    /// Takes in the new entries, and gives their number.
    pub(super) fn read_conntrack(&mut self) -> usize {
        let (host, now_ms, pending) = (self.namespaces.host, self.clock.now_ms, &mut self.pending);
        // An address or a listener whose end this step notices was still there for its events.
        let (after_ms, at_ms) = (std::mem::replace(&mut pending.read_ms, now_ms), now_ms - 1);
        let (mut read, mut overflowed, mut newcomer) = (0, 0, false);
        let lost = self.namespaces.drain(now_ms, |namespace, entry, addresses| {
            read += 1;
            pending.is_tracking |= namespace == host;
            let tuple = entry.original;
            let client = if tuple.is_loopback() { Some(namespace) } else { addresses.holder(tuple.from.ip) };
            let untraced = pending.untraced.contains(&tuple.protocol);
            let wanted = match namespace == host {
                true => untraced || entry.is_redirected() && client.is_none(),
                false => untraced && client == Some(namespace),
            };
            if !wanted || !entry.is_starting() || !tuple.is_drawn() {
                return;
            }
            newcomer |= ends(entry).any(|ip| addresses.holder(ip).is_none() && addresses.is_bridged(ip));
            let id = attempt_id(SocketId { namespace, tuple });
            let sighting = Sighting { namespace, entry, after_ms, at_ms, fate: Fate::Reset };
            if pending.attempts.len() >= MAX_PENDING {
                overflowed += 1;
            } else if namespace == host {
                pending.attempts.insert(id, sighting);
            } else {
                pending.attempts.entry(id).or_insert(sighting);
            }
        });
        self.pending.read_deletions(host);
        if newcomer {
            self.discover();
        }
        self.lost += lost + overflowed;
        self.pending.out_of_step |= lost + overflowed > 0;
        read
    }

    pub(super) fn judge_pending(&mut self) -> Vec<Verdict> {
        let now_ms = self.clock.now_ms;
        let mut verdicts = Vec::new();
        self.pending.attempts.retain(|id, sighting| {
            if id.tuple.protocol == Protocol::Udp {
                verdicts.push((*id, Outcome::Opened));
                return true;
            }
            let Some(nat) = self.namespaces.nat(sighting.namespace) else { return false };
            match nat.conntrack.find(id.tuple) {
                Ok(Some(entry)) if entry.assured => verdicts.push((*id, Outcome::Opened)),
                Ok(Some(_)) if now_ms - sighting.at_ms < UNANSWERED_MS => {}
                Ok(Some(_)) => verdicts.push((*id, Outcome::TimedOut)),
                // Only a reset or a program removes an entry this soon, and its fate will say which.
                Ok(None) => verdicts.push((*id, Outcome::Refused)),
                Err(_) => {
                    self.lost += 1;
                    return false;
                }
            }
            true
        });
        verdicts
    }

    pub(super) fn on_verdict(&mut self, (id, outcome): Verdict) {
        let Some(sighting) = self.pending.attempts.remove(&id) else { return };
        let outcome = match (outcome, sighting.fate) {
            (Outcome::Refused, Fate::Deleted { assured }) => assured.then_some(Outcome::Opened),
            (Outcome::Refused, Fate::Unknown) => None,
            _ => Some(outcome),
        };
        let during = sighting.after_ms..=sighting.at_ms;
        if outcome.is_none() || ends(sighting.entry).any(|ip| self.namespaces.addresses.changed_hands(ip, &during)) {
            self.lost += 1;
        } else {
            self.on_entry(sighting, outcome);
        }
    }

    /// Finds the open connections whose entries were made unseen: before the probe, or while events were lost.
    pub(super) fn resynchronise(&mut self) {
        let (namespace, at_ms) = (self.namespaces.host, self.clock.now_ms);
        self.pending.attempts.shrink_to_fit();
        let Some(nat) = self.namespaces.nat(namespace).filter(|_| self.pending.out_of_step) else { return };
        let (pending, mut open) = (&mut self.pending, Vec::new());
        let listed = nat.conntrack.list(|entry| {
            pending.is_tracking = true;
            let tuple = entry.original;
            let is_udp = tuple.protocol == Protocol::Udp;
            let wanted = entry.is_redirected() || is_udp && pending.untraced.contains(&Protocol::Udp);
            let announced = pending.attempts.contains_key(&attempt_id(SocketId { namespace, tuple }));
            if wanted && entry.assured && entry.is_open() && !announced && tuple.is_drawn() && open.len() < MAX_PENDING
            {
                open.push(entry);
            }
        });
        pending.out_of_step = listed.is_err() || !nat.conntrack.announces;
        for entry in open {
            self.on_entry(Sighting { namespace, entry, after_ms: at_ms, at_ms, fate: Fate::Reset }, None);
        }
    }

    /// Reports each side of an entry that is on this host. One that was found open has no `outcome`.
    fn on_entry(&mut self, sighting: Sighting, outcome: Option<Outcome>) {
        let Sighting { namespace, entry, at_ms, .. } = sighting;
        let (original, mut sent) = (entry.original, entry.translated);
        let own = namespace != self.namespaces.host || original.is_loopback();
        if !own && self.namespaces.addresses.holder(original.from.ip).is_none() {
            self.discover();
        }
        let client = if own { Some(namespace) } else { self.namespaces.addresses.holder(original.from.ip) };
        // The socket tables show open TCP connections better.
        let reports_flows = self.pending.untraced.contains(&original.protocol)
            && (outcome.is_some() || original.protocol == Protocol::Udp);

        match client {
            Some(_) if !reports_flows => return,
            Some(namespace) if self.may_be_relayed(SocketId { namespace, tuple: original }) => return,
            Some(client) => {
                let socket = SocketId { namespace: client, tuple: original };
                if namespace != self.namespaces.host {
                    let attempt = Attempt { began_ms: at_ms, refused: outcome == Some(Outcome::Refused) };
                    let Some(translated) = self.namespaces.translate(socket, attempt) else { return };
                    sent = translated;
                }
                let Some(owner) = self.namespaces.all.get(&client).map(|it| it.owner()) else { return };
                self.track(socket, sighting, outcome, |it| it.outbound(socket, sent, owner, 0, Method::Conntrack));
            }
            // Its container has come and gone unseen. It must not pass for a client outside.
            None if self.namespaces.addresses.was_here(original.from.ip, at_ms) => return,
            None if entry.is_redirected() => {
                let translation = Translation {
                    protocol: original.protocol.into(),
                    client: original.from.ip,
                    client_translated: sent.from.ip,
                    dialled: original.to,
                    server: sent.to,
                };
                let id = SocketId { namespace: SHARED, tuple: original };
                self.track(id, sighting, outcome, |it| it.connections.ledger.account(translation));
            }
            None => {}
        }

        let server =
            if sent.to.ip.addr().is_loopback() { client } else { self.namespaces.addresses.holder(sent.to.ip) };
        if let Some(namespace) = server.filter(|_| reports_flows && outcome.is_none_or(|it| it == Outcome::Opened)) {
            let socket = SocketId { namespace, tuple: sent.reversed() };
            self.track(socket, sighting, outcome, |it| it.inbound(socket, Method::Conntrack));
        }
    }

    fn track(
        &mut self,
        id: SocketId,
        sighting: Sighting,
        outcome: Option<Outcome>,
        account: impl FnOnce(&mut Self) -> Option<Account>,
    ) {
        let Sighting { namespace, at_ms, .. } = sighting;
        let found_first = |known: &Connection| matches!(known.life, Life::Socket { .. }) && known.since_ms >= at_ms;
        if self.connections.table.get(&id).is_some_and(|known| outcome.is_none() || found_first(known)) {
            return;
        }
        let mut connection = Connection::new(account(self), false, at_ms, Life::Tracked { namespace, ask_ms: 0 });
        match outcome {
            Some(outcome) => connection.count(&mut self.connections.ledger, at_ms, outcome),
            None => connection.hold(&mut self.connections.ledger),
        }
        if outcome.is_none_or(|it| it == Outcome::Opened) {
            self.connections.insert(id, connection);
        }
    }
}

/// Asks conntrack, if it is time to, whether a connection is still open.
pub fn is_alive(
    all: &mut Namespaces,
    id: SocketId,
    connection: &mut Connection,
    ledger: &mut Ledger,
    now_ms: i64,
) -> bool {
    let Life::Tracked { namespace, ask_ms } = connection.life else { return true };
    if now_ms < ask_ms {
        return true;
    }
    connection.life = Life::Tracked { namespace, ask_ms: now_ms + ASK_EVERY_MS };
    let entry = all.nat(namespace).and_then(|nat| nat.conntrack.find(id.tuple).ok()?).filter(Entry::is_open);
    // Datagrams that only go one way are never assured, but keep their entry past its usual 30 s.
    if entry.is_some_and(|entry| entry.assured || now_ms - connection.since_ms > 40_000) {
        connection.hold(ledger);
    }
    entry.is_some()
}
