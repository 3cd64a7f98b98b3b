//! The query language of the UI, `?q=`, the CLI and mutes.
//!
//! `lex` cuts the text into tokens, `parse` builds the tree, and `term` turns one token into a test
//! of a node. All the work is done in parsing, so that matching allocates nothing.

mod complete;
mod field;
mod lex;
mod parse;
mod quantity;
mod term;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use heddle_model::report::Labels;

pub use complete::complete;
pub(crate) use field::nearest;
pub use lex::quote;

use crate::schema::{Node, Span};
use term::Term;

/// The most characters in a query.
pub const MAX_LENGTH: usize = 4096;
/// The most terms in a query.
pub const MAX_TERMS: usize = 64;
/// How deep parentheses and negations may nest.
pub const MAX_DEPTH: usize = 16;

/// A parsed query. The default is the empty one, which matches everything.
#[derive(Clone, Debug, Default)]
pub struct Query {
    text: String,
    root: Option<Expression>,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self, Error> {
        Ok(Self { root: parse::parse(text)?, text: text.to_owned() })
    }

    pub fn matches(&self, node: &Node, labels: &Labels) -> bool {
        self.root.as_ref().is_none_or(|root| root.matches(node, labels))
    }

    pub fn is_empty(&self) -> bool {
        self.root.is_none()
    }
}

impl PartialEq for Query {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl FromStr for Query {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub span: Span,
}

impl Error {
    fn new(span: Span, message: impl Into<String>) -> Self {
        Self { message: message.into(), span }
    }
}

#[derive(Clone, Debug)]
enum Expression {
    Term(Term),
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
}

impl Expression {
    fn matches(&self, node: &Node, labels: &Labels) -> bool {
        match self {
            Self::Term(term) => term.matches(node, labels),
            Self::Not(inner) => !inner.matches(node, labels),
            Self::All(parts) => parts.iter().all(|part| part.matches(node, labels)),
            Self::Any(parts) => parts.iter().any(|part| part.matches(node, labels)),
        }
    }
}
