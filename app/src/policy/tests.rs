use heddle_model::Protocol::{self, Tcp, Udp};
use heddle_model::report::{Labels, Translation};

use super::judge::{Crossing, Party, PodView, blockers};
use super::manifest::Way::{self, Egress, Ingress};
use super::*;
use crate::example::*;

fn parse_labels(text: &str) -> Labels {
    labels(&text.split(',').filter_map(|pair| pair.split_once('=')).collect::<Vec<_>>())
}

/// `pod` has these labels in `default`. `peer` is an address, or `NAMESPACE NAMESPACE-LABELS POD-LABELS`.
fn passes(spec: &str, way: Way, pod: &str, peer: &str, protocol: Protocol, port: u32) -> bool {
    let text = format!(
        "{{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {{name: p, namespace: default}}, spec: {spec}}}"
    );
    let parts: Vec<_> = peer.split(' ').chain(["", ""]).collect();
    let (none, own, peer_namespace, peer_labels) =
        (Labels::new(), parse_labels(pod), parse_labels(parts[1]), parse_labels(parts[2]));
    let view = |namespace, namespace_labels, labels| PodView {
        namespace,
        namespace_labels,
        labels,
        port_names: vec![("http", 8080)],
    };
    let peer = match peer.parse() {
        Ok(address) => Party { address, pod: None },
        Err(_) => Party { address: [192, 0, 2, 1].into(), pod: Some(view(parts[0], &peer_namespace, &peer_labels)) },
    };
    blockers(
        &manifest::read(&text).unwrap(),
        &Crossing { way, pod: view("default", &none, &own), peer, protocol, port },
    )
    .is_empty()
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
            expected,
            "{way:?} {pod} {peer} {protocol:?} {port} under {spec}"
        );
    }
}

#[test]
fn policies_allow_what_was_observed_and_nothing_new() {
    let world = &mut World::shop();
    let (client, client_translated) = (ip("203.0.113.9"), ip("10.0.0.1"));
    let entry = Translation {
        protocol: 0,
        client,
        client_translated,
        dialled: at("10.0.0.1:30080"),
        server: at("10.1.2.22:8080"),
    };
    world.put_traffic("node1", entry, &opened(1));
    let made = generate(&world.graph(), "shop", None).unwrap();
    assert_eq!(made.count, 3);
    assert!(made.yaml.contains("cidr: 10.0.0.2/32") && made.yaml.contains("cidr: 10.0.0.1/32"), "{}", made.yaml);
    assert!(
        made.warnings.iter().any(|it| it.starts_with("kube-system/node-agent is on its host's network")),
        "{:?}",
        made.warnings
    );
    let verdict = check(&world.graph(), &made.yaml, "default", None).unwrap();
    assert_eq!((verdict.observed, verdict.blocked), (4, vec![]));

    world.put_traffic("node1", call(10, exited("wget", "web-1-main"), "10.1.1.10", "10.1.2.30:5432"), &opened(2));
    world.put_traffic(
        "node1",
        heddle_model::report::Flow {
            protocol: Udp.into(),
            ..call(10, exited("wget", "web-1-main"), "10.1.1.10", "10.9.9.9:53")
        },
        &opened(2),
    );
    world.put_traffic("node2", call(0, exited("kubelet", ""), "10.0.0.2", "10.1.2.30:5432"), &opened(2));
    let blocked = check(&world.graph(), &made.yaml, "default", None).unwrap().blocked;
    let lines: Vec<_> = blocked
        .iter()
        .map(|it| format!("{} {} {} {:?} {:?}", it.client, it.server, it.port, it.blocked_at, it.policies))
        .collect();
    assert_eq!(lines, [r#"shop/web shop/db 5432 ["ingress", "egress"] ["heddle-db", "heddle-web"]"#]);
}

#[test]
fn a_blocked_flow_names_the_first_twenty_of_its_policies() {
    let names: Vec<_> = (10..60).map(|n| format!("deny-{n}")).collect();
    let denial = |name| format!("---\n{{apiVersion: v1, kind: NetworkPolicy, metadata: {{name: {name}}}}}\n");
    let text: String = names.iter().rev().map(denial).collect();
    let blocked = check(&World::shop().graph(), &text, "shop", None).unwrap().blocked;
    assert!(!blocked.is_empty() && blocked.iter().all(|flow| flow.policies == names[..20]), "{blocked:?}");
}

#[test]
fn a_label_stays_text_whatever_it_looks_like() {
    let world = &mut World::shop();
    let odd = heddle_model::report::Meta {
        labels: labels(&[("y", "on"), ("v", "1.10"), ("pod-template-hash", "5d9f")]).into(),
        ..meta("odd", "odd")
    };
    world.run_pod(&pod(odd, "node1", Some("10.1.1.77")), 77, 77, "odd");
    let yaml = generate(&world.graph(), "odd", None).unwrap().yaml;
    assert!(
        yaml.contains("matchLabels:\n      v: \"1.10\"\n      \"y\": \"on\"\n") && !yaml.contains("5d9f"),
        "{yaml}"
    );
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let policy = |spec| format!("apiVersion: v1\nkind: NetworkPolicy\nmetadata: {{name: p}}\nspec: {spec}");
    for (text, cause) in [
        (String::new(), "no NetworkPolicy"),
        ("a: [".into(), "not YAML"),
        (policy("{}").replace("name: p", &format!("name: {}", "p".repeat(254))), "longer than 253"),
        (policy("{podSelecter: {}}"), "podSelecter"),
        (policy("{ingress: [{to: []}]}"), "take `from`"),
        (policy("{egress: [{to: [{ipBlock: {cidr: 10.0.0.1}}]}]}"), "not a CIDR"),
        (policy("{podSelector: {matchExpressions: [{key: a, operator: in}]}}"), "not an operator"),
    ] {
        let error = manifest::read(&text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(
        manifest::read(&format!("\u{feff}# saved on Windows\r\n---\r\n{}\r\n---\r\nkind: Service\r\n", policy("{}")))
            .unwrap()
            .len(),
        1
    );
}
