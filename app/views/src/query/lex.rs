//! Tokens. Lexing never fails, so that completion can work on a query that is half typed.

use heddle_schema::Span;

use super::{edge_field, field, pattern};

/// Other ways to open a quotation, each with those to close it. Documents and phones put in curly ones.
const QUOTES: [(&str, &str); 2] = [("“”„", "”“"), ("'‘", "'’")];

#[derive(Debug)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Debug)]
pub enum Kind {
    Open,
    Close,
    Not,
    And,
    Or,
    Term(Vec<TermChar>),
}

/// One character of a term, with quotes and escapes resolved.
#[derive(Clone, Copy, Debug)]
pub struct TermChar {
    pub char: char,
    /// A quoted character has no special meaning.
    pub quoted: bool,
    /// Its place in the query.
    pub at: usize,
}

impl TermChar {
    pub fn is(self, special: char) -> bool {
        self.char == special && !self.quoted
    }
}

pub fn text(letters: &[TermChar]) -> String {
    letters.iter().map(|letter| letter.char).collect()
}

/// Where `letters` stand in the query, or `otherwise` if there are none.
pub fn span(letters: &[TermChar], otherwise: &Span) -> Span {
    match (letters.first(), letters.last()) {
        (Some(first), Some(last)) => Span { start: first.at, end: last.at + 1 },
        _ => otherwise.clone(),
    }
}

/// The first characters of a query, with `"` in place of any other pair of quotes around a word or a value.
pub fn straightened(text: &str, most: usize) -> Vec<char> {
    let (mut query, mut at, mut is_quoted) = (Vec::from_iter(text.chars().take(most)), 0, false);
    while let Some(&char) = query.get(at) {
        let begins_value = at == 0 || query[at - 1].is_whitespace() || ":=,(-!".contains(query[at - 1]);
        let closers = QUOTES.iter().find(|(openers, _)| openers.contains(char) && begins_value && !is_quoted);
        let length = closers.and_then(|(_, closers)| query[at + 1..].iter().position(|it| closers.contains(*it)));
        match length.filter(|length| !query[at..=at + length].contains(&'"')) {
            Some(length) => {
                (query[at], query[at + length + 1]) = ('"', '"');
                at += length + 1;
            }
            None if char == '\\' && is_quoted => at += 1,
            None => is_quoted ^= char == '"',
        }
        at += 1;
    }
    query
}

/// The tokens, and the place of a quote that is never closed.
pub fn tokens(query: &[char]) -> (Vec<Token>, Option<usize>) {
    let mut tokens = Vec::new();
    let mut open_quote = None;
    let mut at = 0;
    while let Some(&first) = query.get(at) {
        let start = at;
        at += 1;
        let kind = match first {
            _ if first.is_whitespace() => continue,
            '(' if !begins_expression(&query[start..]) => Kind::Open,
            ')' => Kind::Close,
            '-' | '!' => Kind::Not,
            _ => {
                let letters;
                (letters, at) = term(query, start, &mut open_quote);
                match query[start..at] {
                    ['O', 'R'] => Kind::Or,
                    ['A', 'N', 'D'] => Kind::And,
                    ['N', 'O', 'T'] => Kind::Not,
                    _ => Kind::Term(letters),
                }
            }
        };
        let token = Token { kind, span: Span { start, end: at } };
        match (tokens.last_mut(), token.kind) {
            (Some(Token { kind: Kind::Term(last), span }), Kind::Term(letters)) if continues(last, &letters) => {
                last.extend(letters);
                span.end = token.span.end;
            }
            (_, kind) => tokens.push(Token { kind, ..token }),
        }
    }
    promote_lower_case_operators(&mut tokens, query);
    (tokens, open_quote)
}

/// `or`, `and` and `not` are operators where they can be. Elsewhere they are the start of a name that is being typed.
fn promote_lower_case_operators(tokens: &mut [Token], query: &[char]) {
    for index in 0..tokens.len() {
        let follows_term = index > 0 && matches!(tokens[index - 1].kind, Kind::Term(_) | Kind::Close);
        let precedes_term =
            tokens.get(index + 1).is_some_and(|it| matches!(it.kind, Kind::Term(_) | Kind::Open | Kind::Not));
        let Span { start, end } = tokens[index].span;
        match &*String::from_iter(&query[start..end]).to_ascii_lowercase() {
            "or" if follows_term && precedes_term => tokens[index].kind = Kind::Or,
            "and" if follows_term && precedes_term => tokens[index].kind = Kind::And,
            "not" if precedes_term => tokens[index].kind = Kind::Not,
            _ => {}
        }
    }
}

/// Whether only spaces part one term, as Scope's search allowed: `pid: 1`, `cpu > 4%`, `memory < 10 mb`.
fn continues(term: &[TermChar], next: &[TermChar]) -> bool {
    const UNITS: [&str; 9] = ["%", "kb", "mb", "gb", "tb", "kib", "mib", "gib", "tib"];
    match split(term) {
        None => split(next).is_some_and(|next| next.field.is_empty()) && is_field(term),
        Some(Split { field, value: [], .. }) => {
            !field.is_empty() && split(next).is_none_or(|next| !is_field(next.field))
        }
        Some(Split { operator, value: [.., last], .. }) => {
            operator.orders() && last.char.is_ascii_digit() && UNITS.contains(&&*text(next).to_lowercase())
        }
    }
}

fn is_field(name: &[TermChar]) -> bool {
    field::find(&text(name)).is_some() || edge_field::find(&text(name)).is_some()
}

/// The length of the parenthesis that `rest` begins with, if it closes before any space or quote.
fn tight_group(rest: &[char]) -> Option<usize> {
    let mut depth = 0;
    let closes = |char: &char| {
        depth += i32::from(*char == '(') - i32::from(*char == ')');
        depth == 0
    };
    rest.iter().take_while(|char| !char.is_whitespace() && **char != '"').position(closes).map(|last| last + 1)
}

/// Whether a parenthesis is the start of a regular expression, such as `(web|api)-1`.
fn begins_expression(rest: &[char]) -> bool {
    let goes_on = |length: usize| rest.get(length).is_some_and(|char| !ends_term(*char));
    tight_group(rest).is_some_and(|length| rest[..length].contains(&'|') && goes_on(length))
}

fn term(query: &[char], mut at: usize, open_quote: &mut Option<usize>) -> (Vec<TermChar>, usize) {
    let mut letters = Vec::new();
    let mut group_end = 0;
    while let Some(&char) = query.get(at) {
        let quoted = open_quote.is_some();
        match (char, query.get(at + 1)) {
            ('"', _) => *open_quote = (!quoted).then_some(at),
            ('\\', Some(&char @ ('"' | '\\'))) if quoted => {
                at += 1;
                letters.push(TermChar { char, quoted, at });
            }
            ('(', _) if !quoted && at >= group_end => {
                let keyword = matches!(&*text(&letters), "OR" | "AND" | "NOT");
                let Some(length) = tight_group(&query[at..]).filter(|_| !keyword) else { break };
                group_end = at + length;
                letters.push(TermChar { char, quoted, at });
            }
            _ if !quoted && at >= group_end && ends_term(char) => break,
            _ => letters.push(TermChar { char, quoted, at }),
        }
        at += 1;
    }
    (letters, at)
}

fn ends_term(char: char) -> bool {
    char.is_whitespace() || matches!(char, '(' | ')')
}

/// `value` as it must be written to stand for itself after a field.
pub fn quote(value: &str) -> String {
    let special = |char| ends_term(char) || "\",*+<>=!'‘“”„".contains(char) || pattern::SIGNS.contains(char);
    if value.contains(special) { force_quote(value) } else { value.to_owned() }
}

pub fn force_quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Colon,
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Operator {
    /// Any other than those that order stands for equality.
    pub fn compares(self, number: f64, bound: f64) -> bool {
        match self {
            Self::Less => number < bound,
            Self::AtMost => number <= bound,
            Self::Greater => number > bound,
            Self::AtLeast => number >= bound,
            Self::Colon | Self::Equal | Self::NotEqual => number == bound,
        }
    }

    pub fn orders(self) -> bool {
        !matches!(self, Self::Colon | Self::Equal | Self::NotEqual)
    }
}

/// A term cut at its first operator.
pub struct Split<'a> {
    pub field: &'a [TermChar],
    pub operator: Operator,
    /// Where the operator stands.
    pub span: Span,
    pub value: &'a [TermChar],
}

pub fn split(letters: &[TermChar]) -> Option<Split<'_>> {
    // `:>` and its like are how other search boxes spell a comparison.
    const SPELLINGS: [(&str, Operator); 12] = [
        (":>=", Operator::AtLeast),
        (":<=", Operator::AtMost),
        (":>", Operator::Greater),
        (":<", Operator::Less),
        (">=", Operator::AtLeast),
        ("<=", Operator::AtMost),
        ("!=", Operator::NotEqual),
        ("==", Operator::Equal),
        (">", Operator::Greater),
        ("<", Operator::Less),
        ("=", Operator::Equal),
        (":", Operator::Colon),
    ];
    (0..letters.len()).find_map(|index| {
        let (field, rest) = letters.split_at(index);
        SPELLINGS.iter().find_map(|&(spelling, operator)| {
            let (head, value) = rest.split_at_checked(spelling.len())?;
            let span = Span { start: head[0].at, end: head[0].at + head.len() };
            let spelt = head.iter().zip(spelling.chars()).all(|(letter, char)| letter.is(char));
            spelt.then_some(Split { field, operator, span, value })
        })
    })
}
