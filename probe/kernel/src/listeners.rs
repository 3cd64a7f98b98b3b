//! Who listens, or lately listened, on which port.
//!
//! A listener is its program's oldest process. Where a manager holds the socket for a service, it is the service, once
//! that has read from a connection. Where programs share a port with SO_REUSEPORT, each is reported.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use heddle_model::outbox::Editor;
use heddle_model::report::{Listener, Owner, Process, ProcessKey};
use heddle_model::{Endpoint, Protocol};

use crate::descriptors::{self, Descriptor};
use crate::namespaces::Namespace;
use crate::netlink::sockets::Socket;
use crate::processes::{Live, Processes, network_of};
use crate::reported_set::{AFTERLIFE_MS, ReportedSet};
use crate::socket::{NamespaceId, SocketId, Tuple};

pub const MAX_LISTENERS: usize = 4096;
const MAX_ENDED: usize = 1024;

pub struct Listeners {
    live: HashMap<SocketId, Listening>,
    /// Oldest first.
    ended: VecDeque<(SocketId, Listener)>,
    /// By namespace, the processes that listen in it from outside, as Istio's ztunnel does in every pod.
    proxies: HashMap<NamespaceId, Vec<ProcessKey>>,
    /// The ports that several programs have begun, or ceased, to share.
    pub newly_shared: Vec<(SocketId, bool)>,
    /// An unconnected UDP socket on one of these may be a client's, so it must be seen to serve.
    automatic_ports: RangeInclusive<u32>,
    shown: ReportedSet,
    /// Some record's owner is too young to be shown.
    waiting: bool,
    pub overflowed: u64,
}

struct Listening {
    record: Listener,
    /// Several sockets share a port with SO_REUSEPORT.
    inodes: Vec<u32>,
    /// The other programs that have one of those, each with its socket.
    others: Vec<(u32, Owner)>,
    /// The owner serves a socket that another program holds for it.
    handed_over: bool,
    descriptor: Option<Descriptor>,
    searched: bool,
    seen_ms: i64,
}

impl Listeners {
    pub fn new() -> Self {
        let range = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
        let mut ends = range.split_whitespace().filter_map(|port| port.parse().ok());
        let automatic_ports = ends.next().unwrap_or(32_768)..=ends.next().unwrap_or(60_999);
        let (live, ended, proxies, newly_shared, shown) = Default::default();
        Self { live, ended, proxies, newly_shared, automatic_ports, shown, waiting: false, overflowed: 0 }
    }

    /// Who accepted this connection, or of several programs, the oldest.
    pub fn owner(&self, socket: SocketId) -> Option<&Owner> {
        let candidates = candidates(socket);
        let live = candidates.iter().flatten().find_map(|id| self.live.get(id)).map(|it| &it.record);
        // A server may stop listening as soon as it has its one client.
        let just_ended = || self.ended.iter().rev().take(32).find(|(id, _)| candidates.contains(&Some(*id)));
        live.or_else(|| just_ended().map(|(_, record)| record)).map(|record| &record.owner)
    }

    fn serving(&self, socket: SocketId) -> Option<SocketId> {
        candidates(socket).into_iter().flatten().find(|id| self.live.contains_key(id))
    }

    /// Whether any of several programs may have accepted this connection.
    pub fn is_shared(&self, socket: SocketId) -> bool {
        self.serving(socket).is_some_and(|id| !self.live[&id].others.is_empty())
    }

    pub fn proxies(&self, namespace: NamespaceId) -> &[ProcessKey] {
        self.proxies.get(&namespace).map_or(&[], Vec::as_slice)
    }

    pub fn is_proxy(&self, namespace: NamespaceId, owner: &Owner) -> bool {
        owner.process.is_some_and(|key| self.proxies(namespace).contains(&key))
    }

    /// Takes in the owner of a TCP listener.
    pub fn note_proxy(&mut self, namespace: &Namespace, owner: &Owner, processes: &Processes) {
        let id = namespace.holder.id;
        let live = owner.process.and_then(|key| processes.get(key)).filter(|_| namespace.holder.placement.in_pod);
        // A process may have moved into the namespace since it was last read.
        let is_visitor =
            |live: &&Live| live.network != Some(id) && network_of(live.record.key.pid).is_some_and(|own| own != id);
        if let Some(visitor) = live.filter(|live| !self.is_proxy(id, owner) && is_visitor(live)) {
            self.proxies.entry(id).or_default().push(visitor.record.key);
        }
    }

    /// Takes in the first reader of an accepted connection. Gives the listener that it stands for, if that is news.
    pub fn note_reader(&mut self, socket: SocketId, reader: &Owner, processes: &Processes) -> Option<Owner> {
        let id = self.serving(socket)?;
        let known = self.live.get_mut(&id)?;
        if let Some(owner) = known.owners().find(|owner| is_same_program(owner, reader)) {
            return (!known.others.is_empty()).then(|| owner.clone());
        }
        // A program that is only given the connection, as by sshd or inetd, does not have the listening socket.
        let program = processes
            .iter()
            .filter(|live| live.record.placement == reader.placement && live.record.name == reader.program);
        let found = descriptors::find(program, known.inodes.iter().copied().collect());
        let descriptor = found.into_values().min_by_key(|it| it.started_ms)?;
        let owner = descriptor.owner.clone();
        match known.others.iter_mut().find(|(inode, _)| *inode == descriptor.inode()) {
            Some((_, other)) => *other = owner.clone(),
            None => (known.record.owner, known.descriptor, known.searched) = (owner.clone(), Some(descriptor), true),
        }
        (known.handed_over, self.shown.outdated) = (true, true);
        Some(owner)
    }

    pub fn start(&mut self, id: SocketId, network: u64, inode: u32, owner: Owner, at_ms: i64) {
        if let Some(known) = self.live.get_mut(&id) {
            known.seen_ms = known.seen_ms.max(at_ms);
            if !known.inodes.contains(&inode) {
                known.inodes.push(inode);
                if !owner.program.is_empty() && !known.owners().any(|it| is_same_program(it, &owner)) {
                    known.others.push((inode, owner));
                    self.newly_shared.push((id, true));
                    self.shown.outdated = true;
                }
            }
        } else if self.live.len() >= MAX_LISTENERS {
            self.overflowed += 1;
        } else if id.tuple.is_drawn() {
            let previous = self.ended.iter().rfind(|(ended, _)| *ended == id);
            let from_ms = previous.map_or(at_ms, |(_, record)| record.until_ms.max(at_ms));
            let (protocol, local) = (id.tuple.protocol.into(), id.tuple.from);
            let record = Listener { network, protocol, local, owner, from_ms, until_ms: 0, relays_to: None };
            let (inodes, others) = (vec![inode], Vec::new());
            let listening = Listening {
                record,
                inodes,
                others,
                handed_over: false,
                descriptor: None,
                searched: false,
                seen_ms: at_ms,
            };
            self.live.insert(id, listening);
            self.shown.outdated = true;
        }
    }

    pub fn stop(&mut self, id: SocketId, inode: u32, at_ms: i64) {
        let Some(known) = self.live.get_mut(&id) else { return };
        known.inodes.retain(|other| *other != inode);
        if known.inodes.is_empty() {
            self.end(id, at_ms);
        } else if !known.others.is_empty() {
            known.searched = false;
        }
    }

    fn end(&mut self, id: SocketId, at_ms: i64) {
        if let Some(known) = self.live.remove(&id) {
            let until_ms = at_ms.max(known.record.from_ms + 1);
            self.ended.extend(known.records().map(|record| (id, Listener { until_ms, ..record })));
            self.newly_shared.extend((!known.others.is_empty()).then_some((id, false)));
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

        let mut found = self.find_owners(namespace, &ports, processes);
        for (id, inodes) in ports {
            let mut descriptors: Vec<_> = inodes.iter().filter_map(|inode| found.remove(inode)).collect();
            descriptors.sort_by_key(|it| it.started_ms);
            let started_ms = descriptors.first().map_or(namespace.surveyed_ms, |it| it.started_ms);
            match self.live.get(&id) {
                Some(known) if !inodes.iter().any(|it| known.inodes.contains(it)) => {
                    self.end(id, started_ms.max(known.seen_ms))
                }
                // The program that has left keeps the connections that it served.
                Some(known) if known.has_lost_a_program(&descriptors) => self.end(id, now_ms),
                _ => {}
            }
            let mut descriptors = descriptors.into_iter();
            let descriptor = descriptors.next();
            self.start(id, namespace.holder.network, inodes[0], namespace.owner(), started_ms);
            let Some(known) = self.live.get_mut(&id) else { continue };
            if let Some(descriptor) = &descriptor {
                (known.record.owner, known.others) = (descriptor.owner.clone(), Vec::new());
            }
            for other in descriptors {
                if !known.owners().any(|it| is_same_program(it, &other.owner)) {
                    known.others.push((other.inode(), other.owner));
                    self.newly_shared.push((id, true));
                }
            }
            (known.inodes, known.descriptor, known.searched, known.seen_ms) = (inodes, descriptor, true, now_ms);
            self.shown.outdated = true;
            if id.tuple.protocol == Protocol::Tcp {
                let owner = known.record.owner.clone();
                self.note_proxy(namespace, &owner, processes);
            }
        }
    }

    /// In a pod, a TCP listener that none of its processes has may be that of a proxy outside.
    fn find_owners(
        &self,
        namespace: &Namespace,
        ports: &HashMap<SocketId, Vec<u32>>,
        processes: &Processes,
    ) -> HashMap<u32, Descriptor> {
        let id = namespace.holder.id;
        let is_known_proxy = |live: &Live| self.proxies.values().flatten().any(|key| *key == live.record.key);
        let inside = processes.iter().filter(|live| live.network == Some(id));
        let mut found = descriptors::find(inside, ports.values().flatten().copied().collect());
        for known_proxies in [true, false].into_iter().filter(|_| namespace.holder.placement.in_pod) {
            let sought = ports.iter().filter(|(id, _)| known_proxies || id.tuple.protocol == Protocol::Tcp);
            let missing =
                sought.flat_map(|(_, inodes)| inodes).copied().filter(|inode| !found.contains_key(inode)).collect();
            let outside =
                processes.iter().filter(|live| live.network != Some(id) && is_known_proxy(live) == known_proxies);
            found.extend(descriptors::find(outside, missing));
        }
        found
    }

    /// Ends the listeners that are `missing`, given their namespace and when they were last seen.
    pub fn expire(&mut self, now_ms: i64, missing: impl Fn(NamespaceId, i64) -> bool) {
        let gone = self.live.iter().filter(|(id, it)| missing(id.namespace, it.seen_ms));
        gone.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|id| self.end(id, now_ms));
        let listened_in: HashSet<_> = self.live.keys().map(|id| id.namespace).collect();
        self.proxies.retain(|id, _| listened_in.contains(id));
        let before = self.ended.len();
        self.ended.retain(|(_, record)| now_ms - record.until_ms < AFTERLIFE_MS);
        self.shown.outdated |= self.ended.len() < before;
    }

    /// The namespaces with a listener whose owner is in doubt.
    pub fn unsettled(&self) -> impl Iterator<Item = NamespaceId> {
        self.live.iter().filter(|(_, it)| !it.searched).map(|(id, _)| id.namespace)
    }

    pub fn fold(&mut self, exited: &HashSet<ProcessKey>) {
        let mut fold = |owner: &mut Owner| {
            let folded = owner.process.take_if(|key| exited.contains(key)).is_some();
            self.shown.outdated |= folded;
            folded
        };
        for it in self.live.values_mut() {
            let owners = it.others.iter_mut().map(|(_, owner)| owner).chain([&mut it.record.owner]);
            owners.for_each(|owner| it.searched &= !fold(owner));
        }
        self.ended.iter_mut().for_each(|(_, record)| _ = fold(&mut record.owner));
        self.proxies.values_mut().for_each(|keys| keys.retain(|key| !exited.contains(key)));
    }

    pub fn publish(&mut self, editor: &mut Editor, processes: &Processes) {
        self.shown.outdated |= std::mem::take(&mut self.waiting);
        if self.shown.outdated {
            for record in self.live.values_mut().map(|it| &mut it.record).filter(|it| it.relays_to.is_none()) {
                record.relays_to = record.owner.process.and_then(|key| relay_target(&processes.get(key)?.record));
            }
        }
        let records =
            self.ended.iter().map(|(_, record)| record.clone()).chain(self.live.values().flat_map(Listening::records));
        let records = records.map(|mut record| {
            self.waiting |= record.owner.process.take_if(|key| !processes.is_shown(*key)).is_some();
            record
        });
        self.shown.publish(editor, records);
    }
}

/// The listeners that may take a connection, in the order that the kernel prefers them.
fn candidates(socket: SocketId) -> [Option<SocketId>; 3] {
    let any = |ip: IpAddr| Endpoint { ip: ip.into(), ..socket.tuple.from };
    let any_v4 = socket.tuple.from.ip.addr().is_ipv4().then(|| any([0; 4].into()));
    [Some(socket.tuple.from), any_v4, Some(any([0; 16].into()))]
        .map(|from| Some(SocketId { tuple: Tuple { from: from?, ..socket.tuple }, ..socket }.listener()))
}

/// The container's address and port, if the process is a `docker-proxy`.
pub fn relay_target(process: &Process) -> Option<Endpoint> {
    let value = |flag| process.command.iter().skip_while(|word| *word != flag).nth(1);
    if process.name != "docker-proxy" {
        return None;
    }
    Some(Endpoint { ip: value("-container-ip")?.parse().ok()?, port: value("-container-port")?.parse().ok()? })
}

fn is_same_program(one: &Owner, other: &Owner) -> bool {
    one.process.is_some() && one.process == other.process
        || (&one.program, &one.placement) == (&other.program, &other.placement)
}

impl Listening {
    fn owners(&self) -> impl Iterator<Item = &Owner> {
        [&self.record.owner].into_iter().chain(self.others.iter().map(|(_, owner)| owner))
    }

    fn records(&self) -> impl Iterator<Item = Listener> {
        self.owners().map(|owner| Listener { owner: owner.clone(), ..self.record })
    }

    /// Whether one that served a manager's socket, or shared the port, is not among those that have it now.
    fn has_lost_a_program(&self, holders: &[Descriptor]) -> bool {
        let stays = |owner| holders.iter().any(|it| is_same_program(&it.owner, owner));
        (self.handed_over || !self.others.is_empty()) && !self.owners().all(stays)
    }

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
