//! A notice as each kind of receiver takes it. Names and operations are users' text, and never become markup.

use heddle_schema::Time;
use serde_json::{Value, json};

use super::ledger::{Delivered, Notice, Topic};
use super::receiver::Format;

/// Alertmanager resolves an alert that has not been sent again for this long, as when Heddle is gone for good.
const ALERT_LIFE_MS: i64 = 3_600_000;
/// Slack refuses a block with over 3,000 characters.
const MOST_SLACK_CHARACTERS: usize = 2900;

/// `event` is what the receiver is being told.
pub fn body(format: Format, notice: &Notice, event: Delivered, now_ms: i64) -> Value {
    let (content, topic) = (&notice.content, <&str>::from(notice.topic));
    let ended = notice.ended.filter(|_| event == Delivered::Ended);
    match format {
        Format::Json => json!({
            "id": notice.id,
            "event": event,
            "type": topic,
            "severity": content.severity,
            "cluster": notice.cluster,
            "began": notice.began,
            "ended": ended,
            "summary": content.summary,
            "link": notice.link,
            topic: content.detail,
        }),
        Format::Slack => {
            let state = match (ended, notice.topic) {
                (Some(_), Topic::Edge) => "No longer new".to_owned(),
                (Some(_), _) => "Resolved".to_owned(),
                (None, _) => format!("{:?}", content.severity),
            };
            let headline = format!("{state}: {}", content.summary);
            let lines = content.lines.iter().filter(|_| ended.is_none());
            let text = lines.fold(headline.clone(), |text, line| text + "\n" + line);
            let text: String = text.chars().take(MOST_SLACK_CHARACTERS).collect();
            let footer = format!("<{}|Open in Heddle> · {}", slack_escaped(&notice.link), notice.id);
            json!({
                "text": slack_escaped(&format!("{headline} {}", notice.link)),
                "mrkdwn": false,
                "blocks": [
                    {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": false}},
                    {"type": "context", "elements": [{"type": "mrkdwn", "text": footer, "verbatim": true}]},
                ],
            })
        }
        Format::Alertmanager => json!([{
            "labels": {
                "alertname": format!("Heddle{:?}", notice.topic),
                "id": notice.id,
                "severity": notice.first_severity,
                "cluster": notice.cluster,
            },
            "annotations": {"summary": content.summary, "description": content.lines.join("\n"), "kind": content.kind},
            "startsAt": notice.began,
            "endsAt": ended.unwrap_or(Time::from_ms(now_ms + ALERT_LIFE_MS)).max(notice.began),
            "generatorURL": notice.link,
        }]),
    }
}

fn slack_escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
