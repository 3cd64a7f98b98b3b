//! The routes that say why something is broken, and what would break.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use heddle_findings as findings;
use heddle_graph::{Edges, Selection};
use heddle_model::NodeId;
use heddle_schema::{Detail, Impact, IncidentList, When};
use heddle_views::{self as views, selection};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Api;
use super::extract::Params;
use super::forward::ChosenCluster;
use super::principal::Principal;
use super::problem::{Problem, problem};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct IncidentParams {
    /// Only the incidents in which this node, or something in it, takes part.
    node: Option<String>,
    /// A past moment, or the end of a window.
    at: Option<String>,
    /// The start of a window. Each incident is given as it was at its widest.
    since: Option<String>,
}

fn node_id(text: &str) -> Result<NodeId, Problem> {
    text.parse().map_err(|error| problem(StatusCode::NOT_FOUND, format!("{text:?} is {error}")))
}

/// What is broken and why: findings that share a cause, each with its evidence.
#[utoipa::path(
    get, path = "/api/v1/incidents", params(IncidentParams),
    responses((status = OK, description = "The incidents", body = IncidentList)),
)]
pub(crate) async fn list_incidents(
    State(api): State<Api>,
    who: Principal,
    Extension(ChosenCluster(cluster)): Extension<ChosenCluster>,
    Params(IncidentParams { node, at, since }): Params<IncidentParams>,
) -> Result<Json<IncidentList>, Problem> {
    let node = node.as_deref().filter(|it| !it.is_empty()).map(node_id).transpose()?;
    let selection = node.map_or(selection::FINDINGS, |_| Selection::of(Detail::Processes, Edges::None));
    let live = api.read(&who.scope, |live| Ok(live.clone())).await?;
    api.read_at(&who.scope, When { at, since }, selection, move |snapshot| {
        if let Some(unknown) = views::unknown_names(&[snapshot, &live], cluster.as_deref(), &[]) {
            return Err(problem(StatusCode::BAD_REQUEST, unknown));
        }
        if let Some(id) = node.filter(|id| snapshot.node(*id).is_none()) {
            return Err(views::Error::no_node(id).into());
        }
        let mut list = findings::incidents(snapshot, cluster.as_deref(), node);
        list.doubts.extend(snapshot.stale.then(|| findings::STALE.to_owned()));
        Ok(Json(list))
    })
    .await
}

/// What would be lost, and what only weakened, if a host, a workload, a pod or a container went.
#[utoipa::path(
    get, path = "/api/v1/nodes/{id}/impact", params(("id" = String, Path), When),
    responses((status = OK, description = "The impact", body = Impact)),
)]
pub(crate) async fn get_impact(
    State(api): State<Api>,
    who: Principal,
    Path(id): Path<String>,
    Params(when): Params<When>,
) -> Result<Json<Impact>, Problem> {
    let id = node_id(&id)?;
    api.read_at(&who.scope, when, selection::IMPACT, move |snapshot| Ok(Json(views::impact(snapshot, id)?))).await
}
