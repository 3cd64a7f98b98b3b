//! Small pieces of English.

use std::collections::BTreeSet;

const MOST_LISTED: usize = 6;
/// Of text that comes from a cluster and may be of any length.
const MOST_QUOTED: usize = 200;

/// `a, b and c`, sorted, with a count in place of a long tail.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    let all: BTreeSet<_> = items.into_iter().collect();
    let mut shown: Vec<_> = all.iter().take(MOST_LISTED).cloned().collect();
    let last = if all.len() > MOST_LISTED { Some(format!("{} more", all.len() - MOST_LISTED)) } else { shown.pop() };
    match last {
        Some(last) if !shown.is_empty() => format!("{} and {last}", shown.join(", ")),
        last => last.unwrap_or_default(),
    }
}

pub fn duration(ms: i64) -> String {
    match (ms.unsigned_abs() + 500) / 1000 {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", (seconds + 30) / 60),
        seconds => format!("{} h", (seconds + 1800) / 3600),
    }
}

pub fn shortened(text: &str) -> String {
    text.char_indices().nth(MOST_QUOTED).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
