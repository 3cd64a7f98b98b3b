//! Loads the programs of `bpf/capture.c`. They are attached through links that only this process
//! holds, so they end with it however it ends.

mod activity;
pub mod event;
pub mod obstacle;
pub mod repeats;

use std::fs::{self, File};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, ensure};
use aya::maps::{Array, HashMap, MapData, RingBuf};
use aya::programs::{BtfTracePoint, CgroupAttachMode, CgroupSkb, CgroupSkbAttachType, CgroupSockAddr};
use aya::util::KernelVersion;
use aya::{Btf, EbpfLoader};
use heddle_model::Ip;
use heddle_model::report::Source;
use zerocopy::transmute;

use self::activity::{Activity, ActivityMaps};
use self::event::{Event, Message, raw};
use self::repeats::RepeatMaps;
use crate::clock::Clock;
use crate::requests::ring::Ring;
use crate::socket::{NamespaceId, SocketId};

/// More than the ring buffer holds, so one reading empties it unless it fills as fast.
const MAX_BATCH: usize = 32_768;
const FOREIGN_FOR_NS: u64 = 5_000_000_000;
/// Each program, and where it is attached.
const TRACEPOINTS: [(&str, &str); 3] =
    [("on_read", "tcp_rcv_space_adjust"), ("on_state", "inet_sock_set_state"), ("on_retransmit", "tcp_retransmit_skb")];

pub struct Tracer {
    _programs: aya::Ebpf,
    events: RingBuf<MapData>,
    /// Room for as many events as last time, and some more.
    batch_room: usize,
    lost: Array<MapData, u64>,
    exchanges: HashMap<MapData, [u8; size_of::<raw::SocketId>()], [u8; size_of::<raw::Exchange>()]>,
    next_samples: HashMap<MapData, [u8; size_of::<raw::Port>()], u64>,
    shared_addresses: HashMap<MapData, raw::Address, u8>,
    foreign: HashMap<MapData, NamespaceId, u64>,
    /// Absent unless the packet programs see every socket of the host.
    stamper: Option<ActivityMaps>,
    /// Absent once the collector has taken them.
    pub repeats: Option<RepeatMaps>,
    /// Absent unless requests are to be read, and can be.
    pub payloads: Option<Ring>,
    /// Why UDP and DNS are not traced.
    pub udp_fault: Option<String>,
}

impl Tracer {
    pub fn load(with_payloads: bool) -> Result<Self> {
        let tracer = Self::attach(with_payloads);
        crate::system::release_freed();
        tracer
    }

    fn attach(with_payloads: bool) -> Result<Self> {
        let version = KernelVersion::current().ok();
        ensure!(version.is_none_or(|it| it >= KernelVersion::new(5, 8, 0)), "the kernel is older than Linux 5.8");
        let btf = Btf::from_sys_fs().context("cannot read the kernel's BTF")?;
        let pid_namespace = fs::metadata("/proc/self/ns/pid").context("cannot read /proc/self/ns/pid")?.ino() as u32;
        // Before Linux 5.11, maps count against this limit.
        crate::raise_limit(rustix::process::Resource::Memlock);
        let ring_bytes = if with_payloads { raw::SEGMENT_RING_BYTES } else { rustix::param::page_size() as u32 };
        let mut programs = EbpfLoader::new()
            .btf(Some(&btf))
            .override_global("pid_namespace", &pid_namespace, true)
            .override_global("reads_requests", &u8::from(with_payloads), true)
            .map_max_entries("segments", ring_bytes)
            .load(aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/capture.o")))?;

        for (name, tracepoint) in TRACEPOINTS {
            let program: &mut BtfTracePoint = programs.program_mut(name).context(name)?.try_into()?;
            program.load(tracepoint, &btf).with_context(|| format!("cannot load the program for {tracepoint}"))?;
            program.attach().with_context(|| format!("cannot attach to {tracepoint}"))?;
        }
        let attached = attach_to_packets(&mut programs).map_err(|error| brief(&error));
        let payloads = (with_payloads && attached.is_ok()).then(|| Ring::new(&mut programs)).transpose()?;
        let repeats = Some(RepeatMaps::new(&mut programs)?);
        let mut map = |name| programs.take_map(name).context(name);
        let stamper = ActivityMaps::new(map("stamps")?.try_into()?, map("period")?.try_into()?);
        Ok(Self {
            events: map("events")?.try_into()?,
            batch_room: 0,
            lost: map("lost")?.try_into()?,
            exchanges: map("exchanges")?.try_into()?,
            next_samples: map("next_samples")?.try_into()?,
            shared_addresses: map("shared_addresses")?.try_into()?,
            foreign: map("foreign")?.try_into()?,
            _programs: programs,
            repeats,
            payloads,
            stamper: (attached == Ok(true)).then_some(stamper),
            udp_fault: attached.err(),
        })
    }

    pub fn source(&self) -> Source {
        match &self.udp_fault {
            None => Source::ok("ebpf", "TCP by tracepoints; UDP and DNS by cgroup"),
            Some(fault) => Source::degraded(
                "ebpf",
                format!("TCP is traced, but requests are not read, and UDP has no bytes, processes or names: {fault}"),
                "Mount cgroup v2 at /sys/fs/cgroup or /sys/fs/cgroup/unified, and give the probe CAP_NET_ADMIN.",
            ),
        }
    }

    /// The events that wait, and a time since boot by which there were no others.
    pub fn drain(&mut self) -> (Vec<Message>, u64) {
        let (clock, mut messages) = (Clock::read(), Vec::with_capacity(self.batch_room));
        let next = || self.events.next().map(|record| event::parse(&record));
        messages.extend(std::iter::from_fn(next).take(MAX_BATCH).flatten());
        self.batch_room = (messages.len() + messages.len() / 4).min(MAX_BATCH);
        // A record stays in the ring unless it is dropped.
        let has_more = self.events.next().map(ManuallyDrop::new).is_some();
        let time = |message: &Message| if let Message::Event(event) = message { Some(event.at_ns) } else { None };
        let until_ns = if has_more { messages.iter().rev().find_map(time).unwrap_or(0) } else { u64::MAX };
        (messages, until_ns.min(clock.since_boot_ns(clock.now_ms)))
    }

    /// Events that found the ring buffer full, since the start.
    pub fn lost(&self) -> u64 {
        self.lost.get(&0, 0).unwrap_or(0)
    }

    /// The TCP sockets that have had traffic since the last call, if that is known.
    pub fn activity(&mut self) -> Option<Activity> {
        self.stamper.as_mut()?.turn()
    }

    /// A UDP exchange as it stands now.
    pub fn exchange(&self, socket: SocketId) -> Option<Event> {
        match event::parse(&self.exchanges.get(&transmute!(event::raw_socket(socket)), 0).ok()?)? {
            Message::Event(event) => Some(event),
            Message::Cgroup(..) => None,
        }
    }

    /// Asks for the first reader of every connection to a listener, or as at first, of one in a while.
    pub fn report_every_reader(&mut self, listener: SocketId, wanted: bool) {
        let port = transmute!(raw::Port { network: listener.namespace, number: listener.tuple.from.port });
        // If it fails, connections stay with all that listen on the port.
        let _ = match wanted {
            true => self.next_samples.insert(port, raw::EVERY_CONNECTION, 0),
            false => self.next_samples.remove(&port),
        };
    }

    /// Asks for the first bytes of each connection to an address.
    pub fn report_greetings(&mut self, ip: Ip) {
        // If it fails, such connections get all the names that fit.
        let _ = self.shared_addresses.insert(event::raw_address(ip), 1, 0);
    }

    /// Spares us, for a while, the events of another host on this kernel.
    pub fn ignore(&mut self, namespace: NamespaceId, at_ns: u64) {
        // If it fails, the events are dropped here instead.
        let _ = self.foreign.insert(namespace, at_ns + FOREIGN_FOR_NS, 0);
    }

    /// Undoes [`Self::ignore`].
    pub fn unignore(&mut self, namespace: NamespaceId) {
        // It fails if there is nothing to undo.
        let _ = self.foreign.remove(&namespace);
    }
}

/// Can be read when there are events.
impl AsFd for Tracer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}

/// Both directions or neither: one alone would mistake replies for requests. Says whether the cgroup is the
/// host's root.
fn attach_to_packets(programs: &mut aya::Ebpf) -> Result<bool> {
    const CGROUP2: u64 = 0x6367_7270;
    let roots = ["/proc/1/root", ""].into_iter();
    let (root, cgroup) = roots
        .flat_map(|root| {
            ["", "/unified"].map(|leaf| Some((root, File::open(format!("{root}/sys/fs/cgroup{leaf}")).ok()?)))
        })
        .flatten()
        .find(|(_, dir)| rustix::fs::fstatfs(dir).is_ok_and(|it| it.f_type as u64 == CGROUP2))
        .context("no cgroup v2 hierarchy is mounted")?;
    let hooks = [("on_ingress", CgroupSkbAttachType::Ingress), ("on_egress", CgroupSkbAttachType::Egress)];
    for name in ["on_connect4", "on_connect6"] {
        let program: &mut CgroupSockAddr = programs.program_mut(name).context(name)?.try_into()?;
        program.load()?;
        program.attach(&cgroup, CgroupAttachMode::Single)?;
    }
    let attached = hooks.iter().try_for_each(|&(name, hook)| {
        let program: &mut CgroupSkb = programs.program_mut(name).context(name)?.try_into()?;
        program.load()?;
        // A link takes no flags, and never displaces another program.
        program.attach(&cgroup, hook, CgroupAttachMode::Single)?;
        Ok(())
    });
    if attached.is_err()
        && let Some(Ok(ingress)) = programs.program_mut(hooks[0].0).map(<&mut CgroupSkb>::try_from)
    {
        // It fails only if it never loaded.
        let _ = ingress.unload();
    }
    attached.map(|()| !root.is_empty())
}

/// An error on one line. The verifier's log, which may be megabytes, goes to the debug log.
pub fn brief(error: &anyhow::Error) -> String {
    tracing::debug!("eBPF: {error:#}");
    let first_lines = error.chain().map(|cause| cause.to_string().lines().next().unwrap_or_default().to_owned());
    first_lines.collect::<Vec<_>>().join(": ")
}
