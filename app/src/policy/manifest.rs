//! NetworkPolicies as Kubernetes writes them.

use heddle_model::report::Labels;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// As in Kubernetes.
const LONGEST_NAME: usize = 253;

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
    for mut document in super::yaml::read(text)? {
        let objects = match document.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => items,
            _ => vec![document],
        };
        for object in objects.iter().filter(|object| object["kind"] == "NetworkPolicy") {
            let name = object["metadata"]["name"].as_str().unwrap_or("without a name");
            if name.len() > LONGEST_NAME {
                return Err(format!("the name of the policy {name:.40}… is longer than {LONGEST_NAME} characters"));
            }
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
