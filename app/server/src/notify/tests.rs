use std::sync::Mutex;

use axum::extract::State;
use axum::http::StatusCode;
use heddle_example::{Load, Period, Settings, World, call, exited, slice, traffic};
use serde_json::Value;

use super::ledger::{Delivered, Notice, Topic};
use super::receiver::Format;
use super::*;

const FAILING: &[heddle_example::Asked<'_>] = &[("GET /<!channel>&", "500", 3, 50)];

/// The shop under load, with the work of the notifier done every period.
struct Office {
    world: World,
    load: Load,
    notifier: Notifier,
    reporter: Reporter,
    ledger: Ledger,
}

impl Office {
    fn new(receivers: &[&str], mutes: Vec<Mute>) -> Self {
        let receivers = Receiver::numbered(receivers.iter().map(|it| it.parse().unwrap()).collect()).unwrap();
        let (url, mailbox) = ("http://heddle.test".into(), Mailbox::default());
        let settings = Settings { mutes: mutes.clone(), mailbox: mailbox.clone(), ..Settings::default() };
        let (world, load) = World::shop_under_load(settings);
        let notifier = Notifier { receivers, mutes, url, keeps_history: true, mailbox };
        Self { reporter: Reporter::new(world.now), world, load, notifier, ledger: Ledger::default() }
    }

    fn failing(receivers: &[&str]) -> Self {
        let mut office = Self::new(receivers, Vec::new());
        office.load.web_to_api.fill(Period::of(FAILING));
        office.play(60);
        office
    }

    fn play(&mut self, seconds: i64) {
        for _ in 0..seconds / 5 {
            let graph = self.world.play(&mut self.load, 5);
            self.reporter.update(&self.notifier, &graph, &mut self.ledger, self.world.now);
        }
    }

    /// A new app, with only what the last one had stored.
    fn restart(&mut self) {
        self.ledger.has_changed = true;
        self.ledger = Ledger::from_json(&self.ledger.stamped_json(self.world.now).unwrap().unwrap()).unwrap();
        (self.notifier.mailbox, self.reporter) = (Mailbox::default(), Reporter::new(self.world.now));
        self.ledger.recall(&self.notifier.mailbox, self.world.now);
        self.world.engine = Settings { mailbox: self.notifier.mailbox.clone(), ..Settings::default() }.engine();
        self.world.probes.values_mut().for_each(|probe| probe.connection = None);
    }

    /// Each notice's ID, and whether it has ended.
    fn notices(&self) -> Vec<(String, bool)> {
        self.ledger.notices.iter().map(|it| (it.id.clone(), it.ended.is_some())).collect()
    }
}

#[test]
fn slowness_is_one_notice_through_a_deeper_cause_and_a_restart_until_it_ends() {
    let mut office = Office::new(&["http://hook.test"], Vec::new());
    office.load.web_to_api.fill(Period::of(&[("GET /cart", "200", 900, 50)]));
    office.play(60);
    let [(id, false)] = &office.notices()[..] else { panic!("{:?}", office.notices()) };
    office.load.api_to_db = Period::of(&[("SELECT * FROM carts", "", 800, 50)]);
    office.play(60);
    assert!(office.ledger.notices[0].content.summary.contains("shop/db"));
    office.restart();
    office.play(300);
    assert_eq!(office.notices(), [(id.clone(), false)]);
    let healthy = Load::healthy();
    (office.load.web_to_api, office.load.api_to_db) = (healthy.web_to_api, healthy.api_to_db);
    office.play(60);
    assert_eq!(office.notices(), [(id.clone(), true)]);
}

#[test]
fn an_incident_does_not_end_because_its_probes_fall_silent() {
    let mut office = Office::failing(&["http://hook.test"]);
    ["node1", "node2"].into_iter().for_each(|name| office.world.probe(name).silent = true);
    office.play(300);
    assert_eq!((office.ledger.notices[0].topic, office.ledger.notices[0].ended), (Topic::Incident, None));
}

#[test]
fn receivers_get_what_their_severity_and_query_choose() {
    let office = Office::failing(&[
        "http://a.test query=ns:shop",
        "http://b.test query=ns:other",
        "http://c.test severity=info",
    ]);
    let told = |number: usize| {
        let key = office.notifier.receivers[number].key();
        Vec::from_iter(office.ledger.notices.iter().filter(|it| it.told.contains_key(&key)).map(|it| &*it.content.kind))
    };
    assert_eq!(
        [0, 1, 2].map(told),
        [vec!["requests-failing"], vec![], vec!["static-pod-uid-shared", "requests-failing"]]
    );
}

#[test]
fn a_new_edge_is_told_once_unless_it_is_muted() {
    for (mutes, expected) in [(vec![], 1), (vec![Mute::new("new-edge", Some("name:db")).unwrap()], 0)] {
        let mut office = Office::new(&["http://hook.test"], mutes);
        office.play(200);
        let flow = call(10, exited("psql", "web-1-main"), "10.1.1.10", "10.1.2.30:5432");
        let now = heddle_model::report::Slice { start_ms: office.world.now, ..slice(0, 1, 0) };
        office.world.put_traffic("node1", flow, &heddle_model::report::Traffic { open: 1, ..traffic(&[now]) });
        office.play(30);
        office.restart();
        office.play(30);
        let summaries = Vec::from_iter(office.ledger.notices.iter().map(|it| &*it.content.summary));
        assert_eq!(summaries, ["New edge: shop/web calls shop/db on tcp port 5432."][..expected]);
    }
}

#[test]
fn users_text_is_no_markup_in_slack() {
    let office = Office::failing(&["http://hook.test"]);
    let body = formats::body(Format::Slack, &office.ledger.notices[0], Delivered::Began, 0);
    assert!(body["text"].as_str().unwrap().contains("GET /&lt;!channel&gt;&amp;"), "{body}");
    assert_eq!(body["blocks"][0]["text"]["type"], "plain_text");
    assert!(!body["blocks"][1].to_string().contains("channel"));
}

#[test]
fn a_bad_receiver_is_refused_with_its_cause_and_without_its_url() {
    for (text, cause) in [
        ("hooks.test/s3cret", "starts with http"),
        ("https://hooks.test/s3cret severty=error", "did you mean `severity`"),
        ("https://hooks.test/s3cret format=teams", "json, slack or alertmanager"),
        ("https://hooks.test/s3cret query=nss:a", "in the query"),
        ("file:/no/such/file", "cannot read a URL from /no/such/file"),
    ] {
        let error = format!("{:#}", text.parse::<Receiver>().err().unwrap());
        assert!(error.contains(cause) && !error.contains("s3cret"), "{error}");
    }
}

type Bodies = Arc<Mutex<Vec<Value>>>;

/// A receiver that refuses so many messages before it takes any, rejects every one whose ID is `bad-…`, and never
/// answers at `/hangs`.
async fn serve(refusals: usize) -> (std::net::SocketAddr, Bodies) {
    let take = move |State(bodies): State<Bodies>, axum::Json(body): axum::Json<Value>| async move {
        if body["id"].as_str().unwrap().starts_with("bad-") {
            return StatusCode::BAD_REQUEST;
        }
        let mut bodies = bodies.lock().unwrap();
        bodies.push(body);
        if bodies.len() <= refusals { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK }
    };
    let bodies = Bodies::default();
    let routes = axum::Router::new().route("/hangs", axum::routing::post(std::future::pending::<()>));
    let routes = routes.fallback(take).with_state(bodies.clone());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, routes).into_future());
    (address, bodies)
}

/// Sends until the last receiver has been told of the last notice. Gives that receiver's faults on the way.
async fn deliver(office: &mut Office) -> Vec<String> {
    let (mut couriers, mut faults, receivers) = (Couriers::default(), Vec::new(), &office.notifier.receivers);
    let last = receivers.last().unwrap();
    while office.ledger.notices.last().unwrap().told[&last.key()] == Delivered::Nothing {
        assert!(faults.len() < 3000, "it is never told");
        office.world.now += 1000;
        couriers.dispatch(receivers, &mut office.ledger, office.world.now);
        tokio::time::sleep(Duration::from_millis(10)).await;
        couriers.collect(receivers, &mut office.ledger, office.world.now);
        faults.extend(office.ledger.faults.get(&last.name()).cloned());
    }
    faults
}

#[tokio::test]
async fn one_url_under_two_rules_is_told_once() {
    let (address, bodies) = serve(0).await;
    deliver(&mut Office::failing(&[&format!("http://{address}"), &format!("http://{address} query=ns:shop")])).await;
    assert_eq!(bodies.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn messages_that_are_always_rejected_hold_up_no_later_one() {
    let (address, bodies) = serve(0).await;
    let mut office = Office::failing(&[&format!("http://{address}")]);
    let good = office.ledger.notices[0].clone();
    office.ledger.notices.splice(..0, (0..50).map(|it| Notice { id: format!("bad-{it}"), ..good.clone() }));
    assert_eq!(deliver(&mut office).await.last().unwrap(), "it answered 400 Bad Request");
    assert_eq!(Vec::from_iter(bodies.lock().unwrap().iter().map(|it| &it["id"])), [&good.id]);
}

#[tokio::test]
async fn a_receiver_that_hangs_or_refuses_holds_up_no_other_and_is_told_again() {
    let (address, bodies) = serve(1).await;
    let mut office =
        Office::failing(&[&format!("http://{address}/hangs"), &format!("http://{address}/s3cret name=hook")]);
    let faults = deliver(&mut office).await;
    assert_eq!((&*faults[0], office.ledger.faults.get("hook")), ("it answered 503 Service Unavailable", None));
    let [refused, taken] = &bodies.lock().unwrap()[..] else { panic!() };
    assert_eq!((refused, &taken["event"], &taken["type"]), (taken, &"began".into(), &"incident".into()));
    assert!(taken["link"].as_str().unwrap().starts_with("http://heddle.test/?page=incidents&incident=incident-"));
}
