//! The timeline as a spreadsheet.

use std::sync::Arc;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use thenward_core::csv::Csv;
use thenward_core::pool::{Chunks, Lane, Sink};
use thenward_core::{Actor, Result};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::timeline::{Timeline as TimelineData, Window};

use super::Timeline;

/// One row of the CSV. Its fields are the columns.
struct Line {
    from: DateTime<Utc>,
    to: Option<DateTime<Utc>>,
    kind: &'static str,
    subject: String,
    what: String,
    count: u64,
}

impl Timeline {
    /// Gives each role's runs and joins by the slot, the code versions and the executions, as CSV in order of time.
    pub async fn timeline_csv(self: &Arc<Self>, actor: &Actor, window: Window) -> Result<Chunks> {
        actor.require(Permission::ReadWithinLimit)?;
        let this = self.clone();
        let actor = actor.clone();
        let pool = self.core.pool();
        let timeline = pool.run(Lane::Page, async move { this.timeline(&actor, &window).await }).await?;
        pool.stream(Lane::Export, |sink| async move { write_lines(timeline, sink) }).await
    }
}

fn write_lines(timeline: TimelineData, sink: Sink) -> Result<Sink> {
    let mut lines = slot_lines(&timeline);
    lines.extend(timeline.versions.into_iter().map(|code| Line {
        from: code.first_seen_at,
        to: None,
        kind: "code_version",
        subject: code.environment,
        what: code.version,
        count: 1,
    }));
    lines.extend(timeline.executions.into_iter().map(|span| Line {
        from: span.from,
        to: span.to,
        kind: "execution",
        subject: format!("{} #{}", span.workflow, span.id),
        what: span.state.describe(span.failed_nodes),
        count: 1,
    }));
    lines.sort_by_key(|line| line.from);

    let mut csv = Csv::new(sink, ["from", "to", "kind", "subject", "what", "count"])?;
    let time = |at: DateTime<Utc>| at.to_rfc3339_opts(SecondsFormat::Secs, true);
    for Line { from, to, kind, subject, what, count } in lines {
        csv.row([time(from), to.map(time).unwrap_or_default(), kind.to_owned(), subject, what, count.to_string()])?;
    }
    csv.finish()
}

/// For each role and slot, a line for the runs in each state and a line for the nodes that joined.
fn slot_lines(timeline: &TimelineData) -> Vec<Line> {
    let start_of = |index: i64| timeline.from + TimeDelta::seconds(timeline.slot_seconds * index);
    let mut lines = Vec::new();
    for lane in &timeline.lanes {
        for slot in &lane.slots {
            let line = |kind, what, count| Line {
                from: start_of(slot.index),
                to: Some(start_of(slot.index + 1)),
                kind,
                subject: lane.role.clone().unwrap_or_default(),
                what,
                count,
            };
            lines.extend(slot.runs.iter().map(|(state, runs)| line("runs", state.to_string(), *runs)));
            lines.push(line("nodes", "joined".to_owned(), slot.joins));
        }
    }
    lines.retain(|line| line.count > 0);
    lines
}
