//! The network namespaces that this host's processes are in.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use foldhash::HashMap;
use heddle_model::Endpoint;
use heddle_model::Shared;
use heddle_model::cgroup::Placement;
use heddle_model::report::{Owner, Process};
use rustix::buffer::spare_capacity;
use rustix::event::{Timespec, epoll};

use crate::addresses::{Addresses, Holder};
use crate::nat::{Attempt, Nat};
use crate::netlink::addresses::Interfaces;
use crate::netlink::conntrack::{Entry, Subscription};
use crate::netlink::deletions::Deletions;
use crate::netlink::sockets::SocketTables;
use crate::processes::{Processes, network_of};
use crate::socket::{NamespaceId, SocketId, Tuple};

const MAX_NAMESPACES: usize = 2048;
const CONNTRACK: u64 = 1 << NamespaceId::BITS;

pub struct Namespaces {
    pub host: NamespaceId,
    pub all: HashMap<NamespaceId, Namespace>,
    pub addresses: Addresses,
    next_network: u64,
    /// Watches every namespace's announcements. Each is known by its ID, and by a higher bit if it is conntrack's.
    epoll: OwnedFd,
    heard: Subscription,
    /// Why a namespace that has processes cannot be read.
    pub fault: Option<String>,
    /// Why the host's conntrack cannot be read.
    pub nat_fault: Option<io::Error>,
}

pub struct Namespace {
    pub holder: Holder,
    /// Absent if it could not be entered, or was gone before we heard of it.
    pub inside: Option<NamespaceHandles>,
    /// Containers that are no pod share it, so its holder need not own a socket in it.
    shared: bool,
    /// When a process was last seen in it.
    used_ms: i64,
    /// When its addresses were last known to be current.
    listed_ms: i64,
    /// When its listeners were last read.
    pub surveyed_ms: i64,
    /// When all its connections were last listed, and whether events have kept us up to date since.
    pub read_whole_ms: i64,
    pub in_step: bool,
}

/// What is opened inside a namespace to read it.
pub struct NamespaceHandles {
    pub sockets: SocketTables,
    interfaces: Interfaces,
    pub nat: Option<Nat>,
}

impl Namespace {
    /// The owner of a socket of which nothing more is known.
    pub fn owner(&self) -> Owner {
        let placement = if self.shared { Shared::default() } else { self.holder.placement.clone() };
        Owner { placement, ..Owner::default() }
    }
}

impl Namespaces {
    pub fn new(heard: Subscription, now_ms: i64) -> io::Result<Self> {
        let pid = process_of_host();
        let host = network_of(pid).unwrap_or(0);
        let (all, addresses) = Default::default();
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let mut namespaces = Self { host, all, addresses, next_network: 0, epoll, heard, fault: None, nat_fault: None };
        let started_ms = crate::machine::booted_ms();
        namespaces.open(host, &Process { started_ms, ..Process::default() }, pid, now_ms);
        if let Some(Err(error)) = namespaces.nat(host).map(Nat::survey_zones) {
            tracing::debug!("cannot list conntrack's zones: {error}");
        }
        Ok(namespaces)
    }

    pub fn deletions_on_host(&self) -> io::Result<Deletions> {
        within(self.host, process_of_host(), Deletions::open)
    }

    /// Can be read when [`Self::drain`] has work to do.
    pub fn news(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }

    fn subscribe(&self, id: NamespaceId, inside: &NamespaceHandles) -> io::Result<()> {
        let conntrack = inside.nat.as_ref().map(|nat| (CONNTRACK, &nat.conntrack.events));
        conntrack.into_iter().chain([(0, &inside.interfaces.changes)]).try_for_each(|(kind, socket)| {
            let data = epoll::EventData::new_u64(kind | u64::from(id));
            Ok(epoll::add(&self.epoll, socket, data, epoll::EventFlags::IN)?)
        })
    }

    /// Takes up the namespaces that are new among `processes`.
    pub fn adopt(&mut self, processes: &Processes, now_ms: i64) {
        let mut oldest: HashMap<NamespaceId, &Process> = HashMap::default();
        // A host's process that visits a container's namespace does not hold it.
        let rank =
            |process: &Process| (process.placement.containers.is_empty(), process.key.start_ticks, process.key.pid);
        for (id, process) in processes.iter().filter_map(|live| Some((live.network?, &live.record))) {
            let best = oldest.entry(id).or_insert(process);
            *best = std::cmp::min_by_key(*best, process, |it| rank(it));
        }
        for (id, process) in oldest {
            match self.all.get_mut(&id) {
                Some(known) if known.inside.is_some() || id == self.host => {
                    known.used_ms = now_ms;
                    let in_container = |placement: &Placement| !placement.containers.is_empty();
                    if id != self.host && !in_container(&known.holder.placement) && in_container(&process.placement) {
                        known.holder.placement = process.placement.clone();
                        known.list_addresses(&mut self.addresses, now_ms);
                    }
                }
                _ => self.open(id, process, process.key.pid, now_ms),
            }
        }
        for live in processes.iter().filter(|live| !live.record.placement.containers.is_empty()) {
            if let Some(namespace) =
                live.network.and_then(|id| self.all.get_mut(&id)).filter(|it| !it.holder.placement.in_pod)
            {
                namespace.shared |= live.record.placement != namespace.holder.placement;
            }
        }
    }

    fn open(&mut self, id: NamespaceId, oldest: &Process, pid: u32, now_ms: i64) {
        let inside =
            match enter(id, pid, self.heard).and_then(|entered| self.subscribe(id, &entered.0).map(|()| entered)) {
                Ok((inside, nat_fault)) => {
                    if id == self.host {
                        self.nat_fault = nat_fault;
                    }
                    Some(inside)
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound && id != self.host => return,
                Err(error) => {
                    self.fault = Some(format!("cannot enter the network namespace of process {pid}: {error}"));
                    None
                }
            };
        if self.get_or_insert(id, &oldest.placement, now_ms).is_none() {
            self.fault = Some(format!("the host has more than {MAX_NAMESPACES} network namespaces"));
        } else if let Some(namespace) = self.all.get_mut(&id) {
            (namespace.inside, namespace.listed_ms) = (inside, oldest.started_ms);
            namespace.list_addresses(&mut self.addresses, now_ms);
        }
    }

    /// The namespace that a process in `placement` has used, even if it cannot be entered.
    pub fn get_or_insert(&mut self, id: NamespaceId, placement: &Shared<Placement>, now_ms: i64) -> Option<&Namespace> {
        // Our sockets keep a namespace's inode from being reused. Without them it may be another's by now.
        let same =
            |known: &Namespace| known.inside.is_some() || id == self.host || known.holder.placement == *placement;
        if !self.all.get(&id).is_some_and(same) {
            if self.all.len() >= MAX_NAMESPACES {
                return None;
            }
            let holder = Holder { id, network: self.next_network, placement: placement.clone() };
            self.all.insert(
                id,
                Namespace {
                    holder,
                    inside: None,
                    shared: false,
                    used_ms: 0,
                    listed_ms: 0,
                    surveyed_ms: 0,
                    read_whole_ms: 0,
                    in_step: false,
                },
            );
            self.next_network += 1;
        }
        let namespace = self.all.get_mut(&id)?;
        if namespace.inside.is_none() {
            namespace.used_ms = now_ms;
        }
        Some(namespace)
    }

    /// Lets go of the namespaces in which the scan at `now_ms` found no process.
    pub fn expire(&mut self, now_ms: i64) {
        for (_, gone) in self.all.extract_if(|id, namespace| *id != self.host && namespace.used_ms < now_ms) {
            self.addresses.set(&gone.holder, &[], now_ms, now_ms);
        }
        self.all.values_mut().filter_map(|it| it.inside.as_mut()?.nat.as_mut()).for_each(Nat::forget_old);
        self.addresses.expire(now_ms);
    }

    /// Reads changes of address, then visits new conntrack entries. Gives the number of those lost.
    pub fn drain(&mut self, now_ms: i64, mut visit: impl FnMut(NamespaceId, Entry, &Addresses)) -> u64 {
        let mut ready = Vec::with_capacity(2 * self.all.len() + 1);
        // With no time to wait, nothing can interrupt it.
        let _ = epoll::wait(&self.epoll, spare_capacity(&mut ready), Some(&Timespec::default()));
        let source = |event: &epoll::Event| ({ event.data }.u64() >= CONNTRACK, { event.data }.u64() as NamespaceId);
        let mut sources: Vec<_> = ready.iter().map(source).collect();
        sources.sort_unstable();

        let mut lost = 0;
        for (is_conntrack, id) in sources {
            if is_conntrack {
                let nat = self.all.get_mut(&id).and_then(|it| it.inside.as_mut()?.nat.as_mut());
                lost += nat.map_or(0, |nat| nat.drain(|entry| visit(id, entry, &self.addresses)));
            } else if let Some(namespace) = self.all.get_mut(&id) {
                namespace.list_addresses(&mut self.addresses, now_ms);
            }
        }
        self.all.values_mut().for_each(|namespace| namespace.listed_ms = now_ms);
        lost
    }

    pub fn nat(&mut self, id: NamespaceId) -> Option<&mut Nat> {
        self.all.get_mut(&id)?.inside.as_mut()?.nat.as_mut()
    }

    /// A client's tuple after the NAT of its own namespace and of the host's, if that can be known.
    pub fn translate(&mut self, socket: SocketId, attempt: Attempt) -> Option<Tuple> {
        let mut through = |id, tuple| self.nat(id).map_or(Some(tuple), |nat| nat.translate(tuple, attempt));
        let tuple = through(socket.namespace, socket.tuple)?;
        if socket.namespace == self.host || tuple.is_loopback() {
            return Some(tuple);
        }
        self.nat(self.host).map_or(Some(tuple), |nat| nat.translate(tuple, attempt))
    }

    /// The tuple of a connection that enters a namespace, after any rule there has taken it to another port.
    pub fn delivered(&mut self, id: NamespaceId, entering: Tuple) -> Tuple {
        let is_inner = id != self.host && !entering.is_loopback();
        let nat = self.nat(id).filter(|nat| is_inner && nat.redirects_ports());
        let entry = nat.and_then(|nat| nat.find(entering).ok()?).filter(|entry| entry.original == entering);
        entry.map(|entry| entry.translated).filter(|it| it.to.ip == entering.to.ip).unwrap_or(entering)
    }

    /// Where an accepted connection was bound as it entered its namespace.
    pub fn entered_for(&mut self, socket: SocketId, is_new: bool) -> Endpoint {
        self.inner_nat(socket).and_then(|nat| nat.dialled_before(socket.tuple, is_new)).unwrap_or(socket.tuple.from)
    }

    /// What the host's own rules redirect is reported as a translation instead.
    fn inner_nat(&mut self, socket: SocketId) -> Option<&mut Nat> {
        let is_inner = socket.namespace != self.host && !socket.tuple.is_loopback();
        self.nat(socket.namespace).filter(|_| is_inner)
    }

    /// Whether no rule here is known to redirect connections with the same server as this socket's.
    pub fn is_direct(&mut self, socket: SocketId, is_client: bool) -> bool {
        if !is_client {
            return self.inner_nat(socket).is_none_or(|nat| nat.conntrack.announces && !nat.redirects_ports());
        }
        [socket.namespace, self.host].iter().all(|id| self.nat(*id).is_none_or(|nat| nat.leaves_alone(socket.tuple.to)))
    }

    /// Whether conntrack saw this socket answer the handshake.
    pub fn answered(&mut self, socket: SocketId) -> bool {
        let outer = (socket.namespace != self.host && !socket.tuple.is_loopback()).then_some(self.host);
        let find = |id| self.nat(id)?.find(socket.tuple).ok()?;
        let entry = [Some(socket.namespace), outer].into_iter().flatten().find_map(find);
        entry.is_some_and(|entry| !entry.met_midway && entry.original != socket.tuple)
    }
}

impl Namespace {
    fn list_addresses(&mut self, addresses: &mut Addresses, now_ms: i64) {
        if let Some(Ok(assigned)) = self.inside.as_mut().map(|inside| inside.interfaces.list()) {
            addresses.set(&self.holder, &assigned, self.listed_ms, now_ms);
        }
    }
}

fn process_of_host() -> u32 {
    if network_of(1).is_some() { 1 } else { std::process::id() }
}

/// Opens sockets in a process's namespace. Also gives why NAT is unreadable.
fn enter(id: NamespaceId, pid: u32, heard: Subscription) -> io::Result<(NamespaceHandles, Option<io::Error>)> {
    within(id, pid, move || {
        let (nat, fault) = Nat::open(heard).map_or_else(|error| (None, Some(error)), |nat| (Some(nat), None));
        Ok((NamespaceHandles { sockets: SocketTables::open()?, interfaces: Interfaces::open()?, nat }, fault))
    })
}

/// Runs `open` in a process's namespace, on a thread that then ends.
fn within<T: Send + 'static>(
    id: NamespaceId,
    pid: u32,
    open: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let run = move || {
        if fs::metadata("/proc/thread-self/ns/net")?.ino() != u64::from(id) {
            let file = File::open(format!("/proc/{pid}/ns/net"))?;
            if file.metadata()?.ino() != u64::from(id) {
                return Err(io::ErrorKind::NotFound.into());
            }
            rustix::thread::move_into_link_name_space(file.as_fd(), None)?;
        }
        open()
    };
    std::thread::Builder::new().spawn(run)?.join().map_err(|_| io::Error::other("the thread panicked"))?
}
