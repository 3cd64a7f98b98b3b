//! From tokens to a tree. Negation binds tightest, then juxtaposition, then `OR`.

use std::iter::Peekable;
use std::vec::IntoIter;

use heddle_schema::Span;

use super::lex::{self, Kind, TermChar, Token};
use super::{Error, Expression, MAX_DEPTH, MAX_LENGTH, MAX_TERMS, edge_term};

type ParseTerm<T> = fn(&[TermChar], &Span) -> Result<Expression<T>, Error>;

pub fn names_edge_field(text: &str) -> bool {
    let (tokens, _) = lex::tokens(&lex::straightened(text, MAX_LENGTH));
    tokens.iter().any(|token| matches!(&token.kind, Kind::Term(letters) if edge_term::is_for_edges_alone(letters)))
}

pub(super) fn parse<T>(text: &str, term: ParseTerm<T>) -> Result<Expression<T>, Error> {
    let query = lex::straightened(text, MAX_LENGTH + 1);
    if query.len() > MAX_LENGTH {
        let span = Span { start: MAX_LENGTH, end: text.chars().count() };
        return Err(Error::new(span, format!("the query is longer than the limit of {MAX_LENGTH} characters")));
    }
    let (tokens, open_quote) = lex::tokens(&query);
    if let Some(start) = open_quote {
        return Err(Error::new(Span { start, end: query.len() }, "this quote is never closed; add a \" at its end"));
    }
    if let Some(extra) = tokens.iter().filter(|token| matches!(token.kind, Kind::Term(_))).nth(MAX_TERMS) {
        let message = format!("the query has more than {MAX_TERMS} terms; list alternatives with commas, as in ns:a,b");
        return Err(Error::new(extra.span.clone(), message));
    }
    if tokens.is_empty() {
        return Ok(Expression::All(Vec::new()));
    }
    let mut parser = Parser { query: &query, tokens: tokens.into_iter().peekable(), last: Span::default(), term };
    let root = parser.any(0)?;
    match parser.tokens.next() {
        Some(token) => Err(Error::new(token.span, "this parenthesis closes nothing; remove it, or quote it")),
        None => Ok(root),
    }
}

struct Parser<'a, T> {
    term: ParseTerm<T>,
    query: &'a [char],
    tokens: Peekable<IntoIter<Token>>,
    /// The token taken last, which is at fault when the query ends too soon.
    last: Span,
}

impl<T> Parser<'_, T> {
    fn take(&mut self, wanted: impl FnOnce(&Kind) -> bool) -> Option<Token> {
        let token = self.tokens.next_if(|token| wanted(&token.kind))?;
        self.last = token.span.clone();
        Some(token)
    }

    fn any(&mut self, depth: usize) -> Result<Expression<T>, Error> {
        let mut parts = vec![self.all(depth)?];
        while self.take(|kind| matches!(kind, Kind::Or)).is_some() {
            parts.push(self.all(depth)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Expression::Any(parts) })
    }

    fn all(&mut self, depth: usize) -> Result<Expression<T>, Error> {
        let mut parts = vec![self.one(depth)?];
        while self.tokens.peek().is_some_and(|token| !matches!(token.kind, Kind::Or | Kind::Close)) {
            self.take(|kind| matches!(kind, Kind::And));
            parts.push(self.one(depth)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Expression::All(parts) })
    }

    fn one(&mut self, depth: usize) -> Result<Expression<T>, Error> {
        let Some(Token { kind, span }) = self.take(|_| true) else {
            return Err(self.lacks_term("after", self.last.clone()));
        };
        match kind {
            Kind::Term(letters) => (self.term)(&letters, &span),
            Kind::Close | Kind::And | Kind::Or => Err(self.lacks_term("before", span)),
            Kind::Not | Kind::Open if depth == MAX_DEPTH => {
                Err(Error::new(span, format!("the query nests deeper than the limit of {MAX_DEPTH} levels")))
            }
            Kind::Not => Ok(Expression::Not(Box::new(self.one(depth + 1)?))),
            Kind::Open => {
                let inner = self.any(depth + 1)?;
                match self.take(|kind| matches!(kind, Kind::Close)) {
                    Some(_) => Ok(inner),
                    None => Err(Error::new(span, "this parenthesis is never closed; add a ) or quote it")),
                }
            }
        }
    }

    fn lacks_term(&self, side: &str, span: Span) -> Error {
        let token: String = self.query[span.start..span.end].iter().collect();
        Error::new(span, format!("a term must come {side} `{token}`; quote it to search for the text"))
    }
}
