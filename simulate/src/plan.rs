//! Which workloads run, and with how many replicas, to give exactly the number of pods asked for.

use crate::Config;
use crate::catalog::{self, APPLICATIONS, Component, TENANTS};
use crate::seed::Seed;

pub struct Planned {
    pub namespace: String,
    /// What follows the application's name in `namespace`: `-eu`, say.
    pub tenant: String,
    pub component: &'static Component,
    pub replicas: usize,
}

/// The workloads that run once on every host come first.
pub fn plan(config: &Config, seed: Seed) -> Vec<Planned> {
    let (hosts, pods) = (config.hosts as usize, (config.hosts * config.pods_per_host) as usize);
    let mut platform = vec![("kube-system", &catalog::NODE_AGENT, hosts)];
    if config.pods_per_host >= 12 {
        platform.push(("kube-system", &catalog::KUBE_PROXY, hosts));
    }
    let free = pods - hosts * platform.len();
    if free >= 12 {
        platform.push(("ingress", &catalog::INGRESS, free.div_ceil(150).max(1 + usize::from(free >= 30))));
        platform.push(("kube-system", &catalog::DNS, free.div_ceil(400).max(1 + usize::from(free >= 60))));
    }
    if free >= 30 {
        platform.push(("monitoring", &catalog::MONITOR, free.div_ceil(1000)));
        platform.push(("monitoring", &catalog::DASHBOARD, 1));
    }
    let planned = |(namespace, component, replicas): (&str, _, _)| Planned {
        namespace: namespace.into(),
        tenant: String::new(),
        component,
        replicas,
    };
    let mut plan: Vec<_> = platform.into_iter().map(planned).collect();

    // Namespaces grow in number more slowly than pods: 2 for 50 pods, 10 for 500, 300 for 150,000.
    let free = pods - plan.iter().map(|planned| planned.replicas).sum::<usize>();
    let namespaces = ((free as f64).powf(0.6) / 4.0).round().max(1.0) as usize;
    let size = |index: usize| {
        let components = APPLICATIONS[index % APPLICATIONS.len()].components.len() as f64;
        (100.0 * components * seed.at(index as u64).factor(if index < APPLICATIONS.len() { 0.1 } else { 0.7 })) as usize
    };
    let sizes: Vec<_> = (0..namespaces).map(size).collect();
    for (index, pods) in apportion(free, &sizes).enumerate() {
        let application = &APPLICATIONS[index % APPLICATIONS.len()];
        let tenant = match (index / APPLICATIONS.len()).checked_sub(1) {
            None => String::new(),
            Some(copy) => TENANTS.get(copy).map_or_else(|| format!("-t{copy:02}"), |name| format!("-{name}")),
        };
        let components = &application.components[..pods.min(application.components.len())];
        let weights: Vec<_> = components.iter().map(|component| component.weight).collect();
        plan.extend(components.iter().zip(apportion(pods - components.len(), &weights)).map(|(component, extra)| {
            let namespace = format!("{}{tenant}", application.name);
            Planned { namespace, tenant: tenant.clone(), component, replicas: 1 + extra }
        }));
    }
    plan
}

/// Whole shares of `total` that add up to it.
fn apportion(total: usize, weights: &[usize]) -> impl Iterator<Item = usize> {
    let whole = weights.iter().sum::<usize>() as u64;
    let (mut weighed, mut given) = (0, 0);
    weights.iter().map(move |&weight| {
        weighed += weight as u64;
        let share = (total as u64 * weighed).div_ceil(whole) - given;
        given += share;
        share as usize
    })
}
