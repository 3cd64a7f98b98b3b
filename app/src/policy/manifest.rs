//! NetworkPolicies as Kubernetes writes them.

use heddle_model::report::Labels;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub api_version: String,
    pub kind: String,
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
}

/// A misspelt field would quietly widen a policy, so none is let through.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Spec {
    pub pod_selector: Option<Selector>,
    pub policy_types: Option<Vec<Way>>,
    pub ingress: Option<Vec<Rule>>,
    pub egress: Option<Vec<Rule>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Way {
    Ingress,
    Egress,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub from: Option<Vec<Peer>>,
    pub to: Option<Vec<Peer>>,
    pub ports: Option<Vec<Port>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Peer {
    pub ip_block: Option<Block>,
    pub namespace_selector: Option<Selector>,
    pub pod_selector: Option<Selector>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Block {
    pub cidr: String,
    pub except: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    pub match_labels: Option<Labels>,
    pub match_expressions: Option<Vec<Expression>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expression {
    pub key: String,
    pub operator: String,
    pub values: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Port {
    pub port: Option<PortName>,
    pub end_port: Option<u32>,
    pub protocol: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum PortName {
    Number(u32),
    Name(String),
}

/// The policies in YAML or JSON: documents or lists, among which objects of other kinds are passed over.
pub fn read(text: &str) -> Result<Vec<Policy>, String> {
    let mut policies = Vec::new();
    for document in serde_yaml_ng::Deserializer::from_str(text.trim_start_matches('\u{feff}')) {
        let mut document = Value::deserialize(document).map_err(|error| format!("the file is not YAML: {error}"))?;
        let objects = match document.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => items,
            _ => vec![document],
        };
        for object in objects.iter().filter(|object| object["kind"] == "NetworkPolicy") {
            let name = object["metadata"]["name"].as_str().unwrap_or("without a name");
            let policy = Policy::deserialize(object)
                .map_err(|error| error.to_string())
                .and_then(|policy| validate(&policy).map(|()| policy));
            policies.push(policy.map_err(|cause| format!("the policy {name} is invalid: {cause}"))?);
        }
    }
    if policies.is_empty() { Err("the file holds no NetworkPolicy".into()) } else { Ok(policies) }
}

fn validate(Policy { spec, .. }: &Policy) -> Result<(), String> {
    let (ingress, egress) = (spec.ingress.iter().flatten(), spec.egress.iter().flatten());
    if ingress.clone().any(|rule| rule.to.is_some()) || egress.clone().any(|rule| rule.from.is_some()) {
        return Err("ingress rules take `from`, and egress rules take `to`".into());
    }
    let peers = ingress.chain(egress).flat_map(|rule| rule.from.iter().chain(&rule.to).flatten());
    for block in peers.clone().filter_map(|peer| peer.ip_block.as_ref()) {
        for range in block.except.iter().flatten().chain([&block.cidr]) {
            range.parse::<ipnet::IpNet>().map_err(|_| format!("{range:?} is not a CIDR range"))?;
        }
    }
    let selectors =
        peers.flat_map(|peer| [&peer.pod_selector, &peer.namespace_selector]).chain([&spec.pod_selector]).flatten();
    let mut operators =
        selectors.flat_map(|selector| selector.match_expressions.iter().flatten()).map(|it| &*it.operator);
    match operators.find(|operator| !["In", "NotIn", "Exists", "DoesNotExist"].contains(operator)) {
        Some(unknown) => Err(format!("{unknown:?} is not an operator of a selector")),
        None => Ok(()),
    }
}

/// YAML documents. Kubernetes reads YAML 1.1, where a bare `on` or `y` is no string, so this quotes what libraries do not.
pub fn write(policies: &[Policy]) -> String {
    let document = |policy| lines(&serde_json::to_value(policy).unwrap_or_default()).join("\n") + "\n";
    policies.iter().map(document).collect::<Vec<_>>().join("---\n")
}

fn lines(value: &Value) -> Vec<String> {
    let nested = |value: &Value| {
        value.as_array().is_some_and(|it| !it.is_empty())
            || value.as_object().is_some_and(|it| it.values().any(|it| !it.is_null()))
    };
    let indent = |lines: Vec<String>, first: &'static str| {
        lines.into_iter().enumerate().map(move |(n, line)| format!("{}{line}", if n == 0 { first } else { "  " }))
    };
    let field = |(key, value): (&String, &Value)| match nested(value) {
        true => [format!("{}:", scalar(key))].into_iter().chain(indent(lines(value), "  ")).collect(),
        false => vec![format!("{}: {}", scalar(key), lines(value).concat())],
    };
    match value {
        Value::Array(items) if nested(value) => items.iter().flat_map(|item| indent(lines(item), "- ")).collect(),
        Value::Object(fields) if nested(value) => {
            fields.iter().filter(|(_, value)| !value.is_null()).flat_map(field).collect()
        }
        Value::Object(_) => vec!["{}".into()],
        Value::String(text) => vec![scalar(text)],
        other => vec![other.to_string()],
    }
}

fn scalar(text: &str) -> String {
    let simple = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let special = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&&*text.to_lowercase());
    if simple && !special { text.to_owned() } else { Value::from(text).to_string() }
}
