//! The app's end of a probe's WebSocket.
//!
//! tungstenite keeps a buffer as large as the largest message that it has read, which over thousands of probes is
//! hundreds of megabytes. So after a large message, once nothing else is in the buffer, a new reader takes over.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures::{FutureExt, SinkExt, StreamExt};
use heddle_model::wire::MAX_FRAME_BYTES;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::io::InspectReader;

const BUFFER_BYTES: usize = 4 << 10;

type Counted<S> = InspectReader<S, Box<dyn FnMut(&[u8]) + Send>>;

pub(crate) struct ProbeSocket<S = TokioIo<Upgraded>> {
    /// Absent only while it is replaced.
    socket: Option<WebSocketStream<Counted<S>>>,
    /// The bytes that were read, less the fewest that the messages so far can have taken. So it is 0 only if the
    /// buffer is empty.
    unaccounted: Arc<AtomicUsize>,
    has_grown: bool,
}

impl ProbeSocket {
    /// The answer to a request for a WebSocket, and the socket once that has been sent. Absent for any other request.
    pub fn accept(mut request: Request) -> Option<(Response, impl Future<Output = Option<Self>>)> {
        let response = create_response_with_body(&request, Body::empty).ok()?;
        let upgrade = request.extensions_mut().remove::<OnUpgrade>()?;
        Some((response, upgrade.map(|stream| Some(Self::new(TokioIo::new(stream.ok()?))))))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> ProbeSocket<S> {
    fn new(stream: S) -> Self {
        let unaccounted = Arc::new(AtomicUsize::new(0));
        let count = unaccounted.clone();
        let stream: Counted<S> =
            InspectReader::new(stream, Box::new(move |read| _ = count.fetch_add(read.len(), Ordering::Relaxed)));
        Self { socket: Self::reader(stream), unaccounted, has_grown: false }
    }

    fn reader(stream: Counted<S>) -> Option<WebSocketStream<Counted<S>>> {
        let config = WebSocketConfig::default().read_buffer_size(BUFFER_BYTES).write_buffer_size(0);
        let config = config.max_message_size(Some(MAX_FRAME_BYTES)).max_frame_size(Some(MAX_FRAME_BYTES));
        // It is a future only in name.
        WebSocketStream::from_raw_socket(stream, Role::Server, Some(config)).now_or_never()
    }

    /// Loses nothing if it is cancelled.
    pub async fn recv(&mut self) -> Option<Result<Message, Error>> {
        let message = self.socket.as_mut()?.next().await?;
        if let Ok(message) = &message {
            let header = FrameHeader { mask: Some([0; 4]), ..FrameHeader::default() };
            let size = header.len(message.len() as u64) + message.len();
            let is_empty = self.unaccounted.fetch_sub(size, Ordering::Relaxed) == size;
            self.has_grown |= size > BUFFER_BYTES / 2;
            // A pong may still wait to be written.
            if self.has_grown
                && is_empty
                && message.is_binary()
                && matches!(self.socket.as_mut()?.flush().now_or_never(), Some(Ok(())))
            {
                (self.socket, self.has_grown) = (Self::reader(self.socket.take()?.into_inner()), false);
            }
        }
        Some(message)
    }

    pub async fn send(&mut self, message: Message) -> Result<(), Error> {
        self.socket.as_mut().ok_or(Error::AlreadyClosed)?.send(message).await
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// No step has to wait, so it needs no runtime.
    #[test]
    fn no_message_or_pong_is_lost_to_a_new_reader_and_no_large_buffer_stays() {
        let (own, other) = tokio::io::duplex(4 << 20);
        let (mut app, mut random) = (ProbeSocket::new(own), StdRng::seed_from_u64(6));
        let mut probe = WebSocketStream::from_raw_socket(other, Role::Client, None).now_or_never().unwrap();
        for _ in 0..200 {
            let mut sent = Vec::from_iter((0..random.random_range(1..4)).map(|_| {
                let size = [0, 125, 126, 4090, 65_535, 65_536][random.random_range(0..6)];
                Message::binary(vec![random.random::<u8>(); size])
            }));
            sent.insert(random.random_range(0..sent.len()), Message::Ping("ping".into()));
            for message in &sent {
                probe.send(message.clone()).now_or_never().unwrap().unwrap();
            }
            for message in sent {
                assert_eq!(app.recv().now_or_never().unwrap().unwrap().unwrap(), message);
            }
            let answer = probe.next().now_or_never().unwrap().unwrap().unwrap();
            assert_eq!((answer, app.has_grown), (Message::Pong("ping".into()), false));
        }
    }
}
