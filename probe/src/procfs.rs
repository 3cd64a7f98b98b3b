//! Reading other processes, and files as they see them. A probe in a container reaches its host this way.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use heddle_model::report::ProcessKey;

const HOST_ROOT: &str = "/proc/1/root";
/// No configuration, certificate or token is larger.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Where a path of the host may be: here, or under the root of PID 1.
pub fn on_host(path: impl AsRef<Path>) -> [PathBuf; 2] {
    [path.as_ref().to_owned(), under(Path::new(HOST_ROOT), path.as_ref())]
}

pub fn existing_on_host(path: impl AsRef<Path>) -> Option<PathBuf> {
    on_host(path).into_iter().find(|path| path.exists())
}

pub fn read_on_host(path: impl AsRef<Path>) -> Option<Vec<u8>> {
    on_host(path).iter().find_map(|path| read(path).ok())
}

/// Reads a regular file of a sane size. Anything else could block for ever.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `path` for a process whose root is `root`. The kernel would follow an absolute link out to our own root.
fn under(root: &Path, path: &Path) -> PathBuf {
    let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut left, mut inside, mut links) = (parts(path), PathBuf::new(), 0);
    while let Some(part) = left.pop() {
        if part == "/" {
            inside.clear();
        } else if part == ".." {
            inside.pop();
        } else if links < 40
            && let Ok(target) = fs::read_link(root.join(&inside).join(&part))
        {
            links += 1;
            left.extend(parts(&target));
        } else {
            inside.push(part);
        }
    }
    root.join(inside)
}

/// The variables that a process was started with, as `NAME=value`.
pub fn environment(pid: u32) -> Vec<String> {
    words(Path::new(&format!("/proc/{pid}/environ")))
}

fn words(path: &Path) -> Vec<String> {
    String::from_utf8_lossy(&read(path).unwrap_or_default()).split_terminator('\0').map(str::to_owned).collect()
}

pub fn own_hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn pids(proc: &Path) -> impl Iterator<Item = u32> + use<> {
    let folders = fs::read_dir(proc).into_iter().flatten().flatten();
    folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok())
}

pub struct Stat {
    pub session: u32,
    pub start_ticks: u64,
}

impl Stat {
    /// `None` for a process that has ended, reaped or not.
    pub fn of(pid: u32) -> Option<Self> {
        Self::read(Path::new(&format!("/proc/{pid}")))
    }

    fn read(folder: &Path) -> Option<Self> {
        let text = String::from_utf8_lossy(&fs::read(folder.join("stat")).ok()?).into_owned();
        let fields: Vec<_> = text.rsplit_once(')')?.1.split_whitespace().collect();
        let stat = Self { session: fields.get(3)?.parse().ok()?, start_ticks: fields.get(19)?.parse().ok()? };
        (fields[0] != "Z").then_some(stat)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub key: ProcessKey,
    pub name: String,
    pub arguments: Vec<String>,
    pub uid: u32,
    /// How many PID namespaces lie between ours and its own.
    pub depth: usize,
    folder: PathBuf,
}

/// The live processes under `proc` whose short name passes the test, oldest first.
pub fn find(proc: &Path, wanted: impl Fn(&str) -> bool) -> Vec<Process> {
    find_among(proc, pids(proc), wanted)
}

/// The same, looking only at `pids`.
pub fn find_among(proc: &Path, pids: impl Iterator<Item = u32>, wanted: impl Fn(&str) -> bool) -> Vec<Process> {
    let found = pids.filter_map(|pid| {
        let folder = proc.join(pid.to_string());
        let name = fs::read_to_string(folder.join("comm")).ok()?;
        wanted(name.trim_end()).then(|| Process::read(folder, pid, name.trim_end()))?
    });
    let mut found: Vec<_> = found.collect();
    found.sort_by_key(|process| process.key.start_ticks);
    found
}

impl Process {
    fn read(folder: PathBuf, pid: u32, name: &str) -> Option<Self> {
        let start_ticks = Stat::read(&folder)?.start_ticks;
        let status = fs::read_to_string(folder.join("status")).ok()?;
        let row = |label: &str| status.lines().find_map(|line| line.strip_prefix(label)).map(str::split_whitespace);
        let arguments = words(&folder.join("cmdline"));
        // One that is exiting keeps its name, but not its command line.
        arguments.first()?;
        Some(Self {
            key: ProcessKey { pid, start_ticks },
            name: name.to_owned(),
            arguments,
            uid: row("Uid:")?.next()?.parse().ok()?,
            depth: row("NSpid:").map_or(0, |pids| pids.count().saturating_sub(1)),
            folder,
        })
    }

    /// The last value given to `--name`, in either of its forms. An empty one counts as none.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let values = self.arguments.iter().enumerate().filter_map(|(at, argument)| {
            match argument.strip_prefix("--")?.strip_prefix(name)? {
                "" => self.arguments.get(at + 1).map(String::as_str),
                rest => rest.strip_prefix('='),
            }
        });
        values.rev().take(1).find(|value| !value.is_empty())
    }

    /// A file as the process sees it.
    pub fn file(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        let path = path.as_ref();
        let root = self.folder.join("root");
        read(&if path.is_absolute() { under(&root, path) } else { self.folder.join("cwd").join(path) })
    }

    pub fn executable(&self) -> io::Result<File> {
        File::open(self.folder.join("exe"))
    }

    /// Whether it is in our namespace of that kind; unknown without the right to trace it.
    pub fn shares(&self, namespace: &str) -> Option<bool> {
        let link = |folder: &Path| fs::read_link(folder.join("ns").join(namespace)).ok();
        Some(link(&self.folder)? == link(Path::new("/proc/self"))?)
    }

    /// Its hostname, which in a container need not be ours.
    pub fn hostname(&self) -> Option<String> {
        if self.shares("uts").unwrap_or(self.depth == 0) {
            return Some(own_hostname());
        }
        let namespace = File::open(self.folder.join("ns/uts")).ok()?;
        // The thread ends inside the namespace, so nothing else ever runs there.
        let visit =
            move || rustix::thread::move_into_link_name_space(namespace.as_fd(), None).ok().map(|()| own_hostname());
        std::thread::spawn(visit).join().ok()?.or_else(|| String::from_utf8(self.file("/etc/hostname").ok()?).ok())
    }
}

#[cfg(test)]
pub mod testing {
    use std::fs;
    use std::path::Path;

    /// Adds a process of root's to a made-up `/proc`, with the files that it sees.
    pub fn process(proc: &Path, pids: &[u32], command: &str, files: &[(&str, &[u8])]) {
        let name = command.split(' ').next().unwrap();
        let nested: Vec<_> = pids.iter().map(u32::to_string).collect();
        let write = |path: &str, bytes: &[u8]| {
            let path = proc.join(&nested[0]).join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        };
        write("comm", format!("{name}\n").as_bytes());
        write("cmdline", command.replace(' ', "\0").as_bytes());
        write("stat", format!("{} ({name}) S{} 77 0", pids[0], " 0".repeat(18)).as_bytes());
        write("status", format!("Uid:\t0\t0\t0\t0\nNSpid:\t{}\n", nested.join("\t")).as_bytes());
        files.iter().for_each(|(path, bytes)| write(&format!("root{path}"), bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_followed_inside_the_root() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("var")).unwrap();
        std::os::unix::fs::symlink("/run", root.path().join("var/run")).unwrap();
        std::os::unix::fs::symlink("loop", root.path().join("loop")).unwrap();
        assert_eq!(under(root.path(), Path::new("/var/run/a.sock")), root.path().join("run/a.sock"));
        assert_eq!(under(root.path(), Path::new("/../../var/../a")), root.path().join("a"));
        assert_eq!(under(root.path(), Path::new("/loop")), root.path().join("loop"));
    }

    #[test]
    fn a_flag_is_read_in_both_forms_and_the_last_wins() {
        let proc = tempfile::tempdir().unwrap();
        testing::process(proc.path(), &[5, 1], "kubelet --a 1 --a=2 --ab=3 --b 4 --c=5 --c=", &[]);
        let process = &find(proc.path(), |name| name == "kubelet")[0];
        assert_eq!((process.key, process.depth), (ProcessKey { pid: 5, start_ticks: 77 }, 1));
        assert_eq!(["a", "b", "c", "d"].map(|name| process.flag(name)), [Some("2"), Some("4"), None, None]);
    }
}
