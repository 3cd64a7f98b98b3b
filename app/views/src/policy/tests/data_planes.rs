//! The policies for connections that a CNI sees otherwise than their clients do.

use heddle_model::Protocol::Udp;

use super::super::manifest::{PolicyType, PortName};
use super::*;

/// A made policy's rules for one way, such as `app=db TCP/5432`, less the one that allows DNS anywhere.
fn rules(world: &mut World, workload: &str, way: PolicyType) -> Vec<String> {
    let yaml = generate(&world.graph(), "shop", None).unwrap().yaml;
    let policies = file::read(&yaml, "shop").unwrap().policies;
    let policy = policies.iter().find(|it| it.metadata.name == format!("heddle-{workload}")).unwrap();
    let lines = policy.rules(way).iter().filter_map(|rule| {
        let peer = rule.peers().first()?;
        let labels =
            peer.pod_selector.iter().flat_map(|it| &it.match_labels).map(|(key, value)| format!("{key}={value}"));
        let ports = rule.ports.iter().map(|it| match it.port {
            Some(PortName::Number(number)) => format!("{}/{number}", it.protocol),
            _ => it.protocol.clone(),
        });
        Some(Vec::from_iter(labels.chain(peer.ip_block.iter().map(|it| it.cidr.0.to_string())).chain(ports)).join(" "))
    });
    lines.collect()
}

/// The warnings that have these words.
fn warnings(world: &mut World, words: &str) -> usize {
    generate(&world.graph(), "shop", None).unwrap().warnings.iter().filter(|it| it.contains(words)).count()
}

fn db_calls(server: &str) -> Flow {
    call(30, exited("wget", "db-0-main"), "10.1.2.30", server)
}

/// The Service `api` at 10.2.0.30:80, with this selector and the target port 8080.
fn select_api(world: &World, selector: &[(&str, &str)]) {
    let [service, slice] = service("api", "10.2.0.30", 30080, &["api-1", "api-2"]);
    let ports = vec![ServicePort { port: 8080, ..ServicePort::default() }];
    world.put("watcher", Service { selector: labels(selector), ..service.as_service().unwrap().clone() });
    world.put("watcher", EndpointSlice { ports, ..slice.as_endpoint_slice().unwrap().clone() });
}

#[test]
fn a_call_that_stops_at_a_service_is_allowed_by_its_selector_and_target_port() {
    let world = &mut World::shop();
    select_api(world, &[("tier", "back")]);
    let before = generate(&world.graph(), "shop", None).unwrap().yaml;
    world.put_traffic("node2", db_calls("10.2.0.30:80"), &opened(1));
    assert_eq!(rules(world, "db", PolicyType::Egress), ["tier=back TCP/8080"]);
    assert_eq!(rules(world, "api", PolicyType::Ingress), ["app=db TCP/8080", "app=web TCP/8080"]);

    for selector in [[("app", "api")], [("token", "***")]] {
        select_api(world, &selector);
        assert_eq!(rules(world, "db", PolicyType::Egress), ["app=api TCP/8080"]);
    }
    let made = generate(&world.graph(), "shop", None).unwrap().yaml;
    let verdict = checked(world, &made);
    assert_eq!((verdict.blocked, verdict.undecided), (vec![], vec![]));
    assert_eq!(blocked(&checked(world, &before)), ["shop/db -> shop/api:8080"]);
}

#[test]
fn a_service_that_says_less_of_its_backends_is_never_allowed_by_its_own_address() {
    let world = &mut World::shop();
    world.put_traffic("node2", db_calls("10.2.0.30:80"), &opened(1));
    assert_eq!(rules(world, "db", PolicyType::Egress), ["app=api TCP"]);
    assert_eq!(rules(world, "api", PolicyType::Ingress), ["app=db TCP", "app=web TCP/8080"]);
    assert_eq!(warnings(world, "port 80 of the Service shop/api is unknown"), 1);

    let [service, slice] = service("api", "10.2.0.30", 0, &[]);
    world.put("watcher", Service { selector: Labels::new(), ..service.as_service().unwrap().clone() });
    world.put("watcher", slice.clone());
    assert_eq!((rules(world, "db", PolicyType::Egress), warnings(world, "whose backends are unknown")), (vec![], 1));

    let ports = vec![ServicePort { port: 6443, ..ServicePort::default() }];
    let backends = vec![Backend { addresses: vec![ip("192.0.2.7")], ready: true, ..Backend::default() }];
    world.put("watcher", EndpointSlice { ports, backends, ..slice.as_endpoint_slice().unwrap().clone() });
    assert_eq!(rules(world, "db", PolicyType::Egress), ["192.0.2.7/32 TCP/6443"]);
}

#[test]
fn a_dns_cache_on_the_node_is_allowed_to_every_workload_by_udp_and_tcp() {
    for cache in ["10.2.0.10", "169.254.20.10"] {
        let world = &mut World::shop();
        world.put_all("watcher", service("dns", "10.2.0.10", 0, &[]));
        let owner = world.run_pod(&pod(meta("kube-system", "node-local-dns"), "node2", None), 0, 53, "node-cache");
        world.put("node2", Address { local: true, ..address(0, cache, "") });
        world.put("node2", Listener { protocol: Udp.into(), ..listener(0, &format!("{cache}:53"), owner) });
        world.put_traffic("node2", Flow { protocol: Udp.into(), ..db_calls(&format!("{cache}:53")) }, &opened(1));
        let rule = format!("{cache}/32 TCP/53 UDP/53");
        assert!(rules(world, "web", PolicyType::Egress).contains(&rule), "{cache}");
        assert_eq!(rules(world, "db", PolicyType::Egress), [rule]);
    }
}

#[test]
fn a_call_through_a_nodes_proxy_is_allowed_on_the_tunnels_port_too() {
    let world = &mut World::shop();
    for server in ["10.1.1.21:8080", "203.0.113.1:443"] {
        world.put_traffic("node2", Flow { proxied: true, ..db_calls(server) }, &opened(1));
    }
    assert_eq!(rules(world, "db", PolicyType::Egress), ["app=api TCP/8080 TCP/15008", "203.0.113.1/32 TCP/443"]);
    assert_eq!(rules(world, "api", PolicyType::Ingress), ["app=db TCP/8080 TCP/15008", "app=web TCP/8080"]);
    assert_eq!(warnings(world, "port 15008 is allowed too"), 2);

    let without = generate(&world.graph(), "shop", None).unwrap().yaml.replace("15008", "15009");
    let doubt = "shop/db -> shop/api: the node's proxy uses this port if the server is in the mesh too";
    assert_eq!(undecided(&checked(world, &without)), [doubt]);
}

#[test]
fn a_port_that_a_sidecar_redirects_is_allowed_as_it_was_dialled() {
    let world = &mut World::shop();
    let seen = accepted(21, exited("envoy", "api-1-main"), "192.168.7.7", "10.1.1.21:15006");
    world.put_traffic("node1", Flow { dialled: at("10.1.1.21:8080"), ..seen }, &opened(1));
    assert_eq!(rules(world, "api", PolicyType::Ingress), ["app=web TCP/8080", "192.168.7.7/32 TCP/8080"]);
}
