//! Takes probes that are gone on purpose off the roster.

use std::time::Duration;

use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::{Extension, Json};
use heddle_engine::ingest::Event;
use heddle_graph::Snapshot;
use heddle_graph::roster::{KnownProbe, Presence};
use heddle_schema::words;
use heddle_schema::{Retired, RetiredProbe, Retirement, Time};
use heddle_views as views;

use super::Api;
use super::extract::NoParams;
use super::forward::ChosenCluster;
use super::principal::Principal;
use super::problem::{Problem, problem};

/// Twice the longest time between two reviews of the map.
const PATIENCE: Duration = Duration::from_secs(10);

/// Says that silent probes are gone on purpose, which ends their finding and their gap.
///
/// A retired probe that reports again is back on the map. If one name is refused, none is retired.
#[utoipa::path(
    post, path = "/api/v1/probes/retire", request_body = Retirement,
    responses((status = OK, description = "The probes that were retired", body = Retired)),
)]
pub(crate) async fn retire(
    State(api): State<Api>,
    who: Principal,
    Extension(ChosenCluster(cluster)): Extension<ChosenCluster>,
    _: NoParams,
    body: Result<Json<Retirement>, JsonRejection>,
) -> Result<Json<Retired>, Problem> {
    let Json(request) = body.map_err(|rejection| problem(rejection.status(), rejection.body_text()))?;
    let mut snapshots = api.snapshots.clone();
    let graph = snapshots.borrow_and_update().clone();
    let chosen = choose(&graph, cluster.as_deref(), &request)
        .inspect_err(|refusal| api.audit(&who, "retire", None, Err(&refusal.detail)))?;
    let entries: Vec<_> = chosen.iter().map(|probe| probe.retired(heddle_model::now_ms())).collect();
    let stopping = |_| problem(StatusCode::SERVICE_UNAVAILABLE, "the app is stopping, and has retired nothing");
    api.events.send(Event::Roster(entries.clone())).await.map_err(stopping)?;
    let names = words::list(chosen.iter().map(|probe| title(probe)));
    api.audit(&who, "retire", None, Ok(if chosen.is_empty() { "no probe was silent" } else { &names }));
    // So that the caller's next question gets the new answer.
    let shown = snapshots.wait_for(|graph| !entries.iter().any(|entry| graph.roster().is_news(entry)));
    drop(tokio::time::timeout(PATIENCE, shown).await);
    Ok(Json(Retired { probes: chosen.into_iter().map(describe).collect() }))
}

fn choose<'a>(graph: &'a Snapshot, cluster: Option<&str>, asked: &Retirement) -> Result<Vec<&'a KnownProbe>, Problem> {
    if graph.stale {
        let cause = "this replica is cut off or behind, so it cannot tell which probes are silent";
        return Err(problem(StatusCode::SERVICE_UNAVAILABLE, cause));
    }
    if asked.all != asked.names.is_empty() {
        return Err(problem(StatusCode::BAD_REQUEST, "give either the names of probes to retire, or `all`"));
    }
    if let Some(unknown) = views::unknown_names(&[graph], cluster, &[]) {
        return Err(problem(StatusCode::BAD_REQUEST, unknown));
    }
    let known = graph.roster().probes().filter(|probe| cluster.is_none_or(|cluster| *probe.cluster == *cluster));
    let (reporting, absent): (Vec<_>, Vec<_>) = known.partition(|probe| probe.presence == Presence::Reporting);
    if asked.all {
        return Ok(absent.into_iter().filter(|probe| probe.silent_ms.is_some()).collect());
    }
    let mut chosen = Vec::new();
    for name in asked.names.iter().map(|name| name.trim()) {
        let named = |probe: &&KnownProbe| goes_by(graph, probe, name);
        let quoted = format!("{:?}", words::shortened(name));
        match absent.iter().copied().filter(named).collect::<Vec<_>>()[..] {
            [probe] => chosen.extend((!chosen.contains(&probe)).then_some(probe)),
            [] if reporting.iter().any(named) => {
                return Err(problem(StatusCode::CONFLICT, format!("{quoted} still reports; stop its probe first")));
            }
            [] => {
                let silent = words::list(absent.iter().map(|probe| title(probe)));
                let known = if absent.is_empty() { "none is silent".into() } else { format!("silent: {silent}") };
                return Err(problem(StatusCode::NOT_FOUND, format!("no probe goes by {quoted}; {known}")));
            }
            ref several => {
                let ids = words::list(several.iter().map(|probe| format!("{} for {}", probe.probe, title(probe))));
                let detail = format!("several silent probes go by {quoted}; name the cluster, or give an ID: {ids}");
                return Err(problem(StatusCode::BAD_REQUEST, detail));
            }
        }
    }
    Ok(chosen)
}

fn goes_by(graph: &Snapshot, probe: &KnownProbe, name: &str) -> bool {
    *probe.probe == *name
        || match &probe.host {
            Some(host) => {
                *probe.name == *name.strip_prefix("host/").unwrap_or(name)
                    || name.parse().is_ok_and(|id| host.id.0 == id || graph.host_of(probe) == Some(id))
            }
            None => name == "watcher" || *probe.name == *name,
        }
}

fn title(probe: &KnownProbe) -> String {
    format!("{} in {}", if probe.host.is_some() { &probe.name } else { "watcher" }, probe.cluster)
}

fn describe(probe: &KnownProbe) -> RetiredProbe {
    RetiredProbe {
        id: probe.probe.to_string(),
        role: probe.role().to_owned(),
        name: probe.name.to_string(),
        cluster: probe.cluster.to_string(),
        last_seen: Time::from_ms(probe.last_heard_ms),
    }
}
