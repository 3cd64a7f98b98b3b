//! A pod's state. The runtime says what is alive, since a status can lag or stick at `Pending`.

use heddle_graph::State;
use heddle_model::report::{Container, ContainerRole, ContainerState, Pod, PodContainer, Sandbox};
use heddle_schema::Condition;

use super::containers::exit_fault;

pub const TERMINATED: State = State::new("terminated", Condition::Stopped);
const PENDING: State = State::new("pending", Condition::Pending);

/// `latest` holds the newest attempt of each container; `listed` is whether the kubelet has the pod.
pub fn on_node(sandbox: Option<&Sandbox>, latest: &[&Container], spec: Option<&Pod>, listed: bool) -> State {
    let Some(sandbox) = sandbox else { return spec.map_or(PENDING, from_status) };
    let named =
        |container: &Container, it: &PodContainer| container.pod.as_ref().is_some_and(|pod| pod.container == it.name);
    let specs = spec.map_or(&[][..], |pod| &pod.containers);
    let role = |container| specs.iter().find(|it| named(container, it)).map(|it| it.role());
    let alive = |container: &Container| matches!(container.state(), ContainerState::Running | ContainerState::Paused);
    let stuck = specs.iter().filter(|it| !latest.iter().any(|container| alive(container) && named(container, it)));
    let crashed = || {
        let mut lasting = latest.iter().filter(|it| role(it) != Some(ContainerRole::Ephemeral));
        lasting.find_map(|container| {
            let fault = exit_fault(container)?;
            let Some(spec) = specs.iter().find(|it| named(container, it)) else { return Some(fault) };
            let same_exit =
                spec.last_exit.as_ref().filter(|it| Some(it.code) == container.exit_code && !it.reason.is_empty());
            Some(of_pod(spec, same_exit.filter(|_| !container.oom_killed).map_or(fault, |exit| exit.reason.clone())))
        })
    };
    let fault = stuck.filter_map(|it| pod_fault(it)).next().or_else(crashed);
    let initialising = |container| role(container) == Some(ContainerRole::Init);
    let running = latest.iter().any(|container| alive(container) && !initialising(container));
    // To Kubernetes a pod is Running from when all its main containers have started, also between their restarts.
    let has_run =
        |it: &PodContainer| latest.iter().any(|run| named(run, it) && (run.started_ms != 0 || run.restarts > 0));
    let mut main = specs.iter().filter(|it| it.role() == ContainerRole::Main).peekable();
    let started = spec.is_some_and(|pod| pod.phase == "Running") || main.peek().is_some() && main.all(|it| has_run(it));

    match spec {
        Some(pod) if pod.finished() && !running => from_status(pod),
        Some(pod) if pod.meta.deleting => State::new("terminating", Condition::Pending),
        _ if !sandbox.ready && !running && !listed && spec.is_none_or(|pod| !pod.mirror_of.is_empty()) => TERMINATED,
        _ => {
            let word = match spec {
                _ if running || started && sandbox.ready => "running",
                // Without a spec, nothing says whether what restarts is an init container.
                None if latest.iter().any(|container| container.restarts > 0) => "restarting",
                _ => "pending",
            };
            let unready = spec.is_some_and(|pod| !pod.ready && (pod.phase == "Running" || pod.config_hash.is_empty()));
            match fault {
                Some(fault) => State::new(word, Condition::Failing).because(fault),
                None if word != "running" => State::new(word, Condition::Pending),
                None if unready || !running => State::new(word, Condition::Pending).because("not ready"),
                None if sandbox.isolated => State::RUNNING.because("not seen inside"),
                None => State::RUNNING,
            }
        }
    }
}

/// For a pod that no runtime has been heard on.
pub fn from_status(pod: &Pod) -> State {
    let state = match &*pod.phase {
        "Succeeded" => return State::new("succeeded", Condition::Stopped),
        "Failed" => return State::new("failed", Condition::Failing).because(&pod.reason),
        _ if pod.meta.deleting => return State::new("terminating", Condition::Pending),
        "Running" if pod.ready => State::RUNNING,
        "Running" => State::new("running", Condition::Pending).because("not ready"),
        "Pending" => PENDING.because(&pod.reason),
        _ => State::new("unknown", Condition::Pending).because(&pod.reason),
    };
    match pod.containers.iter().find_map(|it| pod_fault(it)) {
        Some(fault) => State::new(state.word, Condition::Failing).because(fault),
        None => state,
    }
}

fn pod_fault(container: &PodContainer) -> Option<String> {
    waiting_fault(container).map(|fault| of_pod(container, fault))
}

/// A container's fault as kubectl words it for the pod.
fn of_pod(container: &PodContainer, fault: String) -> String {
    if container.role() == ContainerRole::Init { format!("Init:{fault}") } else { fault }
}

pub fn waiting_fault(container: &PodContainer) -> Option<String> {
    let normal = matches!(&*container.waiting, "" | "ContainerCreating" | "PodInitializing");
    (!normal).then(|| container.waiting.clone())
}
