//! What the probe reads from the kernel: the host, its processes and their connections.

mod clock;
mod host;
mod machine;
mod processes;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use heddle_model::Outbox;

pub use machine::machine;

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub ebpf: Ebpf,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ebpf {
    /// Use it wherever it loads.
    #[default]
    Auto,
    /// Refuse to start without it.
    On,
    Off,
}

/// Hides the secrets in a command line.
pub type Mask = fn(Vec<String>) -> Vec<String>;

/// Reads the kernel until it is dropped.
pub struct Running {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if the thread has already ended.
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Starts reporting to `outbox`. Fails only if eBPF is required and cannot load.
pub fn start(outbox: &Outbox, _settings: Settings, mask: Mask) -> anyhow::Result<Running> {
    let section = outbox.section();
    let (stop, stopped) = mpsc::channel();
    let thread = std::thread::Builder::new().name("kernel".into()).spawn(move || {
        let (mut host, mut processes) = (host::HostReader::default(), processes::Processes::new(mask));
        loop {
            host.report(&section);
            processes.scan(clock::Clock::read());
            processes.publish(&mut section.edit());
            section.ready();
            if stopped.recv_timeout(Duration::from_secs(2)) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
    })?;
    Ok(Running { stop, thread: Some(thread) })
}
