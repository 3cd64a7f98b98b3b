//! Plays scripts, and words their figures so that a test can state them in a line.

use std::fmt::Write;

use heddle_model::report::{Breakdown, Classification, Counts, Encryption, MAX_OPERATION_BYTES};
use heddle_requests::{Conversation, Detail, Segment, Side, Sink, Tallies, TallyId};

pub const MS: u64 = 1_000_000;
/// Scripts have it wherever something must not leave the host.
const MARKER: &str = "secret";

/// One connection: what each side sent, in order.
pub type Script = Vec<(Side, Vec<u8>)>;

pub fn client(bytes: impl AsRef<[u8]>) -> (Side, Vec<u8>) {
    (Side::Client, bytes.as_ref().to_vec())
}

pub fn server(bytes: impl AsRef<[u8]>) -> (Side, Vec<u8>) {
    (Side::Server, bytes.as_ref().to_vec())
}

/// One flow, with one connection open at a time.
pub struct Player {
    pub tallies: Tallies,
    pub id: TallyId,
    pub conversation: Conversation,
    pub now_ns: u64,
    pub weight: u32,
    pub sequences: [u32; 2],
    dropped_ns: u64,
}

#[derive(Default)]
pub struct Figures {
    pub counts: Counts,
    pub breakdown: Breakdown,
    pub classification: Classification,
}

impl Player {
    pub fn new(from_start: bool) -> Self {
        Self::with(Detail::Routes, Conversation::tcp(from_start))
    }

    pub fn with(detail: Detail, conversation: Conversation) -> Self {
        let mut tallies = Tallies::new(detail);
        // Both sequence numbers soon wrap around.
        let sequences = [u32::MAX - 20; 2];
        Self { id: tallies.open(1), tallies, conversation, now_ns: MS, weight: 1, sequences, dropped_ns: 0 }
    }

    pub fn act(&mut self, action: impl FnOnce(&mut Conversation, &mut Sink)) -> &mut Self {
        action(&mut self.conversation, &mut self.tallies.sink(self.id, self.weight).after_drop(self.dropped_ns));
        self
    }

    /// Sends a segment now, of which so many bytes are copied.
    pub fn segment(&mut self, from: Side, bytes: &[u8], copied: usize) -> &mut Self {
        let (at_ns, sequence, length) = (self.now_ns, self.sequences[from as usize], bytes.len() as u32);
        let segment = Segment { from, at_ns, sequence, length, bytes: &bytes[..copied.min(bytes.len())] };
        self.leave_out(from, length).act(|conversation, sink| conversation.read(segment, sink))
    }

    pub fn leave_out(&mut self, from: Side, length: u32) -> &mut Self {
        self.sequences[from as usize] = self.sequences[from as usize].wrapping_add(length);
        self
    }

    /// A millisecond later, the kernel drops a segment that may be this connection's.
    pub fn drop_segment(&mut self) -> &mut Self {
        self.dropped_ns = self.wait(1).now_ns;
        self
    }

    /// Sends each burst as one segment, a millisecond after the last.
    pub fn play(&mut self, script: &[(Side, Vec<u8>)]) -> &mut Self {
        self.play_prefixes(script, usize::MAX)
    }

    pub fn play_prefixes(&mut self, script: &[(Side, Vec<u8>)], copied: usize) -> &mut Self {
        script.iter().for_each(|(from, bytes)| _ = self.wait(1).segment(*from, bytes, copied));
        self
    }

    /// Sends each burst in random pieces, some of them twice and some overlapping.
    fn play_cut(&mut self, script: &Script, random: &mut fastrand::Rng) -> &mut Self {
        let longest = [1, 3, 40, 700][random.usize(..4)];
        for (from, bytes) in script {
            self.wait(1);
            let mut sent = 0;
            while sent < bytes.len() {
                let again = if random.u8(..8) == 0 { random.usize(..=sent.min(50)) } else { 0 };
                let end = bytes.len().min(sent + random.usize(usize::from(again == 0)..=longest));
                self.leave_out(*from, (again as u32).wrapping_neg()).segment(
                    *from,
                    &bytes[sent - again..end],
                    usize::MAX,
                );
                sent = end;
            }
        }
        self
    }

    pub fn wait(&mut self, ms: u64) -> &mut Self {
        self.now_ns += ms * MS;
        self
    }

    pub fn expire_after(&mut self, seconds: u64) -> &mut Self {
        let now_ns = self.wait(seconds * 1000).now_ns;
        self.act(|conversation, sink| conversation.expire(now_ns, sink))
    }

    /// Closes the connection and opens another.
    pub fn reconnect(&mut self, from_start: bool) -> &mut Self {
        let closed = std::mem::replace(&mut self.conversation, Conversation::tcp(from_start));
        let now_ns = self.now_ns;
        self.act(|_, sink| closed.close(now_ns, sink))
    }

    pub fn finish(&mut self) -> String {
        self.reconnect(true).take().to_string()
    }

    /// Also checks what must hold of any figures.
    pub fn take(&mut self) -> Figures {
        let mut figures = Figures::default();
        self.tallies.take(self.now_ns, |_, it| {
            let breakdown = it.breakdown.unwrap_or_default();
            figures = Figures { counts: it.counts, breakdown, classification: it.classification };
        });
        let (counts, rows) = (figures.counts, &figures.breakdown.operations);
        assert_eq!(rows.iter().map(|row| row.count).sum::<u64>(), counts.requests + counts.messages);
        assert_eq!(rows.iter().map(|row| row.errors()).sum::<u64>(), counts.request_errors);
        assert_eq!(rows.iter().map(|row| row.unanswered).sum::<u64>(), counts.unanswered);
        for row in rows {
            assert!(row.name.len() <= MAX_OPERATION_BYTES && !row.name.contains(char::is_control), "{:?}", row.name);
            assert!(row.times.count() + row.unanswered <= row.count);
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            assert!(row.statuses.iter().all(|status| status.code.bytes().all(is_plain)));
        }
        figures
    }
}

impl Figures {
    pub fn median_ms(&self) -> f64 {
        let times = self.breakdown.operations.first().map_or(&self.breakdown.turns, |row| &row.times);
        times.quantile_ms(0.5).expect("something was timed")
    }
}

/// As in `http | GET /a ×3 404=1 500!1 untimed=1 | gaps=1`, where `!` marks an error.
impl std::fmt::Display for Figures {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut kind: Vec<String> = self.classification.applications().map(|it| <&str>::from(it).into()).collect();
        kind.extend(self.classification.encryptions().filter(|it| *it != Encryption::None).map(|it| format!("{it:?}")));
        kind.push(self.classification.server_name.clone());
        let mut parts = vec![kind.join(" ").trim().to_owned()];
        for row in &self.breakdown.operations {
            let mut part = format!("{} ×{}", row.name, row.count);
            for status in &row.statuses {
                write!(part, " {}{}{}", status.code, if status.is_error { '!' } else { '=' }, status.count)?;
            }
            let untimed = if self.counts.messages > 0 { 0 } else { row.count - row.unanswered - row.times.count() };
            for (label, count) in [("unanswered", row.unanswered), ("untimed", untimed)] {
                if count > 0 {
                    write!(part, " {label}={count}")?;
                }
            }
            parts.push(part.trim().into());
        }
        let Counts { unknown_status, messages, sampled, gaps, .. } = self.counts;
        let turns = self.breakdown.turns.count();
        let rest = [
            ("unknown", unknown_status),
            ("messages", messages),
            ("sampled", sampled),
            ("gaps", gaps),
            ("turns", turns),
        ];
        parts.extend(rest.iter().filter(|(_, count)| *count > 0).map(|(label, count)| format!("{label}={count}")));
        parts.retain(|part| !part.is_empty());
        out.write_str(&parts.join(" | "))
    }
}

/// Checks the figures of one connection as [`check_all`] does.
#[track_caller]
pub fn check(script: &[(Side, Vec<u8>)], expected: &str) {
    check_all(&[script.to_vec()], expected);
}

/// Checks that connections give these figures once their names have had time to be learned, and also that:
/// - the marker never shows;
/// - any cutting into segments gives the same figures and times;
/// - joined at any burst, they are taken for no other protocol.
#[track_caller]
pub fn check_all(scripts: &[Script], expected: &str) {
    let mut player = Player::new(true);
    let mut play = |how: &mut dyn FnMut(&mut Player, &Script)| {
        scripts.iter().for_each(|script| {
            how(&mut player, script);
            player.reconnect(true);
        });
        let figures = player.take();
        assert!(!figures.to_string().to_lowercase().contains(MARKER), "{figures}");
        figures
    };
    let whole = (0..4).map(|_| play(&mut |player, script| _ = player.play(script))).collect::<Vec<_>>().remove(3);
    assert_eq!(whole.to_string(), expected);
    // Turns are told from writes, which cutting changes.
    let mut random = fastrand::Rng::with_seed(std::env::var("FUZZ_SEED").map_or(1, |seed| seed.parse().unwrap()));
    for round in 0..if whole.breakdown.turns.is_empty() { 12 } else { 0 } {
        let cut = play(&mut |player, script| _ = player.play_cut(script, &mut random));
        assert_eq!(cut.to_string(), expected, "cutting {round}");
        assert_eq!(cut.breakdown, whole.breakdown, "cutting {round}");
    }
    for skipped in 1..scripts.iter().map(Vec::len).max().unwrap_or(0) {
        let late =
            play(&mut |player, script| _ = player.reconnect(false).play(script.get(skipped..).unwrap_or_default()));
        let is_encrypted = whole.classification.encryptions().any(|it| it != Encryption::None);
        let is_right = |it| {
            whole.classification.applications().any(|known| known == it) || is_encrypted && <&str>::from(it) == "tls"
        };
        assert!(late.classification.applications().all(is_right), "joined at {skipped}: {late}");
    }
}

/// Plays mutations of scripts, with holes, pauses and long waits that their bytes choose.
pub fn fuzz(scripts: &[Script]) {
    const JOINT: &[u8] = b"\xf5\xf6";
    let flatten = |script: &Script| -> Vec<u8> {
        script.iter().flat_map(|(from, bytes)| [JOINT, &[*from as u8], bytes].concat()).collect()
    };
    let mut player = Player::new(true);
    heddle_fuzz::bytes(&scripts.iter().map(flatten).collect::<Vec<_>>(), 1500, |input| {
        let mut random =
            fastrand::Rng::with_seed(input.iter().fold(0, |sum: u64, it| sum.rotate_left(7) ^ u64::from(*it)));
        player.reconnect(random.u8(..4) > 0);
        let mut starts: Vec<usize> = memchr::memmem::find_iter(input, JOINT).collect();
        starts.push(input.len());
        for burst in starts.windows(2).map(|pair| &input[pair[0] + JOINT.len()..pair[1]]) {
            let Some((side, bytes)) = burst.split_first() else { continue };
            let from = if side % 2 == 0 { Side::Client } else { Side::Server };
            let (head, tail) = bytes.split_at(random.usize(..=bytes.len()));
            player.wait(1);
            match random.u8(..40) {
                0 => player.segment(from, bytes, head.len()),
                1 => player.leave_out(from, head.len() as u32).segment(from, tail, usize::MAX),
                2 => player.expire_after(100).segment(from, bytes, usize::MAX),
                3 => player.act(|conversation, sink| conversation.resume(sink)).segment(from, bytes, usize::MAX),
                4..10 => player.segment(from, head, usize::MAX).segment(from, tail, usize::MAX),
                _ => player.segment(from, bytes, usize::MAX),
            };
            assert!(player.conversation.memory() < 1 << 20);
        }
        player.take();
    });
}
