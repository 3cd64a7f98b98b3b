//! A container's log from its CRI files. All of this blocks.
//!
//! To rotate, the kubelet renames `0.log` to `0.log.TIME` and has the runtime open a new one. It later
//! compresses the older ones to `0.log.TIME.gz`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use flate2::read::GzDecoder;
use heddle_model::control::{LogLine, Stream};
use tokio::sync::mpsc;

use super::parse::{Entry, LineJoiner, MAX_LINE_BYTES};
use super::{Backlog, Wanted};
use crate::procfs;

const POLL: Duration = Duration::from_millis(200);
/// Most tails lie within this much of the end.
const SHORT_READ_BYTES: u64 = 512 << 10;

pub(super) struct Cursor {
    path: PathBuf,
    file: BufReader<File>,
    /// The name of the newest rotated file when `file` was opened.
    newest_rotated: Option<String>,
    parser: LineParser,
    stopped: Box<dyn Fn() -> bool + Send>,
}

impl Cursor {
    pub fn open(
        path: &str,
        wanted: Wanted,
        will_follow: bool,
        stopped: Box<dyn Fn() -> bool + Send>,
    ) -> io::Result<(Backlog, Self)> {
        let (path, file) = open_on_host(path)?;
        let current = file.metadata()?;
        let mut rotated = rotated(&path);
        // It may have been rotated since it was opened.
        rotated.retain(|_, older| !fs::metadata(older).is_ok_and(|older| older.ino() == current.ino()));
        let (mut file, tail) = (BufReader::new(file), wanted.tail);

        let (mut backlog, mut parser) = (Backlog::default(), LineParser::new(&wanted));
        if wanted.search.is_none() {
            file.seek(SeekFrom::Start(current.len().saturating_sub(SHORT_READ_BYTES)))?;
            parser.drain(&mut file, |line| backlog.keep([line], tail + 1))?;
        }
        // The first line of the short read may be cut, so it counts only if that one is to spare.
        if backlog.lines.len() <= tail {
            (backlog, parser) = (Backlog::default(), LineParser::new(&wanted));
            for older in rotated.values() {
                // The kubelet may compress or delete it meanwhile.
                let Ok(older) = open_rotated(older) else { continue };
                parser.drain(&mut BufReader::new(older), |line| backlog.keep([line], tail))?;
            }
            file.rewind()?;
            parser.drain(&mut file, |line| backlog.keep([line], tail))?;
        }
        if !will_follow {
            backlog.keep(parser.finish(), tail);
        }
        backlog.lines.drain(..backlog.lines.len().saturating_sub(tail));
        Ok((backlog, Self { path, file, newest_rotated: rotated.into_keys().last(), parser, stopped }))
    }

    /// Ends when the container has stopped, or nobody listens.
    pub fn follow(mut self, to: &mpsc::Sender<LogLine>) -> io::Result<()> {
        let send = |line| drop(to.blocking_send(line));
        while !to.is_closed() {
            let (stopped, open) = ((self.stopped)(), self.file.get_ref().metadata()?);
            let next = File::open(&self.path).ok().filter(|it| it.metadata().is_ok_and(|it| it.ino() != open.ino()));
            // The runtime writes its last to the old file a moment after it makes the new one.
            std::thread::sleep(POLL);
            if open.len() < self.file.stream_position()? {
                self.file.rewind()?;
            }
            let since: Vec<_> = match next {
                Some(_) => {
                    rotated(&self.path).into_keys().filter(|it| Some(it) > self.newest_rotated.as_ref()).collect()
                }
                None => Vec::new(),
            };
            self.parser.drain(&mut self.file, send)?;
            match next {
                Some(next) => {
                    if since.len() > 1 {
                        let text = "lines are missing here: the log was rotated faster than it was read".into();
                        let container = self.parser.wanted.container.clone();
                        send(LogLine { container, at_ns: 0, stream: Stream::Note.into(), text });
                    }
                    self.newest_rotated = since.into_iter().last().or(self.newest_rotated);
                    self.file = BufReader::new(next);
                }
                None if stopped => break,
                None => {}
            }
        }
        self.parser.finish().into_iter().for_each(send);
        Ok(())
    }
}

/// Waits a little for a file that is missing, as it is for a moment in each rotation.
fn open_on_host(path: &str) -> io::Result<(PathBuf, File)> {
    for _ in 0..5 {
        if let Some(path) = procfs::on_host(path).into_iter().find(|path| path.is_file()) {
            return File::open(&path).map(|file| (path, file));
        }
        std::thread::sleep(POLL);
    }
    Err(io::Error::new(io::ErrorKind::NotFound, format!("there is none at {path:?}")))
}

/// By their times, so oldest first.
fn rotated(current: &Path) -> BTreeMap<String, PathBuf> {
    let prefix = format!("{}.", current.file_name().unwrap_or_default().display());
    let siblings = current.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let stamped = siblings.filter_map(|file| {
        let name = file.file_name().into_string().ok()?;
        let stamp = name.strip_prefix(&prefix)?.trim_end_matches(".gz");
        (!stamp.ends_with(".tmp")).then(|| (stamp.to_owned(), file.path()))
    });
    stamped.collect()
}

fn open_rotated(path: &Path) -> io::Result<Box<dyn Read>> {
    if path.extension().is_some_and(|extension| extension == "gz") {
        return Ok(Box::new(GzDecoder::new(File::open(path)?)));
    }
    match File::open(path) {
        Ok(file) => Ok(Box::new(file)),
        Err(_) => open_rotated(&path.with_added_extension("gz")),
    }
}

struct LineParser {
    wanted: Wanted,
    joiner: LineJoiner,
    /// An entry that the runtime has not finished writing.
    entry: Vec<u8>,
}

impl LineParser {
    fn new(wanted: &Wanted) -> Self {
        Self { wanted: wanted.clone(), joiner: LineJoiner::default(), entry: Vec::new() }
    }

    /// Reads to the present end.
    fn drain(&mut self, file: &mut impl BufRead, mut take: impl FnMut(LogLine)) -> io::Result<()> {
        let mut piece = Vec::new();
        while file.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut piece)? > 0 {
            if self.entry.len() < 2 * MAX_LINE_BYTES {
                self.entry.extend(&piece);
            }
            if piece.ends_with(b"\n") {
                let line = self.joiner.push(&Entry::from_cri(&self.entry));
                line.and_then(|line| self.wanted.pick(line)).into_iter().for_each(&mut take);
                self.entry.clear();
            }
            piece.clear();
        }
        Ok(())
    }

    fn finish(&mut self) -> Vec<LogLine> {
        std::mem::take(&mut self.joiner).finish().filter_map(|line| self.wanted.pick(line)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn entries(texts: &[&str]) -> String {
        texts.iter().map(|text| format!("2024-01-01T00:00:00Z stdout {text}\n")).collect()
    }

    fn open(path: &Path, tail: usize, search: Option<&str>) -> (Vec<String>, Cursor) {
        let wanted = Wanted { container: "c".into(), tail, search: search.map(|it| it.parse().unwrap()) };
        let (backlog, cursor) = Cursor::open(path.to_str().unwrap(), wanted, true, Box::new(|| true)).unwrap();
        (backlog.lines.into_iter().map(|line| line.text).collect(), cursor)
    }

    #[test]
    fn a_tail_and_a_search_reach_into_rotated_and_compressed_files() {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str| folder.path().join(name);
        let mut oldest = flate2::write::GzEncoder::new(File::create(file("0.log.1.gz")).unwrap(), Default::default());
        oldest.write_all(entries(&["F one"]).as_bytes()).unwrap();
        oldest.finish().unwrap();
        fs::write(file("0.log.2"), entries(&["F two", "P th"])).unwrap();
        fs::write(file("0.log.2.tmp"), "half compressed\n").unwrap();
        fs::write(file("1.log"), entries(&["F another run"])).unwrap();
        fs::write(file("0.log"), entries(&["F ree", "F four"])).unwrap();
        assert_eq!(open(&file("0.log"), 9, None).0, ["one", "two", "three", "four"]);
        assert_eq!(open(&file("0.log"), 2, None).0, ["three", "four"]);
        assert_eq!(open(&file("0.log"), 1, None).0, ["four"]);
        assert_eq!(open(&file("0.log"), 1, Some("n")).0, ["one"]);
    }

    #[test]
    fn a_follower_finishes_the_old_file_and_says_when_it_missed_one() {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str| folder.path().join(name);
        fs::write(file("0.log"), entries(&["F old"]) + "2024-01-01T00:00:00Z stdout F ha").unwrap();
        let (old, cursor) = open(&file("0.log"), 9, None);
        File::options().append(true).open(file("0.log")).unwrap().write_all(b"lf\n").unwrap();
        fs::rename(file("0.log"), file("0.log.1")).unwrap();
        fs::write(file("0.log.2"), entries(&["F missed"])).unwrap();
        fs::write(file("0.log"), entries(&["F new"])).unwrap();
        let (sender, mut lines) = mpsc::channel(9);
        cursor.follow(&sender).unwrap();
        let new: Vec<_> = std::iter::from_fn(|| lines.try_recv().ok()).collect();
        assert_eq!(old, ["old"]);
        assert_eq!((&*new[0].text, new[1].stream(), &*new[2].text, new.len()), ("half", Stream::Note, "new", 3));
    }
}
