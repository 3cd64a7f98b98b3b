//! The HTTP side of the app. It hands frames to the engine and reads its snapshots, and holds no graph itself.

mod assets;
mod audit;
mod backlog;
mod clusters;
mod config;
mod connection;
mod controls;
mod data_dir;
mod document;
mod edge_counters;
pub(crate) mod extract;
mod forward;
mod guard;
mod gzip;
mod incidents;
mod map;
mod map_metrics;
mod mcp;
mod metrics;
mod offers;
mod otlp;
pub(crate) mod outbound;
mod pace;
mod past;
mod peers;
mod policies;
pub(crate) mod principal;
mod probe_socket;
mod probes;
pub(crate) mod problem;
pub(crate) mod refusals;
mod request_metrics;
mod restrictions;
mod retire;
mod rules;
mod server;
mod session;
pub(crate) mod streams;
mod tls;
pub(crate) mod tokens;
mod unparsable;
mod watch;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{from_fn_with_state, map_response, map_response_with_state};
use axum::response::Response;
use axum::{Extension, Router};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use assets::Asset;
pub use config::Config;
pub use document::openapi;
pub use otlp::{OtlpConfig, OtlpEndpoint, OtlpHeader};
pub use principal::Role;
pub use server::App;
pub use tls::TlsConfig;

use heddle_engine::ingest::{AdmissionQueue, Event};
use heddle_graph::{Scope, Snapshot};

use crate::auth::{Access, oidc};
use crate::http::problem::Problem;
use crate::replica::Replica;
use crate::scope;
use restrictions::Restrictions;

/// What every response carries unless its route says otherwise.
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        // The terminal writes its own style sheets. They can load nothing from elsewhere.
        "default-src 'self'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; \
         object-src 'none'; frame-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(crate) type Api = Arc<Shared>;
type Snapshots = tokio::sync::watch::Receiver<Arc<Snapshot>>;

pub(crate) struct Shared {
    pub access: Access,
    pub audit: audit::Audit,
    pub oidc: Option<oidc::Provider>,
    streams: streams::Streams,
    restrictions: Arc<Restrictions>,
    tickets: pace::Tickets,
    switchboard: controls::switchboard::Switchboard,
    assets: fn(&str) -> Option<Asset>,
    events: mpsc::Sender<Event>,
    pub snapshots: Snapshots,
    pub past: Arc<past::Past>,
    /// If there is one, probes' frames go to its log, and reach `events` from there.
    pub replica: Option<Arc<Replica>>,
    pub shutdown: CancellationToken,
    feeds: watch::Feeds,
    refusals: refusals::Refusals,
    pub metrics: metrics::Metrics,
    request_metrics: Arc<request_metrics::RequestMetrics>,
    /// These bound the threads, and so the memory, that a crowd of readers or of probes can take.
    readers: Arc<Semaphore>,
    decoders: Semaphore,
    cluster_decoders: Semaphore,
    admissions: AdmissionQueue,
}

impl Shared {
    /// Runs `read` on what `scope` holds of the newest snapshot, off the threads that serve requests.
    pub async fn read<T: Send + 'static>(
        &self,
        scope: &Scope,
        read: impl FnOnce(&Snapshot) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let turn = self.readers.clone().acquire_owned().await;
        let (snapshot, seconds) = (self.snapshots.borrow().clone(), self.metrics.reads.clone());
        let (scope, restrictions) = (scope.clone(), self.restrictions.clone());
        let reading = tokio::task::spawn_blocking(move || {
            let (_turn, started) = (turn, Instant::now());
            let result = read(&restrictions.of(&snapshot, &scope).seen_at(heddle_model::now_ms()));
            seconds.observe(started.elapsed().as_secs_f64());
            result
        });
        reading.await.unwrap_or_else(|_| Err(read_failed()))
    }

    pub fn refuse(&self, peer: IpAddr, reason: refusals::Reason, cause: &str) {
        self.metrics.refusals.get_or_create(&[("reason", reason.label())]).inc();
        self.refusals.record(peer, reason, cause, heddle_model::now_ms());
    }
}

fn read_failed() -> Problem {
    let failed = "the app failed while reading the map; its log has the cause, which is a bug worth reporting";
    problem::problem(StatusCode::INTERNAL_SERVER_ERROR, failed)
}

/// Each route needs a line in `rules`.
fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::default()
        .routes(routes!(metrics::healthz))
        .routes(routes!(metrics::readyz))
        .routes(routes!(document::get_openapi))
        .routes(routes!(session::get_session, session::log_in, session::log_out))
        .routes(routes!(oidc::begin))
        .routes(routes!(oidc::finish))
        .routes(routes!(probes::ingest))
        .routes(routes!(audit::get_audit))
        .routes(routes!(clusters::list_clusters))
        .routes(routes!(map::list_views))
        .routes(routes!(map::get_view))
        .routes(routes!(watch::watch_view))
        .routes(routes!(map::list_edges))
        .routes(routes!(map::get_edge))
        .routes(routes!(map::get_completions))
        .routes(routes!(map::get_node))
        .routes(routes!(controls::logs::get_logs))
        .routes(routes!(controls::terminal::open_terminal))
        .routes(routes!(controls::get_yaml))
        .routes(routes!(controls::act))
        .routes(routes!(controls::switchboard::answer_call))
        .routes(routes!(map::get_facets))
        .routes(routes!(map::list_findings))
        .routes(routes!(incidents::list_incidents))
        .routes(routes!(incidents::get_impact))
        .routes(routes!(map::get_status))
        .routes(routes!(retire::retire))
        .routes(routes!(past::get_diff))
        .routes(routes!(past::get_timeline))
        .routes(routes!(past::get_node_history))
        .routes(routes!(policies::get_policies))
        .routes(routes!(policies::check_policies))
        .routes(routes!(policies::get_dependencies))
        .routes(routes!(mcp::post_mcp))
        .routes(routes!(metrics::get_metrics))
        .routes(routes!(scope::scope_app))
        .routes(routes!(scope::scope_probes))
        .routes(routes!(scope::scope_topologies))
        .routes(routes!(scope::scope_topology))
        .routes(routes!(scope::socket::scope_changes))
        .routes(routes!(scope::scope_node))
}

fn router(api: Api) -> Router {
    let routes = Router::from(routes())
        .route_layer(from_fn_with_state(api.clone(), forward::route))
        .route_layer(from_fn_with_state(api.clone(), guard::enforce))
        .fallback(assets::serve)
        .layer(DefaultBodyLimit::max(16 << 10))
        .layer(map_response(problem::from_plain_errors))
        .layer(map_response_with_state(api.clone(), finish))
        // It leaves event streams alone, which would otherwise wait in its buffer.
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .with_state(api);
    routes.clone().layer(Extension(mcp::Routes(routes)))
}

async fn finish(State(api): State<Api>, mut response: Response) -> Response {
    api.metrics.responses.get_or_create(&[("status", response.status().as_u16())]).inc();
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
