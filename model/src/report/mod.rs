//! The records that make up a report.
//!
//! Field tags are the probe protocol: add new ones freely, and never change or reuse one.

mod container;
mod host;
mod kubernetes;
mod metrics;
mod network;

use std::collections::BTreeMap;

pub use container::*;
pub use host::*;
pub use kubernetes::*;
pub use metrics::*;
pub use network::*;

use crate::Ip;

pub type Labels = BTreeMap<String, String>;

macro_rules! records {
    ($($tag:literal $name:ident),* $(,)?) => {
        /// One fact. The variants are boxed because most records are far smaller than the largest.
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Oneof)]
        pub enum Record {
            $(#[prost(message, tag = $tag)] $name(Box<$name>),)*
        }

        $(impl From<$name> for Record {
            fn from(record: $name) -> Self {
                Self::$name(Box::new(record))
            }
        })*
    };
}

// Keep the list of tags on `wire::Entry::record` in step.
records! {
    "2" Host,
    "3" Source,
    "4" Process,
    "5" Container,
    "6" Sandbox,
    "7" Kubelet,
    "8" KubeProxy,
    "9" Capture,
    "10" Address,
    "11" Listener,
    "12" Flow,
    "13" Translation,
    "14" FailedLookup,
    "15" Pod,
    "16" Node,
    "17" Namespace,
    "18" Service,
    "19" EndpointSlice,
    "20" Ingress,
    "21" Controller,
    "22" Claim,
    "23" Event,
    "24" WebhookConfiguration,
}

/// What makes a record the same record as it changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Host,
    Source(String),
    Process(ProcessKey),
    Container(String),
    Sandbox(String),
    Kubelet,
    KubeProxy(ProcessKey),
    Capture,
    Address {
        network: u64,
        ip: Ip,
        from_ms: i64,
    },
    /// With `until_ms` cleared.
    Listener(Box<Listener>),
    Flow(Box<Flow>),
    Translation(Box<Translation>),
    FailedLookup(Box<FailedLookup>),
    /// Any Kubernetes object, by the UID in its metadata.
    Object(String),
}

impl Record {
    pub fn key(&self) -> Key {
        let object = |meta: &Meta| Key::Object(meta.uid.clone());
        match self {
            Self::Host(_) => Key::Host,
            Self::Source(source) => Key::Source(source.name.clone()),
            Self::Process(process) => Key::Process(process.key),
            Self::Container(container) => Key::Container(container.id.clone()),
            Self::Sandbox(sandbox) => Key::Sandbox(sandbox.id.clone()),
            Self::Kubelet(_) => Key::Kubelet,
            Self::KubeProxy(proxy) => Key::KubeProxy(proxy.process),
            Self::Capture(_) => Key::Capture,
            Self::Address(held) => Key::Address { network: held.network, ip: held.ip, from_ms: held.from_ms },
            Self::Listener(listener) => Key::Listener(Box::new(Listener { until_ms: 0, ..(**listener).clone() })),
            Self::Flow(flow) => Key::Flow(flow.clone()),
            Self::Translation(translation) => Key::Translation(translation.clone()),
            Self::FailedLookup(lookup) => Key::FailedLookup(lookup.clone()),
            Self::Pod(it) => object(&it.meta),
            Self::Node(it) => object(&it.meta),
            Self::Namespace(it) => object(&it.meta),
            Self::Service(it) => object(&it.meta),
            Self::EndpointSlice(it) => object(&it.meta),
            Self::Ingress(it) => object(&it.meta),
            Self::Controller(it) => object(&it.meta),
            Self::Claim(it) => object(&it.meta),
            Self::WebhookConfiguration(it) => object(&it.meta),
            Self::Event(event) => Key::Object(event.uid.clone()),
        }
    }
}
