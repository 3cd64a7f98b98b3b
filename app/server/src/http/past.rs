//! The routes that read history, and `at` and `since` on the others.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use heddle_findings::Restrict;
use heddle_graph::{Scope, Selection, Snapshot};
use heddle_history::{self as history, Store};
use heddle_model::now_ms;
use heddle_schema::{Diff, DiffParams, Gap, NodeHistory, Stretch, Time, Timeline, ViewName, ViewParams, When};
use heddle_views::{self as views, Request, selection};
use tokio::sync::{Semaphore, oneshot};

use super::extract::Params;
use super::principal::Principal;
use super::problem::{Problem, problem};
use super::{Api, Shared};

/// Each may take much memory, and all of a processor.
const MOST_READERS: usize = 2;
/// A caller's clock may be a little ahead of the app's.
const FUTURE_MS: i64 = 5_000;
const TIMELINE_STEPS: usize = 300;
const DAY_MS: i64 = 86_400_000;

pub(crate) struct Past {
    store: Option<Arc<Store>>,
    /// Apart from those of the live map, which so never waits for a reader of the past.
    readers: Arc<Semaphore>,
}

impl Past {
    pub(crate) fn new(store: Option<Arc<Store>>) -> Arc<Self> {
        Arc::new(Self { store, readers: Arc::new(Semaphore::new(MOST_READERS)) })
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.store.is_some()
    }

    fn store(&self) -> Result<&Store, Problem> {
        let off = "this app keeps no history; start it without --no-history, and with a --data-dir that it can write";
        self.store.as_deref().ok_or_else(|| problem(StatusCode::NOT_FOUND, off))
    }

    /// Blocks. `live` is already restricted to the scope. To hold it for a long read would keep a second set of readings.
    pub(crate) fn open(
        &self,
        live: Snapshot,
        scope: &Scope,
        when: &When,
        selection: &Selection,
    ) -> Result<Snapshot, Problem> {
        let (since_ms, at_ms) = match (time("since", &when.since)?, time("at", &when.at)?) {
            (None, None) => return Ok(live),
            (None, Some(at_ms)) if at_ms >= live.at_ms && !live.stale => return Ok(live),
            (since_ms, at_ms) => (since_ms, at_ms.unwrap_or_else(now_ms)),
        };
        drop(live);
        if since_ms.is_some_and(|since_ms| since_ms > at_ms) {
            return Err(problem(StatusCode::BAD_REQUEST, "`since` must be earlier than `at`"));
        }
        let (store, selection) = (self.store()?, &scope.widen(selection));
        let graph = since_ms
            .map_or_else(|| store.moment(at_ms, selection), |since_ms| store.window(since_ms, at_ms, selection))?;
        let mut past = graph.past.as_deref().cloned().unwrap_or_default();
        hide_hosts(&mut past.gaps, scope);
        // A limited caller knows a host or an image by its name alone.
        past.usage.retain(|_| selection.around.and_then(|id| graph.node(id)).is_some_and(|node| scope.holds(node)));
        let mut graph = graph.restricted(scope);
        graph.past = Some(Arc::new(past));
        Ok(graph)
    }
}

impl Shared {
    /// As [`Shared::read`], for a moment or a window that may be past. `selection` is what `read` looks at.
    pub(crate) async fn read_at<T: Send + 'static>(
        &self,
        scope: &Scope,
        when: When,
        selection: Selection,
        read: impl FnOnce(&Snapshot) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        if is_now(&when) {
            return self.read(scope, read).await;
        }
        let limit = scope.clone();
        self.read_past(scope, move |past, live| read(&past.open(live, &limit, &when, &selection)?)).await
    }

    /// Runs `read` on a thread that gives way to the live map. It is also given what `scope` holds of that map.
    pub(crate) async fn read_past<T: Send + 'static>(
        &self,
        scope: &Scope,
        read: impl FnOnce(&Past, Snapshot) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let turn = self.past.readers.clone().acquire_owned().await;
        let (past, live, (reply, replied)) =
            (self.past.clone(), self.read(scope, |live| Ok(live.clone())).await?, oneshot::channel());
        let started = std::thread::Builder::new().name("past".into()).spawn(move || {
            history::yield_to_live_map();
            let _ = reply.send(read(&past, live));
            drop(turn);
        });
        started.map_err(|error| {
            problem(StatusCode::SERVICE_UNAVAILABLE, format!("cannot start a thread to read history: {error}"))
        })?;
        replied.await.unwrap_or_else(|_| Err(super::read_failed()))
    }
}

pub(crate) fn is_now(when: &When) -> bool {
    [&when.at, &when.since].iter().all(|time| time.as_deref().is_none_or(str::is_empty))
}

impl From<history::Error> for Problem {
    fn from(error: history::Error) -> Self {
        let status =
            if matches!(error, history::Error::TooLarge) { StatusCode::BAD_REQUEST } else { StatusCode::NOT_FOUND };
        problem(status, error.to_string())
    }
}

fn time(name: &str, text: &Option<String>) -> Result<Option<i64>, Problem> {
    let Some(text) = text.as_deref().filter(|text| !text.is_empty()) else { return Ok(None) };
    let now_ms = now_ms();
    let at_ms = heddle_schema::time::parse(text, &heddle_schema::time::in_utc(now_ms))
        .map_err(|cause| problem(StatusCode::BAD_REQUEST, format!("`{name}`: {cause}")))?;
    if at_ms > now_ms + FUTURE_MS {
        let now = Time::from_ms(now_ms).0;
        return Err(problem(
            StatusCode::BAD_REQUEST,
            format!("`{name}` is in the future; by the app's clock it is {now:.0}"),
        ));
    }
    Ok(Some(at_ms))
}

/// A limited caller learns that a probe of their clusters was silent, but not whose.
fn hide_hosts(gaps: &mut Vec<Gap>, scope: &Scope) {
    if scope.is_limited() {
        let theirs = gaps.iter().filter(|gap| gap.cluster.as_ref().is_none_or(|cluster| scope.reaches(cluster)));
        *gaps = theirs.map(Gap::nameless).collect();
    }
}

/// The nodes and edges that were added, removed or changed between two moments.
#[utoipa::path(get, path = "/api/v1/diff", params(DiffParams), responses((status = OK, description = "The difference", body = Diff)))]
pub(crate) async fn get_diff(
    State(api): State<Api>,
    who: Principal,
    Params(params): Params<DiffParams>,
) -> Result<Response, Problem> {
    let DiffParams { view, from, to, q, cluster, namespace, within, hide, expand } = params;
    let filters = ViewParams { q, cluster, namespace, within, hide, ..ViewParams::default() };
    let request = Request::parse(view.unwrap_or(ViewName::Workloads), &filters)?;
    let from_ms =
        time("from", &from)?.ok_or_else(|| problem(StatusCode::BAD_REQUEST, "`from` is required, as in from=1h"))?;
    if time("to", &to)?.is_some_and(|to_ms| to_ms < from_ms) {
        return Err(problem(StatusCode::BAD_REQUEST, "`from` must be earlier than `to`"));
    }
    let (scope, selection) = (who.scope.clone(), selection::of_diff(&request));
    api.read_past(&who.scope, move |past, live| {
        let [before, after] =
            [from, to].map(|at| past.open(live.clone(), &scope, &When { at, since: None }, &selection));
        let (before, after) = (before?, after?);
        if let Some(unknown) = request.unknown_names(&[&before, &after, &live]) {
            return Err(problem(StatusCode::BAD_REQUEST, unknown));
        }
        let mut diff = views::compare(&before, &after, &request, expand.unwrap_or(false))?;
        diff.gaps.extend(after.stale.then(|| Gap { from: diff.to, until: Time::from_ms(now_ms()), ..Gap::default() }));
        Ok(Json(diff).into_response())
    })
    .await
}

/// What history holds: its range, when things changed, findings and gaps.
///
/// A caller limited to namespaces gets the changes in those, and no markers of findings.
#[utoipa::path(get, path = "/api/v1/history", params(Stretch), responses((status = OK, description = "The timeline", body = Timeline)))]
pub(crate) async fn get_timeline(
    State(api): State<Api>,
    who: Principal,
    Params(params): Params<Stretch>,
) -> Result<Json<Timeline>, Problem> {
    let (from_ms, until_ms) = (time("from", &params.from)?, time("to", &params.to)?.unwrap_or_else(now_ms));
    let Some(store) = api.past.store.clone() else { return Ok(Json(Timeline::default())) };
    let scope = who.scope.clone();
    let mut timeline =
        api.read(&Scope::EVERYTHING, move |_| Ok(store.timeline_of(&scope, from_ms, until_ms, TIMELINE_STEPS))).await?;
    hide_hosts(&mut timeline.gaps, &who.scope);
    if who.scope.is_limited() {
        (timeline.findings, timeline.bytes) = Default::default();
    }
    Ok(Json(timeline))
}

/// When one node came, changed and went.
#[utoipa::path(
    get, path = "/api/v1/nodes/{id}/history", params(("id" = String, Path), Stretch),
    responses((status = OK, description = "The node's history", body = NodeHistory)),
)]
pub(crate) async fn get_node_history(
    State(api): State<Api>,
    who: Principal,
    Path(id): Path<String>,
    Params(params): Params<Stretch>,
) -> Result<Json<NodeHistory>, Problem> {
    let id = id.parse().map_err(|error| problem(StatusCode::NOT_FOUND, format!("{id:?} is {error}")))?;
    let until_ms = time("to", &params.to)?.unwrap_or_else(now_ms);
    let from_ms = time("from", &params.from)?.unwrap_or(until_ms - DAY_MS);
    api.read_past(&Scope::EVERYTHING, move |past, live| {
        drop(live);
        let mut history = past.store()?.node_history(id, from_ms, until_ms, |node| who.may_see(node));
        hide_hosts(&mut history.gaps, &who.scope);
        Ok(Json(history))
    })
    .await
}
