//! From a value to the pattern that it stands for: plain text, text with `*`, or a regular expression.

use heddle_schema::Span;
use regex::{Regex, RegexBuilder};

use super::Error;
use super::lex::{self, TermChar};

/// Any of these, unquoted, makes a value a regular expression.
pub const SIGNS: &str = "|^$[(?\\";
/// Compiling recurses once for each level, so a deeper expression could overflow the stack.
const MOST_LEVELS: u32 = 64;

/// Matches any of `values`, in either case. A value with a `*` covers the whole text, and a regular expression any
/// part of it.
pub fn pattern(values: &[&[TermChar]], whole: bool, span: &Span) -> Result<Regex, Error> {
    let branches = values.iter().flat_map(|value| {
        let pieces: Vec<_> = value.split(|letter| letter.is('*')).map(|it| regex::escape(&lex::text(it))).collect();
        let plain = if whole || pieces.len() > 1 { format!("^{}$", pieces.join(".*")) } else { pieces.concat() };
        // A name may hold such signs itself, so the plain reading counts too.
        [Some(plain), expression(value)].into_iter().flatten()
    });
    build(&branches.collect::<Vec<_>>().join("|")).map_err(|_| {
        Error::new(span.clone(), "this term is too complex; use fewer alternatives, fewer * or less nesting")
    })
}

/// Cuts a value at its commas, unless they are part of a regular expression.
pub fn alternatives(value: &[TermChar]) -> impl Iterator<Item = &[TermChar]> {
    let is_list = !is_regex(value);
    value.split(move |letter| is_list && letter.is(','))
}

pub fn is_regex(value: &[TermChar]) -> bool {
    let repeats_any = value.windows(2).any(|pair| pair[0].is('.') && (pair[1].is('*') || pair[1].is('+')));
    let like_addresses = value.iter().all(|letter| letter.char.is_ascii_digit() || ".*,".contains(letter.char));
    repeats_any && !like_addresses || value.iter().any(|letter| !letter.quoted && SIGNS.contains(letter.char))
}

/// Matches a label's key that holds these letters and digits in a row, whatever signs lie between them.
pub fn part_of_key(name: &[TermChar]) -> Option<Regex> {
    let letters: Vec<_> =
        name.iter().filter(|it| it.char.is_ascii_alphanumeric()).map(|it| it.char.to_string()).collect();
    build(&letters.join("[-_./]*")).ok().filter(|_| !letters.is_empty())
}

/// Absent too if it is not a valid one, as while it is being typed.
fn expression(value: &[TermChar]) -> Option<String> {
    let spelt = |it: &TermChar| if it.quoted { regex::escape(&it.char.to_string()) } else { it.char.to_string() };
    let source: String = is_regex(value).then(|| value.iter().map(spelt).collect())?;
    // This parser does not recurse. One that is valid but too deep is for `build` to refuse.
    let mut parser = regex_syntax::ParserBuilder::new().nest_limit(u32::MAX).build();
    parser.parse(&source).is_ok().then(|| format!("(?:{source})"))
}

fn build(source: &str) -> Result<Regex, regex::Error> {
    let mut builder = RegexBuilder::new(source);
    builder.case_insensitive(true).dot_matches_new_line(true).size_limit(1 << 20).nest_limit(MOST_LEVELS).build()
}
