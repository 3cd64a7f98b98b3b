//! Drives the real engine and recorder with the cluster of `bench/cost`, on a virtual clock.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use heddle_bench_hosts::reporting::Report;
use heddle_bench_hosts::world::World;
use heddle_bench_hosts::{TURNOVER, cluster, host};
use heddle_engine::Engine;
use heddle_engine::ingest::{Event, Update};
use heddle_history::{Recorder, Retention, Store};
use heddle_model::{Frame, Hello, Received};

const TICK_MS: i64 = 1_000;
/// As for 5,000 hosts. History takes the same room at any pace.
const TICKS_PER_FIGURES: usize = 15;

pub fn record(folder: &Path, hosts: usize, from_ms: i64, until_ms: i64) -> Result<()> {
    let mut world = World::new(hosts, from_ms)?;
    let reports = (0..hosts).map(|index| Box::new(host::Host::new(index)) as Box<dyn Report>);
    let mut probes: Vec<_> = (reports.chain([Box::<cluster::Watcher>::default() as _]))
        .map(|mut report| {
            let hello = report.restart(&world);
            (Arc::new(Hello { probe: hello.node_name.clone(), cluster: "uniform".into(), ..hello }), report)
        })
        .collect();
    let store = Arc::new(Store::open(folder, Retention { bytes: u64::MAX, ..Retention::default() })?);
    let (mut engine, mut recorder) = (Engine::new(Default::default()), Recorder::new(store, i64::MIN / 2));
    for (tick, now_ms) in (from_ms..until_ms).step_by(TICK_MS as usize).enumerate() {
        let mut concerned = vec![hosts];
        while (world.replaced.len() as i64) < (now_ms - from_ms) * world.slots() as i64 / TURNOVER.as_millis() as i64 {
            concerned.extend(world.replace_a_pod(now_ms));
        }
        for (index, (hello, report)) in probes.iter_mut().enumerate() {
            let figures = tick == 0 || (tick + index) % TICKS_PER_FIGURES == 0;
            let changes = (figures || concerned.contains(&index)).then(|| report.changes(&world, now_ms, figures));
            let Received { frame: Frame { removals, entries, .. }, traffic, .. } = changes.unwrap_or_default().into();
            engine.apply(Event::Update(Update {
                hello: hello.clone(),
                epoch: 1,
                snapshot: tick == 0,
                sent_ms: now_ms,
                arrival: now_ms.into(),
                admission: None,
                removals,
                entries,
                traffic,
            }));
        }
        recorder.record(engine.review(now_ms));
    }
    Ok(())
}
