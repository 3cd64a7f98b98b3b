//! Shows a masked label again while a selector names it.
//!
//! A label that looks generated may be a secret, or what a Service or a controller finds its pods by. Only the cluster
//! watcher sees both labels and selectors, and it sees them in any order. So each record is read with such labels
//! masked, and is reported anew whenever a selector for one of them comes or goes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use heddle_model::report::{Meta, Requirement};
use heddle_model::{Key, Outbox, Record, Section};
use parking_lot::Mutex;
use serde_json::Value;

use super::cluster::requirements;
use crate::json::{self, Field};
use crate::mask;

/// The keys and values that an object's selectors name, but for those that are plainly secrets.
pub fn selected_labels(object: &Value) -> Vec<(String, String)> {
    let read = |object: Field| {
        let own = object.at("spec.selector");
        // A Service's selector is a plain map, and a controller's has terms.
        if object.at("spec.template").exists() || object.at("webhooks").exists() {
            let of_webhooks = object.at("webhooks").items().map(|webhook| webhook.at("namespaceSelector"));
            let terms = of_webhooks.chain([own]).flat_map(|selector| requirements(selector, mask::selected));
            let pairs = |Requirement { key, values, .. }| values.into_iter().map(move |value| (key.clone(), value));
            terms.flat_map(pairs).collect()
        } else {
            Vec::from_iter(own.selector())
        }
    };
    let mut labels: Vec<(String, String)> = json::read(object, read).unwrap_or_default();
    labels.retain(|(_, value)| !value.contains(mask::HIDDEN));
    labels
}

/// A selector reaches only its own namespace. That is empty for a webhook, as for the Namespaces that it selects.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Label {
    namespace: String,
    key: String,
    value: String,
}

/// An object's record, and what its labels and selectors were before masking.
pub struct ListedObject {
    record: Record,
    /// Its own labels that are masked in `record`.
    masked: Vec<Label>,
    /// The labels that it selects, of those that would be masked.
    selects: Vec<Label>,
}

impl ListedObject {
    pub fn new(object: &Value, record: Record) -> Self {
        let Some(meta) = record.meta() else { return Self { record, masked: Vec::new(), selects: Vec::new() } };
        let label = |(key, value)| Label { namespace: meta.namespace.clone(), key, value };
        let masked = meta.labels.iter().filter(|(_, value)| value.contains(mask::HIDDEN));
        let masked =
            masked.filter_map(|(key, _)| Some((key.clone(), object["metadata"]["labels"][key].as_str()?.into())));
        let selects = selected_labels(object).into_iter().filter(|(key, value)| mask::label(key, value) != *value);
        Self { masked: masked.map(label).collect(), selects: selects.map(label).collect(), record }
    }
}

/// What the watches of all kinds share.
#[derive(Clone, Default)]
pub struct Selectors(Arc<Mutex<Index>>);

#[derive(Default)]
struct Index {
    /// One for each kind of object.
    sections: Vec<Section>,
    /// The few objects that have or select a masked label, each with its section.
    objects: HashMap<Key, (usize, ListedObject)>,
    /// For each label, how many selectors name it.
    selected: HashMap<Label, usize>,
    /// For each label, the objects that have it.
    holders: HashMap<Label, HashSet<Key>>,
    /// Labels that gained their first selector or lost their last, and whose holders are yet to be reported anew.
    changed: HashSet<Label>,
}

/// The reported objects of one kind.
#[derive(Clone)]
pub struct Objects {
    selectors: Selectors,
    section: usize,
}

impl Selectors {
    /// A new part of the report, which its first snapshot does not wait for.
    pub fn section(&self, outbox: &Outbox) -> Objects {
        let section = outbox.section();
        section.ready();
        let sections = &mut self.0.lock().sections;
        sections.push(section);
        Objects { selectors: self.clone(), section: sections.len() - 1 }
    }
}

impl Objects {
    pub fn put(&self, object: ListedObject) {
        let index = &mut *self.selectors.0.lock();
        index.forget(&object.record.key());
        let record = index.learn(self.section, object);
        index.sections[self.section].edit().put(record);
        index.report_changes();
    }

    pub fn remove(&self, uid: String) {
        let (index, key) = (&mut *self.selectors.0.lock(), Key::Object(uid));
        index.forget(&key);
        index.sections[self.section].edit().remove(&key);
        index.report_changes();
    }

    pub fn replace(&self, objects: Vec<ListedObject>) {
        let index = &mut *self.selectors.0.lock();
        let old = index.objects.iter().filter(|(_, (section, _))| *section == self.section);
        for key in old.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            index.forget(&key);
        }
        let records: Vec<_> = objects.into_iter().map(|object| index.learn(self.section, object)).collect();
        index.sections[self.section].edit().replace(records);
        index.report_changes();
    }
}

impl Index {
    /// Gives the record to report.
    fn learn(&mut self, section: usize, object: ListedObject) -> Record {
        if object.masked.is_empty() && object.selects.is_empty() {
            return object.record;
        }
        for label in &object.selects {
            let count = self.selected.entry(label.clone()).or_default();
            *count += 1;
            if *count == 1 {
                self.changed.insert(label.clone());
            }
        }
        let (key, record) = (object.record.key(), self.shown(&object));
        for label in &object.masked {
            self.holders.entry(label.clone()).or_default().insert(key.clone());
        }
        self.objects.insert(key, (section, object));
        record
    }

    fn forget(&mut self, key: &Key) {
        let Some((_, object)) = self.objects.remove(key) else { return };
        for label in &object.selects {
            match self.selected.get_mut(label) {
                Some(count) if *count > 1 => *count -= 1,
                _ => {
                    self.selected.remove(label);
                    self.changed.insert(label.clone());
                }
            }
        }
        for label in &object.masked {
            if self.holders.get_mut(label).is_some_and(|holders| holders.remove(key) && holders.is_empty()) {
                self.holders.remove(label);
            }
        }
    }

    fn report_changes(&mut self) {
        let changed = std::mem::take(&mut self.changed);
        let holders = changed.iter().filter_map(|label| self.holders.get(label)).flatten();
        for (section, object) in holders.filter_map(|key| self.objects.get(key)) {
            self.sections[*section].edit().put(self.shown(object));
        }
    }

    fn shown(&self, object: &ListedObject) -> Record {
        let mut record = object.record.clone();
        if let Some(meta) = selectable(&mut record) {
            for label in object.masked.iter().filter(|label| self.selected.contains_key(label)) {
                meta.labels.insert(label.key.clone(), label.value.clone());
            }
        }
        record
    }
}

/// The metadata of what selectors match, and of what usually repeats its selector in its own labels.
fn selectable(record: &mut Record) -> Option<&mut Meta> {
    match record {
        Record::Pod(it) => Some(&mut it.meta),
        Record::Namespace(it) => Some(&mut it.meta),
        Record::Service(it) => Some(&mut it.meta),
        Record::Controller(it) => Some(&mut it.meta),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::objects::{self, ToRecord};
    use crate::source::testing;

    const VALUES: [&str; 2] = ["Hk3Vz8QpX1wRj6TfN5yB", "q7ZkP2xWv9RtLm4BnY8c"];

    fn listed(uid: &str, namespace: &str, labels: Value, mut object: Value, to_record: ToRecord) -> ListedObject {
        object["metadata"] = json!({"uid": uid, "name": uid, "namespace": namespace, "labels": labels});
        ListedObject::new(&object, objects::read(&object, to_record).unwrap())
    }

    fn labels_of(outbox: &Outbox, uid: &str) -> Vec<String> {
        let record = testing::records(outbox).into_iter().find(|it| it.meta().unwrap().uid == uid).unwrap();
        record.meta().unwrap().labels.iter().map(|(key, value)| format!("{key}={value}")).collect()
    }

    #[test]
    fn each_kind_of_selector_shows_its_labels_and_no_others() {
        let outbox = testing::outbox();
        let all = Selectors::default().section(&outbox);
        let [a, b] = VALUES;
        let labels = json!({"a": a, "b": b, "c": a, "db-password": "plain", "shard-key": "blue"});
        all.put(listed("pod", "shop", labels.clone(), json!({}), objects::pod));
        all.put(listed("namespace", "", labels, json!({}), objects::namespace));

        let service = json!({"spec": {"selector": {"a": a, "db-password": "plain", "shard-key": "blue"}}});
        all.put(listed("service", "shop", json!({}), service, objects::service));
        let terms = |key, value| json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        let job = json!({"spec": {"selector": terms("b", b), "template": {}}});
        all.put(listed("job", "shop", json!({}), job, |it| objects::controller(it, "Job")));
        let webhooks = json!({"webhooks": [{"namespaceSelector": terms("c", a)}]});
        all.put(listed("webhooks", "", json!({}), webhooks, |it| objects::webhook_configuration(it, true)));

        let (a, b, c) = (format!("a={a}"), format!("b={b}"), format!("c={a}"));
        assert_eq!(labels_of(&outbox, "pod"), [&a, &b, "c=***", "db-password=***", "shard-key=blue"]);
        assert_eq!(labels_of(&outbox, "namespace"), ["a=***", "b=***", &c, "db-password=***", "shard-key=***"]);
        assert!(!format!("{:?}", testing::records(&outbox)).contains("plain"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// A step puts, removes or relists a pod or a Service, in one of two namespaces, with one of two values.
        #[test]
        fn a_label_shows_exactly_while_it_is_selected(steps in prop::collection::vec((0..4, 0..2usize, 0..3, 0..2, 0..2usize), 1..20)) {
            let (outbox, selectors) = (testing::outbox(), Selectors::default());
            let sections = [(); 2].map(|()| selectors.section(&outbox));
            let mut present = [(); 2].map(|()| HashMap::new());
            for (action, kind, n, namespace, value) in steps {
                let (uid, namespace, labels) = (format!("{kind}-{n}"), format!("n{namespace}"), json!({"shard": VALUES[value]}));
                let object = match kind {
                    0 => listed(&uid, &namespace, labels, json!({}), objects::pod),
                    _ => listed(&uid, &namespace, json!({}), json!({"spec": {"selector": labels}}), objects::service),
                };
                present[kind].insert(uid.clone(), (namespace, value));
                match action {
                    0 => {
                        present[kind].remove(&uid);
                        sections[kind].remove(uid);
                    }
                    1 => {
                        present[kind].retain(|other, _| *other == uid);
                        sections[kind].replace(vec![object]);
                    }
                    _ => sections[kind].put(object),
                }
                for (uid, label) in &present[0] {
                    let shown = if present[1].values().any(|it| it == label) { VALUES[label.1] } else { mask::HIDDEN };
                    prop_assert_eq!(labels_of(&outbox, uid), [format!("shard={shown}")]);
                }
                prop_assert_eq!(testing::records(&outbox).len(), present[0].len() + present[1].len());
            }
            sections.iter().for_each(|section| section.replace(Vec::new()));
            let index = selectors.0.lock();
            prop_assert!(index.objects.is_empty() && index.selected.is_empty() && index.holders.is_empty());
        }
    }
}
