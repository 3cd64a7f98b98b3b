//! Suggestions for the term under the cursor.

use std::collections::BTreeSet;

use heddle_model::report::Labels;
use heddle_schema::{Completion, Completions, Node, Span};

use super::field::{self, Kind};
use super::lex::{self, TermChar};
use super::quantity::{SEVERITIES, Unit};
use super::{MAX_LENGTH, edge_field};

const MAX_VALUES: usize = 20;
/// A longer value is of no use in a menu.
const MAX_VALUE_BYTES: usize = 256;

/// `cursor` counts Unicode scalar values, like a [`Span`]. `nodes` is read only if values are wanted.
pub fn complete<'a>(text: &str, cursor: usize, nodes: impl Iterator<Item = (Node, &'a Labels)>) -> Completions {
    let query = lex::straightened(text, MAX_LENGTH);
    let cursor = cursor.min(query.len());
    let under_cursor = lex::tokens(&query).0.into_iter().find_map(|token| match token.kind {
        lex::Kind::Term(letters) if (token.span.start..=token.span.end).contains(&cursor) => {
            Some((letters, token.span))
        }
        _ => None,
    });
    let (mut letters, mut term) = under_cursor.unwrap_or((Vec::new(), Span { start: cursor, end: cursor }));
    // A word after an empty field reads as its value, but whoever is typing there does not want it replaced.
    if query.get(cursor).is_some_and(|char| char.is_whitespace()) && letters.iter().all(|letter| letter.at != cursor) {
        letters.retain(|letter| letter.at < cursor);
        term.end = cursor;
    }
    let (before, after) = letters.split_at(letters.partition_point(|letter| letter.at < cursor));
    let Some(split) = lex::split(before) else {
        // With the cursor in a field's name, the value after it stays.
        let end = lex::split(after).map_or(term.end, |split| split.span.end);
        return Completions { span: Span { end, ..term }, items: fields_and_names(&lex::text(before), nodes) };
    };
    let name = lex::text(split.field);
    let (kind, edge_kind) = (field::find(&name).map(|it| it.kind), edge_field::find(&name).map(|it| it.kind));
    if kind.is_none() && edge_kind.is_none() {
        return Completions { span: term, items: vec![] };
    }

    let equals = split.value.iter().position(|letter| letter.is('=')).filter(|_| matches!(kind, Some(Kind::Label)));
    let key = equals.map(|equals| lex::text(&split.value[..equals]));
    let separator = split.value.iter().rposition(|letter| letter.is(',')).max(equals);
    let start = separator.map_or(split.span.end, |index| split.value[index].at + 1);
    let ends_value = |letter: &&TermChar| letter.is(',') || letter.is('=');
    let end = after.iter().find(ends_value).map_or(term.end, |letter| letter.at);

    let mut best = Best::new(&lex::text(&split.value[separator.map_or(0, |index| index + 1)..]));
    match (kind, edge_kind) {
        (Some(Kind::Whole(read) | Kind::Part(read) | Kind::OfHost(read, _)), _) => {
            nodes.for_each(|(node, _)| best.offer(read(&node).unwrap_or("")));
        }
        (Some(Kind::Choice(choices)), _) => {
            let of_edges = edge_field::OWN_PROPERTIES.into_iter().filter(|_| edge_kind.is_some());
            choices.iter().map(|choice| choice.name).chain(of_edges).for_each(|name| best.offer(name));
        }
        (Some(Kind::Number(_, Unit::Severity)), _) => SEVERITIES.iter().for_each(|name| best.offer(name)),
        (Some(Kind::Address), _) => {
            nodes.flat_map(|(node, _)| node.addresses).for_each(|ip| best.offer(&ip.to_string()))
        }
        (Some(Kind::Label), _) => match &key {
            Some(key) => {
                nodes.filter_map(|(_, labels)| labels.get(key.trim_end_matches('!'))).for_each(|it| best.offer(it));
            }
            None => nodes.flat_map(|(_, labels)| labels.keys()).for_each(|key| best.offer(key)),
        },
        (Some(Kind::Peer(_)), _) | (_, Some(edge_field::Kind::End(_))) => {
            nodes.for_each(|(node, _)| best.offer(&node.name))
        }
        (None, Some(edge_field::Kind::Words(_, known))) => known.iter().for_each(|word| best.offer(word)),
        _ => {}
    }
    let help = |value: &str| match kind {
        Some(Kind::Choice(choices)) => choices.iter().find(|it| it.name == value).map_or("", |choice| choice.help),
        _ => "",
    };
    let items = best.values().map(|value| Completion { text: lex::quote(&value), help: help(&value).to_owned() });
    Completions { span: Span { start, end }, items: items.collect() }
}

fn fields_and_names<'a>(typed: &str, nodes: impl Iterator<Item = (Node, &'a Labels)>) -> Vec<Completion> {
    let prefix = typed.to_lowercase();
    let fields = field::FIELDS.iter().filter_map(|field| {
        let name = field.names.iter().find(|name| name.starts_with(&prefix))?;
        let operator = match field.kind {
            Kind::Number(_, unit) if unit != Unit::Severity && *name != "pid" => '>',
            _ => ':',
        };
        Some(Completion { text: format!("{name}{operator}"), help: field.help.to_owned() })
    });
    let of_edges = edge_field::FIELDS.iter().filter(|it| field::find(it.names[0]).is_none()).filter_map(|field| {
        let name = field.names.iter().find(|name| name.starts_with(&prefix))?;
        let operator = match field.kind {
            edge_field::Kind::Number(..) if *name != "port" => '>',
            edge_field::Kind::Time(_) => '<',
            _ => ':',
        };
        Some(Completion { text: format!("{name}{operator}"), help: field.help.to_owned() })
    });
    let mut names = Best::new(typed);
    if !typed.is_empty() {
        nodes.for_each(|(node, _)| names.offer(&node.name));
    }
    let names = names.values().map(|name| {
        let syntax =
            name.contains(':') || name.starts_with('-') || ["or", "and", "not"].contains(&&*name.to_lowercase());
        Completion { text: if syntax { lex::force_quote(&name) } else { lex::quote(&name) }, help: String::new() }
    });
    fields.chain(of_edges).chain(names).collect()
}

/// The first values in order that hold what was typed, those that start with it before the rest.
struct Best {
    typed: String,
    starting: BTreeSet<String>,
    containing: BTreeSet<String>,
    lowered: String,
}

impl Best {
    fn new(typed: &str) -> Self {
        let typed = typed.chars().flat_map(char::to_lowercase).collect();
        Self { typed, starting: BTreeSet::new(), containing: BTreeSet::new(), lowered: String::new() }
    }

    fn offer(&mut self, value: &str) {
        if value.is_empty() || value.len() > MAX_VALUE_BYTES {
            return;
        }
        self.lowered.clear();
        self.lowered.extend(value.chars().flat_map(char::to_lowercase));
        let set = match self.lowered.find(&self.typed) {
            Some(0) => &mut self.starting,
            Some(_) => &mut self.containing,
            None => return,
        };
        let room = set.len() < MAX_VALUES || set.last().is_some_and(|last| value < last.as_str());
        if room && !set.contains(value) {
            set.insert(value.to_owned());
            if set.len() > MAX_VALUES {
                set.pop_last();
            }
        }
    }

    fn values(self) -> impl Iterator<Item = String> {
        self.starting.into_iter().chain(self.containing).take(MAX_VALUES)
    }
}
