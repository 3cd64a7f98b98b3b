//! Every command and flag. `settings` derives the environment variables and the file's keys from these.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, ValueEnum};
use heddle_findings::Mute;
use heddle_history::BucketUrl;
use heddle_schema::Severity;
use heddle_server::notify::Receiver;
use heddle_server::{OtlpConfig, OtlpEndpoint, OtlpHeader, Role};
use heddle_simulate::Config as Simulated;
use heddle_uplink::{AppUrl, Token};
use ipnet::IpNet;
use tracing::Level;

use crate::Failure;
use crate::access::AccessArgs;
use crate::replicas::ReplicaArgs;
use crate::values::{
    duration, history_age, history_size, host_name, listen, mute, network, public_url, push_interval, receiver, token,
};

pub const VIEWS: [&str; 8] =
    ["processes", "containers", "images", "pods", "workloads", "services", "namespaces", "hosts"];

/// A live map of processes, containers, pods and hosts
#[derive(Parser)]
#[command(name = "heddle", version)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Command {
    /// Map this machine: the app and a probe in one process
    Run {
        #[command(flatten)]
        app: AppArgs,
        #[command(flatten)]
        token: ProbeToken,
        #[command(flatten)]
        probe: ProbeArgs,
        #[command(flatten)]
        access: AccessArgs,
    },
    /// Join the probes' reports into one map, and serve its UI and API
    App {
        #[command(flatten)]
        app: AppArgs,
        #[command(flatten)]
        token: ProbeToken,
        #[command(flatten)]
        access: AccessArgs,
        #[command(flatten)]
        replicas: ReplicaArgs,
    },
    /// Report this host, or its cluster, to an app
    Probe {
        #[command(flatten)]
        target: TargetArgs,
        #[command(flatten)]
        probe: ProbeArgs,
    },
    /// Report a made-up cluster to an app
    Simulate {
        #[command(flatten)]
        target: TargetArgs,
        #[command(flatten)]
        simulate: SimulateArgs,
    },
    #[command(flatten)]
    Map(crate::client::map::Command),
    /// Show what is wrong, with evidence and remedies
    ///
    /// Exits with 1 if a finding reaches --fail-on, and with 3 if the app cannot be asked or cannot tell yet.
    Doctor {
        #[command(flatten)]
        client: ClientArgs,
        /// Leave out what concerns only other namespaces
        #[arg(long, short, value_name = "NAME", value_delimiter = ',')]
        namespace: Vec<String>,
        /// The least severity that makes the exit code 1
        #[arg(long, value_name = "SEVERITY", default_value = "warning")]
        fail_on: FailOn,
    },
    /// Serve the map to an AI assistant as read-only Model Context Protocol tools, on standard input and output
    Mcp {
        #[command(flatten)]
        source: Source,
    },
    /// Send a test message to each receiver of --notify; exits with 1 if one does not take it
    NotifyTest {
        #[command(flatten)]
        receivers: Receivers,
        /// The address at which browsers reach the app, with any path prefix
        #[arg(long, value_name = "URL", value_parser = public_url)]
        public_url: Option<AppUrl>,
    },
    /// Say that silent probes are gone on purpose, which ends their finding; for admins
    Retire {
        /// A host's name or ID, or `watcher` for the cluster watcher
        #[arg(value_name = "HOST", required_unless_present = "all")]
        names: Vec<String>,
        /// Retire every silent probe, or with --cluster, every one of that cluster
        #[arg(long, conflicts_with = "names")]
        all: bool,
        #[command(flatten)]
        client: ClientArgs,
    },
    #[command(flatten)]
    Control(crate::client::controls::Command),
    /// Exit with 0 if the app is ready, for a container's health check
    Health {
        #[command(flatten)]
        app: AppAddress,
    },
    /// Print each setting that a command would use and where it comes from, with secrets hidden
    ///
    /// Put `config` before the command and its flags, as in `heddle config probe --config probe.toml`. Without a
    /// command, it speaks of `heddle run`.
    #[command(override_usage = "heddle config [COMMAND] [FLAGS]")]
    Config {
        #[arg(skip)]
        settings: Vec<crate::settings::Effective>,
    },
    /// Print a script that completes commands and flags in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the version
    Version {},
    /// Print the API's OpenAPI document
    #[command(hide = true)]
    Openapi {},
    /// Print the reference of commands and flags as Markdown, or write it to a folder as man pages
    #[command(hide = true)]
    Reference { folder: Option<PathBuf> },
}

impl Command {
    pub fn is_client(&self) -> bool {
        !matches!(self, Self::Run { .. } | Self::App { .. } | Self::Probe { .. } | Self::Simulate { .. })
    }
}

// Added to every command. A doc comment here would replace each command's own.
#[derive(Args)]
pub struct GlobalArgs {
    /// A TOML file of settings, keyed by the flags' names
    #[arg(long, value_name = "FILE", help_heading = "General")]
    pub config: Option<PathBuf>,
    /// How much to log
    #[arg(long, value_name = "LEVEL", default_value = "info", ignore_case = true, help_heading = "General")]
    #[arg(value_parser = PossibleValuesParser::new(["error", "warn", "info", "debug", "trace"]).try_map(|level| level.parse::<Level>()))]
    pub log_level: Level,
}

#[derive(Args)]
pub struct AppArgs {
    /// Where to serve. On any address the app needs tokens, and makes those that it is not given
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:4040", value_parser = listen)]
    pub listen: SocketAddr,
    /// Where to keep history, the audit log, logouts and generated tokens [default: ~/.local/state/heddle]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// How long to keep history
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = history_age)]
    pub history_age: Duration,
    /// The most disk that history may take
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = history_size)]
    pub history_size: u64,
    /// Keep history in this bucket too, as s3://BUCKET/PREFIX. The AWS_ variables give the server and the keys
    #[arg(long, value_name = "URL")]
    pub history_url: Option<BucketUrl>,
    /// Keep no history
    #[arg(long)]
    pub no_history: bool,
    #[command(flatten)]
    pub api_token: ApiToken,
    /// A TOML file of more tokens, and of the roles of groups and users; read again when it changes
    #[arg(long, value_name = "FILE")]
    pub access_file: Option<PathBuf>,
    /// The address at which browsers reach the app, with any path prefix
    #[arg(long, value_name = "URL", value_parser = public_url)]
    pub public_url: Option<AppUrl>,
    /// Make a probe token in this file, unless it holds one, for probes that share the file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["probe_token", "probe_token_file"])]
    pub generate_probe_token: Option<PathBuf>,
    /// What callers without a token may do
    #[arg(long, value_name = "ROLE", value_parser = PossibleValuesParser::new(["viewer"]).map(|_| Role::Viewer))]
    pub anonymous: Option<Role>,
    /// A name under which callers without a token may reach the app, beside localhost and IP addresses
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = host_name)]
    pub allow_host: Vec<String>,
    /// A name for outside addresses
    #[arg(long, value_name = "NAME=CIDR", value_delimiter = ',', value_parser = network)]
    pub network: Vec<(String, IpNet)>,
    /// Hide the findings of a kind, or only those on nodes that match a query
    #[arg(long, value_name = "KIND[:QUERY]", value_parser = mute)]
    pub mute: Vec<Mute>,
    #[command(flatten)]
    pub receivers: Receivers,
    #[command(flatten)]
    pub otlp: OtlpArgs,
    /// How long a host outside Kubernetes may be silent before it is taken to be gone on purpose
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = duration)]
    pub retire_after: Duration,
}

#[derive(Args)]
pub struct OtlpArgs {
    /// Push the metrics of edges to this OTLP/HTTP receiver, such as http://collector:4318
    #[arg(long, value_name = "URL")]
    otlp_endpoint: Option<OtlpEndpoint>,
    /// A header for each push, as NAME=VALUE or NAME=file:PATH
    #[arg(long, value_name = "HEADER", requires = "otlp_endpoint")]
    otlp_header: Vec<OtlpHeader>,
    /// How often to push
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = push_interval)]
    otlp_interval: Duration,
}

impl OtlpArgs {
    pub fn config(self) -> Option<OtlpConfig> {
        Some(OtlpConfig { endpoint: self.otlp_endpoint?, headers: self.otlp_header, interval: self.otlp_interval })
    }
}

#[derive(Args)]
pub struct Receivers {
    /// Post incidents, findings and new edges to a webhook, Slack or Alertmanager: a URL or file:PATH, and then any of
    /// name=, format=, severity=, edges= and query=
    #[arg(long, value_name = "RECEIVER", value_parser = receiver)]
    notify: Vec<Receiver>,
}

impl Receivers {
    pub fn list(self) -> Result<Vec<Receiver>, Failure> {
        Receiver::numbered(self.notify).map_err(Failure::Usage)
    }
}

#[derive(Args)]
pub struct ProbeToken {
    /// The token that lets a probe report
    #[arg(long, value_name = "TOKEN", value_parser = token, conflicts_with = "probe_token_file")]
    probe_token: Option<Token>,
    /// A file that holds the probe token
    #[arg(long, value_name = "FILE")]
    probe_token_file: Option<PathBuf>,
}

impl ProbeToken {
    pub fn token(self) -> Option<Token> {
        self.probe_token.or(self.probe_token_file.map(Token::File))
    }
}

#[derive(Args)]
pub struct ApiToken {
    /// The token that lets a person or a program read the map
    #[arg(long, value_name = "TOKEN", value_parser = token, conflicts_with = "api_token_file")]
    api_token: Option<Token>,
    /// A file that holds the API token
    #[arg(long, value_name = "FILE")]
    api_token_file: Option<PathBuf>,
}

impl ApiToken {
    pub fn token(self) -> Option<Token> {
        self.api_token.or(self.api_token_file.map(Token::File))
    }

    pub fn read(self) -> anyhow::Result<Option<String>> {
        read_token(self.token().as_ref(), "--api-token-file")
    }
}

/// A token given as a value was checked with its flag, so only a file can fail.
pub fn read_token(token: Option<&Token>, flag: &'static str) -> anyhow::Result<Option<String>> {
    token.map(Token::read).transpose().map_err(|error| error.context(flag))
}

#[derive(Args)]
pub struct AppAddress {
    /// The app: a host, host:port, or an http(s) URL with any path prefix
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:4040")]
    app: AppUrl,
    /// The CA that issued the app's certificate [default: the system's]
    #[arg(long, value_name = "FILE")]
    app_ca: Option<PathBuf>,
}

impl AppAddress {
    pub fn resolve(self) -> Result<AppUrl, Failure> {
        let (has_ca, app) = (self.app_ca.is_some(), self.app.trusting(self.app_ca));
        if has_ca && app.route("").scheme() != "https" {
            return Err(Failure::Usage(anyhow::anyhow!("--app-ca needs an --app that starts with https://")));
        }
        has_ca.then(|| app.tls()).transpose().map_err(|error| Failure::Usage(error.context("--app-ca")))?;
        Ok(app)
    }
}

#[derive(Args)]
pub struct TargetArgs {
    #[command(flatten)]
    pub app: AppAddress,
    #[command(flatten)]
    pub token: ProbeToken,
    /// Wait for a missing --probe-token-file to appear
    #[arg(long)]
    pub wait_for_token: bool,
}

#[derive(Args)]
pub struct ProbeArgs {
    /// What to report: this host, the API server's objects, or both
    #[arg(long, default_value = "node", value_parser = ["node", "cluster", "all"])]
    pub role: String,
    /// The cluster's name. Clusters that share an app never mix, even under one name
    #[arg(long, value_name = "NAME", default_value = "default")]
    pub cluster: String,
    /// The Kubernetes Node that this host is meant to be
    #[arg(long, value_name = "NAME")]
    pub node_name: Option<String>,
    /// Docker's address, as unix://PATH or tcp://HOST:PORT [default: found unaided]
    #[arg(long, value_name = "URL")]
    pub docker_host: Option<String>,
    /// The socket of containerd, CRI-O or another CRI runtime [default: found unaided]
    #[arg(long, value_name = "PATH")]
    pub cri_socket: Option<PathBuf>,
    /// Whether to capture connections with eBPF
    #[arg(long, value_name = "MODE", default_value = "auto")]
    pub ebpf: Ebpf,
    /// How much of requests to report: their figures for each route or query, only their totals, or nothing
    #[arg(long, value_name = "MODE", default_value = "routes")]
    pub requests: Requests,
    /// How to reach the API server [default: the pod's account, or for role cluster, the usual kubeconfig]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubelet's address [default: found unaided]
    #[arg(long, value_name = "URL")]
    pub kubelet_url: Option<String>,
    /// A bearer token for the kubelet, read again as it rotates [default: the pod's]
    #[arg(long, value_name = "FILE")]
    pub kubelet_token_file: Option<PathBuf>,
    /// The cluster's CA, or the kubelet's own certificate
    #[arg(long, value_name = "FILE")]
    pub kubelet_ca: Option<PathBuf>,
    /// Do not verify the kubelet's certificate
    #[arg(long)]
    pub kubelet_insecure_tls: bool,
    /// Never ask the kubelet for its pods
    #[arg(long)]
    pub no_kubelet: bool,
    /// An environment variable of containers whose value may be reported
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub allow_env: Vec<String>,
    /// Let operators read the logs of this host's containers
    #[arg(long)]
    pub allow_logs: bool,
    /// Let operators open terminals in this host's containers
    #[arg(long)]
    pub allow_exec: bool,
    /// Let operators start and stop Docker containers, delete pods, and scale and restart workloads
    #[arg(long)]
    pub allow_lifecycle: bool,
    /// Let operators read Kubernetes objects as YAML, with secrets hidden
    #[arg(long)]
    pub allow_yaml: bool,
}

#[derive(Args)]
pub struct SimulateArgs {
    /// How many hosts
    #[arg(long, value_name = "N", default_value_t = Simulated::default().hosts)]
    pub hosts: u32,
    /// Equal seeds give equal clusters
    #[arg(long, value_name = "N", default_value_t = Simulated::default().seed)]
    pub seed: u64,
    /// The cluster's name
    #[arg(long, value_name = "NAME", default_value_t = Simulated::default().cluster)]
    pub cluster: String,
    /// How many pods there are for each host
    #[arg(long, value_name = "N", default_value_t = Simulated::default().pods_per_host)]
    pub pods_per_host: u32,
    /// How many of the pods are replaced each minute; 0 freezes the structure
    #[arg(long, value_name = "PERCENT", default_value_t = Simulated::default().churn)]
    pub churn: f64,
    /// Leave out the crashing pod and the failing connections
    #[arg(long)]
    pub no_faults: bool,
}

// Whom a client asks.
#[derive(Args)]
pub struct Source {
    #[command(flatten)]
    pub app: AppAddress,
    #[command(flatten)]
    pub api_token: ApiToken,
    /// Ask about this cluster alone; a sharded app needs it
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
}

#[derive(Args)]
pub struct ClientArgs {
    #[command(flatten)]
    pub source: Source,
    /// Text for people, or the API's reply
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    pub output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Ebpf {
    Auto,
    On,
    Off,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Requests {
    Routes,
    Totals,
    Off,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Output {
    Table,
    Json,
    Yaml,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FailOn {
    Info,
    Warning,
    Error,
    Never,
}

impl FailOn {
    pub fn is_reached_by(self, severity: Severity) -> bool {
        match self {
            Self::Info => true,
            Self::Warning => severity >= Severity::Warning,
            Self::Error => severity >= Severity::Error,
            Self::Never => false,
        }
    }
}
