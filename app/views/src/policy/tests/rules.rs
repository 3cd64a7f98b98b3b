//! What a valid policy lets pass.

use heddle_model::Protocol::{self, Tcp, Udp};

use super::*;
use crate::policy::judge::{Crossing, Party, PodView, Verdict, verdict};
use crate::policy::manifest::PolicyType::{self, Egress, Ingress};
use crate::policy::select::Labelled;

fn parse_labels(text: &str) -> Labels {
    labels(&text.split(',').filter_map(|pair| pair.split_once('=')).collect::<Vec<_>>())
}

/// `pod` has these labels in `default`. `peer` is an address, or `NAMESPACE NAMESPACE-LABELS POD-LABELS`.
/// Gives nothing if the verdict is undecided.
fn passes(spec: &str, way: PolicyType, pod: &str, peer: &str, protocol: Protocol, port: u32) -> Option<bool> {
    let parts: Vec<_> = peer.split(' ').chain(["", ""]).collect();
    let (none, own, peer_namespace, peer_labels) =
        (Labels::new(), parse_labels(pod), parse_labels(parts[1]), parse_labels(parts[2]));
    let container = |role: ContainerRole, ports: &[(&str, Protocol, u32)]| PodContainer {
        role: role.into(),
        ports: ports.iter().map(|&(_, it, port)| Port { protocol: it.into(), port, ..Port::default() }).collect(),
        port_names: ports.iter().map(|&(name, _, port)| (name.to_owned(), port)).collect(),
        ..PodContainer::default()
    };
    let containers = [
        container(ContainerRole::Main, &[("http", Tcp, 8080), ("dns", Udp, 53), ("dns-tcp", Tcp, 53)]),
        container(ContainerRole::Init, &[("setup", Tcp, 9000)]),
    ]
    .map(Into::into);
    let view = |namespace, namespace_labels, labels| PodView {
        namespace,
        namespace_labels: Labelled::pod(namespace_labels),
        labels: Labelled::pod(labels),
        containers: Some(&containers),
    };
    let peer = match peer.parse() {
        Ok(address) => Party { pod_addresses: &[], is_removed: false, address, pod: None },
        Err(_) => Party {
            pod_addresses: &[],
            is_removed: false,
            address: [192, 0, 2, 1].into(),
            pod: Some(view(parts[0], &peer_namespace, &peer_labels)),
        },
    };
    let crossing = Crossing { way, pod: view("default", &none, &own), peer, protocol, port, backend_unknown: false };
    match verdict(&file::read(&policy("p", spec), "default").unwrap().policies, &crossing) {
        Verdict::Allowed => Some(true),
        Verdict::Undecided(_) => None,
        Verdict::Blocked(_) => Some(false),
    }
}

/// The policies and verdicts of kubernetes.io/docs/concepts/services-networking/network-policies.
#[test]
fn the_examples_in_the_kubernetes_documentation_do_as_it_says() {
    let first = "{podSelector: {matchLabels: {role: db}}, policyTypes: [Ingress, Egress],
        ingress: [{from: [{ipBlock: {cidr: 172.17.0.0/16, except: [172.17.1.0/24]}}, {namespaceSelector: {matchLabels: {project: myproject}}},
                          {podSelector: {matchLabels: {role: frontend}}}], ports: [{protocol: TCP, port: 6379}]}],
        egress: [{to: [{ipBlock: {cidr: 10.0.0.0/24}}], ports: [{protocol: TCP, port: 5978}]}]}";
    let both = "{podSelector: {}, ingress: [{from: [{namespaceSelector: {matchLabels: {user: alice}}, podSelector: {matchLabels: {role: client}}}]}]}";
    let either = "{podSelector: {}, ingress: [{from: [{namespaceSelector: {matchLabels: {user: alice}}}, {podSelector: {matchLabels: {role: client}}}]}]}";
    let range = "{podSelector: {matchLabels: {role: db}}, policyTypes: [Egress],
        egress: [{to: [{ipBlock: {cidr: 10.0.0.0/24}}], ports: [{protocol: TCP, port: 32000, endPort: 32768}]}]}";
    let several = "{podSelector: {matchLabels: {app: myapp}}, policyTypes: [Egress],
        egress: [{to: [{namespaceSelector: {matchExpressions: [{key: namespace, operator: In, values: [frontend, backend]}]}}]}]}";
    let (deny_in, deny_out) = ("{podSelector: {}, policyTypes: [Ingress]}", "{podSelector: {}, policyTypes: [Egress]}");
    let deny_all = "{podSelector: {}, policyTypes: [Ingress, Egress]}";
    let named = "{podSelector: {}, ingress: [{ports: [{port: http}]}]}";
    for (spec, way, pod, peer, protocol, port, expected) in [
        (first, Ingress, "role=db", "default - role=frontend", Tcp, 6379, true),
        (first, Ingress, "role=db", "other - role=frontend", Tcp, 6379, false),
        (first, Ingress, "role=db", "other project=myproject", Tcp, 6379, true),
        (first, Ingress, "role=db", "172.17.0.255", Tcp, 6379, true),
        (first, Ingress, "role=db", "172.17.1.7", Tcp, 6379, false),
        (first, Ingress, "role=db", "172.17.2.0", Tcp, 6379, true),
        (first, Ingress, "role=db", "172.17.2.0", Udp, 6379, false),
        (first, Ingress, "role=db", "172.17.2.0", Tcp, 80, false),
        (first, Ingress, "role=cache", "172.17.1.7", Tcp, 80, true),
        (first, Egress, "role=db", "10.0.0.9", Tcp, 5978, true),
        (first, Egress, "role=db", "10.0.1.9", Tcp, 5978, false),
        (both, Ingress, "", "a user=alice role=client", Tcp, 1, true),
        (both, Ingress, "", "a user=alice", Tcp, 1, false),
        (both, Ingress, "", "default - role=client", Tcp, 1, false),
        (both, Egress, "", "10.0.0.1", Tcp, 1, true),
        (either, Ingress, "", "a user=alice", Tcp, 1, true),
        (either, Ingress, "", "default - role=client", Tcp, 1, true),
        (either, Ingress, "", "b - role=client", Tcp, 1, false),
        (deny_in, Ingress, "", "default", Tcp, 1, false),
        (deny_in, Egress, "", "default", Tcp, 1, true),
        ("{podSelector: {}, ingress: [{}], policyTypes: [Ingress]}", Ingress, "", "10.0.0.1", Udp, 1, true),
        (deny_out, Egress, "", "default", Udp, 53, false),
        (deny_out, Ingress, "", "default", Tcp, 1, true),
        ("{podSelector: {}, egress: [{}], policyTypes: [Egress]}", Egress, "", "10.0.0.1", Tcp, 1, true),
        (deny_all, Ingress, "", "default", Tcp, 1, false),
        (deny_all, Egress, "", "default", Tcp, 1, false),
        (range, Egress, "role=db", "10.0.0.1", Tcp, 32768, true),
        (range, Egress, "role=db", "10.0.0.1", Tcp, 32769, false),
        (several, Egress, "app=myapp", "backend namespace=backend", Tcp, 1, true),
        (several, Egress, "app=myapp", "billing namespace=billing", Tcp, 1, false),
        (named, Ingress, "", "default", Tcp, 8080, true),
        (named, Ingress, "", "default", Tcp, 80, false),
    ] {
        assert_eq!(
            passes(spec, way, pod, peer, protocol, port),
            Some(expected),
            "{way:?} {pod} {peer} {protocol:?} {port} under {spec}"
        );
    }
}

#[test]
fn ports_match_by_protocol_and_by_number_range_or_name() {
    for (entry, protocol, port, expected) in [
        ("{}", Tcp, 1, Some(true)),
        ("{}", Udp, 1, Some(false)),
        ("null", Tcp, 1, Some(true)),
        ("{protocol: UDP}", Udp, 1, Some(true)),
        ("{protocol: SCTP, port: 80}", Tcp, 80, Some(false)),
        ("{port: 0120}", Tcp, 80, Some(true)),
        ("{port: 80, endPort: 90}", Tcp, 79, Some(false)),
        ("{port: 80, endPort: 90}", Tcp, 80, Some(true)),
        ("{port: http, protocol: UDP}", Udp, 8080, Some(false)),
        ("{port: setup}", Tcp, 9000, Some(false)),
        ("{port: dns}", Tcp, 53, None),
    ] {
        let spec = format!("{{ingress: [{{ports: [{entry}]}}]}}");
        assert_eq!(passes(&spec, Ingress, "", "default", protocol, port), expected, "{entry} {protocol:?} {port}");
    }
    assert_eq!(passes("{egress: [{ports: [{port: http}]}]}", Egress, "", "10.0.0.1", Tcp, 8080), Some(false));
}

#[test]
fn each_operator_is_undecided_only_where_a_mask_hides_its_answer() {
    let (yes, no) = (Some(true), Some(false));
    let peers = ["", "app=web", "app=db", "app=***", "app=job-***", "a***=1"];
    for (expression, expected) in [
        ("In, values: [web]", [no, yes, no, None, no, None]),
        ("NotIn, values: [web]", [yes, no, yes, None, yes, None]),
        ("Exists", [no, yes, yes, yes, yes, None]),
        ("DoesNotExist", [yes, no, no, no, no, None]),
    ] {
        let selector = format!("{{matchExpressions: [{{key: app, operator: {expression}}}]}}");
        let [by_pod, by_namespace] =
            ["pod", "namespace"].map(|kind| format!("{{ingress: [{{from: [{{{kind}Selector: {selector}}}]}}]}}"));
        let from = |spec: &str, peer: String| passes(spec, Ingress, "", &peer, Tcp, 1);
        assert_eq!(peers.map(|it| from(&by_pod, format!("default - {it}"))), expected, "{expression}");
        assert_eq!(peers.map(|it| from(&by_namespace, format!("other {it}"))), expected, "{expression}");
    }
}

#[test]
fn a_doubt_counts_only_if_the_verdict_hinges_on_it() {
    let masked = "{podSelector: {matchLabels: {app: web}}}";
    let block = "{ipBlock: {cidr: 0.0.0.0/0}}";
    for (spec, expected) in [
        ("{podSelector: {matchLabels: {app: db}}}".to_owned(), None),
        ("{podSelector: {matchLabels: {app: db}}, ingress: [{}]}".to_owned(), Some(true)),
        ("{podSelector: {matchLabels: {app: db, tier: other}}}".to_owned(), Some(true)),
        (format!("{{ingress: [{{from: [{masked}], ports: [{{port: 2}}]}}]}}"), Some(false)),
        (format!("{{ingress: [{{from: [{masked}, {{podSelector: {{}}}}]}}]}}"), Some(true)),
        (format!("{{ingress: [{{from: [{block}]}}]}}"), None),
        (format!("{{ingress: [{{from: [{block}, {{namespaceSelector: {{}}}}]}}]}}"), Some(true)),
    ] {
        assert_eq!(passes(&spec, Ingress, "app=***", "default - app=***", Tcp, 1), expected, "{spec}");
    }
}

#[test]
fn ranges_read_as_in_kubernetes() {
    for (cidr, peer, expected) in [
        ("10.9.9.9/8", "10.0.0.1", true),
        ("010.0.0.0/08", "10.0.0.1", true),
        ("010.0.0.0/8", "8.0.0.1", false),
        ("::ffff:10.0.0.0/104", "10.0.0.1", true),
        ("::/0", "10.0.0.1", false),
        ("0.0.0.0/0", "fd00::1", false),
    ] {
        let spec = format!("{{ingress: [{{from: [{{ipBlock: {{cidr: '{cidr}'}}}}]}}]}}");
        assert_eq!(passes(&spec, Ingress, "", peer, Tcp, 1), Some(expected), "{peer} in {cidr}");
    }
}

#[test]
fn a_blocked_flow_names_the_first_twenty_of_its_policies() {
    let names: Vec<_> = (10..60).map(|n| format!("deny-{n}")).collect();
    let text: String = names.iter().rev().map(|name| policy(name, "{}")).collect();
    let blocked = checked(&mut World::shop(), &text).blocked;
    assert!(!blocked.is_empty() && blocked.iter().all(|flow| flow.policies == names[..20]), "{blocked:?}");
}

#[test]
fn labels_of_a_namespace_that_no_watcher_described_are_unknown() {
    let world = &mut World::shop();
    let from = |selector| {
        policy(
            "p",
            &format!(
                "{{podSelector: {{matchLabels: {{app: db}}}}, ingress: [{{from: [{{namespaceSelector: {selector}}}]}}]}}"
            ),
        )
    };
    let text = from("{matchExpressions: [{key: untrusted, operator: DoesNotExist}]}");
    assert_eq!(
        undecided(&checked(world, &text)),
        ["shop/api -> shop/db: no cluster watcher reported the namespace's labels"]
    );
    let by_name = checked(world, &from("{matchLabels: {kubernetes.io/metadata.name: shop}}"));
    assert_eq!((by_name.blocked, by_name.undecided), (vec![], vec![]));

    world.put("watcher", Namespace { meta: Meta { labels: labels(&[("untrusted", "")]).into(), ..meta("", "shop") } });
    assert_eq!(blocked(&checked(world, &text)), ["shop/api -> shop/db:5432"]);
}

#[test]
fn a_call_that_was_seen_only_as_far_as_its_service_is_undecided() {
    let world = &mut World::shop();
    world.put_traffic("node1", call(10, exited("wget", "web-1-main"), "10.1.1.10", "10.2.0.20:80"), &opened(2));
    let doubt = ["shop/web -> shop/db: it is unknown which pod and port the Service passed it to"];
    let only_api =
        "{podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {app: api}}}]}]}";
    assert_eq!(undecided(&checked(world, &policy("p", only_api))), doubt);
    assert_eq!(checked(world, &policy("p", "{ingress: [{}], egress: [{}]}")).undecided, []);

    let made = generate(&world.graph(), "shop", None).unwrap();
    assert!(!made.yaml.contains("10.2.0.20"), "{}", made.yaml);
    assert!(made.warnings.iter().any(|it| it.contains("the Service shop/db is unknown")), "{:?}", made.warnings);
    assert_eq!(undecided(&checked(world, &made.yaml)), doubt);
}

#[test]
fn a_caller_in_another_cluster_is_judged_by_its_address() {
    let world = &mut World::shop();
    world.add_probe(heddle_model::Hello { cluster: "office".into(), ..World::hello("desk") });
    world.put_all("desk", machine("10.0.0.9", "docker"));
    world.put_traffic("desk", call(0, exited("psql", ""), "10.0.0.9", "10.1.2.30:5432"), &opened(1));
    world.put_traffic("node2", accepted(30, exited("db", "db-0-main"), "10.0.0.9", "10.1.2.30:5432"), &opened(1));
    let blocked = blocked(&checked(world, &policy("p", "{ingress: [{from: [{podSelector: {}}]}]}")));
    assert!(matches!(&blocked[..], [only] if only.ends_with("(10.0.0.9) -> shop/db:5432")), "{blocked:?}");
    assert!(generate(&world.graph(), "shop", None).unwrap().yaml.contains("cidr: 10.0.0.9/32"));
}
