//! Who listens, or lately listened, on which port.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use heddle_model::outbox::Editor;
use heddle_model::report::{Listener, Owner, ProcessKey};
use heddle_model::{Endpoint, Protocol};

use crate::descriptors::{self, Descriptor};
use crate::namespaces::Namespace;
use crate::netlink::sockets::Socket;
use crate::processes::Processes;
use crate::shown::{AFTERLIFE_MS, Shown};
use crate::socket::{NamespaceId, SocketId, Tuple};

pub const MAX_LISTENERS: usize = 4096;
const MAX_ENDED: usize = 1024;

pub struct Listeners {
    live: HashMap<SocketId, Listening>,
    /// Oldest first.
    ended: VecDeque<(SocketId, Listener)>,
    /// An unconnected UDP socket on one of these may be a client's, so it must be seen to serve.
    automatic_ports: RangeInclusive<u32>,
    shown: Shown,
    /// Some record's owner is too young to be shown.
    waiting: bool,
    pub overflowed: u64,
}

struct Listening {
    record: Listener,
    /// Several sockets share a port with SO_REUSEPORT.
    inodes: Vec<u32>,
    descriptor: Option<Descriptor>,
    searched: bool,
    seen_ms: i64,
}

impl Listeners {
    pub fn new() -> Self {
        let range = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
        let mut ends = range.split_whitespace().filter_map(|port| port.parse().ok());
        let automatic_ports = ends.next().unwrap_or(32_768)..=ends.next().unwrap_or(60_999);
        let (live, ended, shown) = Default::default();
        Self { live, ended, automatic_ports, shown, waiting: false, overflowed: 0 }
    }

    /// Who accepted this connection.
    pub fn owner(&self, socket: SocketId) -> Option<&Owner> {
        let any = |ip: IpAddr| Endpoint { ip: ip.into(), ..socket.tuple.from };
        let any_v4 = socket.tuple.from.ip.addr().is_ipv4().then(|| any([0; 4].into()));
        let candidates = [Some(socket.tuple.from), any_v4, Some(any([0; 16].into()))]
            .map(|from| Some(SocketId { tuple: Tuple { from: from?, ..socket.tuple }, ..socket }.listener()));
        let live = candidates.iter().flatten().find_map(|id| self.live.get(id)).map(|it| &it.record);
        // A server may stop listening as soon as it has its one client.
        let just_ended = || self.ended.iter().rev().take(32).find(|(id, _)| candidates.contains(&Some(*id)));
        live.or_else(|| just_ended().map(|(_, record)| record)).map(|record| &record.owner)
    }

    pub fn start(&mut self, id: SocketId, network: u64, inode: u32, owner: Owner, at_ms: i64) {
        if let Some(known) = self.live.get_mut(&id) {
            known.seen_ms = known.seen_ms.max(at_ms);
            if !known.inodes.contains(&inode) {
                known.inodes.push(inode);
            }
        } else if self.live.len() >= MAX_LISTENERS {
            self.overflowed += 1;
        } else if id.tuple.is_drawn() {
            let previous = self.ended.iter().rfind(|(ended, _)| *ended == id);
            let from_ms = previous.map_or(at_ms, |(_, record)| record.until_ms.max(at_ms));
            let (protocol, local) = (id.tuple.protocol.into(), id.tuple.from);
            let record = Listener { network, protocol, local, owner, from_ms, until_ms: 0 };
            let inodes = vec![inode];
            self.live.insert(id, Listening { record, inodes, descriptor: None, searched: false, seen_ms: at_ms });
            self.shown.outdated = true;
        }
    }

    pub fn stop(&mut self, id: SocketId, inode: u32, at_ms: i64) {
        let Some(known) = self.live.get_mut(&id) else { return };
        known.inodes.retain(|other| *other != inode);
        if known.inodes.is_empty() {
            self.end(id, at_ms);
        }
    }

    fn end(&mut self, id: SocketId, at_ms: i64) {
        if let Some(Listening { record, .. }) = self.live.remove(&id) {
            self.ended.push_back((id, Listener { until_ms: at_ms.max(record.from_ms + 1), ..record }));
            self.ended.drain(..self.ended.len().saturating_sub(MAX_ENDED));
            self.shown.outdated = true;
        }
    }

    /// Takes in a namespace's bound sockets, as read at `now_ms`. UDP port `serving` has just had a client.
    pub fn survey(
        &mut self,
        namespace: &Namespace,
        bound: &[Socket],
        serving: u32,
        processes: &Processes,
        now_ms: i64,
    ) {
        let mut ports: HashMap<SocketId, Vec<u32>> = HashMap::default();
        for socket in bound.iter().filter(|socket| socket.tuple.is_drawn()) {
            let id = SocketId { namespace: namespace.holder.id, tuple: socket.tuple }.listener();
            let port = id.tuple.from.port;
            let serves = id.tuple.protocol == Protocol::Tcp || port == serving || !self.automatic_ports.contains(&port);
            if serves || self.live.contains_key(&id) {
                ports.entry(id).or_default().push(socket.inode);
            }
        }
        ports.retain(|id, inodes| self.live.get_mut(id).is_none_or(|known| !known.confirm(inodes, now_ms)));

        let wanted = ports.values().flatten().copied().collect();
        let mut found = descriptors::find(processes, namespace.holder.id, wanted);
        for (id, inodes) in ports {
            let descriptor = inodes.iter().filter_map(|inode| found.remove(inode)).min_by_key(|it| it.started_ms);
            let started_ms = descriptor.as_ref().map_or(namespace.surveyed_ms, |it| it.started_ms);
            if let Some(known) = self.live.get(&id).filter(|known| !inodes.iter().any(|it| known.inodes.contains(it))) {
                self.end(id, started_ms.max(known.seen_ms));
            }
            self.start(id, namespace.holder.network, inodes[0], namespace.owner(), started_ms);
            if let Some(known) = self.live.get_mut(&id) {
                if let Some(descriptor) = &descriptor {
                    known.record.owner = descriptor.owner.clone();
                }
                (known.inodes, known.descriptor, known.searched, known.seen_ms) = (inodes, descriptor, true, now_ms);
                self.shown.outdated = true;
            }
        }
    }

    /// Ends the listeners that are `missing`, given their namespace and when they were last seen.
    pub fn expire(&mut self, now_ms: i64, missing: impl Fn(NamespaceId, i64) -> bool) {
        let gone = self.live.iter().filter(|(id, it)| missing(id.namespace, it.seen_ms));
        gone.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|id| self.end(id, now_ms));
        let before = self.ended.len();
        self.ended.retain(|(_, record)| now_ms - record.until_ms < AFTERLIFE_MS);
        self.shown.outdated |= self.ended.len() < before;
    }

    /// The namespaces with a listener whose owner is in doubt.
    pub fn unsettled(&self) -> impl Iterator<Item = NamespaceId> {
        self.live.iter().filter(|(_, it)| !it.searched).map(|(id, _)| id.namespace)
    }

    pub fn fold(&mut self, exited: &HashSet<ProcessKey>) {
        let mut fold = |record: &mut Listener| {
            let folded = record.owner.process.take_if(|key| exited.contains(key)).is_some();
            self.shown.outdated |= folded;
            folded
        };
        self.live.values_mut().for_each(|it| it.searched &= !fold(&mut it.record));
        self.ended.iter_mut().for_each(|(_, record)| _ = fold(record));
    }

    pub fn publish(&mut self, editor: &mut Editor, processes: &Processes) {
        self.shown.outdated |= std::mem::take(&mut self.waiting);
        let records = self.ended.iter().map(|(_, record)| record).chain(self.live.values().map(|it| &it.record));
        let records = records.cloned().map(|mut record| {
            self.waiting |= record.owner.process.take_if(|key| !processes.is_shown(*key)).is_some();
            record
        });
        self.shown.publish(editor, records);
    }
}

impl Listening {
    /// Whether what is known of it still holds, now that these sockets have its port.
    fn confirm(&mut self, inodes: &[u32], now_ms: i64) -> bool {
        // An event that came after the reading knows better.
        if self.seen_ms > now_ms {
            return true;
        }
        let holds = self.searched
            && inodes.iter().any(|inode| self.inodes.contains(inode))
            && self.descriptor.as_ref().is_none_or(Descriptor::is_still_open);
        if holds {
            (self.inodes, self.seen_ms) = (inodes.to_vec(), now_ms);
        }
        holds
    }
}
