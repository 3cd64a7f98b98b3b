//! The routes that read the map once.

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use heddle_findings as findings;
use heddle_graph::{Scope, Selection, Snapshot};
use heddle_model::now_ms;
use heddle_schema::{
    Completions, Detail, EdgeDetails, EdgeList, Facets, Finding, FindingList, NodeDetails, Status, View, ViewList,
    ViewName, ViewParams, When,
};
use heddle_views::{self as views, Request, selection};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::extract::{NamedView, NoParams, Params};
use super::forward::ChosenCluster;
use super::past::is_now;
use super::principal::Principal;
use super::problem::{Problem, problem};
use super::{Api, gzip};

type Reply = Result<Response, Problem>;

/// Serializes off the serving threads too, as a view can run to many megabytes.
async fn json<T: Serialize>(
    api: &Api,
    who: &Principal,
    when: When,
    selection: Selection,
    read: impl FnOnce(&Snapshot) -> Result<T, Problem> + Send + 'static,
) -> Reply {
    api.read_at(&who.scope, when, selection, move |snapshot| Ok(Json(read(snapshot)?).into_response())).await
}

/// The views, and how many nodes each has.
#[utoipa::path(get, path = "/api/v1/views", params(When), responses((status = OK, description = "The views", body = ViewList)))]
pub(crate) async fn list_views(State(api): State<Api>, who: Principal, Params(when): Params<When>) -> Reply {
    let selection = selection::of_list(when.since.is_none() && !who.scope.is_limited());
    json(&api, &who, when, selection, |snapshot| Ok(views::list(snapshot))).await
}

/// The nodes and edges of a view.
#[utoipa::path(
    get, path = "/api/v1/views/{view}", params(("view" = ViewName, Path), ViewParams),
    responses((status = OK, description = "The view", body = View)),
)]
pub(crate) async fn get_view(
    State(api): State<Api>,
    who: Principal,
    NamedView(view): NamedView,
    Params(params): Params<ViewParams>,
    headers: HeaderMap,
) -> Reply {
    let (when, request) = (params.when(), parse(&api, view, params).await?);
    api.read_at(&who.scope, when, selection::of_view(&request), move |snapshot| {
        Ok(gzip::json(&views::render(snapshot, &request)?, &headers))
    })
    .await
}

/// The edges of a view, with their ends. `q` matches edges, and those that cross the border of a filter are listed too.
#[utoipa::path(
    get, path = "/api/v1/views/{view}/edges", params(("view" = ViewName, Path), ViewParams),
    responses((status = OK, description = "The edges", body = EdgeList)),
)]
pub(crate) async fn list_edges(
    State(api): State<Api>,
    who: Principal,
    NamedView(view): NamedView,
    Params(params): Params<ViewParams>,
) -> Reply {
    let (when, request) =
        (params.when(), parse(&api, view, ViewParams { r#match: Some("edges".into()), ..params }).await?);
    json(&api, &who, when, selection::of_view(&request), move |snapshot| Ok(views::edge_list(snapshot, &request)?))
        .await
}

/// A query's regular expressions are compiled off the serving threads.
async fn parse(api: &Api, view: ViewName, params: ViewParams) -> Result<Request, Problem> {
    if params.q.is_none() {
        return Ok(Request::parse(view, &params)?);
    }
    api.read(&Scope::EVERYTHING, move |_| Ok(Request::parse(view, &params)?)).await
}

/// An edge and its evidence. Give the parameters of the view that showed it.
#[utoipa::path(
    get, path = "/api/v1/views/{view}/edges/{id}", params(("view" = ViewName, Path), ("id" = String, Path), ViewParams),
    responses((status = OK, description = "The edge", body = EdgeDetails)),
)]
pub(crate) async fn get_edge(
    State(api): State<Api>,
    who: Principal,
    NamedView(view): NamedView,
    Path((_, id)): Path<(String, String)>,
    Params(params): Params<ViewParams>,
) -> Reply {
    let (when, request) = (params.when(), parse(&api, view, params).await?);
    json(&api, &who, when, selection::of_edge(&request, &id), move |snapshot| Ok(views::edge(snapshot, &request, &id)?))
        .await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct CompletionParams {
    /// The query so far.
    q: Option<String>,
    /// The caret's place, in Unicode scalar values; by default the end.
    cursor: Option<usize>,
}

/// What could come next in a query.
#[utoipa::path(
    get, path = "/api/v1/views/{view}/completions", params(("view" = ViewName, Path), CompletionParams),
    responses((status = OK, description = "The completions", body = Completions)),
)]
pub(crate) async fn get_completions(
    State(api): State<Api>,
    who: Principal,
    NamedView(view): NamedView,
    Params(params): Params<CompletionParams>,
) -> Reply {
    let query = params.q.unwrap_or_default();
    let cursor = params.cursor.unwrap_or(usize::MAX).min(query.chars().count());
    api.read(&who.scope, move |snapshot| Ok(Json(views::complete(snapshot, view, &query, cursor)).into_response()))
        .await
}

/// A node with its parents, children, edges and metrics.
#[utoipa::path(
    get, path = "/api/v1/nodes/{id}", params(("id" = String, Path), When),
    responses((status = OK, description = "The node", body = NodeDetails)),
)]
pub(crate) async fn get_node(
    State(api): State<Api>,
    who: Principal,
    Path(id): Path<String>,
    Params(when): Params<When>,
) -> Reply {
    // Nothing can be done to the past.
    let (shared, caller, live) = (api.clone(), who.clone(), is_now(&when));
    json(&api, &who, when, id.parse().map_or(selection::FINDINGS, selection::of_node), move |snapshot| {
        let missing = || views::Error::no_node(&id);
        let details = id.parse().ok().and_then(|id| views::node(snapshot, id)).ok_or_else(missing)?;
        let node = snapshot.node(details.node.id.0).ok_or_else(missing)?;
        let controls =
            if live { super::controls::offers(&shared, &caller, snapshot, node) } else { Default::default() };
        Ok(NodeDetails { controls, ..details })
    })
    .await
}

/// The values that filters and groupings can take.
#[utoipa::path(get, path = "/api/v1/facets", params(When), responses((status = OK, description = "The values", body = Facets)))]
pub(crate) async fn get_facets(State(api): State<Api>, who: Principal, Params(when): Params<When>) -> Reply {
    json(&api, &who, when, selection::FACETS, |snapshot| Ok(views::facets(snapshot))).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct FindingParams {
    /// Leaves out the findings that concern only other namespaces than these.
    namespace: Option<String>,
    /// A past moment, or the end of a window.
    at: Option<String>,
    /// The start of a window.
    since: Option<String>,
}

/// What is wrong, with evidence and remedies.
#[utoipa::path(get, path = "/api/v1/findings", params(FindingParams), responses((status = OK, description = "The findings", body = FindingList)))]
pub(crate) async fn list_findings(
    State(api): State<Api>,
    who: Principal,
    Extension(ChosenCluster(cluster)): Extension<ChosenCluster>,
    Params(FindingParams { namespace, at, since }): Params<FindingParams>,
) -> Reply {
    let names = namespace.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty());
    let namespaces = Vec::from_iter(names.map(str::to_owned));
    let selection = Selection {
        nodes: if namespaces.is_empty() { Detail::Workloads } else { Detail::Pods },
        ..selection::FINDINGS
    };
    let live = api.read(&who.scope, |live| Ok(live.clone())).await?;
    api.read_at(&who.scope, When { at, since }, selection, move |snapshot| {
        if let Some(unknown) = views::unknown_names(&[snapshot, &live], cluster.as_deref(), &namespaces) {
            return Err(problem(StatusCode::BAD_REQUEST, unknown));
        }
        let mut list = snapshot.findings();
        list.doubts.extend(snapshot.stale.then(|| findings::STALE.to_owned()));
        // On the live map a silent probe is a finding, which can be muted.
        list.gaps = if snapshot.past.is_some() { snapshot.gaps(cluster.as_deref()) } else { Vec::new() };
        // Those about the app itself have no cluster.
        list.findings.retain(|it| it.cluster.is_empty() || cluster.as_ref().is_none_or(|name| *name == it.cluster));
        list.findings.retain(|it| namespaces.is_empty() || may_concern(snapshot, it, &namespaces));
        Ok(Json(list).into_response())
    })
    .await
}

/// One about a host, a probe or the app itself may concern any namespace.
fn may_concern(graph: &Snapshot, finding: &Finding, namespaces: &[String]) -> bool {
    let mut named = finding.nodes.iter().filter_map(|id| graph.node(id.0)?.place.namespace_name.as_deref()).peekable();
    named.peek().is_none() || named.any(|name| namespaces.iter().any(|it| it == name))
}

/// The probes, their sources, and what the app has lately refused.
#[utoipa::path(get, path = "/api/v1/status", responses((status = OK, description = "The status", body = Status)))]
pub(crate) async fn get_status(State(api): State<Api>, who: Principal, _: NoParams) -> Reply {
    let refusals = if who.scope.is_limited() { Vec::new() } else { api.refusals.list(now_ms()) };
    let mut replica = api.replica.as_ref().map(|replica| replica.status());
    replica.iter_mut().filter(|_| who.scope.is_limited()).for_each(|replica| replica.cause = None);
    api.read(&who.scope, |snapshot| Ok(Json(Status { refusals, replica, ..snapshot.status() }).into_response())).await
}
