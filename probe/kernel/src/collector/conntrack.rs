//! Connections from conntrack: those that this host translates for others, and without eBPF, those too
//! short for the socket tables to show.

use heddle_model::Protocol;
use heddle_model::report::{Method, Translation};

use super::Collector;
use super::flows::Call;
use super::pending::{NewEntry, SHARED};
use crate::connections::{Connection, Liveness};
use crate::ledger::{Account, Ledger};
use crate::namespaces::Namespaces;
use crate::nat::Attempt;
use crate::netlink::conntrack::Entry;
use crate::slices::Outcome;
use crate::socket::SocketId;

const ASK_EVERY_MS: i64 = 6_000;

impl Collector {
    /// Reports each side of an entry that is on this host. One that was found open has no `outcome`.
    pub(super) fn on_entry(&mut self, new_entry: NewEntry, outcome: Option<Outcome>) {
        let NewEntry { namespace, entry, at_ms, .. } = new_entry;
        let (original, mut sent) = (entry.original, entry.translated);
        let own = namespace != self.namespaces.host || original.is_loopback();
        if !own && self.namespaces.addresses.sender(original.from.ip).is_none() {
            self.discover();
        }
        let client = if own { Some(namespace) } else { self.namespaces.addresses.sender(original.from.ip) };
        // The socket tables show open TCP connections better.
        let reports_flows = self.pending.without_ebpf.contains(&original.protocol)
            && (outcome.is_some() || original.protocol == Protocol::Udp);

        match client {
            Some(_) if !reports_flows && !self.namespaces.addresses.is_hidden_by_ipvs(original) => return,
            Some(namespace) if self.may_be_relayed(SocketId { namespace, tuple: original }) => return,
            Some(client) => {
                let socket = SocketId { namespace: client, tuple: original };
                if namespace != self.namespaces.host {
                    let attempt = Attempt { began_ms: at_ms, refused: outcome == Some(Outcome::Refused) };
                    let Some(translated) = self.namespaces.translate(socket, attempt) else { return };
                    sent = translated;
                }
                let Some(owner) = self.namespaces.all.get(&client).map(|it| it.owner()) else { return };
                self.track(socket, new_entry, outcome, |it| {
                    it.outbound(Call::new(socket, sent, owner), Method::Conntrack)
                });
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
                self.track(id, new_entry, outcome, |it| it.connections.ledger.account(translation));
            }
            None => {}
        }

        let server =
            if sent.to.ip.addr().is_loopback() { client } else { self.namespaces.addresses.holder(sent.to.ip) };
        if let Some(namespace) = server.filter(|_| reports_flows && outcome.is_none_or(|it| it == Outcome::Opened)) {
            let socket = SocketId { namespace, tuple: self.namespaces.delivered(namespace, sent).reversed() };
            self.track(socket, new_entry, outcome, |it| it.inbound(socket, sent.to, Method::Conntrack));
        }
    }

    fn track(
        &mut self,
        id: SocketId,
        new_entry: NewEntry,
        outcome: Option<Outcome>,
        account: impl FnOnce(&mut Self) -> Option<Account>,
    ) {
        let NewEntry { namespace, at_ms, .. } = new_entry;
        let found_first = |known: &Connection| matches!(known.life, Liveness::Socket { .. }) && known.since_ms >= at_ms;
        if self.connections.table.get(&id).is_some_and(|known| outcome.is_none() || found_first(known)) {
            return;
        }
        let mut connection = Connection::new(account(self), false, at_ms, Liveness::Conntrack { namespace, ask_ms: 0 });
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
    let Liveness::Conntrack { namespace, ask_ms } = connection.life else { return true };
    if now_ms < ask_ms {
        return true;
    }
    connection.life = Liveness::Conntrack { namespace, ask_ms: now_ms + ASK_EVERY_MS };
    let entry = all.nat(namespace).and_then(|nat| nat.find(id.tuple).ok()?).filter(Entry::is_open);
    // Datagrams that only go one way are never assured, but keep their entry past its usual 30 s.
    if entry.is_some_and(|entry| entry.assured || now_ms - connection.since_ms > 40_000) {
        connection.hold(ledger);
    }
    entry.is_some()
}
