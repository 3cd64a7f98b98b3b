//! A container's log from Docker, which itself reads across rotation.

use std::collections::{HashSet, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;

use bollard::container::LogOutput;
use bollard::query_parameters::LogsOptions;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use heddle_model::control::{Failure, LogLine, Stream};
use tokio::sync::mpsc;

use super::parse::{Entry, LineJoiner, time_ns};
use super::{Backlog, Wanted};
use crate::controls::caller_left;
use crate::runtime::docker::Client;
use crate::runtime::handle::docker_failure;

pub(super) struct Cursor {
    client: Arc<Client>,
    id: String,
    wanted: Wanted,
    joiner: LineJoiner,
    /// The time of the last whole line read, for each stream: the two are stamped apart, and can cross.
    read_to: Option<[i64; 2]>,
}

impl Cursor {
    pub fn new(client: Arc<Client>, id: String, wanted: Wanted) -> Self {
        Self { client, id, wanted, joiner: LineJoiner::default(), read_to: None }
    }

    pub async fn read_old(&mut self, before_start: bool, will_follow: bool) -> Result<Backlog, Failure> {
        let until_ns = if before_start { self.started_ns().await? } else { i64::MAX };
        // Docker takes its tail before any filter, and counts parts of lines. The extra covers a cut first line.
        let filtered = before_start || self.wanted.search.is_some();
        let tail = if filtered { "all".into() } else { (self.wanted.tail + 16).to_string() };
        let (mut messages, mut backlog) = (self.messages(tail, None), Backlog::default());
        let mut joiner = LineJoiner::default();
        while let Some(message) = messages.try_next().await? {
            let entry = entry(&message);
            if entry.at_ns >= until_ns {
                break;
            }
            if entry.at_ns > 0 {
                let read_to = self.read_to.get_or_insert([entry.at_ns - 1; 2]);
                if entry.ends_line {
                    read_to[usize::from(entry.stream == Stream::Stderr)] = entry.at_ns;
                }
            }
            backlog.keep(joiner.push(&entry).and_then(|line| self.wanted.pick(line)), self.wanted.tail);
        }
        // A follower reads an unfinished line again from its start.
        if before_start || !will_follow {
            backlog.keep(joiner.finish().filter_map(|line| self.wanted.pick(line)), self.wanted.tail);
        }
        Ok(backlog)
    }

    pub async fn follow(mut self, to: &mpsc::Sender<LogLine>) -> Result<(), Failure> {
        let mut read_to = self.read_to.unwrap_or_default();
        // It takes whole seconds, so the first messages are repeats.
        let since = (read_to[0].min(read_to[1]) / 1_000_000_000).try_into().unwrap_or(0);
        let mut messages = self.messages("all".into(), Some(since));
        let mut recent = Recent::default();
        while let Some(message) = messages.try_next().await? {
            let entry = entry(&message);
            let read_to = &mut read_to[usize::from(entry.stream == Stream::Stderr)];
            if entry.at_ns > *read_to {
                // Past the repeats, a clock that is set back must hide nothing.
                *read_to = i64::MIN;
                let line = self.joiner.push(&entry).and_then(|line| self.wanted.pick(line));
                if let Some(line) = line.filter(|line| recent.is_new(line)) {
                    to.send(line).await.map_err(|_| caller_left())?;
                }
            }
        }
        for line in self.joiner.finish().filter_map(|line| self.wanted.pick(line)) {
            to.send(line).await.map_err(|_| caller_left())?;
        }
        Ok(())
    }

    /// A time between the previous run and the latest.
    async fn started_ns(&self) -> Result<i64, Failure> {
        let reply = self.client.inspect(&self.id).await?;
        let time = |name: &str| reply["State"][name].as_str().and_then(|time| time_ns(time.as_bytes())).unwrap_or(0);
        let (finished_ns, started_ns) = (time("FinishedAt").max(0), time("StartedAt"));
        // Docker notes a start only after the program has begun, and perhaps written its first lines.
        Ok(if finished_ns < started_ns { finished_ns.midpoint(started_ns) } else { started_ns })
    }

    fn messages(&self, tail: String, follow_since: Option<i32>) -> BoxStream<'static, Result<LogOutput, Failure>> {
        let (follow, since) = (follow_since.is_some(), follow_since.unwrap_or(0));
        let options = LogsOptions { follow, since, tail, stdout: true, stderr: true, timestamps: true, until: 0 };
        self.client.docker.logs(&self.id, Some(options)).map_err(docker_failure).boxed()
    }
}

/// Following across a rotation, Docker 20.10 may send the first lines of the new file twice. A repeat has the
/// same time, to the nanosecond.
#[derive(Default)]
struct Recent {
    hashes: HashSet<u64>,
    oldest_first: VecDeque<u64>,
}

impl Recent {
    const LINES: usize = 8192;

    fn is_new(&mut self, line: &LogLine) -> bool {
        let hash = self.hashes.hasher().hash_one((line.at_ns, line.stream, &line.text));
        if !self.hashes.insert(hash) {
            return line.at_ns == 0;
        }
        self.oldest_first.push_back(hash);
        if self.oldest_first.len() > Self::LINES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.hashes.remove(&oldest);
        }
        true
    }
}

fn entry(message: &LogOutput) -> Entry<'_> {
    let stream = if matches!(message, LogOutput::StdErr { .. }) { Stream::Stderr } else { Stream::Stdout };
    Entry::from_docker(stream, message.as_ref())
}
