//! The probes' connections: frames in, and a reply to each that is refused.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use bytes::Bytes;
use futures::future::OptionFuture;
use heddle_engine::ingest::{Admission, Arrival, Assembler, Event, Refused, Update};
use heddle_model::wire::{FrameError, HEARTBEAT, LEFT_OUT, Reply};
use heddle_model::{Frame, Received};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::{Error, Message};

use super::Api;
use super::backlog::Backlog;
use super::controls::switchboard::Plug;
use super::extract::NoParams;
use super::metrics::Counted;
use super::pace::Pace;
use super::principal::{Peer, Reporter};
use super::probe_socket::ProbeSocket;
use super::problem::{Problem, problem};
use super::refusals::Reason;
use crate::replica::{Outlet, ProbeRequest, Unpublished};

/// Twenty missed heartbeats.
const SILENCE: Duration = Duration::from_secs(60);
const WRITE_DEADLINE: Duration = Duration::from_secs(10);
/// Frames that decompress to more are decoded off the threads that serve requests.
const INLINE_BYTES: usize = 16 << 10;
/// An update of several frames keeps its admission for this long, so that a slow link holds up no other probe.
const ADMITTED_FOR: Duration = Duration::from_secs(2);

/// Where probes report, over a WebSocket. Takes the probe token, and no other.
#[utoipa::path(
    get, path = "/api/v1/ingest", security(("probe_token" = [])),
    responses((status = SWITCHING_PROTOCOLS, description = "Each binary message is one compressed frame")),
)]
pub(crate) async fn ingest(
    State(api): State<Api>,
    Peer(peer): Peer,
    reporter: Reporter,
    _: NoParams,
    request: Request,
) -> Result<Response, Problem> {
    let peer = api.access.address(request.headers(), peer);
    let (response, upgraded) = ProbeSocket::accept(request).ok_or_else(|| {
        let reason = Reason::NoUpgrade;
        api.refuse(peer, reason, reason.cause());
        problem(StatusCode::BAD_REQUEST, format!("{}. {}", reason.cause(), reason.remedy()))
    })?;
    if api.replica.as_ref().is_some_and(|replica| !replica.takes_probes()) {
        return Err(problem(StatusCode::SERVICE_UNAVAILABLE, Reason::NoLog.cause()));
    }
    let backlog = Backlog::agreed_at(Instant::now().into_std());
    tokio::spawn(async move {
        let Some(socket) = upgraded.await else { return };
        Connection {
            calls: api.switchboard.plug(),
            outlet: api.replica.clone().map(|replica| Outlet::new(replica, reporter.grant.clone()).into()),
            api,
            peer,
            socket,
            assembler: Assembler::under(reporter.grant.clone()),
            reporter,
            pace: Pace::new(),
            backlog,
            admitted: None,
            figures_every: HEARTBEAT,
        }
        .run()
        .await;
    });
    Ok(response)
}

struct Connection {
    api: Api,
    peer: IpAddr,
    socket: ProbeSocket,
    assembler: Assembler,
    reporter: Reporter,
    pace: Pace,
    backlog: Backlog,
    /// For the update that is coming in, and until when.
    admitted: Option<(Admission, Instant)>,
    /// As the probe was last told.
    figures_every: Duration,
    calls: Plug,
    /// Boxed, as are its futures, so that an app that is no replica does not pay for it with each probe.
    outlet: Option<Box<Outlet>>,
}

/// How a connection ends.
enum End {
    /// There is nobody left to tell.
    Gone,
    Close(CloseCode, &'static str),
}

impl Connection {
    async fn run(mut self) {
        let api = self.api.clone();
        let counted = Counted::new(&api.metrics.probes);
        let reading = async {
            loop {
                if let Err(end) = self.receive().await {
                    break end;
                }
            }
        };
        let end = api.shutdown.run_until_cancelled(reading).await;
        drop(counted);
        self.admitted = None;
        self.calls.pull_out();
        if let Some(outlet) = self.outlet.take() {
            // The probes of a replica that stops have not gone: they are on their way to another.
            if end.is_some() {
                tokio::spawn(outlet.close());
            }
        } else if let Some(event) = std::mem::take(&mut self.assembler).closed() {
            // Fails only once the engine has ended.
            let _ = api.events.send(event).await;
        }
        if let End::Close(code, reason) = end.unwrap_or(End::Close(CloseCode::Away, "the app is stopping"))
            && self.write(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await.is_ok()
        {
            // Closing a socket with unread data resets it, and the sender could lose our last words.
            api.shutdown.run_until_cancelled(sleep(Duration::from_secs(5))).await;
        }
    }

    async fn receive(&mut self) -> Result<(), End> {
        self.admitted.take_if(|_| self.pace.is_overdrawn());
        self.pace.wait().await;
        self.set_pace().await?;
        self.backlog.hold_until(Instant::now().into_std());
        let admitted_until = self.admitted.as_ref().map(|(_, until)| *until);
        let message = tokio::select! {
            message = timeout(SILENCE, self.socket.recv()) => message,
            Some(()) = OptionFuture::from(admitted_until.map(sleep_until)) => {
                self.admitted = None;
                return Ok(());
            }
            Some(call) = self.calls.tickets.recv() => {
                return self.reply(Reply { call, ..Reply::default() }).await;
            }
            Some(request) = async { self.outlet.as_mut()?.next_request().await } => {
                let reply = match request {
                    ProbeRequest::Snapshot => Reply { resync: true, ..Reply::default() },
                    ProbeRequest::Call(call) => Reply { call, ..Reply::default() },
                };
                return self.reply(reply).await;
            }
        };
        self.backlog.end_listening(Instant::now().into_std());
        match message.map_err(|_| End::Close(CloseCode::Policy, "the probe was silent for too long"))? {
            Some(Ok(Message::Binary(bytes))) => self.take(bytes).await,
            Some(Ok(Message::Text(_))) => self.refuse(Reason::Malformed, Reason::Malformed.cause().into()).await,
            // After a close, the next read sends the answer to it and ends the stream.
            Some(Ok(Message::Ping(_) | Message::Pong(_) | Message::Close(_) | Message::Frame(_))) => {
                self.pace.charge(0, Duration::ZERO, false);
                Ok(())
            }
            Some(Err(Error::Capacity(_))) => {
                // The rest of that message is never read, so nothing after it can be.
                self.refuse(Reason::Oversized, FrameError::TooLarge.to_string()).await?;
                Err(End::Close(CloseCode::Size, Reason::Oversized.cause()))
            }
            Some(Err(_)) | None => Err(End::Gone),
        }
    }

    async fn set_pace(&mut self) -> Result<(), End> {
        // The map lags behind the connections while they pour in, and holds more than they do among replicas.
        let connected = self.api.metrics.probes.get().try_into().unwrap_or(0);
        let wanted = heddle_model::wire::figures_every(self.api.snapshots.borrow().speakers().len().max(connected));
        if std::mem::replace(&mut self.figures_every, wanted) == wanted {
            return Ok(());
        }
        let figures_every_ms = Some(wanted.as_millis() as u32);
        self.reply(Reply { figures_every_ms, ..Reply::default() }).await
    }

    async fn take(&mut self, bytes: Bytes) -> Result<(), End> {
        if !self.api.access.still_admits(&self.reporter) {
            return Err(End::Close(CloseCode::Policy, "the probe's token has been withdrawn"));
        }
        let inline = Frame::declared_size(&bytes).is_some_and(|size| size.max(bytes.len()) <= INLINE_BYTES);
        // A watcher's many frames would each queue behind every host's, and all pods would be derived twice.
        let is_of_cluster = self.assembler.is_of_cluster();
        if !inline && !is_of_cluster && self.admitted.is_none() {
            self.admitted = Some((self.api.admissions.admit().await, Instant::now() + ADMITTED_FOR));
            self.backlog.hold_until(Instant::now().into_std());
        }
        let admitted = self.admitted.take();
        let received = jiff::Timestamp::now();
        let arrival = Arrival { received_ms: received.as_millisecond(), held_ms: self.backlog.held_ms() };
        let relayed = self.outlet.as_ref().map(|_| (bytes.clone(), self.assembler.position().map(|(_, at)| at)));
        self.api.metrics.frames.inc();
        self.api.metrics.frame_bytes.inc_by(bytes.len() as u64);
        let decode = move || {
            let started = Instant::now();
            (Received::read(&bytes), started.elapsed())
        };
        let (decoded, took) = if inline {
            decode()
        } else {
            let lane = if is_of_cluster { &self.api.cluster_decoders } else { &self.api.decoders };
            let _turn = lane.acquire().await;
            tokio::task::spawn_blocking(decode).await.map_err(|_| End::Gone)?
        };
        if decoded.as_ref().is_ok_and(|read| read.left_out) {
            self.api.refuse(self.peer, Reason::Excess, LEFT_OUT);
            self.reply(Reply { error: LEFT_OUT.into(), ..Reply::default() }).await?;
        }
        let weight = decoded.as_ref().map_or(0, |read| read.weight);
        let is_first_frame = !self.assembler.is_within_update();
        let accepted = decoded.map(|read| self.assembler.accept(read, arrival));
        self.pace.charge(weight, took, self.assembler.is_of_cluster());
        if let (Some((bytes, before)), Ok(Ok(_))) = (relayed, &accepted) {
            drop((accepted, admitted));
            return Box::pin(self.relay(bytes, before, received)).await;
        }
        match accepted {
            Ok(Ok(None)) => {
                self.admitted = admitted;
                Ok(())
            }
            // A busy engine slows the reading of this socket, and with it the probe.
            Ok(Ok(Some(update))) => {
                if update.snapshot {
                    self.calls.plug_in(&update.hello.probe);
                }
                // A large cluster's watcher has more small changes than the engine has turns.
                let is_small_change = is_of_cluster && inline && is_first_frame;
                let event = Event::Update(Update { admission: admitted.map(|(it, _)| Arc::new(it)), ..update });
                let taken = if is_small_change {
                    self.pace.submit_at_once(&self.api.events, &self.api.tickets, event).await
                } else {
                    self.pace.submit(&self.api.events, &self.api.tickets, event).await
                };
                taken.then_some(()).ok_or(End::Gone)
            }
            Ok(Err(refused @ (Refused::Beyond(_) | Refused::ClusterName(_)))) => {
                self.refuse(Reason::Beyond, refused.to_string()).await
            }
            Ok(Err(refused @ (Refused::TooManyRecords(_) | Refused::TooHeavy(_)))) => {
                self.refuse(Reason::Excess, refused.to_string()).await
            }
            Ok(Err(refused)) => self.refuse(Reason::Sequence, refused.to_string()).await,
            Err(error @ FrameError::Version(_)) => {
                self.refuse(Reason::Version, error.to_string()).await?;
                Err(End::Close(CloseCode::Protocol, Reason::Version.cause()))
            }
            Err(error @ (FrameError::TooLarge | FrameError::ExpandsTooFar | FrameError::TooHeavy)) => {
                self.refuse(Reason::Oversized, error.to_string()).await
            }
            Err(error) => self.refuse(Reason::Malformed, error.to_string()).await,
        }
    }

    /// Puts an accepted frame on the replicas' log, unless it was a repeat and left the assembler where it was `before`.
    async fn relay(&mut self, bytes: Bytes, before: Option<(u64, u64)>, received: jiff::Timestamp) -> Result<(), End> {
        let taken = self.assembler.position().filter(|(_, at)| Some(*at) != before);
        let Some((outlet, (hello, at))) = self.outlet.as_mut().zip(taken) else { return Ok(()) };
        if at.1 == 0 {
            self.calls.plug_in(&hello.probe);
        }
        let Err(error) = outlet.publish(hello, at, bytes, received, self.backlog.held_ms()).await else {
            return Ok(());
        };
        let reason = if matches!(error, Unpublished::Unheld(_)) { Reason::Unheld } else { Reason::NoLog };
        self.api.refuse(self.peer, reason, &error.to_string());
        Err(End::Close(CloseCode::Again, reason.cause()))
    }

    async fn refuse(&mut self, reason: Reason, error: String) -> Result<(), End> {
        self.pace.charge(0, Duration::ZERO, false);
        self.api.refuse(self.peer, reason, &error);
        self.reply(Reply { resync: true, error, ..Reply::default() }).await
    }

    async fn reply(&mut self, reply: Reply) -> Result<(), End> {
        self.write(Message::binary(reply.to_bytes())).await
    }

    async fn write(&mut self, message: Message) -> Result<(), End> {
        timeout(WRITE_DEADLINE, self.socket.send(message)).await.ok().and_then(Result::ok).ok_or(End::Gone)
    }
}
