//! The maps of `bpf/segments.h` and `bpf/streams.h`: payloads come through a ring, and wishes go back through arrays.

use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result};
use aya::maps::{Array, HashMap, MapData, RingBuf};
use foldhash::HashSet;
use heddle_model::Ip;
use heddle_requests::Wanted;
use rustix::event::{Timespec, epoll};
use zerocopy::{FromBytes, FromZeros, IntoBytes, transmute};

use crate::ebpf::event::raw::{self, GROUPS};
use crate::ebpf::event::{raw_address, raw_socket};
use crate::socket::SocketId;

pub struct Ring {
    segments: RingBuf<MapData>,
    /// A ring can be read whenever it holds anything. This can only once the kernel has woken us.
    woken: OwnedFd,
    /// The time of the record that comes next, if it has been looked at.
    next_ns: u64,
    orders: Array<MapData, u64>,
    weights: Array<MapData, [u8; GROUPS * size_of::<raw::Weight>()]>,
    set_weights: Box<[raw::Weight; GROUPS]>,
    loads: Array<MapData, [u8; GROUPS * size_of::<raw::Load>()]>,
    lost: Box<[u64; GROUPS]>,
    own_clients: HashMap<MapData, raw::Address, u8>,
    set_clients: HashSet<Ip>,
}

impl Ring {
    pub fn new(programs: &mut aya::Ebpf) -> Result<Self> {
        let mut map = |name| programs.take_map(name).context(name);
        let segments: RingBuf<_> = map("segments")?.try_into()?;
        let woken = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(&woken, &segments, epoll::EventData::new_u64(0), epoll::EventFlags::IN | epoll::EventFlags::ET)?;
        Ok(Self {
            segments,
            woken,
            next_ns: 0,
            orders: map("orders")?.try_into()?,
            weights: map("weights")?.try_into()?,
            set_weights: Box::new(FromZeros::new_zeroed()),
            loads: map("loads")?.try_into()?,
            lost: Box::new([0; GROUPS]),
            own_clients: map("own_clients")?.try_into()?,
            set_clients: HashSet::default(),
        })
    }

    /// Makes [`Self::as_fd`] wait for the next waking.
    pub fn acknowledge(&self) {
        // With no time to wait, nothing can interrupt it.
        let _ = epoll::wait(&self.woken, &mut [std::mem::MaybeUninit::uninit()], Some(&Timespec::default()));
    }

    /// Visits each record that was made by a time, with what follows its head.
    pub fn read_until(&mut self, until_ns: u64, mut visit: impl FnMut(&raw::Segment, &[u8])) {
        while self.next_ns <= until_ns
            && let Some(record) = self.segments.next()
        {
            // A record stays in the ring unless it is dropped.
            let record = ManuallyDrop::new(record);
            if let Ok((head, tail)) = raw::Segment::read_from_prefix(&record) {
                if head.at_ns > until_ns {
                    self.next_ns = head.at_ns;
                    return;
                }
                visit(&head, tail);
            }
            drop(ManuallyDrop::into_inner(record));
        }
    }

    /// Tells the kernel what to report of a socket from its next segment on. Another's order may displace it.
    pub fn order(&mut self, socket: SocketId, wanted: Wanted) {
        let hash = hash_of(&raw_socket(socket));
        // If it fails, the socket's next record shows that, and the order is given again.
        let _ = self.orders.set(hash % raw::ORDERS, u64::from(hash) << 8 | u64::from(raw_wanted(wanted)), 0);
    }

    pub fn set_weights(&mut self, changes: &[(u16, u16)]) {
        for (group, weight) in changes {
            let set = &mut self.set_weights[usize::from(*group) % GROUPS];
            *set = raw::Weight { now: *weight, earlier: set.now };
        }
        self.write_weights();
    }

    /// By now no answer is awaited whose query was sampled under an earlier weight.
    pub fn forget_earlier_weights(&mut self) {
        if self.set_weights.iter().any(|it| it.now != it.earlier) {
            self.set_weights.iter_mut().for_each(|it| it.earlier = it.now);
            self.write_weights();
        }
    }

    fn write_weights(&mut self) {
        // Each record bears the weight under which it was taken, so a failure makes no count wrong.
        let _ = self.set_weights.as_bytes().first_chunk().map(|bytes| self.weights.set(0, bytes, 0));
    }

    /// The groups of which a record has found the ring full, or a socket was passed over to spare it, since the last call.
    pub fn groups_with_losses(&mut self) -> HashSet<u16> {
        let Some(loads) = self.loads() else { return HashSet::default() };
        let has_lost = |group: &u16| {
            let lost = loads[usize::from(*group)].lost;
            std::mem::replace(&mut self.lost[usize::from(*group)], lost) != lost
        };
        (0..GROUPS as u16).filter(has_lost).collect()
    }

    /// By group, when a record last found the ring full, or 0.
    pub fn drop_times(&self) -> Option<[u64; GROUPS]> {
        Some(self.loads()?.map(|load| load.dropped_ns))
    }

    fn loads(&self) -> Option<[raw::Load; GROUPS]> {
        self.loads.get(&0, 0).ok().map(|loads| transmute!(loads))
    }

    /// Spares the reading of a client's requests as they arrive at a server on this host.
    pub fn add_own_client(&mut self, ip: Ip) {
        if !self.set_clients.contains(&ip) && self.own_clients.insert(raw_address(ip), 1, 0).is_ok() {
            self.set_clients.insert(ip);
        }
    }

    pub fn retain_own_clients(&mut self, is_own: impl Fn(Ip) -> bool) {
        self.set_clients.retain(|ip| is_own(*ip) || self.own_clients.remove(&raw_address(*ip)).is_err());
    }
}

/// Can be read when the ring is filling.
impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.woken.as_fd()
    }
}

pub fn raw_wanted(wanted: Wanted) -> u8 {
    match wanted {
        Wanted::Bytes => raw::WANT_BYTES,
        Wanted::Heads => raw::WANT_HEADS,
        Wanted::Turns => raw::WANT_TURNS,
        Wanted::Nothing => raw::WANT_NOTHING,
    }
}

/// As `hash_of` in `bpf/streams.h`.
fn hash_of(socket: &raw::SocketId) -> u32 {
    let mix = |hash: u32, more: u32| {
        let hash = (hash ^ more).wrapping_mul(0x9e37_79b1);
        hash ^ hash >> 15
    };
    let [.., last_word]: [u32; 4] = transmute!(socket.remote);
    let ports = u32::from(socket.local_port) << 16 | u32::from(socket.remote_port);
    [ports, last_word, 0].into_iter().fold(socket.network, mix)
}
