//! Keeps the records of one kind current. After any failure it lists again, and until then keeps what it had.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use heddle_uplink::Backoff;
use kube::Api;
use kube::core::{ApiResource, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use tokio::time::{Instant, sleep, sleep_until};

use super::discovery::Installed;
use super::object::Object;
use super::{Kind, Server};
use crate::objects::{self, ListedObject, Objects, malformed_fault};
use crate::source::{Fault, Status, root_cause};

const PAGE_SIZE: u32 = 250;
const PAGE_DEADLINE: Duration = Duration::from_secs(60);
/// A watch that has not been refused after this long is taken to work.
const SETTLE: Duration = Duration::from_secs(2);
/// How often to ask whether an upgrade has brought a kind that was not served.
const UNSERVED_RETRY: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Watch {
    kind: &'static Kind,
    server: Server,
    objects: Objects,
    outages: tokio::sync::watch::Receiver<String>,
    installed: tokio::sync::watch::Receiver<Installed>,
    /// Whether the last attempt's watch was refused, after its list had worked.
    watch_refused: bool,
}

enum Failure {
    /// The server answered with this status and message.
    Refused(u16, String),
    Unreachable(String),
}

impl Watch {
    pub fn new(
        kind: &'static Kind,
        server: Server,
        objects: Objects,
        outages: tokio::sync::watch::Receiver<String>,
        installed: tokio::sync::watch::Receiver<Installed>,
    ) -> Self {
        Self { kind, server, objects, outages, installed, watch_refused: false }
    }

    pub async fn run(mut self, status: Status) {
        let mut retry = Backoff::up_to(Duration::from_secs(4));
        // Apart from the above, since a server refuses everything for a moment as it starts.
        let mut retry_refused = Backoff::up_to(Duration::from_secs(15));
        loop {
            let started = Instant::now();
            let failure = self.follow_best_version(&status).await;
            if started.elapsed() > PAGE_DEADLINE {
                retry.reset();
                retry_refused.reset();
            }
            match failure {
                // The server no longer has the history to resume from, which is routine.
                Failure::Refused(410, _) => retry.wait().await,
                Failure::Refused(404, _) if self.kind.versions.is_empty() => {
                    self.objects.replace(Vec::new());
                    status.absent();
                    if self.installed.changed().await.is_err() {
                        return;
                    }
                }
                Failure::Refused(404, _) if !self.kind.group.is_empty() => {
                    self.objects.replace(Vec::new());
                    status.unused("this version of the API server does not serve them");
                    sleep(UNSERVED_RETRY).await;
                }
                Failure::Refused(code, message) => {
                    status.degraded(&self.refusal(code, &message));
                    retry_refused.wait().await;
                }
                Failure::Unreachable(cause) => {
                    status.degraded(&Fault::new(
                        format!("cannot reach the API server at {}: {cause}", self.server.url),
                        "check that it runs and that the probe can reach it; the last known objects stay meanwhile",
                    ));
                    retry.wait().await;
                }
            }
        }
    }

    fn refusal(&self, code: u16, message: &str) -> Fault {
        let Kind { group, resource, .. } = self.kind;
        let remedy = match code {
            401 => "renew the credentials in the probe's kubeconfig or ServiceAccount".into(),
            403 => {
                format!("grant the probe `list` and `watch` on `{resource}` in API group \"{group}\", in a ClusterRole")
            }
            _ => format!("check that {} is a healthy API server", self.server.url),
        };
        Fault::new(format!("the API server answered {code} for {resource}: {message}"), remedy)
    }

    async fn follow_best_version(&mut self, status: &Status) -> Failure {
        let discovered = self.installed.borrow_and_update().get(self.kind.resource).cloned();
        let versions = self.kind.versions;
        for version in versions.iter().copied().chain(discovered.as_deref()) {
            match self.follow(version, status).await {
                Failure::Refused(404, _) => {}
                failure => return failure,
            }
        }
        Failure::Refused(404, "not found".into())
    }

    async fn follow(&mut self, version: &str, status: &Status) -> Failure {
        let Kind { group, resource, to_record, .. } = *self.kind;
        let api = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, ""), resource);
        let detail = format!("watching {} at {}", api.api_version, self.server.url);
        let mut config = watcher::Config::default().page_size(PAGE_SIZE);
        config.field_selector = (resource == "events").then(|| "type=Warning".into());
        let mut events = watcher::watcher(Api::<Object>::all_with(self.server.client.clone(), &api), config).boxed();

        let mut listing = Some(Vec::new());
        let mut malformed = BTreeMap::new();
        // When to say how the source is doing.
        let mut report_at = None;
        self.outages.mark_unchanged();
        loop {
            let event = tokio::select! {
                Some(event) = events.next() => event,
                Ok(()) = self.outages.changed() => return Failure::Unreachable(self.outages.borrow().clone()),
                () = sleep(PAGE_DEADLINE), if listing.is_some() => {
                    return Failure::Unreachable(format!("no list within {} s", PAGE_DEADLINE.as_secs()));
                }
                () = sleep_until(report_at.unwrap_or_else(Instant::now)), if report_at.is_some() => {
                    (report_at, self.watch_refused) = (None, false);
                    match malformed_fault(resource, malformed.values()) {
                        Some(fault) => status.degraded(&fault),
                        None => status.ok(&detail),
                    }
                    continue;
                }
            };
            let malformed_before = malformed.len();
            match event {
                Ok(Event::Init) => {
                    listing = Some(Vec::new());
                    malformed.clear();
                }
                Ok(Event::InitApply(object)) => match objects::read(&object.json, to_record) {
                    Ok(record) => listing.get_or_insert_default().push(ListedObject::new(&object.json, record)),
                    Err(fault) => drop(malformed.insert(object.uid(), fault)),
                },
                Ok(Event::InitDone) => {
                    self.objects.replace(listing.take().unwrap_or_default());
                    // With the right to list but not to watch, the source must not flap.
                    report_at = Some(Instant::now() + if self.watch_refused { SETTLE } else { Duration::ZERO });
                }
                Ok(Event::Apply(object)) => match objects::read(&object.json, to_record) {
                    Ok(record) => {
                        self.objects.put(ListedObject::new(&object.json, record));
                        malformed.remove(&object.uid());
                    }
                    Err(fault) => drop(malformed.insert(object.uid(), fault)),
                },
                Ok(Event::Delete(object)) => {
                    self.objects.remove(object.uid());
                    malformed.remove(&object.uid());
                }
                Err(error) => {
                    self.watch_refused = matches!(error, watcher::Error::WatchStartFailed(kube::Error::Api(_)));
                    return error.into();
                }
            }
            if listing.is_none() && malformed.len() != malformed_before {
                report_at.get_or_insert_with(Instant::now);
            }
        }
    }
}

impl From<watcher::Error> for Failure {
    fn from(error: watcher::Error) -> Self {
        use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
        let error = match error {
            WatchError(status) => kube::Error::Api(status),
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error,
            NoResourceVersion => return Self::Unreachable("its reply has no resourceVersion".into()),
        };
        match error {
            kube::Error::Api(status) => Self::Refused(status.code, status.message.chars().take(300).collect()),
            // The decoder's message may quote the reply.
            kube::Error::SerdeError(_) => Self::Unreachable("its reply is not a Kubernetes list or event".into()),
            error => Self::Unreachable(root_cause(&error).to_string()),
        }
    }
}
