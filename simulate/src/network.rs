//! What a host's probe reports of addresses, listeners and connections.

use std::net::Ipv4Addr;

use foldhash::HashSet;
use heddle_model::cgroup::Placement;
use heddle_model::outbox::Editor;
use heddle_model::report::{Address, Direction, FailedLookup, Flow, Listener, Method, Owner, Translation, WINDOW_MS};
use heddle_model::{Endpoint, Ip, Key, Protocol, Record};

use crate::apis::{HEALTHY, METRICS, api_of, trouble_between};
use crate::catalog::{Call, Shape, Style};
use crate::cluster::{LOAD_BALANCER, service_port};
use crate::pod::{Pod, placement};
use crate::seed::Seed;
use crate::traffic::Talk;
use crate::world::{Dependency, Host, World, ip, offset};

/// From a program's start to its first connection.
pub const FIRST_CALL_MS: i64 = 300;

#[derive(Clone, Copy)]
pub struct Detail {
    /// The time between two slices of one flow.
    pub step_ms: i64,
    /// Whether servers report the flows between pods, as their clients do.
    pub both_ends: bool,
}

pub fn report(world: &World, host: &Host, detail: Detail, now_ms: i64, editor: Editor) {
    let mut report = Report { world, detail, now_ms, editor, kept: HashSet::default() };
    let own = Address { ip: host.ip, prefix_length: 16, from_ms: host.booted_ms, ..Address::default() };
    let bridge = Address { ip: ip(offset(host.pod_network, 1)), prefix_length: 24, ..own.clone() };
    report.put(own);
    report.put(bridge);
    for &slot in &host.slots {
        for pod in report.pods(slot).filter(|pod| pod.workload.component.shape != Shape::CronJob) {
            report.pod(pod);
            for &index in &world.slots[slot].dependencies {
                report.dependency(world.dependencies[index as usize], world.seed.at(index.into()), slot, pod);
            }
        }
    }
    let Report { mut editor, kept, .. } = report;
    editor.retain(|key| kept.contains(key));
}

struct Report<'a, 'e> {
    world: &'a World,
    detail: Detail,
    now_ms: i64,
    editor: Editor<'e>,
    kept: HashSet<Key>,
}

impl<'a> Report<'a, '_> {
    fn put(&mut self, record: impl Into<Record>) {
        self.kept.insert(self.editor.put(record));
    }

    fn count(&mut self, record: impl Into<Record>, talk: Talk) {
        if let Some(traffic) = talk.traffic(self.now_ms, self.detail.step_ms, &self.world.requests) {
            let key = self.editor.put(record);
            self.editor.traffic(&key, &traffic);
            self.kept.insert(key);
        }
    }

    /// The pods of a slot that may have traffic in the window.
    fn pods(&self, slot: usize) -> impl Iterator<Item = Pod<'a>> + use<'a> {
        let (world, since_ms) = (self.world, self.now_ms - WINDOW_MS);
        let recent = world.slots[slot].lives().filter(move |life| life.ended_ms.is_none_or(|ended| ended >= since_ms));
        recent.map(move |life| world.pod(slot, life))
    }

    fn pod(&mut self, pod: Pod) {
        let (network, until_ms) = (pod.network(), pod.life.ended_ms.unwrap_or(0));
        if network != 0 {
            let (holder, from_ms): (Placement, _) = (placement(pod.sandbox_id()), pod.life.born_ms);
            self.put(Address {
                network,
                ip: pod.life.ip,
                prefix_length: 24,
                local: false,
                holder: holder.into(),
                from_ms,
                until_ms,
            });
        }
        if !pod.workload.running() {
            return;
        }
        for (index, program) in pod.workload.programs().enumerate().filter(|(_, program)| program.port != 0) {
            let local = Endpoint { ip: ip(Ipv4Addr::UNSPECIFIED), port: program.port };
            let (protocol, owner) = (pod.workload.protocol().into(), pod.owner(index));
            self.put(Listener {
                network,
                protocol,
                local,
                owner,
                from_ms: pod.started_ms(),
                until_ms,
                relays_to: None,
            });
        }
        if pod.workload.component.shape == Shape::StatefulSet {
            let server = Endpoint { ip: ip(Ipv4Addr::LOCALHOST), ..pod.endpoint(0) };
            let talk = talk(pod.seed(), Style::Quiet, 30, &[pod]).saying(pod.workload.api.statistics(), &HEALTHY);
            self.count(flow(pod, pod.owner(1), Direction::Outbound, server.ip, server, server), talk);
        }
        let calls = pod.workload.component.calls;
        if self.world.at_fault(pod.workload) && calls.iter().any(|call| matches!(call, Call::Out(_, Style::TimedOut))) {
            let (name, reason) = ("fallback.risk.example".into(), "NXDOMAIN".into());
            self.count(FailedLookup { owner: pod.owner(0), name, reason }, talk(pod.seed(), Style::Refused, 0, &[pod]));
        }
    }

    /// Reports the end of `dependency` that `pod`, in `slot`, holds.
    fn dependency(&mut self, dependency: Dependency, seed: Seed, slot: usize, pod: Pod) {
        match dependency {
            Dependency::Service { from, to, style } if from == slot => {
                self.pods(to).for_each(|server| self.call(seed, style, true, Direction::Outbound, pod, server));
            }
            Dependency::Scrape { from, to } if from == slot => {
                self.pods(to).for_each(|server| self.call(seed, Style::Quiet, false, Direction::Outbound, pod, server));
            }
            Dependency::Service { style: Style::Refused, .. } => {}
            Dependency::Service { .. } | Dependency::Scrape { .. } if !self.detail.both_ends => {}
            Dependency::Service { from, style, .. } => {
                self.pods(from).for_each(|client| self.call(seed, style, true, Direction::Inbound, client, pod));
            }
            Dependency::Scrape { from, .. } => {
                self.pods(from)
                    .for_each(|client| self.call(seed, Style::Quiet, false, Direction::Inbound, client, pod));
            }
            Dependency::Outside { to, style, .. } => {
                let server = Endpoint { ip: ip(to.ip), port: to.port };
                let flow = flow(pod, pod.owner(0), Direction::Outbound, pod.life.ip, server, server);
                let masqueraded = Flow { client_translated: pod.host.ip, name: to.name.into(), ..flow };
                let talk = talk(seed, style, if to.ip.is_private() { 900 } else { 24_000 }, &[pod]);
                self.count(masqueraded, talk.saying(api_of(to.name), &HEALTHY));
            }
            Dependency::Visit { from, .. } => {
                let (client, server, talk) = (ip(from), pod.endpoint(0), talk(seed, Style::Short, 48_000, &[pod]));
                let dialled = Endpoint { ip: ip(LOAD_BALANCER), port: service_port(pod.workload) };
                let protocol = Protocol::Tcp.into();
                self.count(Translation { protocol, client, client_translated: client, dialled, server }, talk);
                let talk = talk.saying(pod.workload.api, &HEALTHY);
                self.count(flow(pod, pod.owner(0), Direction::Inbound, client, server, server), talk);
            }
        }
    }

    fn call(&mut self, seed: Seed, style: Style, by_service: bool, direction: Direction, client: Pod, server: Pod) {
        let container = if by_service { 0 } else { server.workload.programs().count() - 1 };
        let backend = server.endpoint(container);
        let service = Endpoint { ip: server.workload.cluster_ip, port: service_port(server.workload) };
        let dialled = if by_service { service } else { backend };
        let flow = match direction {
            Direction::Inbound => flow(server, server.owner(container), direction, client.life.ip, backend, backend),
            // kube-proxy rejects a call to a Service without endpoints before any translation.
            _ if style == Style::Refused => flow(client, client.owner(0), direction, client.life.ip, dialled, dialled),
            _ => flow(client, client.owner(0), direction, client.life.ip, dialled, backend),
        };
        let rtt_us = if std::ptr::eq(client.host, server.host) { 70 } else { 420 };
        let flow = Flow { protocol: server.workload.protocol().into(), ..flow };
        let api = if by_service { server.workload.api } else { &METRICS };
        let [caller, callee] = [client, server].map(|pod| pod.workload.component.name);
        let trouble = if self.world.at_fault(client.workload) { trouble_between(caller, callee) } else { &HEALTHY };
        self.count(flow, talk(seed, style, rtt_us, &[client, server]).saying(api, trouble));
    }
}

fn flow(at: Pod, owner: Owner, direction: Direction, client: Ip, dialled: Endpoint, server: Endpoint) -> Flow {
    Flow {
        proxied: false,
        network: at.network(),
        protocol: Protocol::Tcp.into(),
        direction: direction.into(),
        owner: owner.into(),
        client,
        client_translated: client,
        dialled,
        server,
        name: String::new(),
        method: Method::Ebpf.into(),
    }
}

fn talk(seed: Seed, style: Style, rtt_us: u32, ends: &[Pod]) -> Talk {
    let from_ms = ends.iter().map(Pod::started_ms).max().unwrap_or(0) + FIRST_CALL_MS;
    let until_ms = ends.iter().filter_map(|pod| pod.life.ended_ms).min();
    Talk { seed, style, rtt_us, from_ms, until_ms, dialogue: None }
}
