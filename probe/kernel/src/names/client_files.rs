//! A file as a container or a unit sees it.

use std::fs::File;
use std::io::Read;

use heddle_model::cgroup::Placement;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

use crate::processes::Processes;

const MAX_BYTES: u64 = 256 << 10;

/// Empty if it cannot be read, and absent if no process is known to run there.
pub fn read(path: &str, placement: &Placement, processes: &Processes) -> Option<String> {
    // The client itself may be gone already.
    let neighbours = processes.iter().map(|live| &live.record).filter(|it| *it.placement == *placement);
    let oldest = neighbours.min_by_key(|it| it.key.start_ticks)?;
    Some(read_in_root(path, oldest.key.pid).unwrap_or_default())
}

/// A container chooses what the path leads to, so it may neither leave the container's root nor make us wait.
fn read_in_root(path: &str, pid: u32) -> Option<String> {
    let root = File::open(format!("/proc/{pid}/root")).ok()?;
    let open = |flags| openat2(&root, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::IN_ROOT);
    File::from(open(OFlags::PATH).ok()?).metadata().ok().filter(|it| it.is_file())?;
    let mut bytes = Vec::new();
    File::from(open(OFlags::RDONLY | OFlags::NONBLOCK).ok()?).take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
