//! Views as server-sent events. Viewers with equal parameters share one feed, which renders for them all.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, stream};
use heddle_graph::Scope;
use heddle_schema::{Change, View, ViewName, ViewParams, WatchEvent};
use heddle_views::{self as views, Request};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::Api;
use super::extract::{NamedView, Params};
use super::metrics::Counted;
use super::principal::Principal;
use super::problem::{Problem, problem};

/// How often figures are refreshed while the structure stands still.
const REFRESH: Duration = Duration::from_secs(3);
/// Keeps the promise of an event every 10 seconds when a view is slow to render.
const KEEP_ALIVE: Duration = Duration::from_secs(8);
const LEAST_REST: Duration = Duration::from_millis(100);
/// A viewer that is more changes behind than this starts over.
const BACKLOG: usize = 16;
/// The same in bytes, as a large view's changes are nearly as large as the view. The last two are always kept.
const BACKLOG_BYTES: usize = 1 << 20;
/// One feed keeps a core busy for one part in this many, and all together do the same for each core.
const RENDER_SHARE: u32 = 5;
const MOST_FEEDS: usize = 1024;

type Key = (ViewName, ViewParams, Scope);
/// Absent until the first rendering.
type Latest = Option<Result<Arc<Rendering>, Problem>>;

pub(crate) struct Feeds {
    cores: u32,
    senders: Mutex<HashMap<Key, watch::Sender<Latest>>>,
    /// When the renderings so far are paid for.
    paid_at: Mutex<Option<Instant>>,
}

impl Feeds {
    pub fn new(cores: usize) -> Self {
        Self { cores: cores as u32, senders: Mutex::default(), paid_at: Mutex::default() }
    }

    /// When a feed may render again, after a rendering that took so long.
    fn next_turn(&self, now: Instant, cost: Duration) -> Instant {
        let mut paid_at = self.paid_at.lock();
        let shared = paid_at.unwrap_or(now - cost).max(now - cost) + cost * RENDER_SHARE / self.cores;
        *paid_at = Some(shared);
        (now + (cost * (RENDER_SHARE - 1)).max(LEAST_REST)).max(shared)
    }
}

/// A view, then its changes, as server-sent events.
///
/// A later `snapshot` replaces all that came before. If the view can no longer be made, the stream ends, and the
/// next request says why.
#[utoipa::path(
    get, path = "/api/v1/views/{view}/watch", params(("view" = ViewName, Path), ViewParams),
    responses((status = OK, description = "The data of each event", body = WatchEvent, content_type = "text/event-stream")),
)]
pub(crate) async fn watch_view(
    State(api): State<Api>,
    who: Principal,
    NamedView(view): NamedView,
    Params(params): Params<ViewParams>,
) -> Result<Response, Problem> {
    let stream = api.stream(&who)?;
    if params.at.is_some() || params.since.is_some() {
        return Err(problem(StatusCode::BAD_REQUEST, "the past does not change; get the view instead of watching it"));
    }
    let mut latest = subscribe(&api, (view, params, who.scope))?;
    let first = latest.wait_for(Option::is_some).await.ok().and_then(|first| first.clone());
    first.unwrap_or_else(|| Err(problem(StatusCode::SERVICE_UNAVAILABLE, "the app is stopping")))?;

    let viewer = Viewer { latest, sent: None, _counted: Counted::new(&api.metrics.viewers) };
    let events =
        stream::unfold(viewer, |mut viewer| async { Some((Ok::<_, Infallible>(viewer.next().await?), viewer)) });
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-store, no-transform"),
        ("x-accel-buffering", "no"),
    ];
    Ok((headers, Body::from_stream(events.take_until(async move { stream.ended().await }))).into_response())
}

fn subscribe(api: &Api, key: Key) -> Result<watch::Receiver<Latest>, Problem> {
    let mut feeds = api.feeds.senders.lock();
    if let Some(feed) = feeds.get(&key) {
        return Ok(feed.subscribe());
    }
    if feeds.len() >= MOST_FEEDS {
        let detail = format!("{MOST_FEEDS} different views are being watched, which is the limit; close some, or poll");
        return Err(problem(StatusCode::SERVICE_UNAVAILABLE, detail));
    }
    let (sender, receiver) = watch::channel(None);
    feeds.insert(key.clone(), sender.clone());
    tokio::spawn(feed(api.clone(), key, sender));
    Ok(receiver)
}

async fn feed(api: Api, key: Key, sender: watch::Sender<Latest>) {
    let _counted = Counted::new(&api.metrics.feeds);
    let deserted = async {
        loop {
            sender.closed().await;
            // Under the lock, nobody can join between the count and the removal.
            let mut feeds = api.feeds.senders.lock();
            if sender.receiver_count() == 0 {
                feeds.remove(&key);
                return;
            }
        }
    };
    tokio::select! {
        () = deserted => {}
        ended = api.shutdown.run_until_cancelled(keep_rendering(&api, &key, &sender)) => {
            api.feeds.senders.lock().remove(&key);
            if let Some(Err(problem)) = ended {
                sender.send_replace(Some(Err(problem)));
            }
        }
    }
}

async fn keep_rendering(api: &Api, key: &Key, sender: &watch::Sender<Latest>) -> Result<Infallible, Problem> {
    let (view, params, scope) = key.clone();
    let request = Arc::new(api.read(&scope, move |_| Ok(Request::parse(view, &params)?)).await?);
    let mut snapshots = api.snapshots.clone();
    let mut current: Option<Arc<Rendering>> = None;
    let mut refresh_at = Instant::now();
    loop {
        let (asked, previous, due) = (request.clone(), current.clone(), Instant::now() >= refresh_at);
        let render = api.read(&scope, move |snapshot| {
            let started = Instant::now();
            let view = views::render(snapshot, &asked)?;
            let next = match previous {
                Some(previous) => previous.followed_by(view, due),
                None => Some(Rendering::first(view)),
            };
            Ok((next, asked.version(snapshot), started.elapsed()))
        });
        let (next, version, cost) = render.await?;
        if let Some(next) = next {
            sender.send_replace(Some(Ok(current.insert(Arc::new(next)).clone())));
            refresh_at = Instant::now() + REFRESH;
        }
        sleep_until(api.feeds.next_turn(Instant::now(), cost)).await;
        let _ = timeout_at(refresh_at, snapshots.wait_for(|snapshot| request.version(snapshot) != version)).await;
    }
}

/// A feed's view at one moment, with the changes that led to it.
struct Rendering {
    serial: u64,
    view: View,
    /// Encoded events, oldest first. The last one brings a viewer to `serial`.
    changes: VecDeque<Bytes>,
    /// Encoded when a viewer first needs it.
    whole: OnceLock<Bytes>,
}

impl Rendering {
    fn first(view: View) -> Self {
        Self { serial: 0, view, changes: VecDeque::new(), whole: OnceLock::new() }
    }

    /// Absent if only the time has changed and no event is `due`.
    fn followed_by(&self, view: View, due: bool) -> Option<Self> {
        let change = views::diff(&self.view, &view);
        let mut nothing = self.no_change();
        nothing.summary.at = view.summary.at;
        if !due && change == nothing {
            return None;
        }
        let mut changes = self.changes.clone();
        changes.push_back(encode(&WatchEvent::Change(change)));
        while changes.len() > BACKLOG
            || changes.len() > 2 && changes.iter().map(Bytes::len).sum::<usize>() > BACKLOG_BYTES
        {
            changes.pop_front();
        }
        Some(Self { serial: self.serial + 1, view, changes, whole: OnceLock::new() })
    }

    fn no_change(&self) -> Change {
        Change { omitted: self.view.omitted, summary: self.view.summary.clone(), ..Change::default() }
    }

    fn change_after(&self, serial: u64) -> Option<Bytes> {
        let behind = usize::try_from(self.serial - serial).ok()?;
        self.changes.get(self.changes.len().checked_sub(behind)?).cloned()
    }

    fn whole(&self) -> Bytes {
        self.whole.get_or_init(|| encode(&WatchEvent::Snapshot(self.view.clone()))).clone()
    }
}

fn encode(event: &WatchEvent) -> Bytes {
    let mut bytes = b"data: ".to_vec();
    serde_json::to_writer(&mut bytes, event).expect("an event has only text for keys");
    bytes.extend(b"\n\n");
    bytes.into_boxed_slice().into()
}

struct Viewer {
    latest: watch::Receiver<Latest>,
    /// The serial that this viewer has been brought to.
    sent: Option<u64>,
    _counted: Counted,
}

impl Viewer {
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            let rendering = self.latest.borrow_and_update().clone()?.ok()?;
            if self.sent == Some(rendering.serial) {
                match timeout(KEEP_ALIVE, self.latest.changed()).await {
                    Ok(changed) => changed.ok()?,
                    Err(_) => return Some(encode(&WatchEvent::Change(rendering.no_change()))),
                }
            } else if let Some(sent) = &mut self.sent
                && let Some(change) = rendering.change_after(*sent)
            {
                *sent += 1;
                return Some(change);
            } else {
                self.sent = Some(rendering.serial);
                return tokio::task::spawn_blocking(move || rendering.whole()).await.ok();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn view(omitted: usize) -> View {
        View { omitted, ..View::default() }
    }

    #[test]
    fn an_unchanged_view_is_sent_only_when_due() {
        assert!(Rendering::first(view(0)).followed_by(view(0), false).is_none());
        assert!(Rendering::first(view(0)).followed_by(view(0), true).is_some());
    }

    #[test]
    fn many_feeds_share_a_fifth_of_the_cores_and_a_lone_one_has_a_fifth_of_one() {
        let (two, ten, now) = (Feeds::new(2), Feeds::new(10), Instant::now());
        let rest_ms = |feeds: &Feeds, now| (feeds.next_turn(now, Duration::from_millis(100)) - now).as_millis();
        assert_eq!([&two; 4].map(|feeds| rest_ms(feeds, now)), [400, 400, 650, 900]);
        assert_eq!(rest_ms(&two, now + Duration::from_secs(9)), 400);
        assert_eq!([&ten; 4].map(|feeds| rest_ms(feeds, now)), [400; 4]);
    }

    #[tokio::test]
    async fn a_viewer_catches_up_by_changes_until_it_lags_too_far() {
        let mut current = Arc::new(Rendering::first(view(0)));
        let (sender, latest) = watch::channel(Some(Ok(current.clone())));
        let mut advance = |steps| {
            for _ in 0..steps {
                current = Arc::new(current.followed_by(view(current.view.omitted + 1), false).unwrap());
                sender.send_replace(Some(Ok(current.clone())));
            }
        };
        let mut viewer = Viewer { latest, sent: None, _counted: Counted::new(&Default::default()) };
        let mut next = async || match serde_json::from_slice(&viewer.next().await.unwrap()["data: ".len()..]).unwrap() {
            WatchEvent::Snapshot(view) => ("snapshot", view.omitted),
            WatchEvent::Change(change) => ("change", change.omitted),
        };
        assert_eq!(next().await, ("snapshot", 0));
        advance(BACKLOG);
        for step in 1..=BACKLOG {
            assert_eq!(next().await, ("change", step));
        }
        advance(BACKLOG + 1);
        assert_eq!(next().await, ("snapshot", 2 * BACKLOG + 1));
    }
}
