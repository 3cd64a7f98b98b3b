//! Requests for the connections that are counted by a record that cannot read them.
//!
//! A translation has no socket, a probe may not read payloads, and sidecars may speak TLS to each other. The flow that
//! did read the requests then gets a link of its own, which has the same ends and counts nothing else.

use std::sync::Arc;

use heddle_graph::{Borrowed, Carriers, Fact, Hop, Link};
use heddle_model::report::{CaptureMode, Flow, SourceState, Translation};
use heddle_model::{Endpoint, Ip, NodeId, Record};
use heddle_schema::Evidence;
use smallvec::smallvec;

use super::Reader;
use super::holders::{Span, Vantage};
use super::routes::{Arrival, is_docker_proxy};
use crate::Topic;

/// What is found of the connections behind one flow.
#[derive(Default)]
pub(super) struct Found {
    /// For each pair of ends, one link that has them and the records of all that do.
    groups: Vec<(Link, Vec<Fact>)>,
    readers: Vec<Link>,
}

impl Found {
    pub(super) fn add(&mut self, link: Link) {
        fn gist(link: &Link) -> impl PartialEq {
            (&link.via, link.legs.last().map(|leg| (&leg.ends, leg.server)))
        }
        match self.groups.iter_mut().find(|(known, _)| gist(known) == gist(&link)) {
            Some((_, facts)) => facts.push(link.flow),
            None => self.groups.push((link.clone(), vec![link.flow])),
        }
    }
}

impl<'a> Reader<'a> {
    /// For an inbound flow whose connections are counted elsewhere. `translated` gives the addresses that its host
    /// took to it, such as a node port.
    pub(super) fn lend_to_callers(
        &self,
        fact: &'a Fact,
        flow: &'a Flow,
        callers: &[Vantage<'a>],
        translated: &dyn Fn() -> Vec<Endpoint>,
    ) {
        let Flow { protocol, client, dialled: server, .. } = *flow;
        let mut found = Found::default();
        for from in callers {
            let masqueraded =
                (from.network == 0).then(|| self.filed(Topic::Masqueraded(from.host, protocol, client, server)));
            let masqueraded = masqueraded.unwrap_or_default();
            if masqueraded.is_empty() && self.reads_requests(from.host) {
                continue;
            }
            self.without_drafts(|| self.find_masqueraded(*from, masqueraded, &mut found));
            for left_for in translated().into_iter().chain([server]) {
                self.find_calls(from.host, (protocol, client, left_for), server, &mut found);
            }
        }
        // A host's address may stand for others as soon as it masquerades one.
        let is_read_by_client = |from: &Vantage<'_>| from.network != 0 && self.reads_requests(from.host);
        self.derived.borrow_mut().is_read_elsewhere = !callers.is_empty() && callers.iter().all(is_read_by_client);
        self.lend(fact, found, false);
    }

    fn find_masqueraded(&self, at: Vantage<'a>, translations: &'a [Fact], found: &mut Found) {
        // Thousands of outside clients make few edges, so the first of each kind speaks for the rest.
        let mut outside = Vec::<((NodeId, Endpoint), usize)>::new();
        for (fact, it) in translations.iter().filter_map(|fact| Some((fact, fact.record().as_translation()?))) {
            let Translation { protocol, client, dialled, server, .. } = *it;
            let sent_it = |host| !self.filed(Topic::Outbound(host, protocol, client, dialled)).is_empty();
            let holders = self.holders(at, client, &sent_it);
            let kind = holders.is_empty().then(|| self.outside_client(at.origin, client, server.port)).flatten();
            let kind = kind.map(|source| (source.id, dialled));
            if let Some((_, group)) = outside.iter().find(|(known, _)| Some(*known) == kind) {
                found.groups[*group].1.push(fact.clone());
                continue;
            }
            match self.finished(self.translated(at.host, fact, it)) {
                Some(link) => {
                    found.add(link);
                    let group = found.groups.iter().position(|(_, facts)| facts.last() == Some(fact));
                    outside.extend(kind.zip(group));
                }
                None => {
                    let mut hosts: Vec<_> = holders.iter().filter_map(|(_, it)| Some(it.inside?.host)).collect();
                    hosts.dedup();
                    hosts
                        .into_iter()
                        .for_each(|host| self.find_calls(host, (protocol, client, dialled), server, found));
                }
            }
        }
    }

    /// The outbound flows of a host that left it with these addresses, as far as they went on to `server`.
    fn find_calls(
        &self,
        host: NodeId,
        (protocol, client, left_for): (i32, Ip, Endpoint),
        server: Endpoint,
        found: &mut Found,
    ) {
        let arrives = |link: &Link| {
            let hop = link.hop.as_ref().and_then(|hop| hop.translation.record().as_translation());
            hop.map_or(left_for, |it| it.server) == server
        };
        for (fact, flow) in self.records(Topic::Outbound(host, protocol, client, left_for), Record::as_flow) {
            let from = Vantage { origin: &fact.origin, host, network: flow.network };
            if self.reads_requests(host) || is_docker_proxy(&flow.owner) {
                // Only the share of a reader's traffic that came here matters, and not its ends.
                let hops = self.without_drafts(|| match left_for == server {
                    true => vec![None],
                    false => self.outbound(from, fact, flow).into_iter().filter(arrives).map(|it| it.hop).collect(),
                });
                found.readers.extend(hops.into_iter().map(|hop| without_ends(fact, flow, hop)));
            } else {
                let links = self.without_drafts(|| self.outbound(from, fact, flow)).into_iter().filter(arrives);
                links.filter_map(|link| self.finished(link)).for_each(|link| found.add(link));
            }
        }
    }

    pub(super) fn lend(&self, fact: &Fact, Found { groups, readers }: Found, are_sidecars: bool) {
        if groups.is_empty() {
            return;
        }
        let (links, mut groups): (Vec<_>, Vec<_>) = groups.into_iter().unzip();
        if let [only] = &mut groups[..]
            && !are_sidecars
        {
            only.clear();
        }
        let namespace = |link: &Link| link.ends().next().and_then(|source| source.place.namespace);
        let is_mixed = !readers.is_empty() || links.iter().any(|link| namespace(link) != namespace(&links[0]));
        let carriers = Arc::new(Carriers { groups, readers, are_sidecars });
        // A share of what several namespaces asked would show one of them the others' operations.
        for (group, link) in links.into_iter().enumerate().filter(|(_, link)| !is_mixed || namespace(link).is_none()) {
            let borrowed = Some(Box::new(Borrowed { group, carriers: carriers.clone() }));
            self.derived.borrow_mut().links.push(Link { flow: fact.clone(), hop: None, borrowed, ..link });
        }
    }

    /// A probe that says nothing of requests is taken to read them.
    fn reads_requests(&self, host: NodeId) -> bool {
        let mut sources = self.records(Topic::Capture(host), Record::as_source);
        self.capture_mode(host) == CaptureMode::Ebpf && sources.all(|(_, source)| source.state() == SourceState::Ok)
    }

    /// Derives another fact's links. The nodes that they need are that fact's to make.
    pub(super) fn without_drafts<T>(&self, derive: impl FnOnce() -> T) -> T {
        let drafted = self.derived.borrow().nodes.len();
        let derived = derive();
        self.derived.borrow_mut().nodes.truncate(drafted);
        derived
    }
}

fn without_ends(fact: &Fact, flow: &Flow, hop: Option<Box<Hop>>) -> Link {
    let leg = Arrival::at(Span::ALWAYS, None, flow.server, Evidence::Exact).from(None, Evidence::Exact);
    Link { hop, ..Link::new(fact.clone(), flow.protocol(), smallvec![leg]) }
}
