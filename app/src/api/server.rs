//! Starts and stops the app.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::serve::ListenerExt;
use ipnet::IpNet;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::access::Access;
use super::assets::Asset;
use super::audit::Audit;
use super::principal::Role;
use super::{Shared, tokens};
use crate::engine;
use crate::findings::Mute;

/// How long open requests may go on after the order to stop.
const GRACE: Duration = Duration::from_secs(3);

pub struct Config {
    pub listen: SocketAddr,
    /// Keeps generated tokens across restarts.
    pub data_dir: Option<PathBuf>,
    pub probe_token: Option<String>,
    /// Where to keep a generated probe token for probes to read.
    pub shared_probe_token: Option<PathBuf>,
    pub api_token: Option<String>,
    /// What a caller without a token may do.
    pub anonymous: Option<Role>,
    /// Names under which such a caller may reach the app.
    pub allowed_hosts: Vec<String>,
    /// Names for outside addresses.
    pub networks: Vec<(String, IpNet)>,
    pub mutes: Vec<Mute>,
    /// The UI's files, by their path without its first slash.
    pub assets: fn(&str) -> Option<Asset>,
}

/// An app that holds its port and has settled its tokens.
pub struct App {
    config: Config,
    listener: TcpListener,
    login_link: Option<String>,
}

impl App {
    pub async fn bind(mut config: Config) -> Result<Self> {
        let listener = listen(config.listen)
            .with_context(|| format!("cannot listen on {} (choose another address with --listen)", config.listen))?;
        config.listen = listener.local_addr()?;
        let generated = tokens::settle(&mut config)?;
        let login_link = generated.map(|token| format!("http://{}/#token={token}", reachable(config.listen)));
        Ok(Self { config, listener, login_link })
    }

    /// Where this machine reaches the app.
    pub fn address(&self) -> SocketAddr {
        reachable(self.config.listen)
    }

    pub fn probe_token(&self) -> Option<&str> {
        self.config.probe_token.as_deref()
    }

    /// Only for an API token that the app made itself.
    pub fn login_link(&self) -> Option<&str> {
        self.login_link.as_deref()
    }

    pub async fn serve(self, shutdown: CancellationToken) -> Result<()> {
        let Self { config, listener, .. } = self;
        let access = Access::new(&config);
        let audit = Audit::open(config.data_dir.as_deref())?;
        let (events, mut snapshots) =
            engine::spawn(engine::Settings { networks: config.networks, mutes: config.mutes });
        let shared = Arc::new(Shared::new(access, audit, config.assets, events, snapshots.clone(), shutdown.clone()));
        let service = super::router(shared).into_make_service_with_connect_info::<SocketAddr>();
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving = axum::serve(listener, service).with_graceful_shutdown(shutdown.clone().cancelled_owned());
        let serving = tokio::spawn(serving.into_future());
        tracing::info!("listening on http://{}", config.listen);

        // The engine outlives every request, watch and probe connection, as each holds a sender to it.
        let mut engine_ended = std::pin::pin!(async { while snapshots.changed().await.is_ok() {} });
        tokio::select! {
            biased;
            () = shutdown.cancelled() => {}
            () = &mut engine_ended => {
                shutdown.cancel();
                bail!("the graph engine failed, so the map would no longer be true");
            }
        }
        if timeout(GRACE, engine_ended).await.is_err() {
            tracing::info!("cutting off the connections that are still open");
        }
        serving.abort();
        Ok(())
    }
}

/// `[::]` means every address: IPv4 ones too, and those alone on a kernel without IPv6.
fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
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

fn reachable(listen: SocketAddr) -> SocketAddr {
    if listen.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, listen.port()).into() } else { listen }
}

impl Config {
    pub(super) fn on_loopback(&self) -> bool {
        self.listen.ip().to_canonical().is_loopback()
    }

    #[cfg(test)]
    pub(super) fn example(listen: &str) -> Self {
        Self {
            listen: listen.parse().unwrap(),
            data_dir: None,
            probe_token: None,
            shared_probe_token: None,
            api_token: None,
            anonymous: None,
            allowed_hosts: Vec::new(),
            networks: Vec::new(),
            mutes: Vec::new(),
            assets: |_| None,
        }
    }
}
