//! The host's processes, from `/proc`.

use std::fs;
use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use heddle_model::Key;
use heddle_model::outbox::Editor;
use heddle_model::report::{Process, ProcessKey, Source, Usage};

use crate::clock::{Clock, tick_ns};
use crate::proc::{self, Folder, Stat};
use crate::system::run_time;
use crate::{Mask, programs};

const MAX_PROCESSES: usize = 32_768;
/// Longer command lines are cut, after masking.
const MAX_COMMAND_BYTES: usize = 4096;
/// A runtime moves a new process between cgroups and namespaces, so it is read in full at every scan.
const YOUNG_MS: i64 = 6_000;
/// A process that does not reach this age is not reported, and its traffic goes to its program.
const SHOWN_AFTER_MS: i64 = 200;
/// Processes that come of age this close together are shown together.
const LEAST_WAIT_MS: i64 = 25;
/// An older process is read in full at one scan in this many. Its title is read whenever it has run.
const REREAD_EVERY: u32 = 16;

pub struct Processes {
    mask: Mask,
    live: HashMap<u32, Live>,
    /// Changes that the report does not have yet.
    changed: Vec<u32>,
    exited: Vec<ProcessKey>,
    /// Processes that are too young to show.
    newborn: HashSet<u32>,
    /// Processes that this step has found to be gone.
    absent: HashSet<ProcessKey>,
    /// How long each process, shown or not, had run by the last scan.
    run_times: HashMap<u32, Duration>,
    /// The newest PID at the last look for new processes.
    last_pid: String,
    scans: u32,
    source: Source,
}

pub struct Live {
    pub record: Process,
    /// The inode of its network namespace, if we may see it.
    pub network: Option<u32>,
    cpu_ticks: u64,
    measured_ms: i64,
    usage: Usage,
    seen_in_scan: u32,
    shown: bool,
    /// Of its command line before masking, which costs more than reading it.
    command_hash: u64,
    mask: Mask,
}

impl Processes {
    pub fn new(mask: Mask) -> Self {
        let source = Source::ok("processes", "/proc");
        let (live, changed, exited, newborn, absent, run_times, last_pid) = Default::default();
        Self { mask, live, changed, exited, newborn, absent, run_times, last_pid, scans: 0, source }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Live> {
        self.live.values()
    }

    pub fn get(&self, key: ProcessKey) -> Option<&Live> {
        self.live.get(&key.pid).filter(|live| live.record.key == key)
    }

    /// Whether the report has this process, or gets it with the next edit.
    pub fn is_shown(&self, key: ProcessKey) -> bool {
        self.live.get(&key.pid).is_some_and(|live| live.shown && live.record.key == key)
    }

    /// How long it is until a process is old enough to show.
    pub fn next_shown_in(&self, clock: Clock) -> Option<Duration> {
        let births = self.newborn.iter().filter_map(|pid| self.live.get(pid)).map(|live| live.record.started_ms);
        let wait_ms = births.min()? + SHOWN_AFTER_MS - clock.now_ms;
        Some(Duration::from_millis(wait_ms.clamp(LEAST_WAIT_MS, SHOWN_AFTER_MS) as u64))
    }

    /// The process, unless it is known to have exited.
    pub fn confirm(&mut self, key: ProcessKey, clock: Clock) -> Option<&Process> {
        let is_known = |it: &Self| it.live.get(&key.pid).is_some_and(|live| live.record.key == key);
        if !is_known(self) && self.absent.insert(key) {
            self.refresh(key.pid, clock);
        }
        self.live.get(&key.pid).map(|live| &live.record).filter(|process| process.key == key)
    }

    /// Reads the processes that are new or young, and says whether there were any.
    pub fn scan_new(&mut self, clock: Clock) -> bool {
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let last_pid = load.split_whitespace().next_back().unwrap_or_default().to_owned();
        let is_young = |live: &Live| clock.now_ms - live.record.started_ms < YOUNG_MS;
        let mut wanted: Vec<_> = self.iter().filter(|live| is_young(live)).map(|live| live.record.key.pid).collect();
        if std::mem::replace(&mut self.last_pid, last_pid) != self.last_pid {
            wanted.extend(
                proc::pids(proc::ROOT.as_ref()).into_iter().flatten().filter(|pid| !self.live.contains_key(pid)),
            );
        }
        wanted.into_iter().filter(|pid| self.refresh(*pid, clock).is_some()).count() > 0
    }

    /// Looks again at the processes that have come of age, and gives all that have exited since the last edit.
    pub fn settle(&mut self, clock: Clock) -> HashSet<ProcessKey> {
        self.absent = HashSet::default();
        for pid in std::mem::take(&mut self.newborn) {
            let too_young = |live: &Live| clock.now_ms.abs_diff(live.record.started_ms) < SHOWN_AFTER_MS as u64;
            if self.live.get(&pid).is_some_and(|live| !live.shown && too_young(live)) {
                self.newborn.insert(pid);
            } else {
                self.refresh(pid, clock);
            }
        }
        self.exited.iter().copied().collect()
    }

    pub fn scan(&mut self, clock: Clock) {
        self.scans = self.scans.wrapping_add(1);
        let listing = match proc::pids(proc::ROOT.as_ref()) {
            Ok(listing) => listing,
            Err(error) => {
                self.source = Source::degraded("processes", format!("cannot list /proc: {error}"), "Mount /proc.");
                return;
            }
        };
        let room = HashMap::with_capacity_and_hasher(self.run_times.len(), Default::default());
        let before = std::mem::replace(&mut self.run_times, room);
        for pid in listing {
            let ran = run_time(pid);
            self.run_times.extend(ran.filter(|_| self.run_times.len() < 2 * MAX_PROCESSES).map(|ran| (pid, ran)));
            if ran.is_none() || before.get(&pid) != ran.as_ref() || !self.pass_over(pid, clock) {
                self.refresh(pid, clock);
            }
        }
        let gone = self.live.extract_if(|_, process| process.seen_in_scan != self.scans);
        self.exited.extend(gone.map(|(_, process)| process.record.key));
        self.source = if self.live.len() >= MAX_PROCESSES {
            let cause = format!("the host runs more than {MAX_PROCESSES} processes, and the rest are not shown");
            Source::degraded("processes", cause, "Look for a program that starts processes without end.")
        } else if !self.live.contains_key(&1) {
            let cause = "/proc hides the processes of other users";
            Source::degraded("processes", cause, "Run the probe as root, or give it CAP_SYS_PTRACE.")
        } else {
            Source::ok("processes", "/proc")
        };
    }

    /// Counts a process that has not run since the last scan as seen, unless others may have changed it.
    fn pass_over(&mut self, pid: u32, clock: Clock) -> bool {
        let parent = self.live.get(&pid).map_or(0, |live| live.record.parent_pid);
        if self.is_its_turn(pid) || parent != 0 && !self.live.contains_key(&parent) {
            return false;
        }
        let Some(live) = self.live.get_mut(&pid) else { return true };
        let settled = live.usage.cpu == 0 && clock.now_ms - live.record.started_ms >= YOUNG_MS;
        if settled {
            (live.seen_in_scan, live.measured_ms) = (self.scans, clock.now_ms);
        }
        settled
    }

    fn is_its_turn(&self, pid: u32) -> bool {
        pid % REREAD_EVERY == self.scans % REREAD_EVERY
    }

    /// Reads one process now. Gives nothing for one that has exited or is a kernel thread.
    fn refresh(&mut self, pid: u32, clock: Clock) -> Option<&Live> {
        let folder = Folder::of(pid);
        let stat = folder.stat();
        let same = |known: &Live| stat.as_ref().is_some_and(|stat| stat.start_ticks == known.record.key.start_ticks);
        if self.live.get(&pid).is_some_and(|known| !same(known)) {
            self.exited.extend(self.live.remove(&pid).map(|process| process.record.key));
        }
        let stat = stat?;
        if !self.live.contains_key(&pid) && self.live.len() >= MAX_PROCESSES {
            return None;
        }
        let its_turn = self.is_its_turn(pid);
        let process = self.live.entry(pid).or_insert_with(|| {
            let key = ProcessKey { pid, start_ticks: stat.start_ticks };
            let record = Process { key, started_ms: clock.wall_ms_of_ticks(key.start_ticks), ..Process::default() };
            let (cpu_ticks, measured_ms) = (stat.cpu_ticks, clock.now_ms);
            let usage = Usage::default();
            Live {
                record,
                network: None,
                cpu_ticks,
                measured_ms,
                usage,
                seen_in_scan: 0,
                shown: false,
                command_hash: 0,
                mask: self.mask,
            }
        });
        process.seen_in_scan = self.scans;
        let mut changed = process.measure(&stat, clock.now_ms);
        let (renamed, age_ms) = (process.record.comm() != stat.comm, clock.now_ms - process.record.started_ms);
        let command = folder.command();
        let retitled = command.as_deref().is_some_and(|raw| hash(raw) != process.command_hash);
        let left_parent =
            process.record.parent_pid != stat.parent_pid || process.record.forked_from.is_some() && !stat.forked;
        if renamed || retitled || left_parent || age_ms < YOUNG_MS || its_turn {
            changed |= process.describe(&folder, stat, command.as_deref());
        }
        if renamed || age_ms < YOUNG_MS / 3 {
            // Amid an exec, the environment that the mask goes by may not have been there yet.
            process.command_hash = 0;
        }
        if !process.shown && clock.now_ms.abs_diff(process.record.started_ms) < SHOWN_AFTER_MS as u64 {
            self.newborn.insert(pid);
        } else if !std::mem::replace(&mut process.shown, true) || changed {
            self.changed.push(pid);
        }
        Some(process)
    }

    pub fn publish(&mut self, editor: &mut Editor) {
        editor.put(self.source.clone());
        self.exited.drain(..).for_each(|key| editor.remove(&Key::Process(key)));
        for process in self.changed.drain(..).filter_map(|pid| self.live.get(&pid)).filter(|live| live.shown) {
            let key = editor.put(process.record.clone());
            editor.usage(&key, process.usage);
        }
    }
}

impl Live {
    fn measure(&mut self, stat: &Stat, now_ms: i64) -> bool {
        let mut usage = Usage { memory_bytes: coarse(stat.resident_bytes), ..self.usage };
        let elapsed_ms = now_ms.abs_diff(self.measured_ms);
        if elapsed_ms >= 1000 {
            let busy_us = stat.cpu_ticks.saturating_sub(self.cpu_ticks) * tick_ns() / 1000;
            usage.cpu = coarse(busy_us / elapsed_ms) as u32;
            (self.cpu_ticks, self.measured_ms) = (stat.cpu_ticks, now_ms);
        }
        std::mem::replace(&mut self.usage, usage) != usage
    }

    fn describe(&mut self, folder: &Folder, stat: Stat, command: Option<&[u8]>) -> bool {
        let pid = self.record.key.pid;
        let mut record = Process { parent_pid: stat.parent_pid, ..self.record.clone() };
        // A process that is exiting has lost these already; what was read before stays.
        if let Some(raw) = command {
            if std::mem::replace(&mut self.command_hash, hash(raw)) != self.command_hash {
                record.command = split_command(raw, |words| (self.mask)(pid, words));
            }
            record.placement = folder.placement().map_or(record.placement, Into::into);
            record.uid = folder.status().map_or(record.uid, |status| status.uid);
            record.forked_from = forked_from(&stat);
        } else if record.command.is_empty() {
            record.placement = folder.placement().map_or(record.placement, Into::into);
        }
        record.name = programs::name(&stat.comm, &record.command);
        record.comm = if record.name == stat.comm { String::new() } else { stat.comm };
        self.network = network_of(pid).or(self.network);
        let changed = record != self.record;
        self.record = record;
        changed
    }

    /// What it is called now, if the kernel still has this name for it.
    fn name_after_exec(&self, comm: &str) -> Option<String> {
        let ProcessKey { pid, start_ticks } = self.record.key;
        let folder = Folder::of(pid);
        let raw = folder.command()?;
        folder.stat().filter(|stat| stat.start_ticks == start_ticks && stat.comm == comm)?;
        Some(programs::name(comm, &split_command(&raw, |words| (self.mask)(pid, words))))
    }
}

fn hash(command: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(command)
}

fn forked_from(stat: &Stat) -> Option<ProcessKey> {
    let parent = stat.forked.then(|| Folder::of(stat.parent_pid).stat())??;
    stat.is_fork_of(&parent).then_some(ProcessKey { pid: stat.parent_pid, start_ticks: parent.start_ticks })
}

/// Keeps the six leading bits, so that a figure which barely moves is not sent again.
fn coarse(figure: u64) -> u64 {
    let dropped = (u64::BITS - figure.leading_zeros()).saturating_sub(6);
    figure >> dropped << dropped
}

/// The name for a process whose `comm` eBPF has just read. What is known of it may be from before an exec.
pub fn program_name(known: Option<&Live>, comm: String) -> String {
    let name = known.and_then(|live| {
        if live.record.comm() == comm { Some(live.record.name.clone()) } else { live.name_after_exec(&comm) }
    });
    name.unwrap_or_else(|| programs::name(&comm, &[]))
}

pub fn network_of(pid: u32) -> Option<u32> {
    Some(Folder::of(pid).namespace("net")? as u32)
}

fn split_command(raw: &[u8], mask: impl Fn(Vec<String>) -> Vec<String>) -> Vec<String> {
    let mut words = mask(proc::words(raw));
    let mut room = MAX_COMMAND_BYTES;
    if let Some(last) = words.iter().position(|word| room.checked_sub(word.len() + 1).map(|left| room = left).is_none())
    {
        words.truncate(last + 1);
        words[last] = format!("{}…", &words[last][..words[last].floor_char_boundary(room)]);
    }
    words
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Child, Command, Stdio};

    use super::*;

    /// A Perl that runs each line that it is given. It exits when its input is closed.
    struct Perl(Child);

    impl Perl {
        fn start() -> Self {
            let mut perl = Command::new("perl");
            perl.args(["-e", r#"$| = 1; print eval($_), "\n" while <STDIN>"#])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped());
            let mut perl = Self(perl.spawn().unwrap());
            perl.run("1");
            perl
        }

        fn run(&mut self, code: &str) -> String {
            writeln!(self.0.stdin.as_mut().unwrap(), "{code}").unwrap();
            BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
        }
    }

    impl Drop for Perl {
        fn drop(&mut self) {
            self.0.wait().unwrap();
        }
    }

    #[test]
    fn an_old_process_has_its_current_title_at_the_next_reading() {
        let (mut perl, mut processes, mut clock) = (Perl::start(), Processes::new(|_, words| words), Clock::read());
        let pid = perl.0.id();
        processes.refresh(pid, clock);
        (clock.now_ms, processes.scans) = (clock.now_ms + 10 * YOUNG_MS, pid + 1);
        for title in
            ["postgres: baker idle", "postgres: baker SELECT", "postgres: baker COMMIT", "postgres: baker idle"]
        {
            perl.run(&format!("$0 = '{title}'"));
            let record = &processes.refresh(pid, clock).unwrap().record;
            assert_eq!((&*record.name, record.command[0].trim_end()), ("postgres", title));
        }
    }

    #[test]
    fn a_fork_names_its_parent_and_a_program_that_was_started_does_not() {
        let (mut perl, mut processes) = (Perl::start(), Processes::new(|_, words| words));
        let fork = perl.run("pipe(R, W); fork or do { close W; <R>; exit }").parse().unwrap();
        let parent = processes.refresh(perl.0.id(), Clock::read()).unwrap().record.clone();
        let fork = &processes.refresh(fork, Clock::read()).unwrap().record;
        assert_eq!((parent.forked_from, fork.forked_from), (None, Some(parent.key)));
    }

    #[test]
    fn an_event_gets_the_name_that_the_process_has_or_will_have() {
        let (mut perl, mut processes) = (Perl::start(), Processes::new(|_, words| words));
        let pid = perl.0.id();
        processes.refresh(pid, Clock::read());
        perl.run("$0 = 'billing-service-api'");
        for _ in 0..2 {
            assert_eq!(program_name(processes.live.get(&pid), "billing-service".into()), "billing-service-api");
            assert_eq!(processes.refresh(pid, Clock::read()).unwrap().record.name, "billing-service-api");
        }
        assert_eq!(program_name(processes.live.get(&pid), "perl".into()), "perl");
        assert_eq!(program_name(None, "gunicorn: worke".into()), "gunicorn");
    }

    #[test]
    fn a_long_command_is_masked_before_it_is_cut() {
        let mask = |words: Vec<String>| words.into_iter().map(|word| word.replace("secret@", "*@")).collect();
        let raw = format!("run\0{}secret@{}\0more\0", "a".repeat(MAX_COMMAND_BYTES - 8), "é".repeat(9));
        let words = split_command(raw.as_bytes(), mask);
        assert_eq!((words.len(), words[1].trim_start_matches('a')), (2, "*@é…"));
    }

    #[test]
    fn fuzz_a_command_line() {
        heddle_fuzz::bytes(&["sh\0-c\0sleep 1\0"], 10_000, |raw| {
            assert!(split_command(raw, |words| words).concat().len() <= MAX_COMMAND_BYTES + '…'.len_utf8());
        });
    }
}
