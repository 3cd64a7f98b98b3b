//! From an object to a policy, with the defaults and the refusals of the API server of Kubernetes 1.34.

use ipnet::IpNet;
use serde_json::Value;

use super::field::{Field, Result};
use super::manifest::{
    Block, Cidr, Expression, Operator, Peer, Policy, PolicyType, Port, PortName, Rule, Selector, Spec,
};
use super::metadata;
use super::syntax::{self, LABEL_KEY, LABEL_VALUE, PORT_NAME};

/// `namespace` is that of a policy that names none. `doubts` gains what is valid but may not be what was meant.
pub fn policy(object: &Value, namespace: &str, doubts: &mut Vec<String>) -> Result<Policy> {
    let [_, _, meta, spec] = Field::root(object).fields(["apiVersion", "kind", "metadata", "spec"])?;
    let metadata = metadata::read(&meta, namespace)?;
    let [pods, types, ingress, egress] = spec.fields(["podSelector", "policyTypes", "ingress", "egress"])?;
    let ingress = ingress.list(|it| rule(it, PolicyType::Ingress, doubts))?;
    let egress = egress.list(|it| rule(it, PolicyType::Egress, doubts))?;
    let mut policy_types =
        types.list(|it| it.choice(&[("Ingress", PolicyType::Ingress), ("Egress", PolicyType::Egress)]))?;
    if policy_types.len() > 2 {
        return Err(types.fault("has more than two entries"));
    }
    if policy_types.is_empty() {
        policy_types = if egress.is_empty() { vec![PolicyType::Ingress] } else { PolicyType::BOTH.into() };
    }
    Ok(Policy::new(metadata, Spec { pod_selector: selector(&pods, doubts)?, policy_types, ingress, egress }))
}

fn rule(field: &Field, way: PolicyType, doubts: &mut Vec<String>) -> Result<Rule> {
    let [peers, ports] = field.fields([way.peers_field(), "ports"])?;
    if field.value.is_null() {
        doubts.push(field.fault("is blank, which allows everything"));
    }
    Ok(Rule::new(way, peers.list(|it| peer(it, doubts))?, ports.list(port)?))
}

fn peer(field: &Field, doubts: &mut Vec<String>) -> Result<Peer> {
    let [pods, namespaces, addresses] = field.fields(["podSelector", "namespaceSelector", "ipBlock"])?;
    let peer = Peer {
        pod_selector: pods.given().map(|it| selector(it, doubts)).transpose()?,
        namespace_selector: namespaces.given().map(|it| selector(it, doubts)).transpose()?,
        ip_block: addresses.given().map(|it| block(it, doubts)).transpose()?,
    };
    match (peer.ip_block.is_some(), peer.pod_selector.is_some() || peer.namespace_selector.is_some()) {
        (false, false) => Err(field.fault("needs a podSelector, a namespaceSelector or an ipBlock")),
        (true, true) => Err(field.fault("cannot have both an ipBlock and a selector")),
        _ => Ok(peer),
    }
}

fn block(field: &Field, doubts: &mut Vec<String>) -> Result<Block> {
    let [cidr, except] = field.fields(["cidr", "except"])?;
    let (whole, length) = range(&cidr, doubts)?;
    let except = except.list(|it| match range(it, doubts)? {
        (part, longer) if whole.contains(&part.addr()) && longer > length => Ok(Cidr(part)),
        _ => Err(it.wrong(format!("not a smaller range inside {whole}"))),
    })?;
    Ok(Block { cidr: Cidr(whole), except })
}

/// The range, and the length of its prefix as that was written.
fn range(field: &Field, doubts: &mut Vec<String>) -> Result<(IpNet, u8)> {
    let text = field.required_text()?;
    let written = syntax::cidr(text).ok_or_else(|| field.wrong("not a CIDR range such as 10.0.0.0/8"))?;
    let range = syntax::canonical(written);
    if range != written || (range.addr().is_ipv4() && range.to_string() != text) {
        doubts.push(field.wrong(format!("which is read as {range}")));
    }
    Ok((range, written.prefix_len()))
}

fn port(field: &Field) -> Result<Port> {
    let [port, end, protocol] = field.fields(["port", "endPort", "protocol"])?;
    let protocol = protocol.given().map_or(Ok("TCP"), |it| it.choice(&["TCP", "UDP", "SCTP"].map(|it| (it, it))))?;
    let port = port.given().map(number_or_name).transpose()?;
    let end_port = end.given().map(number).transpose()?;
    match (&port, end_port) {
        (Some(PortName::Number(first)), Some(last)) if last < *first => Err(end.wrong(format!("less than {first}"))),
        (None | Some(PortName::Name(_)), Some(_)) => Err(end.fault("needs a `port` that is a number")),
        _ => Ok(Port { port, end_port, protocol: protocol.to_owned() }),
    }
}

fn number_or_name(field: &Field) -> Result<PortName> {
    match field.value.as_str() {
        Some(text) if text.parse::<u16>().is_ok() => Err(field.wrong("which is taken as a name; drop the quotes")),
        Some(_) => Ok(PortName::Name(field.text_of(&PORT_NAME)?.to_owned())),
        None => number(field).map(PortName::Number),
    }
}

fn number(field: &Field) -> Result<u32> {
    let port = u16::try_from(field.integer()?).ok().filter(|port| *port > 0);
    port.map(u32::from).ok_or_else(|| field.wrong("not a port from 1 to 65535"))
}

fn selector(field: &Field, doubts: &mut Vec<String>) -> Result<Selector> {
    let [labels, expressions] = field.fields(["matchLabels", "matchExpressions"])?;
    let blank = labels.value.as_object().into_iter().flatten().filter(|(_, value)| value.is_null());
    doubts.extend(blank.map(|(key, _)| labels.at(key).fault("is blank, so kubectl drops it and more is selected")));
    Ok(Selector { match_labels: metadata::labels(&labels)?, match_expressions: expressions.list(expression)? })
}

fn expression(field: &Field) -> Result<Expression> {
    use Operator::{DoesNotExist, Exists, In, NotIn};
    let [key, operator, listed] = field.fields(["key", "operator", "values"])?;
    let operator =
        operator.choice(&[("In", In), ("NotIn", NotIn), ("Exists", Exists), ("DoesNotExist", DoesNotExist)])?;
    let values = listed.list(|it| it.text_of(&LABEL_VALUE).map(str::to_owned))?;
    match (operator, values.is_empty()) {
        (In | NotIn, true) => Err(listed.fault(format!("is required with {operator:?}"))),
        (Exists | DoesNotExist, false) => Err(listed.fault(format!("cannot be given with {operator:?}"))),
        _ => Ok(Expression { key: key.text_of(&LABEL_KEY)?.to_owned(), operator, values }),
    }
}
