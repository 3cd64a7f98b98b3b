//! A valid NetworkPolicy. What is `None` is left out when it is written.

use heddle_model::report::Labels;
use ipnet::IpNet;
use serde::{Serialize, Serializer};

pub const API_VERSION: &str = "networking.k8s.io/v1";
pub const KIND: &str = "NetworkPolicy";

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    api_version: &'static str,
    kind: &'static str,
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub pod_selector: Selector,
    /// Never empty: the API server's default is filled in.
    pub policy_types: Vec<PolicyType>,
    pub ingress: Vec<Rule>,
    pub egress: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum PolicyType {
    Ingress,
    Egress,
}

/// No peers stands for every peer, and no ports for every port.
#[derive(Debug, Serialize)]
pub struct Rule {
    from: Option<Vec<Peer>>,
    to: Option<Vec<Peer>>,
    pub ports: Vec<Port>,
}

/// Either a block, or one or both of the selectors.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Peer {
    pub ip_block: Option<Block>,
    pub namespace_selector: Option<Selector>,
    pub pod_selector: Option<Selector>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Block {
    pub cidr: Cidr,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Cidr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cidr(pub IpNet);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Expression {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Port {
    pub port: Option<PortName>,
    pub end_port: Option<u32>,
    /// `TCP`, `UDP` or `SCTP`.
    pub protocol: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub enum PortName {
    Number(u32),
    Name(String),
}

impl Policy {
    pub fn new(metadata: Metadata, spec: Spec) -> Self {
        Self { api_version: API_VERSION, kind: KIND, metadata, spec }
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    pub fn rules(&self, way: PolicyType) -> &[Rule] {
        if way == PolicyType::Ingress { &self.spec.ingress } else { &self.spec.egress }
    }
}

impl PolicyType {
    pub const BOTH: [Self; 2] = [Self::Ingress, Self::Egress];

    /// The field of a spec that holds its rules.
    pub fn field(self) -> &'static str {
        if self == Self::Ingress { "ingress" } else { "egress" }
    }

    /// The field of a rule that holds its peers.
    pub fn peers_field(self) -> &'static str {
        if self == Self::Ingress { "from" } else { "to" }
    }
}

impl Rule {
    pub fn new(way: PolicyType, peers: Vec<Peer>, ports: Vec<Port>) -> Self {
        let peers = Some(peers).filter(|peers| !peers.is_empty());
        if way == PolicyType::Ingress {
            Self { from: peers, to: None, ports }
        } else {
            Self { from: None, to: peers, ports }
        }
    }

    pub fn peers(&self) -> &[Peer] {
        self.from.as_deref().or(self.to.as_deref()).unwrap_or_default()
    }
}

impl From<Labels> for Selector {
    fn from(match_labels: Labels) -> Self {
        Self { match_labels, match_expressions: Vec::new() }
    }
}

impl Serialize for Cidr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}
