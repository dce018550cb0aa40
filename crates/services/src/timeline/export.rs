//! The timeline as a spreadsheet.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use thenward_model::fleet::timeline::Window;

use crate::csv::Csv;
use crate::{Actor, Result, Services};

struct Line {
    from: DateTime<Utc>,
    to: Option<DateTime<Utc>>,
    kind: &'static str,
    subject: String,
    what: String,
    count: u64,
}

impl Services {
    /// In order of time: each role's runs and joins by the slot, code versions, and executions.
    pub async fn timeline_csv(&self, actor: &Actor, window: &Window) -> Result<Vec<u8>> {
        let timeline = self.timeline(actor, window).await?;
        let mut lines = Vec::new();
        let edge = |index: i64| timeline.from + TimeDelta::seconds(timeline.slot_seconds * index);
        for (role, slot) in timeline.lanes.iter().flat_map(|lane| lane.slots.iter().map(|slot| (&lane.role, slot))) {
            let runs = slot.runs.iter().map(|(state, count)| ("runs", state.to_string(), *count));
            let counted = runs.chain([("nodes", "joined".to_owned(), slot.joins)]).filter(|(.., count)| *count > 0);
            lines.extend(counted.map(|(kind, what, count)| {
                let subject = role.clone().unwrap_or_default();
                Line { from: edge(slot.index), to: Some(edge(slot.index + 1)), kind, subject, what, count }
            }));
        }
        lines.extend(timeline.versions.into_iter().map(|code| {
            let from = code.first_seen_at;
            let subject = code.environment;
            let what = code.version;
            Line { from, to: None, kind: "code_version", subject, what, count: 1 }
        }));
        lines.extend(timeline.executions.into_iter().map(|span| {
            let subject = format!("{} #{}", span.workflow, span.id);
            let what = span.state.to_string();
            Line { from: span.from, to: span.to, kind: "execution", subject, what, count: 1 }
        }));
        lines.sort_by_key(|line| line.from);

        let mut csv = Csv::new(["from", "to", "kind", "subject", "what", "count"])?;
        let time = |at: DateTime<Utc>| at.to_rfc3339_opts(SecondsFormat::Secs, true);
        for Line { from, to, kind, subject, what, count } in lines {
            csv.row([time(from), to.map(time).unwrap_or_default(), kind.to_owned(), subject, what, count.to_string()])?;
        }
        csv.finish()
    }
}
