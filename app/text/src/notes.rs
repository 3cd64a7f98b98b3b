//! What must be said beside a reply: the time that it covers, what it leaves out, and what the map could not see.

use heddle_schema::{Covered, Detail, Diff, Gap, GapCause, NodeDetails, Summary};

use crate::plain;

pub fn of_view(summary: &Summary) -> Vec<String> {
    let hidden = (summary.routine_edges > 0)
        .then(|| format!("Edges left out as health checks or DNS: {}.", summary.routine_edges));
    of_covered(summary.covered).into_iter().chain(hidden).chain(doubts(summary)).collect()
}

pub fn doubts(summary: &Summary) -> Vec<String> {
    let stale = summary
        .stale
        .then(|| format!("the app is cut off or behind, so this is how things stood at {:.0}", summary.at.0));
    let warnings = [stale, summary.unknown.as_deref().map(plain)];
    let warnings = warnings.into_iter().flatten().map(warning);
    warnings.chain(of_lost_detail(summary.covered)).chain(of_gaps(&summary.gaps)).collect()
}

pub fn of_details(details: &NodeDetails) -> Vec<String> {
    of_covered(details.covered)
        .into_iter()
        .chain(of_lost_detail(details.covered))
        .chain(of_gaps(&details.gaps))
        .collect()
}

pub fn of_diff(diff: &Diff) -> Vec<String> {
    let recurring =
        (diff.recurring > 0).then(|| format!("Differences left out as the runs of CronJobs: {}.", diff.recurring));
    let lost = diff.detail.map(|left| {
        warning(format!("{} of one moment or both; they may show as added or removed, or not at all", loss(left)))
    });
    recurring.into_iter().chain(lost).chain(of_gaps(&diff.gaps)).collect()
}

/// For a diff without differences.
pub fn no_change(diff: &Diff) -> String {
    let what = if diff.gaps.is_empty() && diff.detail.is_none() { "Nothing" } else { "Nothing that the map could see" };
    format!("{what} changed between {:.0} and {:.0}.", diff.from.0, diff.to.0)
}

pub fn of_gaps(gaps: &[Gap]) -> Vec<String> {
    let line = |gap: &Gap| {
        let what = match gap.cause {
            GapCause::Uncounted => "the app was down or too busy, and some traffic was not counted".into(),
            GapCause::Probe => format!("nothing was heard from {}", plain(gap.name.as_deref().unwrap_or("a probe"))),
            GapCause::Damaged => "part of the history is damaged".to_owned(),
            GapCause::Unrecorded | GapCause::Retention => "no history is held".to_owned(),
        };
        warning(format!("{what} between {:.0} and {:.0}", gap.from.0, gap.until.0))
    };
    gaps.iter().map(line).collect()
}

pub const WARNING: &str = "warning: ";

pub fn warning(text: String) -> String {
    format!("{WARNING}{text}")
}

/// History counts whole steps, so the time that it answers for may differ from the one that was asked for.
fn of_covered(covered: Option<Covered>) -> Option<String> {
    covered.map(|Covered { from, until, .. }| match from < until {
        true => format!("Counts cover {:.0} to {:.0}.", from.0, until.0),
        false => "No traffic is counted for this time.".into(),
    })
}

fn of_lost_detail(covered: Option<Covered>) -> Option<String> {
    Some(warning(format!("{} of some or all of this time; their edges end at what is left", loss(covered?.detail?))))
}

/// `left` is the finest detail that history still has.
fn loss(left: Detail) -> String {
    let lost = if left == Detail::Workloads { "pods (with their containers) and processes" } else { "processes" };
    format!("to stay within --history-size, history has dropped the {lost}")
}
