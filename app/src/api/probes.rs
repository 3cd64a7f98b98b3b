//! The probes' connections: frames in, and a reply to each that is refused.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{ConnectInfo, State};
use axum::http::StatusCode;
use axum::response::Response;
use bytes::Bytes;
use heddle_model::wire::{FrameError, MAX_FRAME_BYTES, Reply};
use heddle_model::{Frame, now_ms};
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite;

use super::Api;
use super::extract::NoParams;
use super::metrics::Counted;
use super::problem::problem;
use super::refusals::Reason;
use crate::ingest::{Assembler, Event};
use crate::schema::Problem;

/// Twenty missed heartbeats.
const SILENCE: Duration = Duration::from_secs(60);
const WRITE_DEADLINE: Duration = Duration::from_secs(10);
/// Larger frames are decoded off the threads that serve requests.
const INLINE_BYTES: usize = 16 << 10;

/// Where probes report, over a WebSocket. Takes the probe token, and no other.
#[utoipa::path(
    get, path = "/api/v1/ingest", security(("probe_token" = [])),
    responses((status = SWITCHING_PROTOCOLS, description = "Each binary message is one compressed frame")),
)]
pub(super) async fn ingest(
    State(api): State<Api>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    _: NoParams,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Problem> {
    let peer = peer.ip().to_canonical();
    let upgrade = upgrade.map_err(|_| {
        let reason = Reason::NoUpgrade;
        api.refuse(peer, reason, reason.cause());
        problem(StatusCode::BAD_REQUEST, format!("{}. {}", reason.cause(), reason.remedy()))
    })?;
    let upgrade = upgrade.read_buffer_size(4 << 10).write_buffer_size(0);
    let upgrade = upgrade.max_message_size(MAX_FRAME_BYTES).max_frame_size(MAX_FRAME_BYTES);
    Ok(upgrade.on_upgrade(move |socket| Connection { api, peer, socket, assembler: Assembler::default() }.run()))
}

struct Connection {
    api: Api,
    peer: IpAddr,
    socket: WebSocket,
    assembler: Assembler,
}

/// How a connection ends.
enum End {
    /// There is nobody left to tell.
    Gone,
    Close(u16, &'static str),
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
        if let Some(event) = std::mem::take(&mut self.assembler).closed() {
            // Fails only once the engine has ended.
            let _ = api.events.send(event).await;
        }
        if let End::Close(code, reason) = end.unwrap_or(End::Close(close_code::AWAY, "the app is stopping"))
            && self.write(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await.is_ok()
        {
            // Closing a socket with unread data resets it, and the sender could lose our last words.
            api.shutdown.run_until_cancelled(sleep(Duration::from_secs(5))).await;
        }
    }

    async fn receive(&mut self) -> Result<(), End> {
        let message = timeout(SILENCE, self.socket.recv()).await;
        match message.map_err(|_| End::Close(close_code::POLICY, "the probe was silent for too long"))? {
            Some(Ok(Message::Binary(bytes))) => self.take(bytes).await,
            Some(Ok(Message::Text(_))) => self.refuse(Reason::Malformed, Reason::Malformed.cause().into()).await,
            // After a close, the next read sends the answer to it and ends the stream.
            Some(Ok(Message::Ping(_) | Message::Pong(_) | Message::Close(_))) => Ok(()),
            Some(Err(error)) if is_oversize(&error) => {
                // The rest of that message is never read, so nothing after it can be.
                self.refuse(Reason::Oversized, FrameError::TooLarge.to_string()).await?;
                Err(End::Close(close_code::SIZE, Reason::Oversized.cause()))
            }
            Some(Err(_)) | None => Err(End::Gone),
        }
    }

    async fn take(&mut self, bytes: Bytes) -> Result<(), End> {
        let received_ms = now_ms();
        self.api.metrics.frames.inc();
        self.api.metrics.frame_bytes.inc_by(bytes.len() as u64);
        let decoded = if bytes.len() <= INLINE_BYTES {
            Frame::from_bytes(&bytes)
        } else {
            let _turn = self.api.decoders.acquire().await;
            tokio::task::spawn_blocking(move || Frame::from_bytes(&bytes)).await.map_err(|_| End::Gone)?
        };
        match decoded.map(|frame| self.assembler.accept(frame, received_ms)) {
            Ok(Ok(None)) => Ok(()),
            // A busy engine slows the reading of this socket, and with it the probe.
            Ok(Ok(Some(update))) => self.api.events.send(Event::Update(update)).await.map_err(|_| End::Gone),
            Ok(Err(refused)) => self.refuse(Reason::Sequence, refused.to_string()).await,
            Err(error @ FrameError::Version(_)) => {
                self.refuse(Reason::Version, error.to_string()).await?;
                Err(End::Close(close_code::PROTOCOL, Reason::Version.cause()))
            }
            Err(error @ (FrameError::TooLarge | FrameError::ExpandsTooFar)) => {
                self.refuse(Reason::Oversized, error.to_string()).await
            }
            Err(error) => self.refuse(Reason::Malformed, error.to_string()).await,
        }
    }

    async fn refuse(&mut self, reason: Reason, error: String) -> Result<(), End> {
        self.api.refuse(self.peer, reason, &error);
        self.write(Message::binary(Reply { resync: true, error, ..Reply::default() }.to_bytes())).await
    }

    async fn write(&mut self, message: Message) -> Result<(), End> {
        timeout(WRITE_DEADLINE, self.socket.send(message)).await.ok().and_then(Result::ok).ok_or(End::Gone)
    }
}

fn is_oversize(error: &axum::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
    matches!(cause, Some(tungstenite::Error::Capacity(_)))
}
