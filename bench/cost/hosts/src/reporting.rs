//! One connection to the app, with a real probe's timing.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{SinkExt, StreamExt};
use heddle_model::outbox::cut;
use heddle_model::wire::{HEARTBEAT, INGEST_PATH, Reply, VERSION};
use heddle_model::{Frame, Hello, now_ms};
use tokio::sync::Notify;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::world::World;

pub use tokio_tungstenite::tungstenite::handshake::client::Request;

const COALESCE: Duration = Duration::from_millis(50);
const BEATS_PER_PING: u32 = 4;

pub trait Report {
    /// Makes the next changes a snapshot, and gives what its hello does not share with the others.
    fn restart(&mut self, world: &World) -> Hello;
    /// The removals and entries since the last call.
    fn changes(&mut self, world: &World, now_ms: i64, figures: bool) -> Frame;
}

pub struct Reporter {
    pub world: Rc<RefCell<World>>,
    pub report: Box<dyn Report>,
    pub woken: Rc<Notify>,
}

pub fn request(url: &str, token: &str) -> Result<Request> {
    let mut request = format!("{}/{INGEST_PATH}", url.replacen("http", "ws", 1)).into_client_request()?;
    request.headers_mut().insert("authorization", format!("Bearer {token}").parse()?);
    Ok(request)
}

impl Reporter {
    pub async fn run(mut self, request: Request) {
        for epoch in 1.. {
            // A probe whose app has been away for a while retries every 2.5 to 5 s.
            sleep(Duration::from_secs(5).mul_f64(rand::random())).await;
            if let Err(error) = Box::pin(self.report(request.clone(), epoch)).await
                && !matches!(error.downcast_ref(), Some(Error::Io(_) | Error::Protocol(_) | Error::ConnectionClosed))
            {
                eprintln!("refused: {error:#}");
            }
        }
    }

    async fn report(&mut self, request: Request, epoch: u64) -> Result<()> {
        let config = WebSocketConfig::default().read_buffer_size(512).write_buffer_size(0);
        let (mut socket, _) = tokio_tungstenite::connect_async_with_config(request, Some(config), true).await?;
        let hello = self.report.restart(&self.world.borrow());
        let (probe, cluster) = (hello.node_name.clone(), "uniform".into());
        let mut hello =
            Some(Hello { probe, cluster, version: env!("CARGO_PKG_VERSION").into(), simulated: true, ..hello });
        let mut beats = interval_at(Instant::now() + HEARTBEAT.mul_f64(rand::random()), HEARTBEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut sequence, mut beat, mut beats_per_figures) = (0, rand::random::<u16>().into(), 1);
        let mut news = Some(true);
        loop {
            let changes = news.map(|figures| self.report.changes(&self.world.borrow(), now_ms(), figures));
            let Frame { removals, entries, .. } = changes.unwrap_or_default();
            for part in cut(removals, entries) {
                let frame = Frame { version: VERSION, epoch, sequence, sent_ms: now_ms(), hello: hello.take(), ..part };
                socket.send(Message::binary(frame.to_bytes()?)).await?;
                sequence += 1;
            }
            news = loop {
                tokio::select! {
                    message = socket.next() => {
                        if let Message::Binary(bytes) = message.unwrap_or(Err(Error::ConnectionClosed))? {
                            let reply = Reply::from_bytes(&bytes).context("the app's reply")?;
                            ensure!(reply.error.is_empty(), "{}", reply.error);
                            let asked = reply.figures_every_ms.map(|ms| ms.div_ceil(HEARTBEAT.as_millis() as u32));
                            beats_per_figures = asked.unwrap_or(beats_per_figures);
                        }
                    }
                    _ = beats.tick() => {
                        beat += 1;
                        if u32::is_multiple_of(beat, BEATS_PER_PING) {
                            socket.send(Message::Ping(Default::default())).await?;
                        }
                        break u32::is_multiple_of(beat, beats_per_figures).then_some(true);
                    }
                    () = self.woken.notified() => {
                        sleep(COALESCE).await;
                        break Some(false);
                    }
                }
            };
        }
    }
}
