//! What one host's probe reports: 30 pods, 100 processes, and both ends of 300 connections, all busy with requests.

use heddle_model::cgroup::Placement;
use heddle_model::report::{
    self, Address, Capture, CaptureMode, Direction, Flow, Kubelet, Listener, Method, Process, ProcessKey, SLICE_MS,
    Slice, Source, Traffic, TrafficUpdate, Usage, WINDOW_MS,
};
use heddle_model::wire::{Entry, Machine};
use heddle_model::{Endpoint, Frame, Hello, Record};
use heddle_simulate::Seed;

use crate::pod::{self, PORT, PROCESSES, Pod, hex, host_name, ip};
use crate::reporting::Report;
use crate::requests;
use crate::world::{CALLS, PODS_PER_HOST, World};

const SOURCES: [&str; 6] = ["processes", "connections", "conntrack", "ebpf", "cri", "kubelet"];
const DAEMONS: usize = 10;
/// As in a real report, a pod's address outlasts its flows, whose end may be sent as late as the next figures.
const AFTERLIFE_MS: i64 = 20_000;

pub struct Host {
    index: usize,
    /// The slots last sent, each with whether its record had ended. Sorted.
    sent: Vec<(u64, bool)>,
    figures_ms: i64,
}

/// A record, not yet made.
#[derive(Clone, Copy)]
enum Item {
    Host,
    Kubelet,
    Capture,
    HostAddress,
    Source(usize),
    Daemon(usize),
    Pod(Pod),
    Sandbox(Pod),
    Container(Pod),
    Process(Pod, usize),
    Address(Pod),
    Listener(Pod),
    Flow { own: Pod, peer: Pod, call: usize, inbound: bool },
}

impl Host {
    pub fn new(index: usize) -> Self {
        Self { index, sent: Vec::new(), figures_ms: 0 }
    }

    /// With their slots, sorted.
    fn items(&self, world: &World, now_ms: i64) -> Vec<(u64, Item)> {
        let own = [Item::Host, Item::Kubelet, Item::Capture, Item::HostAddress].into_iter();
        let own = own.chain((0..SOURCES.len()).map(Item::Source)).chain((0..DAEMONS).map(Item::Daemon));
        let mut items: Vec<_> = (0..).zip(own).collect();
        let slots = self.index * PODS_PER_HOST..(self.index + 1) * PODS_PER_HOST;
        let mut pods: Vec<_> = slots.flat_map(|slot| world.pods(slot, now_ms - AFTERLIFE_MS)).collect();
        pods.sort_by_key(|pod| pod.network());
        for own in pods {
            let slot = |part: usize, peer_generation: u32| {
                own.network() << 9 | (part as u64) << 4 | u64::from(peer_generation % 16)
            };
            let running = [Item::Pod(own), Item::Sandbox(own), Item::Container(own)].into_iter();
            let running = running.chain((0..PROCESSES).map(|process| Item::Process(own, process)));
            let parts =
                [Item::Address(own), Item::Listener(own)].into_iter().chain(running.filter(|_| own.ended_ms == 0));
            items.extend(parts.enumerate().map(|(part, item)| (slot(part, 0), item)));
            if own.ended_ms != 0 && now_ms - own.ended_ms >= WINDOW_MS {
                continue;
            }
            for (part, call, inbound) in (0..2 * CALLS).map(|turn| (16 + turn, turn % CALLS, turn >= CALLS)) {
                let peers = world.pods(world.peer(own.slot, call, inbound), now_ms).filter(|peer| met(own, *peer));
                items.extend(peers.map(|peer| (slot(part, peer.generation), Item::Flow { own, peer, call, inbound })));
            }
        }
        items.sort_by_key(|(slot, _)| *slot);
        items
    }

    fn record(&self, world: &World, item: Item) -> Record {
        let (name, booted_ms) = (|| host_name(self.index), booted_ms(world));
        match item {
            Item::Host => {
                report::Host { hostname: name(), cpus: 16, memory_bytes: 64 << 30, ..Default::default() }.into()
            }
            Item::Kubelet => Kubelet { node_name: name(), version: "v1.34.3".into(), ..Kubelet::default() }.into(),
            Item::Capture => Capture { mode: CaptureMode::Ebpf.into(), ..Capture::default() }.into(),
            Item::HostAddress => {
                Address { ip: address(self.index), prefix_length: 16, from_ms: booted_ms, ..Address::default() }.into()
            }
            Item::Source(index) => Source::ok(SOURCES[index], "made up").into(),
            Item::Daemon(index) => Process {
                key: ProcessKey { pid: 1 + index as u32, start_ticks: 1 },
                name: format!("daemon-{index}"),
                command: vec![format!("/usr/sbin/daemon-{index}")],
                started_ms: booted_ms,
                placement: Placement::default().into(),
                ..Process::default()
            }
            .into(),
            Item::Pod(pod) => pod.record().into(),
            Item::Sandbox(pod) => pod.sandbox().into(),
            Item::Container(pod) => pod.container().into(),
            Item::Process(pod, process) => pod.process(process).into(),
            Item::Address(pod) => {
                let (network, holder, from_ms, until_ms) =
                    (pod.network(), pod.sandbox_place(), pod.born_ms, pod.ended_ms);
                Address {
                    network,
                    ip: pod.ip(),
                    prefix_length: 24,
                    local: false,
                    holder: holder.into(),
                    from_ms,
                    until_ms,
                }
                .into()
            }
            Item::Listener(pod) => {
                let (local, owner) = (Endpoint { ip: ip([0; 4], 0), port: PORT }, pod.owner(0));
                let (from_ms, until_ms) = (pod.born_ms, pod.ended_ms);
                Listener { network: pod.network(), local, owner, from_ms, until_ms, ..Listener::default() }.into()
            }
            Item::Flow { own, peer, call, inbound } => {
                let (client, server) = if inbound { (peer, own) } else { (own, peer) };
                let backend = Endpoint { ip: server.ip(), port: PORT };
                Flow {
                    network: own.network(),
                    direction: if inbound { Direction::Inbound } else { Direction::Outbound }.into(),
                    owner: own.owner(if inbound { 0 } else { call % PROCESSES }).into(),
                    client: client.ip(),
                    client_translated: client.ip(),
                    dialled: if inbound { backend } else { pod::service_endpoint(server.deployment) },
                    server: backend,
                    method: Method::Ebpf.into(),
                    ..Flow::default()
                }
                .into()
            }
        }
    }
}

impl Report for Host {
    fn restart(&mut self, world: &World) -> Hello {
        self.sent.clear();
        let machine = Machine {
            machine_id: hex("machine", self.index, 32),
            boot_id: pod::uid("boot", self.index),
            booted_ms: booted_ms(world),
            ..Machine::default()
        };
        Hello { machine: Some(machine), node_name: host_name(self.index), ..Hello::default() }
    }

    fn changes(&mut self, world: &World, now_ms: i64, figures: bool) -> Frame {
        let items = self.items(world, now_ms);
        let ended = |item: &Item| matches!(item, Item::Address(own) | Item::Listener(own) | Item::Flow { own, .. } if own.ended_ms != 0);
        let before = std::mem::replace(&mut self.sent, items.iter().map(|(slot, item)| (*slot, ended(item))).collect());
        let gone = before
            .iter()
            .map(|(slot, _)| *slot)
            .filter(|slot| self.sent.binary_search_by_key(slot, |it| it.0).is_err());
        let mut frame = Frame { removals: gone.collect(), ..Frame::default() };
        for ((slot, item), version) in items.into_iter().zip(&self.sent) {
            let record = before.binary_search(version).is_err().then(|| self.record(world, item));
            if record.is_none() && !figures {
                continue;
            }
            let seed = Seed::new(self.index as u64).at(slot);
            let (mut usage, mut traffic) = (None, None);
            match item {
                Item::Host | Item::Daemon(_) | Item::Container(_) | Item::Process(..) => {
                    let noise = seed.at(now_ms as u64);
                    let memory_bytes = ((10_000 + seed.below(50_000) + noise.at(0).below(200)) as u64) << 12;
                    usage = Some(Usage { cpu: (seed.below(200) + noise.below(40)) as u32, memory_bytes });
                }
                Item::Flow { own, peer, inbound, .. } => {
                    let (client, server) = if inbound { (peer, own) } else { (own, peer) };
                    traffic = Some(talk(
                        world,
                        seed,
                        client,
                        server,
                        if record.is_some() { 0 } else { self.figures_ms },
                        now_ms,
                    ));
                }
                _ if record.is_none() => continue,
                _ => {}
            }
            frame.entries.push(Entry { slot, record, usage, traffic });
        }
        if figures {
            self.figures_ms = now_ms;
        }
        frame
    }
}

pub fn address(host: usize) -> heddle_model::Ip {
    ip([10, 2, 0, 10], host)
}

fn booted_ms(world: &World) -> i64 {
    world.started_ms - 86_400_000
}

fn met(a: Pod, b: Pod) -> bool {
    [a.ended_ms, b.ended_ms].iter().all(|ended_ms| *ended_ms == 0 || *ended_ms > a.born_ms.max(b.born_ms))
}

/// One connection, open while both pods run, with requests in every slice. Slices that were whole at `sent_ms` are left out.
fn talk(world: &World, seed: Seed, client: Pod, server: Pod, sent_ms: i64, now_ms: i64) -> TrafficUpdate {
    let from_ms = client.born_ms.max(server.born_ms);
    let ended_ms = [client.ended_ms, server.ended_ms].into_iter().filter(|ended_ms| *ended_ms != 0).min();
    let index = |at_ms: i64| (at_ms - from_ms).max(0) / SLICE_MS;
    let (first, last) = (index(now_ms - WINDOW_MS + SLICE_MS), index(ended_ms.unwrap_or(now_ms)));
    let slice = |index: i64| {
        let start_ms = from_ms + index * SLICE_MS;
        let fails = world.fails(server.deployment, start_ms);
        let asked = requests::slice(seed.at(index as u64), server.deployment, fails, now_ms - start_ms);
        Slice { start_ms, opened: (index == 0).into(), ..asked.clone() }
    };
    let open = u32::from(ended_ms.is_none());
    let traffic = Traffic {
        open,
        open_from_before: if first > 0 { open } else { 0 },
        last_opened_ms: from_ms,
        first_ms: from_ms,
        rtt_us: seed.within(300..600) as u32,
        slices: (first.max(index(sent_ms))..=last).map(slice).collect(),
        classification: Some(requests::HTTP.clone()),
    };
    TrafficUpdate { traffic, keep_from_ms: Some(from_ms + first * SLICE_MS) }
}
