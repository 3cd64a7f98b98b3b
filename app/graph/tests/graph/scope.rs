use anyhow::Result;
use heddle_example::Restrict;
use heddle_example::{World, container, labels, process};
use heddle_graph::Scope;
use heddle_model::Kind;
use heddle_model::cgroup::Placement;
use heddle_model::report::{Container, Process};

fn parse(entry: &str) -> Result<Scope> {
    Scope::parse(&[entry.to_owned()])
}

#[test]
fn a_grant_covers_one_kind_of_namespace_among_those_of_its_name() {
    let mut world = World::shop();
    let compose = [("com.docker.compose.project", "shop"), ("com.docker.compose.service", "till")];
    let swarm = [
        ("com.docker.stack.namespace", "shop"),
        ("com.docker.swarm.service.id", "s1"),
        ("com.docker.swarm.service.name", "cart"),
    ];
    world.put("node1", Container { labels: labels(&compose).into(), ..container("till-1") });
    world.put("node2", Container { labels: labels(&swarm).into(), ..container("cart-1") });
    let placement = Placement { unit: "cron.service".into(), slice: "shop".into(), ..Placement::default() };
    world.put("node2", Process { placement: placement.into(), ..process(77, "cron", "") });
    let graph = world.graph();
    for (entry, expected) in [
        ("shop", "api db web"),
        ("default/shop", "api db web"),
        ("compose:shop", "till"),
        (" Compose: default / shop ", "till"),
        ("swarm:shop", "cart"),
        ("systemd:shop", "cron.service"),
        ("compose:other/shop", ""),
        ("default~1a2b3c4d/shop", ""),
    ] {
        let part = graph.restricted(&parse(entry).unwrap());
        let mut workloads: Vec<_> = part.nodes(Kind::Workload).map(|node| &*node.name).collect();
        workloads.sort_unstable();
        assert_eq!(workloads.join(" "), expected, "{entry}");
    }
}

#[test]
fn a_cluster_is_named_by_its_whole_label() {
    let arn = "arn:aws:eks:eu-west-1:1:cluster/prod";
    let clusters = ["prod", "prod~1a2b3c4d", arn];
    for cluster in clusters {
        for prefix in ["", "swarm:"] {
            let scope = parse(&format!("{prefix}{cluster}/shop")).unwrap();
            assert_eq!(clusters.map(|it| scope.reaches(it)), clusters.map(|it| it == cluster));
        }
    }
}

#[test]
fn an_entry_that_could_match_nothing_is_refused() {
    for (entry, cause) in [
        ("shop-*", "has a *"),
        ("shop, payments", "is not one NAME"),
        ("docker:shop", "is not one NAME"),
        ("prod/compose:shop", "is not one NAME"),
        ("/shop", "is not one NAME"),
        ("compose:", "is not one NAME"),
        ("my_app", "put compose: before"),
        ("system.slice", "systemd: before"),
    ] {
        assert!(parse(entry).unwrap_err().to_string().contains(cause), "{entry}");
    }
}
