//! Which name a client meant by an address.
//!
//! [`Names`] has what each client has looked up. Where that is several names for one address, the name in the client's
//! first bytes decides, or else the order of lookups and connects. If neither does, all that fit are given.

mod answers;
mod client_files;
mod greeting;
mod hosts_files;
mod searches;

use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use heddle_model::report::{NAME_SEPARATOR, Owner};
use heddle_model::{Endpoint, Ip};

pub use self::answers::{Answer, Stream};
pub use self::greeting::server_name;
pub use self::hosts_files::HostsFiles;
pub use self::searches::{Searches, search_path};

const MAX_ADDRESSES: usize = 7000;
const MAX_NAMES_OF_ADDRESS: usize = 4;
/// Programs keep an answer long past its time to live, so a name is kept for one to two such periods.
const PERIOD_MS: i64 = 15 * 60_000;

#[derive(Default)]
pub struct Names {
    /// The current period's and the one before, by a hash of the client and by address.
    periods: [HashMap<(u64, Ip), Vec<Lookup>>; 2],
    /// In the same periods, the addresses for which some client has several names.
    shared: [HashSet<Ip>; 2],
    hasher: foldhash::quality::RandomState,
    period_start_ms: i64,
}

struct Lookup {
    name: Rc<str>,
    /// The client has not connected to the address since.
    fresh: bool,
    /// The port that the client was last known to call by this name, or 0.
    port: u32,
}

impl Lookup {
    /// The resolver adds a domain of its search path to a short name.
    fn completes(&self, short: &str) -> bool {
        self.name.strip_prefix(short).is_some_and(|domain| domain.starts_with('.'))
    }
}

/// Who looks a name up, or connects.
#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub network: u64,
    pub owner: &'a Owner,
    pub pid: u32,
}

impl Names {
    /// The process, then its container or unit, then its pod: a helper often asks for another, and a sidecar dials.
    fn keys(&self, Client { network, owner, pid }: Client<'_>) -> impl Iterator<Item = u64> + use<> {
        let own = [pid, 0].map(|pid| self.hasher.hash_one((network, &owner.placement, pid)));
        own.into_iter().chain((network != 0).then(|| self.hasher.hash_one(network)))
    }

    /// Gives the addresses for which the client now has several names.
    pub fn learn(&mut self, client: Client<'_>, name: &str, addresses: &[Ip]) -> Vec<Ip> {
        if self.periods[0].len() >= MAX_ADDRESSES {
            self.turn();
        }
        let (name, mut shared) = (Rc::<str>::from(name), Vec::new());
        for key in self.keys(client).flat_map(|client| addresses.iter().map(move |ip| (client, *ip))) {
            let [current, previous] = &mut self.periods;
            let lookups = current.entry(key).or_insert_with(|| previous.remove(&key).unwrap_or_default());
            let port = lookups.extract_if(.., |it| it.name == name).next().map_or(0, |it| it.port);
            lookups.drain(..lookups.len().saturating_sub(MAX_NAMES_OF_ADDRESS - 1));
            lookups.reserve_exact(1);
            lookups.push(Lookup { name: name.clone(), fresh: true, port });
            shared.extend((lookups.len() > 1 && !shared.contains(&key.1)).then_some(key.1));
        }
        self.shared[0].extend(&shared);
        shared
    }

    pub fn is_shared(&self, ip: Ip) -> bool {
        self.shared.iter().any(|period| period.contains(&ip))
    }

    /// The name by which a client is connecting, or those that fit, or nothing. `greeted` is what it has sent as one.
    pub fn of_connect(&mut self, client: Client<'_>, server: Endpoint, greeted: Option<&str>) -> String {
        let mut meant: Option<Vec<Rc<str>>> = None;
        for key in self.keys(client).map(|client| (client, server.ip)) {
            let Some(lookups) = self.periods.iter_mut().find_map(|period| period.get_mut(&key)) else { continue };
            let meant = meant.get_or_insert_with(|| choose(lookups, server.port, greeted));
            for lookup in lookups.iter_mut().filter(|it| meant.contains(&it.name)) {
                lookup.fresh = false;
                lookup.port = if meant.len() == 1 { server.port } else { lookup.port };
            }
        }
        listed(meant.iter().flatten().map(|name| &**name))
    }

    /// The name that a client has sent to a server, if it has looked that up.
    pub fn greeted(&mut self, client: Client<'_>, server: Endpoint, greeted: &str) -> Option<String> {
        let mut known =
            self.keys(client).filter_map(|key| self.periods.iter().find_map(|it| it.get(&(key, server.ip))));
        let fits = known.next()?.iter().any(|it| it.name.as_ref() == greeted || it.completes(greeted));
        drop(known);
        fits.then(|| self.of_connect(client, server, Some(greeted)))
    }

    pub fn expire(&mut self, now_ms: i64) {
        if now_ms - self.period_start_ms >= PERIOD_MS {
            self.period_start_ms = now_ms;
            self.turn();
        }
    }

    fn turn(&mut self) {
        self.periods = [HashMap::default(), std::mem::take(&mut self.periods[0])];
        self.shared = [HashSet::default(), std::mem::take(&mut self.shared[0])];
    }
}

fn choose(lookups: &[Lookup], port: u32, greeted: Option<&str>) -> Vec<Rc<str>> {
    let tests: [&dyn Fn(&Lookup) -> bool; 5] = [
        &|it| greeted == Some(&it.name),
        &|it| greeted.is_some_and(|short| it.completes(short)),
        &|it| it.fresh,
        &|it| it.port == port || it.port == 0,
        &|_| true,
    ];
    let passing =
        |test: &dyn Fn(&Lookup) -> bool| lookups.iter().filter(|it| test(it)).map(|it| it.name.clone()).collect();
    tests.into_iter().map(passing).find(|names: &Vec<_>| !names.is_empty()).unwrap_or_default()
}

/// As a flow's `name` has them.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = Vec::from_iter(names);
    names.sort_unstable();
    names.join(NAME_SEPARATOR)
}

/// Fit to show, and to join with [`NAME_SEPARATOR`].
fn printable(name: &str) -> String {
    name.replace(|letter: char| letter.is_control() || letter == ' ', "?")
}

#[cfg(test)]
mod tests {
    use heddle_model::cgroup::Placement;

    use super::*;

    /// `a.test` is a lookup, `:80` a connect, and `:80=a` one whose first bytes name `a`. Gives the connects' names.
    fn play(steps: &str) -> String {
        let (mut names, owner, ip) = (Names::default(), Owner::default(), "192.0.2.7".parse().unwrap());
        let client = Client { network: 1, owner: &owner, pid: 10 };
        let step = |step: &str| {
            let Some(connect) = step.strip_prefix(':') else {
                return names.learn(client, step, &[ip]).first().and(None);
            };
            let (port, greeted) = connect.split_once('=').map_or((connect, None), |(port, name)| (port, Some(name)));
            Some(names.of_connect(client, Endpoint { ip, port: port.parse().unwrap() }, greeted))
        };
        steps.split(' ').filter_map(step).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn of_several_names_the_first_bytes_or_the_order_decide_and_otherwise_all_are_given() {
        for (steps, expected) in [
            (":80 a :80 :81", ", a, a"),
            ("a :80 b :81 :80 :81 :82", "a, b, a, b, a or b"),
            ("a b :80 :81", "a or b, a or b"),
            ("a :443 b :443 :443", "a, b, a or b"),
            ("a b :80=a :81=b :80 :81", "a, b, a, b"),
            ("a b :80=b :81", "b, a"),
            ("a.test ab.test :80=a", "a.test"),
            ("a b :80=never-looked-up", "a or b"),
        ] {
            assert_eq!(play(steps), expected, "{steps}");
        }
    }

    #[test]
    fn a_name_belongs_to_the_process_that_asked_then_to_its_container_then_to_its_pod() {
        let placed = |id: &str| Owner {
            placement: Placement { containers: vec![id.into()], ..Placement::default() }.into(),
            ..Owner::default()
        };
        let (mut names, [app, sidecar], ip) =
            (Names::default(), ["app", "sidecar"].map(placed), "192.0.2.7".parse().unwrap());
        for network in [0, 1] {
            names.learn(Client { network, owner: &app, pid: 10 }, "a.test", &[ip]);
        }
        names.learn(Client { network: 1, owner: &app, pid: 11 }, "b.test", &[ip]);
        let clients = [(1, &app, 10), (1, &sidecar, 20), (0, &app, 12), (0, &sidecar, 20), (2, &app, 10)];
        let seen = clients.map(|(network, owner, pid)| {
            names.of_connect(Client { network, owner, pid }, Endpoint { ip, port: 80 }, None)
        });
        assert_eq!(seen, ["a.test", "b.test", "a.test", "", ""]);
    }
}
