//! Starts and stops the app.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use heddle_engine as engine;
use heddle_findings::{Doctor, Mailbox};
use heddle_history::{self as history, Bucket, Mirror, Store};
use heddle_uplink::{AppUrl, Token};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::audit::Audit;
use super::connection::{self, listen};
use super::controls::switchboard::Switchboard;
use super::metrics::Metrics;
use super::offers::Offers;
use super::past::Past;
use super::tls::Tls;
use super::{Config, Shared, data_dir, peers, tokens};
use crate::auth::Access;
use crate::auth::oidc::Provider;
use crate::notify::{self, Notifier};
use crate::replica::{self, Replica, SharedLedger};
use crate::roster_file;

/// How long open requests may go on after the order to stop.
const GRACE: Duration = Duration::from_secs(3);
const RELOAD_EVERY: Duration = Duration::from_secs(1);

/// An app that holds its port and has settled its tokens.
pub struct App {
    config: Config,
    listener: TcpListener,
    /// Plain and on loopback, for a probe inside this process, which the certificate may not suit.
    inner: Option<TcpListener>,
    login_link: Option<String>,
    /// Keeps other apps out of the data folder.
    folder_lock: Option<std::fs::File>,
    offers: Offers,
    access: Access,
    oidc: Option<Provider>,
    tls: Option<Arc<Tls>>,
    history: Option<Arc<Store>>,
    mirror: Option<Mirror>,
    replica: Option<Arc<Replica>>,
}

impl App {
    pub async fn bind(mut config: Config) -> Result<Self> {
        let has_people = config.oidc.is_some() || config.proxy.user_header.is_some();
        ensure!(!has_people || config.access_file.is_some(), "people who log in get their roles from --access-file");
        let tls = config.tls.clone().map(Tls::new).transpose()?.map(Arc::new);
        let listener = listen(config.listen)
            .with_context(|| format!("cannot listen on {} (choose another address with --listen)", config.listen))?;
        config.listen = listener.local_addr()?;
        // At once, or a probe that comes back while history opens would be refused for want of a token.
        let offers = Offers::new(&config);
        let folder_lock = data_dir::claim(&mut config).await?;
        // Before the tokens, so that none is written to a folder that is refused.
        let (history, mirror) = open_history(&config).await?;
        let generated = tokens::settle(&mut config)?;
        let login_link = generated.as_ref().map(|token| format!("{}/#token={token}", browser_url(&config)));
        let mut access = Access::new(&config, &tokens::session_key(&config)?)?;
        offers.admit(&config, &mut access)?;
        if generated.is_some() {
            access.name_cookie_by(config.listen.port());
        }
        let oidc = config.oidc.take().map(|oidc| Provider::new(oidc, config.public_url.clone())).transpose()?;
        let replica = match &config.replica {
            Some(replica) => Some(Replica::connect(replica).await?),
            None => None,
        };
        Ok(Self {
            config,
            listener,
            inner: None,
            login_link,
            folder_lock,
            offers,
            access,
            oidc,
            tls,
            history,
            mirror,
            replica,
        })
    }

    /// Where a probe inside this process reaches the app, without TLS.
    pub fn inner_address(&mut self) -> Result<SocketAddr> {
        if self.tls.is_none() {
            return Ok(reachable(self.config.listen));
        }
        Ok(self.inner.insert(listen((Ipv4Addr::LOCALHOST, 0).into())?).local_addr()?)
    }

    pub fn probe_token(&self) -> Option<Token> {
        self.config.probe_token.clone()
    }

    /// Only for an API token that the app made itself.
    pub fn login_link(&self) -> Option<&str> {
        self.login_link.as_deref()
    }

    pub async fn serve(self, shutdown: CancellationToken) -> Result<()> {
        let Self {
            config,
            listener,
            inner,
            folder_lock: _folder_lock,
            offers,
            access,
            oidc,
            tls,
            history,
            mirror,
            replica,
            ..
        } = self;
        let url = format!("{}://{}", config.scheme(), config.listen);
        let audit = Audit::open(config.data_dir.as_deref())?;
        let mut ledger = match (&replica, &config.data_dir) {
            (Some(replica), _) => notify::Store::Shared(SharedLedger::new(replica.clone()).into()),
            (None, Some(folder)) => notify::Store::in_folder(folder),
            (None, None) => notify::Store::Nowhere,
        };
        ledger.check().await?;
        let notifier = Notifier {
            url: browser_url(&config),
            receivers: config.receivers,
            mutes: config.mutes.clone(),
            keeps_history: history.is_some(),
            mailbox: Mailbox::default(),
        };
        // Replicas keep their roster in NATS.
        let roster_dir = config.data_dir.filter(|_| replica.is_none());
        let known_probes = roster_dir.as_deref().map(|dir| roster_file::recall(dir, history.as_deref())).transpose()?;
        let troubles = history.clone().map(|store| Box::new(move || store.troubles()) as _);
        let (events, mut snapshots) = engine::spawn(engine::Settings {
            networks: config.networks,
            examiner: Some(Box::new(Doctor::new(config.mutes, troubles, notifier.mailbox.clone()))),
            known_probes: known_probes.unwrap_or_default(),
            retire_after: Some(config.retire_after),
        });
        let roster_keeper =
            roster_dir.map(|dir| tokio::spawn(roster_file::keep(dir, snapshots.clone(), shutdown.clone())));
        let served = replica.as_ref().map_or(snapshots.clone(), |it| it.follow(events.clone(), snapshots.clone()));
        let notifying = tokio::spawn(notifier.run(ledger, served.clone(), shutdown.clone()));
        let mirroring = mirror.map(Mirror::spawn).transpose()?;
        let _upkeep = history.clone().map(history::spawn_upkeep).transpose()?;
        let alone = history.clone().filter(|_| replica.is_none());
        let recorder = alone.map(|store| history::spawn_recorder(store, snapshots.clone())).transpose()?;
        let history_writer = (replica.clone().zip(history.clone())).map(|(replica, store)| {
            tokio::spawn(replica::keep_history(replica, store, served.clone(), shutdown.clone()))
        });
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let shared = Arc::new(Shared {
            access,
            audit,
            oidc,
            streams: Default::default(),
            restrictions: Default::default(),
            tickets: Default::default(),
            switchboard: Switchboard::new(replica.clone()),
            assets: config.assets,
            events,
            snapshots: served,
            past: Past::new(history),
            replica: replica.clone(),
            shutdown: shutdown.clone(),
            feeds: super::watch::Feeds::new(cores),
            refusals: Default::default(),
            metrics: Metrics::new(replica.as_deref()),
            request_metrics: Arc::default(),
            readers: Arc::new(Semaphore::new((2 * cores).max(4))),
            decoders: Semaphore::new(cores),
            cluster_decoders: Semaphore::new(cores),
            admissions: Default::default(),
        });
        tokio::spawn(shutdown.clone().run_until_cancelled_owned(offers.keep()));
        if let Some(otlp) = config.otlp {
            let failures = shared.metrics.otlp_failures.clone();
            let pushing = super::otlp::keep_pushing(otlp, shared.snapshots.clone(), replica.clone(), failures);
            tokio::spawn(shutdown.clone().run_until_cancelled_owned(pushing));
        }
        tokio::spawn(keep_reloading(shared.clone(), tls.clone()));
        let router = super::router(shared.clone());
        replica.iter().for_each(|replica| peers::serve(&shared, replica, router.clone()));
        drop(shared);
        if let Some(inner) = inner {
            tokio::spawn(connection::accept(inner, None, router.clone(), shutdown.clone()));
        }
        tokio::spawn(connection::accept(listener, tls, router, shutdown.clone()));
        tracing::info!("listening on {url}");

        // The engine outlives every request, watch and probe connection, as each holds a sender to it.
        let mut engine_ended = std::pin::pin!(engine::ended(&mut snapshots));
        tokio::select! {
            biased;
            () = shutdown.cancelled() => {}
            ended = &mut engine_ended => {
                shutdown.cancel();
                ended?;
                bail!("the graph engine failed, so the map would no longer be true");
            }
        }
        for task in [history_writer, roster_keeper, Some(notifying)].into_iter().flatten() {
            task.await?;
        }
        replica.iter().for_each(|replica| replica.stop.cancel());
        if timeout(GRACE, engine_ended).await.is_err() {
            tracing::info!("cutting off the connections that are still open");
        }
        if let Some(recorder) = recorder {
            tokio::task::spawn_blocking(|| recorder.stop()).await?;
        }
        if let Some(mirroring) = mirroring {
            mirroring.stop().await;
        }
        Ok(())
    }
}

async fn open_history(config: &Config) -> Result<(Option<Arc<Store>>, Option<Mirror>)> {
    let Some(kept) = config.history else { return Ok((None, None)) };
    match (config.data_dir.as_deref(), &config.history_url) {
        (None, None) => Ok((None, None)),
        (None, Some(_)) => bail!("--history-url needs --data-dir, where history waits for the bucket and is read from"),
        (Some(_), None) if config.replica.is_some() => {
            bail!("replicas share their history through a bucket; give --history-url, or --no-history")
        }
        (Some(folder), None) => Ok((Some(Arc::new(Store::open(folder, kept)?)), None)),
        (Some(folder), Some(url)) => {
            let shard = config.replica.as_ref().map(|replica| replica.shard.clone()).unwrap_or_default();
            let mirror = Mirror::open(folder, Bucket::open(url, &shard.name).await?, kept)?;
            Ok((Some(mirror.store()), Some(mirror)))
        }
    }
}

/// Reads the certificate and the tokens again and again. Mounted Secrets change in ways that file events miss.
async fn keep_reloading(api: super::Api, tls: Option<Arc<Tls>>) {
    let mut faults = [None, None];
    while api.shutdown.run_until_cancelled(tokio::time::sleep(RELOAD_EVERY)).await.is_some() {
        let (api, tls) = (api.clone(), tls.clone());
        let reload = move || [api.access.reload(), tls.map_or(Ok(false), |tls| tls.reload())];
        let Ok(results) = tokio::task::spawn_blocking(reload).await else { return };
        for ((what, result), last) in ["tokens and roles", "certificate"].into_iter().zip(results).zip(&mut faults) {
            let fault = result.as_ref().err().map(|error| format!("{error:#}"));
            match &fault {
                Some(cause) if fault != *last => tracing::error!("keeping the last good {what}: {cause}"),
                None if result.is_ok_and(|changed| changed) => tracing::info!("reloaded the {what}"),
                _ => {}
            }
            *last = fault;
        }
    }
}

fn browser_url(config: &Config) -> String {
    let own = format!("{}://{}", config.scheme(), reachable(config.listen));
    config.public_url.as_ref().map_or(own, AppUrl::to_string)
}

fn reachable(listen: SocketAddr) -> SocketAddr {
    if listen.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, listen.port()).into() } else { listen }
}
