//! Sends what each receiver has yet to be told. Each has a task of its own, so none holds up another.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures::FutureExt;
use heddle_model::now_ms;
use heddle_schema::{Severity, Time};
use reqwest::StatusCode;
use tokio::task::JoinSet;

use super::ledger::{Content, Delivered, Ledger, Notice, Topic};
use super::receiver::Format;
use super::{Receiver, formats};

const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_AT_A_TIME: usize = 20;
const FIRST_RETRY_MS: i64 = 2000;
const SLOWEST_RETRY_MS: i64 = 30_000;
/// Alertmanager forgets its alerts when it restarts, and expects to be told again.
const REPEAT_EVERY_MS: i64 = 60_000;

/// By the receiver's name.
#[derive(Default)]
pub struct Couriers(BTreeMap<String, Courier>);

#[derive(Default)]
struct Courier {
    /// At most one. It ends with the courier.
    round: JoinSet<Outcome>,
    pause_ms: i64,
    next_ms: i64,
    repeated_ms: i64,
    /// By a notice's ID, how often the receiver has rejected it. Those rejected least often go first.
    rejections: BTreeMap<String, u32>,
}

#[derive(Default)]
struct Outcome {
    /// By the notice's ID.
    delivered: Vec<(String, Delivered)>,
    /// The IDs of the notices that the receiver would not take for what they hold.
    rejected: Vec<String>,
    fault: Option<String>,
}

impl Couriers {
    /// Notes in the ledger what the rounds that have ended did.
    pub fn collect(&mut self, receivers: &[Receiver], ledger: &mut Ledger, now_ms: i64) {
        let before = ledger.faults.clone();
        ledger.faults.retain(|name, _| receivers.iter().any(|it| it.name() == *name));
        for receiver in receivers {
            let (name, key) = (receiver.name(), receiver.key());
            let courier = self.0.entry(name.clone()).or_default();
            let ended = courier.round.join_next().now_or_never().flatten();
            let Some(Ok(Outcome { delivered, rejected, fault })) = ended else { continue };
            rejected.into_iter().for_each(|id| *courier.rejections.entry(id).or_default() += 1);
            courier.rejections.retain(|id, _| ledger.notices.iter().any(|it| it.id == *id));
            for (id, event) in delivered {
                let told = ledger.notices.iter_mut().find(|it| it.id == id).and_then(|it| it.told.get_mut(&key));
                if let Some(told) = told.filter(|told| **told < event) {
                    (*told, ledger.has_changed) = (event, true);
                }
            }
            courier.pause_ms =
                if fault.is_some() { (2 * courier.pause_ms).clamp(FIRST_RETRY_MS, SLOWEST_RETRY_MS) } else { 0 };
            courier.next_ms = now_ms + courier.pause_ms;
            match fault {
                Some(fault) => {
                    courier.repeated_ms = 0;
                    if before.get(&name) != Some(&fault) {
                        tracing::warn!("cannot notify {name}: {fault}");
                    }
                    ledger.faults.insert(name, fault);
                }
                None => drop(ledger.faults.remove(&name)),
            }
        }
        ledger.has_changed |= ledger.faults != before;
    }

    /// Starts a round for each receiver that has none, and is owed something.
    pub fn dispatch(&mut self, receivers: &[Receiver], ledger: &mut Ledger, now_ms: i64) {
        let mut keys = BTreeSet::new();
        for receiver in receivers {
            let (courier, key) = (self.0.entry(receiver.name()).or_default(), receiver.key());
            // Those with one URL and no names are owed the same, and the first sends for all.
            if !keys.insert(key.clone()) || !courier.round.is_empty() || now_ms < courier.next_ms {
                continue;
            }
            let told = || ledger.notices.iter().filter_map(|notice| Some((notice, *notice.told.get(&key)?)));
            let owed = told().filter_map(|(notice, told)| match (told, notice.ended) {
                (Delivered::Nothing, _) => Some((notice, Delivered::Began)),
                (Delivered::Began, Some(_)) => Some((notice, Delivered::Ended)),
                _ => None,
            });
            let mut owed: Vec<_> = owed.collect();
            owed.sort_by_key(|(notice, _)| courier.rejections.get(&notice.id));
            owed.truncate(MOST_AT_A_TIME);
            let repeats = now_ms - courier.repeated_ms >= REPEAT_EVERY_MS;
            if repeats && !matches!(receiver.target(), Ok((_, Format::Json | Format::Slack))) {
                owed.extend(told().filter(|(notice, told)| *told == Delivered::Began && notice.ended.is_none()));
            }
            let owed: Vec<_> = owed.into_iter().map(|(notice, event)| (notice.clone(), event)).collect();
            courier.repeated_ms = if repeats { now_ms } else { courier.repeated_ms };
            if owed.is_empty() {
                ledger.has_changed |= ledger.faults.remove(&receiver.name()).is_some();
            } else {
                courier.round.spawn(round(receiver.clone(), owed));
            }
        }
    }
}

async fn round(receiver: Receiver, owed: Vec<(Notice, Delivered)>) -> Outcome {
    let mut outcome = Outcome::default();
    for (notice, event) in owed {
        match post(&receiver, &notice, event).await {
            Ok(status) if status.is_success() => outcome.delivered.push((notice.id, event)),
            Ok(status) => {
                outcome.fault = Some(format!("it answered {status}"));
                // One message that it cannot take must not keep the others from it.
                if ![StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE].contains(&status) {
                    break;
                }
                outcome.rejected.push(notice.id);
            }
            Err(error) => return Outcome { fault: Some(format!("{error:#}")), ..outcome },
        }
    }
    outcome
}

/// No error holds any part of the URL, or of the reply, which may repeat it.
async fn post(receiver: &Receiver, notice: &Notice, event: Delivered) -> Result<StatusCode> {
    let (url, format) = receiver.target()?;
    let host = url.host_str().unwrap_or_default().to_owned();
    let builder = reqwest::Client::builder().tls_backend_preconfigured((*heddle_uplink::tls_config()).clone());
    let client = builder.redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT).build()?;
    let request = client.post(url).header("idempotency-key", format!("{}-{}", notice.id, <&str>::from(event)));
    match request.json(&formats::body(format, notice, event, now_ms())).send().await {
        Ok(response) => Ok(response.status()),
        Err(error) if error.is_timeout() => Err(anyhow!("it gave no answer in {} s", TIMEOUT.as_secs())),
        Err(error) => Err(anyhow!(anyhow!(error.without_url()).root_cause().to_string().replace(&host, "its host"))),
    }
}

/// Sends one message, which in Alertmanager resolves itself after a minute.
pub async fn send_test(receiver: &Receiver, link: String) -> Result<()> {
    let now_ms = now_ms();
    let summary = "This is a test of Heddle's notifications. Nothing is wrong.".to_owned();
    let is_alert = receiver.target()?.1 == Format::Alertmanager;
    let notice = Notice {
        id: format!("test-{}", now_ms / 1000),
        topic: Topic::Test,
        subject: String::new(),
        first_severity: Severity::Info,
        cluster: String::new(),
        began: Time::from_ms(now_ms),
        ended: Some(Time::from_ms(now_ms + REPEAT_EVERY_MS)),
        link,
        content: Content { summary, kind: "test".into(), ..Content::default() },
        told: BTreeMap::new(),
    };
    let status = post(receiver, &notice, if is_alert { Delivered::Ended } else { Delivered::Began }).await?;
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}
