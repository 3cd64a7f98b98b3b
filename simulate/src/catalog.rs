//! What simulated clusters run. Outside names and public addresses are those reserved for examples.

use std::net::Ipv4Addr;

#[derive(Clone, Copy, Debug)]
pub struct Program {
    /// Empty for the component's own image.
    pub image: &'static str,
    /// `{}` stands for the component's name.
    pub command: &'static str,
    /// 0 if it does not listen.
    pub port: u32,
    /// Typical use, in thousandths of a core and in MiB.
    pub cpu: u32,
    pub memory: u64,
}

const fn program(image: &'static str, command: &'static str, port: u32, cpu: u32, memory: u64) -> Program {
    Program { image, command, port, cpu, memory }
}

const GO: Program = program("", "/app/{} --listen=:8080", 8080, 120, 90);
const GRPC: Program = program("", "/app/{} --grpc=:9000", 9000, 80, 60);
const NODE: Program = program("", "node /srv/{}/server.js", 3000, 220, 240);
const JAVA: Program = program("", "java -Xmx768m -jar /app/{}.jar", 8080, 340, 720);
const PYTHON: Program = program("", "gunicorn --bind=:8000 {}:app", 8000, 260, 380);
const WORKER: Program = program("", "/app/{} --concurrency=8", 0, 180, 140);
const POSTGRES: Program = program("postgres:16.4", "postgres -c max_connections=400", 5432, 420, 1500);
const MYSQL: Program = program("mysql:8.4", "mysqld", 3306, 380, 1300);
const REDIS: Program = program("redis:7.4", "redis-server --maxmemory 512mb", 6379, 60, 310);
const RABBITMQ: Program = program("rabbitmq:3.13", "beam.smp -s rabbit boot", 5672, 150, 420);
const KAFKA: Program = program("apache/kafka:3.8.0", "java -Xmx2g kafka.Kafka server.properties", 9092, 520, 2300);
const OPENSEARCH: Program = program("opensearchproject/opensearch:2.17.0", "java -Xmx2g opensearch", 9200, 640, 2600);
const CLICKHOUSE: Program = program("clickhouse/clickhouse-server:24.8", "clickhouse-server", 9000, 900, 3100);
const MINIO: Program = program("minio/minio:2024-10-02", "minio server /data", 9000, 140, 520);
const NGINX: Program = program("ingress-nginx/controller:v1.3.1", "nginx -c /etc/nginx/nginx.conf", 443, 280, 190);
const PROMETHEUS: Program =
    program("prom/prometheus:v2.54.1", "/bin/prometheus --web.enable-lifecycle", 9090, 480, 1900);
const GRAFANA: Program = program("grafana/grafana:11.2.0", "grafana server", 3000, 30, 130);
const COREDNS: Program = program("coredns:1.7.0", "/coredns -conf /etc/coredns/Corefile", 53, 25, 35);
/// The second container of every StatefulSet's pod.
pub const EXPORTER: Program = program("registry.example/exporter:0.15.0", "/bin/exporter --port=9187", 9187, 6, 18);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Deployment,
    StatefulSet,
    CronJob,
    DaemonSet,
    StaticPod,
}

/// How a client uses its connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// A few that stay open.
    Pooled,
    /// One for each request.
    Short,
    /// One that stays open and carries little.
    Quiet,
    /// UDP queries.
    Lookup,
    Refused,
    TimedOut,
}

#[derive(Debug)]
pub struct Outside {
    pub name: &'static str,
    pub ip: Ipv4Addr,
    pub port: u32,
}

const fn public(name: &'static str, last_octet: u8, port: u32) -> Outside {
    Outside { name, ip: Ipv4Addr::new(198, 51, 100, last_octet), port }
}

const CARDS: Outside = public("api.cards.example", 20, 443);
const MAIL: Outside = public("smtp.mail.example", 31, 587);
const CARRIER: Outside = public("rates.carrier.example", 44, 443);
const STORAGE: Outside = public("objects.cloud.example", 57, 443);
const SCORING: Outside = public("score.risk.example", 68, 443);
const CONTROL_PLANE: Outside = Outside { name: "api.k8s.internal", ip: Ipv4Addr::new(10, 1, 0, 2), port: 443 };

#[derive(Clone, Copy, Debug)]
pub enum Call {
    /// A Service of the same application, or `application/service`.
    To(&'static str, Style),
    Out(&'static Outside, Style),
}

use Call::{Out, To};
use Style::{Pooled, Quiet, Short, TimedOut};

#[derive(Clone, Copy, Debug)]
pub struct Component {
    pub name: &'static str,
    pub shape: Shape,
    pub program: Program,
    /// Its share of the pods that are left once each component has one.
    pub weight: usize,
    /// Whether the internet reaches it.
    pub public: bool,
    /// With faults on, the first workload made from it is in a crash loop.
    pub crashes: bool,
    pub calls: &'static [Call],
}

const fn service(name: &'static str, program: Program, weight: usize, calls: &'static [Call]) -> Component {
    Component { name, shape: Shape::Deployment, program, weight, public: false, crashes: false, calls }
}

const fn front(name: &'static str, program: Program, weight: usize, calls: &'static [Call]) -> Component {
    Component { public: true, ..service(name, program, weight, calls) }
}

const fn store(name: &'static str, program: Program) -> Component {
    Component { shape: Shape::StatefulSet, ..service(name, program, 1, &[]) }
}

const fn nightly(name: &'static str) -> Component {
    Component { shape: Shape::CronJob, ..service(name, WORKER, 0, &[]) }
}

pub const NODE_AGENT: Component = Component {
    shape: Shape::StaticPod,
    ..service(
        "node-agent",
        program("registry.example/node-agent:1.8.2", "/node-agent --port=9100", 9100, 12, 24),
        0,
        &[],
    )
};
pub const KUBE_PROXY: Component = Component {
    shape: Shape::DaemonSet,
    ..service("kube-proxy", program("kube-proxy:v1.20.15", "kube-proxy", 0, 8, 30), 0, &[Out(&CONTROL_PLANE, Quiet)])
};
pub const DNS: Component = service("coredns", COREDNS, 0, &[]);
pub const INGRESS: Component = service("ingress-nginx", NGINX, 0, &[]);
pub const MONITOR: Component = service("prometheus", PROMETHEUS, 0, &[]);
pub const DASHBOARD: Component = service("grafana", GRAFANA, 0, &[To("prometheus", Quiet)]);

pub struct Application {
    pub name: &'static str,
    /// The most needed first: a small cluster runs only the first few.
    pub components: &'static [Component],
}

#[rustfmt::skip]
pub const APPLICATIONS: &[Application] = &[
    Application { name: "shop", components: &[
        front("frontend", NODE, 6, &[
            To("catalog", Pooled), To("cart", Pooled), To("checkout", Short), To("recommendations", Short),
            To("search/query", Pooled),
        ]),
        service("catalog", GO, 4, &[To("postgres", Pooled), To("redis", Pooled)]),
        store("postgres", POSTGRES),
        store("redis", REDIS),
        service("cart", GRPC, 3, &[To("redis", Pooled)]),
        service("checkout", JAVA, 3, &[
            To("cart", Pooled), To("postgres", Pooled), To("rabbitmq", Quiet), To("payments/gateway", Short),
        ]),
        Component { crashes: true, ..service("recommendations", PYTHON, 0, &[To("catalog", Pooled)]) },
        store("rabbitmq", RABBITMQ),
        service("mailer", WORKER, 1, &[To("rabbitmq", Quiet), Out(&MAIL, Short)]),
        nightly("sitemap"),
    ] },
    Application { name: "payments", components: &[
        service("gateway", GO, 4, &[To("ledger", Pooled), To("fraud-check", Pooled), Out(&CARDS, Short)]),
        service("ledger", JAVA, 3, &[To("ledger-db", Pooled), To("analytics/kafka", Pooled)]),
        store("ledger-db", POSTGRES),
        service("fraud-check", PYTHON, 2, &[To("features", Pooled), Out(&SCORING, TimedOut)]),
        store("features", REDIS),
        service("payouts", WORKER, 1, &[To("ledger", Short), Out(&CARDS, Short)]),
        nightly("reconcile"),
    ] },
    Application { name: "search", components: &[
        service("query", GO, 5, &[To("opensearch", Pooled), To("ranker", Pooled), To("suggest", Pooled)]),
        store("opensearch", OPENSEARCH),
        service("indexer", WORKER, 2, &[To("opensearch", Pooled), To("analytics/kafka", Pooled)]),
        service("ranker", PYTHON, 3, &[To("query-cache", Pooled)]),
        store("query-cache", REDIS),
        service("suggest", GRPC, 2, &[To("query-cache", Pooled), To("opensearch", Pooled)]),
    ] },
    Application { name: "accounts", components: &[
        front("login", NODE, 4, &[To("auth", Pooled), To("profiles", Short)]),
        service("auth", GRPC, 4, &[To("sessions", Pooled), To("users-db", Pooled)]),
        store("users-db", MYSQL),
        store("sessions", REDIS),
        service("profiles", JAVA, 3, &[To("users-db", Pooled), To("media/images", Short)]),
        service("notifier", WORKER, 1, &[To("profiles", Short), Out(&MAIL, Short)]),
    ] },
    Application { name: "analytics", components: &[
        front("collector", GO, 5, &[To("kafka", Pooled)]),
        store("kafka", KAFKA),
        service("enricher", WORKER, 4, &[To("kafka", Pooled), To("clickhouse", Pooled)]),
        store("clickhouse", CLICKHOUSE),
        service("reports", PYTHON, 2, &[To("clickhouse", Short), To("accounts/auth", Pooled)]),
        service("archiver", WORKER, 1, &[To("kafka", Pooled), Out(&STORAGE, Pooled)]),
        nightly("rollup"),
    ] },
    Application { name: "logistics", components: &[
        front("tracking", NODE, 3, &[To("shipments", Pooled), To("accounts/auth", Pooled)]),
        service("shipments", JAVA, 4, &[To("stock", Pooled), To("orders-db", Pooled), Out(&CARRIER, Short)]),
        store("orders-db", POSTGRES),
        service("stock", GRPC, 3, &[To("orders-db", Pooled), To("jobs", Quiet)]),
        store("jobs", RABBITMQ),
        service("labels", WORKER, 2, &[To("jobs", Quiet), Out(&CARRIER, Short)]),
    ] },
    Application { name: "media", components: &[
        front("images", GO, 4, &[To("minio", Pooled), To("thumbnails", Pooled)]),
        store("minio", MINIO),
        service("thumbnails", PYTHON, 3, &[To("minio", Pooled)]),
        front("uploads", NODE, 2, &[To("minio", Pooled), To("tasks", Quiet), To("accounts/auth", Pooled)]),
        store("tasks", REDIS),
        service("transcoder", WORKER, 3, &[To("tasks", Quiet), To("minio", Pooled), Out(&STORAGE, Pooled)]),
    ] },
];

/// A large cluster runs each application once for each of these, and then for numbered tenants.
pub const TENANTS: [&str; 8] = ["eu", "us", "apac", "staging", "latam", "uk", "canary", "dev"];
