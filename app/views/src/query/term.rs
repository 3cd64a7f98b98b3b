//! One term: a word, or a field with an operator and values.

use std::io::Write;
use std::net::IpAddr;

use heddle_model::NodeId;
use heddle_schema::Span;
use heddle_schema::words;
use ipnet::IpNet;
use regex::Regex;

use super::edge_term::{self, EdgeTerm};
use super::field::{self, Choice, Field, Kind, ReadHost, ReadNumber, ReadText, Search};
use super::lex::{self, Operator, Split, TermChar};
use super::pattern::{self, pattern};
use super::quantity::Unit;
use super::subject::Subject;
use super::{Error, Expression, Reads, edge_field};

/// The fewest digits that are taken for the start of a container's ID.
const LEAST_ID_DIGITS: usize = 4;

#[derive(Clone, Debug)]
pub(super) enum Term {
    Text(ReadText, Regex),
    OfHost(ReadHost, Regex),
    /// One of the edges that have the node as this end.
    Edge(usize, Box<Expression<EdgeTerm>>),
    Search(Search, Regex),
    Number(ReadNumber, Operator, f64),
    Choice(&'static Choice),
    Label {
        key: Regex,
        value: Option<Regex>,
    },
    Network(IpNet),
    AddressText(Regex),
    Id(NodeId),
    Parent(NodeId),
}

impl Term {
    pub fn matches(&self, subject: &Subject<'_>) -> bool {
        let Subject { node, labels, addresses, view, .. } = *subject;
        match self {
            Self::Search(search, pattern) => search(subject, pattern),
            Self::Text(read, pattern) => read(node).is_some_and(|text| pattern.is_match(text)),
            Self::OfHost(read, pattern) => subject.is_on(*read, pattern),
            Self::Edge(side, test) => view.is_some_and(|view| {
                view.any_edge(node.id, &|edge| edge.ends[*side].node.id == node.id && test.matches(edge))
            }),
            Self::Number(read, operator, bound) => read(node).is_some_and(|number| operator.compares(number, *bound)),
            Self::Choice(choice) => (choice.holds)(subject),
            Self::Label { key, value } => labels
                .iter()
                .any(|(name, text)| key.is_match(name) && value.as_ref().is_none_or(|value| value.is_match(text))),
            Self::Network(network) => addresses.iter().any(|address| network.contains(address)),
            Self::AddressText(pattern) => addresses.iter().any(|address| address_matches(address, pattern)),
            Self::Id(id) => node.id.0 == *id,
            Self::Parent(id) => node.parents.iter().any(|parent| parent.0 == *id),
        }
    }

    pub fn note(&self, reads: &mut Reads) {
        match self {
            Self::OfHost(..) => reads.members = true,
            Self::Network(_) | Self::AddressText(_) => reads.addresses = true,
            Self::Choice(choice) => reads.addresses |= choice.name == field::INTERNET.name,
            Self::Edge(_, test) => {
                reads.edges = true;
                test.each(&mut |term| term.note(reads));
            }
            _ => {}
        }
    }
}

fn address_matches(address: &IpAddr, pattern: &Regex) -> bool {
    let mut cursor = std::io::Cursor::new([0; 48]);
    write!(cursor, "{address}").is_ok()
        && str::from_utf8(&cursor.get_ref()[..cursor.position() as usize]).is_ok_and(|text| pattern.is_match(text))
}

pub(super) fn parse(letters: &[TermChar], span: &Span) -> Result<Expression, Error> {
    let Some(split) = lex::split(letters) else { return word(letters, span) };
    let name = lex::text(split.field);
    let quoted = split.field.iter().any(|letter| letter.quoted);
    match field::find(&name) {
        _ if edge_term::is_for_edges_alone(letters) => {
            let advice = format!("for a label write label:{name}=VALUE");
            Err(Error::new(
                lex::span(letters, span),
                format!("this is about edges, and only nodes can be matched here; {advice}"),
            ))
        }
        Some(field) if !quoted => field_term(field, &name, &split, span),
        _ if quoted || network(&lex::text(letters)).is_some() => word(letters, span),
        _ => unknown_field(&name, &split, letters, span).map_or_else(|| word_or_label(&split, letters, span), Err),
    }
}

/// Nothing, if the term may be text or a label: `nginx:1.25`, `https://host`, `app:web`.
fn unknown_field(name: &str, split: &Split, letters: &[TermChar], span: &Span) -> Option<Error> {
    let value = lex::text(split.value);
    let quoted = lex::force_quote(&lex::text(letters));
    let names = field::FIELDS.iter().flat_map(|field| field.names).copied();
    // `app:web` is a label, and no short form of `application`.
    let of_edges = edge_field::FIELDS.iter().map(|field| field.names[0]).filter(|_| name.len() > 3);
    let advice = match (words::nearest(name, names.chain(of_edges)), split.operator) {
        (Some(known), _) => format!("did you mean `{known}`? To search for the text, write {quoted}"),
        (None, Operator::Colon) => return None,
        _ if name.is_empty() => {
            let message = "a field must come before this, as in cpu>50%; or quote it to search for it";
            return Some(Error::new(split.span.clone(), message));
        }
        (None, Operator::Equal) => format!("for a label write label:{name}={value}, or for the text {quoted}"),
        (None, _) => format!("cpu, mem and restarts can be compared. To search for the text, write {quoted}"),
    };
    Some(Error::new(lex::span(split.field, span), format!("there is no field `{name}`; {advice}")))
}

/// In Scope's search, part of a label's key is a field too.
fn word_or_label(split: &Split, letters: &[TermChar], span: &Span) -> Result<Expression, Error> {
    let word = word(letters, span)?;
    let Some(key) = pattern::part_of_key(split.field).filter(|_| !split.value.is_empty()) else { return Ok(word) };
    let label = Term::Label { key, value: Some(pattern(&[split.value], false, span)?) };
    Ok(Expression::Any(vec![word, Expression::Term(label)]))
}

/// `NAME` or `NAMESPACE/NAME`, each whole, or an address.
pub(super) fn whole_name(letters: &[TermChar], span: &Span) -> Result<Expression, Error> {
    let text = |read: ReadText, letters| Ok(Expression::Term(Term::Text(read, pattern(&[letters], true, span)?)));
    let mut forms = vec![text(|node| Some(&node.name), letters)?];
    forms.extend(network(&lex::text(letters)).map(|network| Expression::Term(Term::Network(network))));
    if let Some(slash) = letters.iter().position(|letter| letter.char == '/') {
        let parts = [text(field::namespace, &letters[..slash])?, text(|node| Some(&node.name), &letters[slash + 1..])?];
        forms.push(Expression::All(parts.into()));
    }
    Ok(Expression::Any(forms))
}

pub(super) fn word(letters: &[TermChar], span: &Span) -> Result<Expression, Error> {
    if letters.is_empty() {
        return Err(Error::new(span.clone(), "there is nothing between these quotes"));
    }
    let text = lex::text(letters);
    let name: ReadText = |node| Some(&node.name);
    if let Some(network) = network(&text) {
        return Ok(Expression::any(vec![Term::Network(network), Term::Text(name, pattern(&[letters], true, span)?)]));
    }
    let found = pattern(&[letters], false, span)?;
    let places: [ReadText; 3] = [name, field::namespace, |node| node.image.as_deref()];
    let mut terms = Vec::from(places.map(|read| Term::Text(read, found.clone())));
    if text.contains(['.', ':']) {
        terms.push(Term::AddressText(found));
    }
    let anywhere = Expression::any(terms);
    // `shop/api` is how edges and findings name things.
    let Some(slash) = letters.iter().position(|letter| letter.char == '/') else { return Ok(anywhere) };
    let namespace = Term::Text(field::namespace, pattern(&[&letters[..slash]], true, span)?);
    let name = Term::Text(name, pattern(&[&letters[slash + 1..]], false, span)?);
    Ok(Expression::Any(vec![anywhere, Expression::All(vec![Expression::Term(namespace), Expression::Term(name)])]))
}

/// The alternatives that a field is given. Only a number may be compared, and with one value.
pub(super) fn values<'a>(
    name: &str,
    help: &str,
    split: &Split<'a>,
    is_number: bool,
    span: &Span,
) -> Result<Vec<&'a [TermChar]>, Error> {
    if split.operator.orders() && !is_number {
        let message = format!("`{name}` is not a number, so it cannot be compared; write {name}:VALUE");
        return Err(Error::new(split.span.clone(), message));
    }
    if split.operator.orders() && split.value.iter().any(|letter| letter.char == ',') {
        let message = "a comparison takes one number, without commas; write a fraction as 1.5";
        return Err(Error::new(lex::span(split.value, span), message));
    }
    alternatives(split.value, span, || format!("`{name}` needs a value: {}", lower_first(help)))
}

fn field_term(field: &Field, name: &str, split: &Split, span: &Span) -> Result<Expression, Error> {
    let operator = split.operator;
    let values = values(name, field.help, split, matches!(field.kind, Kind::Number(..)), span)?;
    let each = |term: &dyn Fn(&[TermChar]) -> Result<Term, String>| {
        let terms = values.iter().map(|value| term(value).map_err(|why| Error::new(lex::span(value, span), why)));
        terms.collect::<Result<Vec<_>, _>>().map(Expression::any)
    };
    let expression = match field.kind {
        Kind::Whole(read) => Expression::Term(Term::Text(read, pattern(&values, true, span)?)),
        Kind::OfHost(own, of_host) => {
            let found = pattern(&values, true, span)?;
            Expression::any([Term::Text(own, found.clone()), Term::OfHost(of_host, found)])
        }
        Kind::Peer(side) => {
            let positive = Split {
                operator: if operator == Operator::Colon { operator } else { Operator::Equal },
                span: split.span.clone(),
                ..*split
            };
            Expression::Term(Term::Edge(1 - side, edge_term::end(side, &positive, span)?.into()))
        }
        Kind::Part(read) => Expression::Term(Term::Text(read, pattern(&values, operator != Operator::Colon, span)?)),
        Kind::Search(search) => {
            Expression::Term(Term::Search(search, pattern(&values, operator != Operator::Colon, span)?))
        }
        Kind::Label => label(split.value, span)?,
        Kind::Number(read, unit) => each(&|value| number(read, unit, operator, name, &lex::text(value)))?,
        Kind::Choice(choices) => each(&|value| choice(choices, name, &lex::text(value)))?,
        Kind::Address => each(&|value| address(value, span))?,
        Kind::Id { parents } => each(&|value| id(&lex::text(value), parents))?,
    };
    Ok(expression.negated_if(operator == Operator::NotEqual))
}

fn number(read: ReadNumber, unit: Unit, operator: Operator, name: &str, text: &str) -> Result<Term, String> {
    let bound = unit.parse(text).map_err(|advice| format!("`{text}` is no value for `{name}`; {advice}"))?;
    let share: ReadNumber = |node| Some(node.metrics.memory? as f64 * 100.0 / node.metrics.memory_limit? as f64);
    Ok(Term::Number(if unit == Unit::BytesOrShare && text.ends_with('%') { share } else { read }, operator, bound))
}

fn choice(choices: &'static [Choice], name: &str, text: &str) -> Result<Term, String> {
    choices.iter().find(|choice| choice.name.eq_ignore_ascii_case(text)).map(Term::Choice).ok_or_else(|| {
        let advice = words::advice(text, choices.iter().map(|choice| choice.name));
        format!("`{text}` is no value for `{name}`; {advice}")
    })
}

fn id(text: &str, parents: bool) -> Result<Term, String> {
    if !parents && text.len() >= LEAST_ID_DIGITS && text.chars().all(|char| char.is_ascii_hexdigit()) {
        let start = Regex::new(&format!("(?i)^{text}")).map_err(|error| error.to_string())?;
        return Ok(Term::Search(|subject, start| subject.has_runtime_id(start), start));
    }
    let id = text.parse::<NodeId>().map_err(|error| error.to_string())?;
    Ok(if parents { Term::Parent(id) } else { Term::Id(id) })
}

fn address(value: &[TermChar], span: &Span) -> Result<Term, String> {
    let text = lex::text(value);
    if value.iter().any(|letter| letter.is('*')) || pattern::is_regex(value) {
        return pattern(&[value], true, span).map(Term::AddressText).map_err(|error| error.message);
    }
    let advice = || format!("`{text}` is no address; write one whole, or as 10.0.0.0/8 or 10.1.*");
    network(&text).map(Term::Network).ok_or_else(advice)
}

fn network(text: &str) -> Option<IpNet> {
    text.parse::<IpAddr>().map(|address| address.to_canonical().into()).or_else(|_| text.parse()).ok()
}

fn label(letters: &[TermChar], span: &Span) -> Result<Expression, Error> {
    let lacks_key = || "a label needs a key, as in label:app or label:app=web".to_owned();
    // No key holds an equals sign, so even a quoted one ends the key.
    let Some(equals) = letters.iter().position(|letter| letter.char == '=') else {
        let key = pattern(&alternatives(letters, span, lacks_key)?, true, span)?;
        return Ok(Expression::Term(Term::Label { key, value: None }));
    };
    let negated = equals > 0 && letters[equals - 1].is('!');
    let key = pattern(&alternatives(&letters[..equals - usize::from(negated)], span, lacks_key)?, true, span)?;
    let values: Vec<_> = pattern::alternatives(&letters[equals + 1..]).collect();
    if let Some(second) = letters[equals + 1..].iter().find(|letter| letter.is('=')) {
        let message = "commas separate the values of one label; give each label a term of its own, or quote the value";
        return Err(Error::new(lex::span(&[*second], span), message));
    }
    Ok(Expression::Term(Term::Label { key, value: Some(pattern(&values, true, span)?) }).negated_if(negated))
}

fn alternatives<'a>(
    letters: &'a [TermChar],
    span: &Span,
    if_empty: impl FnOnce() -> String,
) -> Result<Vec<&'a [TermChar]>, Error> {
    let values: Vec<_> = pattern::alternatives(letters).filter(|value| !value.is_empty()).collect();
    if values.is_empty() { Err(Error::new(span.clone(), if_empty())) } else { Ok(values) }
}

fn lower_first(help: &str) -> String {
    if help.starts_with("CPU") { help.to_owned() } else { help[..1].to_lowercase() + &help[1..] }
}
