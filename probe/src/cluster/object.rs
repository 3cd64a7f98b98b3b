//! One type for every kind of object, so that one watcher serves them all.

use std::borrow::Cow;

use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Any JSON at all decodes to this, so a malformed object cannot fail the list that it is in.
#[derive(Clone, Debug)]
pub struct Object {
    /// Only what the watcher needs to resume.
    meta: ObjectMeta,
    pub json: Value,
}

impl Object {
    pub fn uid(&self) -> String {
        self.json["metadata"]["uid"].as_str().unwrap_or_default().to_owned()
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Value::deserialize(deserializer)?;
        // It is often half of the object.
        json.pointer_mut("/metadata/managedFields").map(Value::take);
        let resource_version = json["metadata"]["resourceVersion"].as_str().map(str::to_owned);
        Ok(Self { meta: ObjectMeta { resource_version, ..ObjectMeta::default() }, json })
    }
}

impl kube::Resource for Object {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
