//! The observed flows that given policies would block.

use std::collections::{BTreeMap, BTreeSet};

use heddle_graph::{Selection, Snapshot, Totals};
use heddle_model::Kind;
use heddle_schema::words;
use heddle_schema::{BlockedFlow, PolicyCheck, UndecidedFlow};

use super::flows::Cluster;
use super::judge::{self, Verdict};
use super::manifest::{Policy, PolicyType};
use super::mistakes::Linter;
use super::syntax::NAMESPACE;
use super::target::Target;
use super::truth::Doubt;
use super::{file, invalid};
use crate::{Error, selection};

/// Without a limit, a reply would be as large as the file times the number of flows.
const MOST_NAMES: usize = 20;
const MOST_MISTAKES: usize = 100;

/// The verdicts on all connections of one client to one port of one server.
#[derive(Default)]
struct Tally<'p> {
    /// At each end.
    blocked: BTreeMap<PolicyType, Totals>,
    undecided: BTreeMap<PolicyType, Totals>,
    policies: BTreeSet<&'p String>,
    doubt: Option<Doubt<'p>>,
}

/// The policies of one file, which the API server would accept.
pub struct Proposal {
    file: file::File,
    namespace: Option<String>,
}

impl Proposal {
    /// `namespace` is that of the policies that name none, by default `default`.
    pub fn read(text: &str, namespace: Option<&str>) -> Result<Self, Error> {
        let namespace = namespace.filter(|name| !name.is_empty());
        if let Some(name) = namespace.filter(|name| !NAMESPACE.allows(name)) {
            return Err(invalid(format!("`namespace` is {:?}, not {NAMESPACE}", words::shortened(name))));
        }
        let file = file::read(text, namespace.unwrap_or("default")).map_err(invalid)?;
        Ok(Self { file, namespace: namespace.map(str::to_owned) })
    }

    pub fn selection(&self) -> Selection {
        selection::of_policies(self.file.policies.iter().map(|policy| policy.metadata.namespace.clone()).collect())
    }

    pub fn check(self, graph: &Snapshot, cluster: Option<&str>) -> Result<PolicyCheck, Error> {
        check(graph, self.file, self.namespace.as_deref(), cluster)
    }
}

fn check(
    graph: &Snapshot,
    file: file::File,
    namespace: Option<&str>,
    cluster: Option<&str>,
) -> Result<PolicyCheck, Error> {
    let file::File { policies, warnings: of_file } = file;
    let namespaces: BTreeSet<_> = policies.iter().map(|policy| &*policy.metadata.namespace).collect();
    let target = Target::find(graph, &namespaces, cluster)?;
    let cluster = Cluster::new(graph, target.cluster);

    let mut verdict = judge_flows(&cluster, &policies, &namespaces);
    verdict.warnings.extend(target.warnings(&namespaces.iter().copied().chain(namespace).collect()));
    let proofreader = Linter::new(&cluster);
    let in_use = policies.iter().filter(|policy| target.has(&policy.metadata.namespace));
    let mut seen = BTreeSet::new();
    let all = of_file.into_iter().chain(in_use.flat_map(|policy| proofreader.warnings(policy)));
    let mut mistakes = all.filter(|it| seen.insert(it.clone()));
    verdict.warnings.extend(mistakes.by_ref().take(MOST_MISTAKES));
    verdict.warnings.extend(mistakes.next().map(|_| format!("The file has more than these {MOST_MISTAKES} warnings.")));
    verdict.warnings.extend(crate::blind_spots::warnings(graph, cluster.name, None));
    Ok(verdict)
}

fn judge_flows<'a>(cluster: &'a Cluster<'a>, policies: &[Policy], namespaces: &BTreeSet<&str>) -> PolicyCheck {
    let mut flows = BTreeMap::<_, Tally>::new();
    for it in cluster.observed().into_iter().filter(|it| namespaces.contains(it.crossing.pod.namespace)) {
        let (pod, crossing) = (cluster.title(it.pod), &it.crossing);
        let peer = if crossing.peer.pod.is_some() || it.peer.id.kind() == Kind::Service {
            cluster.title(it.peer)
        } else {
            format!("{} ({})", cluster.title(it.peer), crossing.peer.address)
        };
        let (client, server) = if crossing.way == PolicyType::Egress { (pod, peer) } else { (peer, pod) };
        let tally = flows.entry((client, server, crossing.protocol, crossing.port)).or_default();
        let verdict = if it.from_own_node { Verdict::Allowed } else { judge::verdict(policies, crossing) };
        match it.doubt.filter(|_| matches!(verdict, Verdict::Blocked(_))).map_or(verdict, Verdict::Undecided) {
            Verdict::Allowed => {}
            Verdict::Undecided(doubt) => {
                tally.undecided.entry(crossing.way).or_default().add(&it.totals);
                tally.doubt = tally.doubt.max(Some(doubt));
            }
            Verdict::Blocked(isolating) => {
                tally.blocked.entry(crossing.way).or_default().add(&it.totals);
                tally.policies.extend(isolating.into_iter().take(MOST_NAMES).map(|policy| &policy.metadata.name));
            }
        }
    }

    let mut verdict = PolicyCheck { observed: flows.len(), ..PolicyCheck::default() };
    // Both ends meet the same connections.
    let connections = |ends: &BTreeMap<PolicyType, Totals>| ends.values().map(Totals::connections).max().unwrap_or(0);
    for ((client, server, protocol, port), tally) in flows {
        let protocol = protocol.as_str().to_owned();
        if !tally.blocked.is_empty() {
            verdict.blocked.push(BlockedFlow {
                client,
                server,
                protocol,
                port,
                connections: connections(&tally.blocked),
                blocked_at: tally.blocked.keys().map(|way| way.field().to_owned()).collect(),
                policies: tally.policies.into_iter().take(MOST_NAMES).cloned().collect(),
            });
        } else if let Some(doubt) = tally.doubt {
            let (connections, reason) = (connections(&tally.undecided), doubt.to_string());
            verdict.undecided.push(UndecidedFlow { client, server, protocol, port, connections, reason });
        }
    }
    verdict.warnings.extend(match (verdict.observed, verdict.undecided.len()) {
        (0, _) => Some("No flow into or out of the policies' namespaces was observed.".to_owned()),
        (_, 0) => None,
        (all, some) => Some(format!("For {some} of {all} flows, Heddle cannot tell whether they would be blocked.")),
    });
    verdict.warnings.extend(cluster.folded(namespaces));
    verdict
}
