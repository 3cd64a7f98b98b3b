//! The probe: reads runtimes, the kubelet and the API server.

mod config;
pub mod mask;

use heddle_model::{Hello, now_ms};
use heddle_uplink::{Target, Uplink};
use tokio_util::sync::CancellationToken;

pub use config::{Config, Role};
pub use heddle_kernel::Ebpf;

/// Reports to `target` until `shutdown`. It fails only at start, for a bad configuration.
pub async fn run(config: Config, target: Target, shutdown: CancellationToken) -> anyhow::Result<()> {
    config.check()?;
    let uplink = Uplink::new(Hello { machine: Some(heddle_kernel::machine()), ..hello(&config) });
    let settings = heddle_kernel::Settings { ebpf: config.ebpf };
    let _kernel = heddle_kernel::start(uplink.outbox(), settings, |arguments| mask::command(arguments, &[]))?;
    uplink.run(target, shutdown).await;
    Ok(())
}

fn hello(config: &Config) -> Hello {
    Hello {
        probe: format!("{:032x}", rand::random::<u128>()),
        version: env!("CARGO_PKG_VERSION").into(),
        cluster: config.cluster.clone(),
        node_name: config.node_name.clone().unwrap_or_default(),
        started_ms: now_ms(),
        ..Hello::default()
    }
}
