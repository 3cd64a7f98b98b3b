//! Tokens. Lexing never fails, so that completion can work on a query that is half typed.

use crate::schema::Span;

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
    Term(Vec<Letter>),
}

/// One character of a term, with quotes and escapes resolved.
#[derive(Clone, Copy, Debug)]
pub struct Letter {
    pub char: char,
    /// A quoted character has no special meaning.
    pub quoted: bool,
    /// Its place in the query.
    pub at: usize,
}

impl Letter {
    pub fn is(self, special: char) -> bool {
        self.char == special && !self.quoted
    }
}

pub fn text(letters: &[Letter]) -> String {
    letters.iter().map(|letter| letter.char).collect()
}

/// Where `letters` stand in the query, or `otherwise` if there are none.
pub fn span(letters: &[Letter], otherwise: &Span) -> Span {
    match (letters.first(), letters.last()) {
        (Some(first), Some(last)) => Span { start: first.at, end: last.at + 1 },
        _ => otherwise.clone(),
    }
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
            '(' => Kind::Open,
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
        tokens.push(Token { kind, span: Span { start, end: at } });
    }
    (tokens, open_quote)
}

fn term(query: &[char], mut at: usize, open_quote: &mut Option<usize>) -> (Vec<Letter>, usize) {
    let mut letters = Vec::new();
    while let Some(&char) = query.get(at) {
        let quoted = open_quote.is_some();
        match (char, query.get(at + 1)) {
            ('"', _) => *open_quote = (!quoted).then_some(at),
            ('\\', Some(&char @ ('"' | '\\'))) if quoted => {
                at += 1;
                letters.push(Letter { char, quoted, at });
            }
            _ if !quoted && ends_term(char) => break,
            _ => letters.push(Letter { char, quoted, at }),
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
    let special = |char| ends_term(char) || matches!(char, '"' | ',' | '*' | '<' | '>' | '=' | '!');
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
    pub fn orders(self) -> bool {
        !matches!(self, Self::Colon | Self::Equal | Self::NotEqual)
    }
}

/// A term cut at its first operator.
pub struct Split<'a> {
    pub field: &'a [Letter],
    pub operator: Operator,
    /// Where the operator stands.
    pub span: Span,
    pub value: &'a [Letter],
}

pub fn split(letters: &[Letter]) -> Option<Split<'_>> {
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
