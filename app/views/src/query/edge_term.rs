//! One term of a query about edges. A term about nodes holds for an edge if it holds for either end.

use heddle_schema::{Span, words};
use regex::Regex;

use super::edge_field::{self, APPLICATIONS, Field, Kind, OWN_PROPERTIES, ReadNumber, ReadTime, ReadWords};
use super::lex::{self, Operator, Split, TermChar};
use super::pattern::{self, pattern};
use super::quantity::Unit;
use super::subject::EdgeSubject;
use super::term::{self, Term};
use super::{Error, Expression, Reads, field};

#[derive(Clone, Debug)]
pub(super) enum EdgeTerm {
    /// At any of these ends.
    End(std::ops::Range<usize>, Expression),
    Via(Regex),
    Number(ReadNumber, Operator, f64),
    Age(ReadTime, Operator, f64),
    Word(ReadWords, &'static str),
}

impl EdgeTerm {
    pub fn matches(&self, EdgeSubject { edge, ends }: &EdgeSubject<'_>) -> bool {
        match self {
            Self::End(sides, test) => ends[sides.clone()].iter().any(|end| test.matches(end)),
            Self::Via(name) => edge.via.as_ref().is_some_and(|via| name.is_match(via)),
            Self::Number(read, operator, bound) => read(edge).is_some_and(|number| operator.compares(number, *bound)),
            Self::Age(read, operator, bound) => {
                operator.compares((ends[0].graph.at_ms - read(edge).0.as_millisecond()) as f64 / 1000.0, *bound)
            }
            Self::Word(read, word) => read(edge).contains(word),
        }
    }

    pub fn note(&self, reads: &mut Reads) {
        if let Self::End(_, test) = self {
            test.each(&mut |term| term.note(reads));
        }
    }
}

fn edge_field(split: &Split<'_>) -> Option<&'static Field> {
    edge_field::find(&lex::text(split.field)).filter(|_| split.field.iter().all(|letter| !letter.quoted))
}

/// Whether the term names a field or a property that no node has.
pub fn is_for_edges_alone(letters: &[TermChar]) -> bool {
    lex::split(letters).is_some_and(|split| {
        let is_own = |value| OWN_PROPERTIES.iter().any(|it| it.eq_ignore_ascii_case(&lex::text(value)));
        edge_field(&split).is_some_and(|field| match field.names[0] {
            "is" => pattern::alternatives(split.value).any(is_own),
            name => field::find(name).is_none(),
        })
    })
}

pub(super) fn parse(letters: &[TermChar], span: &Span) -> Result<Expression<EdgeTerm>, Error> {
    let of_either_end = |letters: &[TermChar]| Ok(Expression::Term(EdgeTerm::End(0..2, about_an_end(letters, span)?)));
    let Some((field, split)) = lex::split(letters).and_then(|split| Some((edge_field(&split)?, split))) else {
        return of_either_end(letters);
    };
    let (name, operator) = (lex::text(split.field), split.operator);
    let values = term::values(&name, field.help, &split, matches!(field.kind, Kind::Number(..) | Kind::Time(_)), span)?;
    let each = |term: &dyn Fn(&str) -> Result<EdgeTerm, String>| {
        let parsed = values.iter().map(|value| {
            let text = lex::text(value);
            term(&text).map_err(|advice| {
                Error::new(lex::span(value, span), format!("`{text}` is no value for `{name}`; {advice}"))
            })
        });
        parsed.collect::<Result<Vec<_>, _>>().map(Expression::any)
    };
    let expression = match field.kind {
        Kind::End(side) => return end(side, &split, span),
        Kind::Via => Expression::Term(EdgeTerm::Via(pattern(&values, operator != Operator::Colon, span)?)),
        Kind::Number(read, unit) => each(&|text| Ok(EdgeTerm::Number(read, operator, unit.parse(text)?)))?,
        Kind::Time(_) if !operator.orders() => {
            return Err(Error::new(split.span, format!("compare `{name}` with an age, as in {name}<1h")));
        }
        Kind::Time(read) => each(&|text| Ok(EdgeTerm::Age(read, operator, Unit::Age.parse(text)?)))?,
        Kind::Words(read, known) => {
            let found = each(&|text| {
                let word = known.iter().find(|word| word.eq_ignore_ascii_case(text));
                word.map(|word| EdgeTerm::Word(read, word)).ok_or_else(|| words::advice(text, known.iter().copied()))
            });
            // An end has properties too.
            match found {
                Err(error) if field.names[0] == "is" => return of_either_end(letters).map_err(|_: Error| error),
                found => found?,
            }
        }
    };
    Ok(expression.negated_if(operator == Operator::NotEqual))
}

/// The value of `from`, `to`, `calls` or `called-by`: names, or a whole term such as `ns:shop`.
pub(super) fn end(side: usize, split: &Split<'_>, span: &Span) -> Result<Expression<EdgeTerm>, Error> {
    let at_end = |test| Expression::Term(EdgeTerm::End(side..side + 1, test));
    let names_field = |inner: Split<'_>| {
        [field::find(&lex::text(inner.field)).is_some(), edge_field(&inner).is_some()].contains(&true)
    };
    if lex::split(split.value).is_some_and(names_field) {
        return Ok(at_end(about_an_end(split.value, span)?).negated_if(split.operator == Operator::NotEqual));
    }
    let mut tests = Vec::new();
    for value in pattern::alternatives(split.value).filter(|value| !value.is_empty()) {
        let (text, is_whole) = (lex::text(value).to_ascii_lowercase(), split.operator != Operator::Colon);
        tests.push(at_end(if is_whole { term::whole_name(value, span) } else { term::word(value, span) }?));
        // Most of the internet goes by DNS names, and a database need not be named after its kind.
        tests.extend((text == "internet").then(|| at_end(Expression::Term(Term::Choice(&field::INTERNET)))));
        let application = APPLICATIONS.iter().find(|it| **it == text && text != "unknown" && side == 1 && !is_whole);
        tests.extend(application.map(|word| Expression::Term(EdgeTerm::Word(edge_field::applications, word))));
    }
    Ok(Expression::Any(tests).negated_if(split.operator == Operator::NotEqual))
}

fn about_an_end(letters: &[TermChar], span: &Span) -> Result<Expression, Error> {
    let field = lex::split(letters).and_then(|split| field::find(&lex::text(split.field)));
    if field.is_some_and(|field| matches!(field.kind, field::Kind::Peer(_))) {
        return Err(Error::new(
            lex::span(letters, span),
            "`calls` and `called-by` find nodes; for edges, use `to` and `from`",
        ));
    }
    term::parse(letters, span)
}
