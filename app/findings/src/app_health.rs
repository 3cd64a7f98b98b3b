//! What is wrong with the app's own pace, history and notifications.

use heddle_graph::Origin;
use heddle_graph::roster::STALE_AFTER_MS;
use heddle_schema::words;

use super::scene::elected;
use super::{Scene, Suspicion};

/// These concern no cluster and no node.
fn about_the_app(cause: &str) -> Suspicion {
    let origin =
        Origin { hello: Default::default(), cluster: Default::default(), host: None, stale: false, skew_ms: 0 };
    Suspicion::new(&origin, cause)
}

pub fn behind(scene: &Scene) -> Vec<Suspicion> {
    let live = elected(scene.facts).filter(|(origin, _)| !origin.stale);
    let late_ms = live.map(|(_, probe)| probe.late_ms).max().filter(|ms| *ms >= STALE_AFTER_MS);
    let suspicion = |late_ms| Suspicion {
        message: "The app cannot keep up with its probes, so the map is late, and a fault may be missed.".into(),
        evidence: vec![format!("Some reports are read {} after they were sent.", words::duration(late_ms))],
        remedy: "Give the app more CPU, or have probes report less, with --requests totals or --requests off.".into(),
        ..about_the_app("")
    };
    late_ms.map(suspicion).into_iter().collect()
}

pub fn paused(scene: &Scene) -> Vec<Suspicion> {
    let suspicion = |cause: &String| Suspicion {
        message: "History is paused, so this time will be a gap. The live map is not affected.".into(),
        evidence: vec![cause.clone()],
        remedy: "If the disk of --data-dir is full, make room or lower --history-size. Recording resumes by itself."
            .into(),
        ..about_the_app("")
    };
    scene.history.paused.iter().map(suspicion).collect()
}

pub fn unshared(scene: &Scene) -> Vec<Suspicion> {
    let suspicion = |cause: &String| Suspicion {
        message: "The bucket of history is out of reach, so what is recorded now is on its writer's disk alone.".into(),
        evidence: vec![cause.clone()],
        remedy: "Check S3 and the app's AWS_ variables. History is uploaded once the bucket answers.".into(),
        ..about_the_app("")
    };
    scene.history.unshared.iter().map(suspicion).collect()
}

pub fn damaged(scene: &Scene) -> Vec<Suspicion> {
    let damaged = &scene.history.damaged;
    let suspicion = || Suspicion {
        message: "Part of the history is damaged and is skipped. The rest opens as usual.".into(),
        evidence: damaged.iter().map(|(path, cause)| format!("{}: {cause}", path.display())).collect(),
        remedy: "Check the disk. Restore these files from a backup and restart the app, or delete them.".into(),
        ..about_the_app("")
    };
    (!damaged.is_empty()).then(suspicion).into_iter().collect()
}

pub fn notifications_failing(scene: &Scene) -> Vec<Suspicion> {
    let suspicion = |(receiver, fault): (&String, &String)| Suspicion {
        alias: Some(receiver.clone()),
        message: format!("Notifications do not reach {receiver}. They wait, and are sent again."),
        evidence: vec![format!("The last try failed: {fault}.")],
        remedy: "Check that the receiver runs and that its URL is right, and try it with `heddle notify-test`.".into(),
        ..about_the_app(receiver)
    };
    scene.delivery_faults.iter().map(suspicion).collect()
}
