//! Controls that go through the API server. Each names its object's UID, so a namesake is never touched.

use heddle_model::control::{Cause, Done, Failure, Object, Scale};
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::core::ApiResource;
use serde_json::{Value, json};

use super::Outcome;
use crate::cluster::{self, Server};
use crate::source::{DEADLINE, no_answer, root_cause};

/// All that a request can name, as (kind, group, resource). Secrets and ConfigMaps are not among them.
const KINDS: [(&str, &str, &str); 10] = [
    ("Pod", "", "pods"),
    ("Node", "", "nodes"),
    ("Namespace", "", "namespaces"),
    ("Service", "", "services"),
    ("Deployment", "apps", "deployments"),
    ("ReplicaSet", "apps", "replicasets"),
    ("StatefulSet", "apps", "statefulsets"),
    ("DaemonSet", "apps", "daemonsets"),
    ("Job", "batch", "jobs"),
    ("CronJob", "batch", "cronjobs"),
];

pub async fn get(server: &Server, object: &Object) -> Result<Value, Failure> {
    let mut found = call(api(server, object, "v1")?.get(&object.name)).await;
    // Before Kubernetes 1.21 it was served only so.
    if object.kind == "CronJob" && found.as_ref().is_err_and(|failure| failure.cause() == Cause::Gone) {
        found = call(api(server, object, "v1beta1")?.get(&object.name)).await;
    }
    let replaced = || Cause::Gone.because("it has been replaced by another of the same name");
    Some(found?).filter(|found| found.uid() == object.uid).map(|found| found.json).ok_or_else(replaced)
}

pub async fn delete(server: &Server, pod: &Object) -> Outcome {
    expect(pod, &["Pod"])?;
    let preconditions = Some(Preconditions { uid: Some(pod.uid.clone()), resource_version: None });
    call(api(server, pod, "v1")?.delete(&pod.name, &DeleteParams { preconditions, ..Default::default() })).await?;
    Ok(changed(pod, "deleted"))
}

pub async fn scale(server: &Server, Scale { object, replicas }: &Scale) -> Outcome {
    expect(object, &["Deployment", "ReplicaSet", "StatefulSet"])?;
    let patch = Patch::Merge(json!({ "metadata": { "uid": object.uid }, "spec": { "replicas": replicas } }));
    call(api(server, object, "v1")?.patch_scale(&object.name, &PatchParams::default(), &patch)).await?;
    Ok(changed(object, &format!("scaled to {replicas}")))
}

/// Stamps the pod template, as `kubectl rollout restart` does.
pub async fn restart(server: &Server, workload: &Object) -> Outcome {
    expect(workload, &["Deployment", "StatefulSet", "DaemonSet"])?;
    let annotations = json!({ "kubectl.kubernetes.io/restartedAt": jiff::Timestamp::now().to_string() });
    let template = json!({ "metadata": { "annotations": annotations } });
    let patch = Patch::Merge(json!({ "metadata": { "uid": workload.uid }, "spec": { "template": template } }));
    let patched = call(api(server, workload, "v1")?.patch(&workload.name, &PatchParams::default(), &patch)).await?;
    let spec = &patched.json["spec"];
    let result = if spec["paused"] == true {
        "marked for a restart, which waits because its rollout is paused"
    } else if spec["updateStrategy"]["type"] == "OnDelete" {
        "marked for a restart; its strategy is OnDelete, so each pod stays until it is deleted"
    } else {
        "restarting"
    };
    Ok(changed(workload, result))
}

fn changed(object: &Object, result: &str) -> Done {
    tracing::info!("{} {}/{}, for the app: {result}", object.kind, object.namespace, object.name);
    Done::saying(result)
}

fn expect(object: &Object, kinds: &[&str]) -> Result<(), Failure> {
    let refusal = || Cause::Conflict.because(format!("this works only on a {}", kinds.join(" or a ")));
    kinds.contains(&&*object.kind).then_some(()).ok_or_else(refusal)
}

fn api(server: &Server, object: &Object, version: &str) -> Result<Api<cluster::Object>, Failure> {
    let (group, resource) = locate(object)?;
    let kind = kube::core::GroupVersionKind::gvk(group, version, &object.kind);
    let resource = ApiResource::from_gvk_with_plural(&kind, resource);
    Ok(match &*object.namespace {
        "" => Api::all_with(server.client.clone(), &resource),
        namespace => Api::namespaced_with(server.client.clone(), namespace, &resource),
    })
}

/// Names become segments of a URL, where a slash would reach another resource.
fn locate(object: &Object) -> Result<(&'static str, &'static str), Failure> {
    let is_name = |text: &str| {
        text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
    };
    let named = is_name(&object.name) && is_name(&object.uid);
    let placed = object.namespace.is_empty() || is_name(&object.namespace);
    let known = KINDS.into_iter().find(|(kind, ..)| named && placed && *kind == object.kind);
    let refusal = || Cause::Conflict.because("the probe does not handle an object of that kind or name");
    known.map(|(_, group, resource)| (group, resource)).ok_or_else(refusal)
}

async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let unreachable = |cause| Cause::Upstream.because(format!("cannot ask the API server: {cause}"));
    // Admission webhooks may take their time.
    tokio::time::timeout(3 * DEADLINE, request).await.map_err(|_| unreachable(no_answer()))?.map_err(
        |error| match error {
            kube::Error::Api(status) => {
                let cause = match status.code {
                    403 => Cause::Forbidden,
                    404 => Cause::Gone,
                    409 | 422 => Cause::Conflict,
                    _ => Cause::Upstream,
                };
                cause.because(format!("the API server answered: {}", status.message))
            }
            kube::Error::SerdeError(_) => unreachable("its reply is malformed".into()),
            error => unreachable(root_cause(&error).to_string()),
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_cannot_name_a_secret_or_leave_its_path() {
        let pod = Object { kind: "Pod".into(), namespace: "shop".into(), name: "db-0".into(), uid: "1-2".into() };
        assert_eq!(locate(&pod), Ok(("", "pods")));
        for bad in [
            Object { kind: "Secret".into(), ..pod.clone() },
            Object { name: "../secrets/a".into(), ..pod.clone() },
            Object { name: "..".into(), ..pod.clone() },
            Object { name: String::new(), ..pod.clone() },
            Object { namespace: "shop/secrets/a?".into(), ..pod.clone() },
            Object { uid: String::new(), ..pod.clone() },
        ] {
            assert!(locate(&bad).is_err(), "{bad:?}");
        }
    }
}
