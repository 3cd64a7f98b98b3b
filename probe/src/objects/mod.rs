//! Kubernetes objects as records. The kubelet and the API server speak the same JSON.

mod cluster;
mod gateway;
mod pod;
mod selected;
#[cfg(test)]
mod tests;

use std::fmt;

use heddle_model::Record;
use heddle_model::report::{Meta, Reference};
use serde_json::Value;

pub use cluster::*;
pub use gateway::{gateway, gateway_route};
pub use pod::{pod, port};
pub use selected::{ListedObject, Objects, Selectors, selected_labels};

use crate::json::{self, Field};
use crate::source::Fault;

pub type ToRecord = fn(Field) -> Record;

/// An object that was left out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Malformed {
    name: String,
    field: &'static str,
}

pub fn read(object: &Value, to_record: ToRecord) -> Result<Record, Malformed> {
    json::read(object, to_record).map_err(|field| {
        let parts = ["namespace", "name"].map(|key| object["metadata"][key].as_str());
        Malformed { name: parts.into_iter().flatten().collect::<Vec<_>>().join("/"), field }
    })
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.name.is_empty() { "one with no name" } else { &self.name };
        write!(f, "{name} (bad or missing `{}`)", self.field)
    }
}

/// What a source says while it leaves objects out.
pub fn malformed_fault<'a>(resource: &str, all: impl ExactSizeIterator<Item = &'a Malformed>) -> Option<Fault> {
    let count = all.len();
    let first: Vec<_> = all.take(3).map(Malformed::to_string).collect();
    (count > 0).then(|| {
        Fault::new(
            format!("skipped {count} of the {resource} as malformed: {}", first.join(", ")),
            "the others are shown; correct or delete these, and if Kubernetes accepts them, report this as a bug",
        )
    })
}

fn meta(object: Field) -> Meta {
    let meta = object.at("metadata");
    let owners = || meta.at("ownerReferences").items();
    Meta {
        uid: meta.at("uid").required(),
        name: meta.at("name").required(),
        namespace: meta.at("namespace").string(),
        labels: meta.at("labels").labels().into(),
        annotations: meta.at("annotations").labels().into(),
        owner: owners()
            .find(|owner| owner.at("controller").is_true())
            .or(owners().next())
            .map(|it| reference(it).into()),
        created_ms: meta.at("creationTimestamp").time_ms(),
        deleting: meta.at("deletionTimestamp").exists(),
    }
}

fn reference(to: Field) -> Reference {
    Reference { kind: to.at("kind").string(), name: to.at("name").string(), uid: to.at("uid").string() }
}

fn condition<'a>(object: Field<'a>, name: &str) -> Option<Field<'a>> {
    object.at("status.conditions").items().find(|condition| condition.at("type").str() == name)
}

fn holds(object: Field, name: &str) -> bool {
    condition(object, name).is_some_and(|condition| condition.at("status").str() == "True")
}

/// A resource quantity such as `100m`, `1.5Gi` or `1e3`, multiplied by `scale`; 0 if it is none.
fn quantity(text: &str, scale: f64) -> u64 {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let power = |suffixes: &[&str]| suffixes.iter().position(|&it| it == &text[number.len()..]).map(|at| at as i32);
    let unit = power(&BINARY).map(|at| 1024f64.powi(at)).or(power(&DECIMAL).map(|at| 1000f64.powi(at - 3)));
    (number.parse().unwrap_or(0.0) * unit.unwrap_or(0.0) * scale).round() as u64
}
