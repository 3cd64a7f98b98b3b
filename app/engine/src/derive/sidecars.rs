//! Joins an application's call, which a rule took to its sidecar, to the calls that the sidecar makes for it.

use heddle_graph::{Fact, SidecarFlows};
use heddle_model::report::Flow;
use heddle_model::{Endpoint, Ip, Record};

use super::Reader;
use super::borrowing::Found;
use super::holders::Vantage;
use super::routes::Call;
use crate::Topic;

/// To give one backend's requests the application's times means reading those of all the others.
const MOST_RETIMED_BACKENDS: usize = 16;

impl<'a> Reader<'a> {
    /// For the application's flow. Its requests count where the sidecar's cannot be read.
    pub(super) fn lend_to_sidecar(&self, from: Vantage<'a>, fact: &'a Fact, flow: &'a Flow) {
        let mut found = Found::default();
        for (fact, onward) in self.onward(from, flow, self.backends(dialled_call(from, flow))) {
            let links = self.without_drafts(|| self.outbound(from, fact, onward));
            // Of calls that another host spreads, only the backends know where each went.
            let only = links.into_inner().ok();
            only.and_then(|[link]| self.finished(link)).into_iter().for_each(|link| found.add(link));
        }
        self.lend(fact, found, true);
    }

    /// Absent unless it is a sidecar's flow, made for an application.
    pub(super) fn sidecar_flows(&self, from: Vantage<'a>, fact: &'a Fact, flow: &'a Flow) -> Option<SidecarFlows> {
        let redirected = self.records(Topic::Redirected(from.host, flow.network), Record::as_flow);
        redirected.clone().next()?;
        let addresses = self.service_addresses(&from.origin.cluster, flow.dialled.ip);
        let mut sidecar = SidecarFlows::default();
        for (asked, it) in redirected.filter(|(_, it)| it.dialled == flow.dialled || addresses.contains(&it.dialled.ip))
        {
            let backends = self.backends(dialled_call(from, it));
            if backends.len() > MOST_RETIMED_BACKENDS {
                return None;
            }
            let onward = Vec::from_iter(self.onward(from, it, backends).into_iter().map(|(fact, _)| fact));
            if onward.contains(&fact) {
                sidecar.asked.push(asked.clone());
                let new = Vec::from_iter(onward.into_iter().filter(|it| !sidecar.onward.contains(it)).cloned());
                sidecar.onward.extend(new);
            }
        }
        (1..=MOST_RETIMED_BACKENDS).contains(&sidecar.onward.len()).then_some(sidecar)
    }

    /// The sidecar's flows for one of the application's.
    fn onward(&self, from: Vantage<'a>, flow: &Flow, backends: Vec<Endpoint>) -> Vec<(&'a Fact, &'a Flow)> {
        let Flow { protocol, client, dialled, .. } = *flow;
        let masqueraded =
            self.records(Topic::Network(from.host, 0), Record::as_address).map(|(_, it)| (it.ip, dialled));
        // The host may take a Service's address to a backend, or the sidecar may choose one itself.
        let direct = backends.into_iter().chain([dialled]).map(|server| (client, server));
        let mut ways: Vec<_> = direct.chain(masqueraded).collect();
        ways.sort_unstable();
        ways.dedup();
        let is_for_it = |(_, it): &(&Fact, &Flow)| {
            let is_sidecars = (&it.owner.placement, &it.owner.program) != (&flow.owner.placement, &flow.owner.program);
            is_sidecars && it.network == flow.network && [dialled, it.server].contains(&it.dialled)
        };
        let on_way =
            |(client, server)| self.records(Topic::Outbound(from.host, protocol, client, server), Record::as_flow);
        ways.into_iter().flat_map(on_way).filter(is_for_it).collect()
    }

    /// Those of the Services that the pod at an address is behind.
    fn service_addresses(&self, cluster: &'a str, pod_ip: Ip) -> Vec<Ip> {
        self.records(Topic::Address(cluster, pod_ip), Record::as_pod)
            .flat_map(|(_, pod)| self.services_of(cluster, &pod.meta.uid))
            .flat_map(|service| service.cluster_ips.iter().copied())
            .collect()
    }
}

fn dialled_call<'a>(from: Vantage<'a>, flow: &Flow) -> Call<'a> {
    let Flow { protocol, client, dialled, .. } = *flow;
    Call { from, protocol, client, server: dialled, dialled, name: "" }
}
