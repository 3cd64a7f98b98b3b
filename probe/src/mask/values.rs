//! Where a value ends, and which values are never secret. No span crosses a NUL, which parts arguments.

use std::ops::Range;

/// The value that starts at `start`: the inside of quotes, a bracketed whole, or else up to a byte in `ends`.
pub fn span(text: &[u8], start: usize, ends: &[u8]) -> Range<usize> {
    let rest = &text[start..];
    let escapes = rest.iter().take_while(|&&byte| byte == b'\\').count();
    match rest.get(escapes) {
        Some(&quote @ (b'"' | b'\'')) => {
            let inside = start + escapes + 1;
            let close = closing_quote(text, inside, quote, escapes);
            let after = close + escapes + 1;
            // A shell joins `'it'\''s'` and `"a"b` into one word.
            let joined = |byte: &u8| byte.is_ascii_alphanumeric() || (quote == b'\'' && b"\\\"".contains(byte));
            if text.get(close) != Some(&0) && text.get(after).is_some_and(joined) {
                start..until(text, after, WORD_ENDS)
            } else {
                inside..close
            }
        }
        Some(b'{' | b'[') if escapes == 0 => start..until(text, closing_bracket(text, start), ends),
        _ => {
            let end = until(text, start, ends);
            // What closes the enclosing string or shell command stays, so that the rest can be read.
            let closers = text[start..end].iter().rev().take(3).take_while(|byte| b"\"';,".contains(byte)).count();
            start..end - closers
        }
    }
}

pub const WORD_ENDS: &[u8] = b" \t\r\n";

/// The first NUL or unescaped byte of `ends`, at or after `from`.
pub fn until(text: &[u8], from: usize, ends: &[u8]) -> usize {
    let is_end = |&at: &usize| text[at] == 0 || (ends.contains(&text[at]) && (at == from || text[at - 1] != b'\\'));
    (from..text.len()).find(is_end).unwrap_or(text.len())
}

/// JSON inside a JSON string has `escapes` backslashes before each of its own quotes.
fn closing_quote(text: &[u8], from: usize, quote: u8, escapes: usize) -> usize {
    let mut backslashes = 0;
    for (at, &byte) in text.iter().enumerate().skip(from) {
        if byte == 0 {
            return at;
        }
        if byte == quote && backslashes % (2 * escapes + 2) == escapes {
            return at - escapes;
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
    }
    text.len()
}

/// Just past the bracket that closes the one at `open`.
fn closing_bracket(text: &[u8], open: usize) -> usize {
    let (mut depth, mut at) = (0, open);
    while at < text.len() && text[at] != 0 {
        match text[at] {
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            b'"' => {
                let escapes = text[open..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
                at = closing_quote(text, at + 1, b'"', escapes);
                if text.get(at).is_none_or(|&byte| byte == 0) {
                    break;
                }
                at += escapes;
            }
            _ => {}
        }
        at += 1;
    }
    at
}

/// Switches, paths to where a secret is kept, and a variable that was never expanded, which a finding looks for.
pub fn is_harmless(value: &[u8]) -> bool {
    const WORDS: &[&str] = &["", "true", "false", "enabled", "disabled", "none", "null", "nil"];
    const FOLDERS: &[&str] = &["/etc/", "/var/", "/run/", "/opt/", "/usr/", "/home/", "/root/", "/mnt/", "/tmp/"];
    let all = |text: &[u8], also: &[u8]| text.iter().all(|byte| byte.is_ascii_alphanumeric() || also.contains(byte));
    match value {
        [b'$', b'{', name @ .., b'}'] | [b'$', b'(', name @ .., b')'] => all(name, b"_"),
        [b'/', ..] => FOLDERS.iter().any(|folder| value.starts_with(folder.as_bytes())) && all(value, b"/._-"),
        _ => WORDS.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes())),
    }
}
