//! Accepts connections, and drops those that stall.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Sleep, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::tls::Tls;
use super::unparsable::BadRequestStream;

const HANDSHAKE: Duration = Duration::from_secs(15);
/// For a request's head, and so for an idle connection. Longer than proxies keep theirs, so that they close first.
const HEAD: Duration = Duration::from_secs(95);
/// Holds the longest query, escaped.
const MOST_HEAD_BYTES: usize = 128 << 10;
/// For a reader that takes nothing, and so holds its reply in the app's memory.
const STALL: Duration = Duration::from_secs(60);
/// The first byte of a TLS handshake.
const CLIENT_HELLO: u8 = 0x16;
const USE_HTTPS: &str = "HTTP/1.1 400 Bad Request\r\ncontent-type: application/problem+json\r\nconnection: close\r\n\r\n\
                         {\"status\":400,\"title\":\"Bad Request\",\"detail\":\"this app serves TLS; use https://\"}";

/// `[::]` means every address: IPv4 ones too, and those alone on a kernel without IPv6.
pub(crate) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let everywhere = address.ip() == Ipv6Addr::UNSPECIFIED;
    let socket = match Socket::new(Domain::for_address(address), Type::STREAM, None) {
        Err(_) if everywhere => return listen((Ipv4Addr::UNSPECIFIED, address.port()).into()),
        socket => socket?,
    };
    if everywhere {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    // After a restart, every probe comes back within seconds.
    socket.listen(4096)?;
    TcpListener::from_std(socket.into())
}

pub(crate) async fn accept(mut listener: TcpListener, tls: Option<Arc<Tls>>, router: Router, stop: CancellationToken) {
    while let Some((stream, peer)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await {
        let _ = stream.set_nodelay(true);
        let (tls, router, stop) = (tls.clone(), router.clone(), stop.clone());
        tokio::spawn(async move {
            let Some(tls) = tls else { return serve(Impatient::new(stream), peer, router, stop).await };
            match stop.run_until_cancelled(timeout(HANDSHAKE, handshake(stream, &tls))).await {
                Some(Ok(Ok(stream))) => serve(stream, peer, router, stop).await,
                Some(Ok(Err(error))) => tracing::debug!("no TLS with {peer}: {error}"),
                _ => {}
            }
        });
    }
}

async fn handshake(mut stream: TcpStream, tls: &Tls) -> io::Result<tokio_rustls::server::TlsStream<Impatient>> {
    let mut first = [CLIENT_HELLO];
    stream.peek(&mut first).await?;
    if first != [CLIENT_HELLO] {
        stream.write_all(USE_HTTPS.as_bytes()).await?;
        stream.shutdown().await?;
        // Closing a socket with unread data resets it, and the sender could lose the answer.
        tokio::io::copy(&mut stream.take(MOST_HEAD_BYTES as u64), &mut tokio::io::sink()).await?;
        return Err(io::Error::other("it spoke plain HTTP"));
    }
    Box::pin(tls.acceptor().accept(Impatient::new(stream))).await
}

pub(crate) async fn serve<S>(stream: S, peer: SocketAddr, router: Router, stop: CancellationToken)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.clone().oneshot(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD).max_buf_size(MOST_HEAD_BYTES);
    let mut connection =
        pin!(builder.serve_connection(TokioIo::new(BadRequestStream::new(stream)), service).with_upgrades());
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

/// A stream whose writes fail once the other end has taken nothing for too long.
struct Impatient {
    stream: TcpStream,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl Impatient {
    fn new(stream: TcpStream) -> Self {
        Self { stream, stalled: None }
    }

    fn watch(&mut self, cx: &mut Context<'_>, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        ready!(self.stalled.get_or_insert_with(|| Box::pin(sleep(STALL))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Impatient {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, into)
    }
}

impl AsyncWrite for Impatient {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.watch(cx, written)
    }

    /// Lets hyper send a shared rendering without a copy for each viewer.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, parts);
        self.watch(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
