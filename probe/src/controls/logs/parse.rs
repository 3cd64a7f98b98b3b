//! The two formats of log entry, and the joining of a long line's parts.

use heddle_model::control::{LogLine, Stream};

/// The rest of a longer line is left out.
pub const MAX_LINE_BYTES: usize = 64 << 10;

/// A line, or one of the parts that a runtime cuts a long line into.
#[derive(Debug, PartialEq)]
pub struct Entry<'a> {
    pub at_ns: i64,
    pub stream: Stream,
    pub text: &'a [u8],
    pub ends_line: bool,
}

impl<'a> Entry<'a> {
    /// A line of a CRI log file: `TIME STREAM TAGS TEXT`. Anything else is kept whole, as text.
    pub fn from_cri(line: &'a [u8]) -> Self {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let parse = || {
            let mut fields = line.splitn(4, |&byte| byte == b' ');
            let at_ns = time_ns(fields.next()?)?;
            let stream = match fields.next()? {
                b"stdout" => Stream::Stdout,
                b"stderr" => Stream::Stderr,
                _ => return None,
            };
            let ends_line = !fields.next()?.starts_with(b"P");
            Some(Self { at_ns, stream, ends_line, text: fields.next().unwrap_or_default() })
        };
        parse().unwrap_or(Self { at_ns: 0, stream: Stream::Stdout, text: line, ends_line: true })
    }

    /// A message from Docker: `TIME TEXT`, with a newline unless the line goes on.
    pub fn from_docker(stream: Stream, message: &'a [u8]) -> Self {
        let line = message.strip_suffix(b"\n");
        let whole = line.unwrap_or(message);
        let space = whole.iter().position(|&byte| byte == b' ');
        let stamped = space.and_then(|at| Some((time_ns(&whole[..at])?, &whole[at + 1..])));
        let (at_ns, text) = stamped.unwrap_or((0, whole));
        Self { at_ns, stream, text, ends_line: line.is_some() }
    }
}

pub(super) fn time_ns(text: &[u8]) -> Option<i64> {
    str::from_utf8(text).ok()?.parse::<jiff::Timestamp>().ok()?.as_nanosecond().try_into().ok()
}

/// Parts of the two streams interleave, and a cut may fall inside a character.
#[derive(Default)]
pub struct LineJoiner([Option<(i64, Vec<u8>)>; 2]);

impl LineJoiner {
    pub fn push(&mut self, entry: &Entry) -> Option<LogLine> {
        let unfinished = &mut self.0[usize::from(entry.stream == Stream::Stderr)];
        let (_, bytes) = unfinished.get_or_insert((entry.at_ns, Vec::new()));
        let room = MAX_LINE_BYTES + 1 - bytes.len();
        bytes.extend(&entry.text[..entry.text.len().min(room)]);
        unfinished.take_if(|_| entry.ends_line).map(|whole| line(entry.stream, whole))
    }

    /// The lines that the log ended in the middle of.
    pub fn finish(self) -> impl Iterator<Item = LogLine> {
        let streams = [Stream::Stdout, Stream::Stderr].into_iter().zip(self.0);
        streams.filter_map(|(stream, unfinished)| Some(line(stream, unfinished?)))
    }
}

fn line(stream: Stream, (at_ns, bytes): (i64, Vec<u8>)) -> LogLine {
    let text = match bytes.get(..MAX_LINE_BYTES).filter(|_| bytes.len() > MAX_LINE_BYTES) {
        Some(head) => format!("{}…", String::from_utf8_lossy(head)),
        // A container with a terminal ends its lines with both.
        None => String::from_utf8_lossy(bytes.strip_suffix(b"\r").unwrap_or(&bytes)).into_owned(),
    };
    LogLine { container: String::new(), at_ns, stream: stream.into(), text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_join_within_their_stream_and_junk_stays_text() {
        let mut joiner = LineJoiner::default();
        let file: [&[u8]; 6] = [
            b"1970-01-01T00:00:01.5Z stdout P caf\xc3\n",
            b"1970-01-01T01:00:02+01:00 stderr F  two words\r\n",
            b"1970-01-01T00:00:03Z stdout F \xa9\n",
            b"1970-01-01T00:00:04Z stdout F\n",
            b"not a log\n",
            b"1970-01-01T00:00:05Z stderr P cut",
        ];
        let mut lines: Vec<_> = file.iter().filter_map(|line| joiner.push(&Entry::from_cri(line))).collect();
        lines.extend(joiner.finish());
        let read: Vec<_> = lines.iter().map(|it| (it.at_ns / 1_000_000, it.stream(), &*it.text)).collect();
        let (out, err) = (Stream::Stdout, Stream::Stderr);
        let expected = [
            (2000, err, " two words"),
            (1500, out, "café"),
            (4000, out, ""),
            (0, out, "not a log"),
            (5000, err, "cut"),
        ];
        assert_eq!(read, expected);
    }

    #[test]
    fn an_endless_line_is_cut() {
        let mut joiner = LineJoiner::default();
        let part = [b"1970-01-01T00:00:01Z ".as_slice(), &[b'x'; 16 << 10]].concat();
        (0..9).for_each(|_| assert_eq!(joiner.push(&Entry::from_docker(Stream::Stdout, &part)), None));
        let line = joiner.push(&Entry::from_docker(Stream::Stdout, b"1970-01-01T00:00:01Z end\n")).unwrap();
        assert_eq!(line.text, "x".repeat(MAX_LINE_BYTES) + "…");
    }

    #[test]
    fn fuzz_log_lines() {
        let seeds = ["1970-01-01T00:00:01.5Z stdout P café\n1970-01-01T01:00:02+01:00 stderr F two words\r\n"];
        heddle_fuzz::bytes(&seeds, 5000, |file| {
            let mut joiner = LineJoiner::default();
            for line in file.split_inclusive(|byte| *byte == b'\n') {
                joiner.push(&Entry::from_cri(line));
                joiner.push(&Entry::from_docker(Stream::Stdout, line));
            }
            assert!(joiner.finish().count() <= 2);
        });
    }
}
