//! The host and what it uses.

use std::fs;

use heddle_model::report::{Host, Usage};
use heddle_model::{Key, Section};

#[derive(Default)]
pub struct HostReader {
    /// Busy and total clock ticks at the last reading.
    ticks: Option<(u64, u64)>,
}

impl HostReader {
    pub fn report(&mut self, section: &Section) {
        let (stat, memory) = (fs::read_to_string("/proc/stat"), fs::read_to_string("/proc/meminfo"));
        let (stat, memory) = (stat.unwrap_or_default(), memory.unwrap_or_default());
        let bytes = |name| field(&memory, name).and_then(|kib| kib.trim_end_matches("kB").trim().parse::<u64>().ok());
        let [total, available] = ["MemTotal:", "MemAvailable:"].map(|name| bytes(name).unwrap_or(0) << 10);
        let release = ["etc/os-release", "usr/lib/os-release"].into_iter().find_map(host_file).unwrap_or_default();
        let uname = rustix::system::uname();
        let host = Host {
            hostname: hostname().unwrap_or_else(|| uname.nodename().to_string_lossy().into_owned()),
            os: field(&release, "PRETTY_NAME=").unwrap_or("Linux").trim_matches('"').to_owned(),
            kernel: uname.release().to_string_lossy().into_owned(),
            architecture: uname.machine().to_string_lossy().into_owned(),
            cpus: stat.lines().skip(1).take_while(|row| row.starts_with("cpu")).count() as u32,
            memory_bytes: total,
        };

        let (busy, all) = cpu_ticks(&stat);
        let cpu = self.ticks.replace((busy, all)).map_or(0, |(was_busy, was_all)| {
            busy.saturating_sub(was_busy) * 1000 * u64::from(host.cpus) / all.saturating_sub(was_all).max(1)
        });
        let mut editor = section.edit();
        editor.put(host);
        editor.usage(&Key::Host, Usage { cpu: cpu as u32, memory_bytes: total.saturating_sub(available) });
    }
}

/// A file of the host, even if the probe runs in a container. Only root may look through PID 1.
pub fn host_file(path: &str) -> Option<String> {
    let root = if fs::metadata("/proc/1/root/").is_ok() { "/proc/1/root" } else { "" };
    Some(fs::read_to_string(format!("{root}/{path}")).ok()?.trim().to_owned()).filter(|text| !text.is_empty())
}

/// PID 1's hostname, where the probe's container has one of its own.
fn hostname() -> Option<String> {
    use std::os::fd::AsFd;
    if fs::read_link("/proc/1/ns/uts").ok()? == fs::read_link("/proc/self/ns/uts").ok()? {
        return None;
    }
    let read = || {
        rustix::thread::move_into_link_name_space(fs::File::open("/proc/1/ns/uts").ok()?.as_fd(), None).ok()?;
        Some(rustix::system::uname().nodename().to_string_lossy().into_owned())
    };
    std::thread::spawn(read).join().ok()?
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|row| row.strip_prefix(name))
}

fn cpu_ticks(stat: &str) -> (u64, u64) {
    // The columns after the eighth repeat time that the first two hold.
    let columns = field(stat, "cpu ").unwrap_or_default().split_whitespace().take(8);
    let ticks: Vec<u64> = columns.filter_map(|column| column.parse().ok()).collect();
    let sum = |from, count| ticks.iter().copied().skip(from).take(count).fold(0, u64::saturating_add);
    let (all, idle) = (sum(0, 8), sum(3, 2));
    (all - idle, all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_and_guest_time_are_not_counted_as_busy() {
        assert_eq!(cpu_ticks("cpu  10 1 5 100 20 0 2 0 7 0\ncpu0 1"), (18, 138));
        assert_eq!(cpu_ticks(""), (0, 0));
    }

    #[test]
    fn fuzz_processor_times() {
        heddle_fuzz::text(&["cpu  10 1 5 100 20 0 2 0 7 0\ncpu0 1"], 5000, |text| {
            let (busy, all) = cpu_ticks(text);
            assert!(busy <= all);
        });
    }
}
