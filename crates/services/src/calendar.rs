//! The calendar: blackouts, timed starts, schedules and windows, side by side.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::pool::Lane;
use thenward_core::{Actor, Core, Error, Result};
use thenward_executions::{Blackouts, Executions, Workflows};
use thenward_model::executions::blackout::NamedBlackout;
use thenward_model::executions::calendar::{CalendarEntry, EntryKind, Occurrence};
use thenward_model::executions::execution::Execution;
use thenward_store::{Reaction, TriggerRow};

use crate::areas::Areas;

const DEFAULT_LENGTH: TimeDelta = TimeDelta::days(7);
const MAX_LENGTH: TimeDelta = TimeDelta::days(35);
/// How far from now a calendar may begin.
const MAX_DISTANCE: TimeDelta = TimeDelta::days(3660);
const MAX_TICKS: usize = 200;

type Span = std::ops::Range<DateTime<Utc>>;

/// The use case that gives the calendar.
pub struct Calendar {
    core: Arc<Core>,
    blackouts: Arc<Blackouts>,
    executions: Arc<Executions>,
    workflows: Arc<Workflows>,
}

impl Calendar {
    pub(crate) fn new(areas: &Areas) -> Self {
        Self {
            core: areas.core.clone(),
            blackouts: areas.executions.blackouts.clone(),
            executions: areas.executions.executions.clone(),
            workflows: areas.executions.workflows.clone(),
        }
    }

    /// Lists what has a time between `from` and `to`, by kind and then by name. The default is the coming week.
    pub async fn calendar(
        &self,
        actor: &Actor,
        from: Option<DateTime<Utc>>,
        to: Option<DateTime<Utc>>,
    ) -> Result<Vec<CalendarEntry>> {
        let blackouts = self.blackouts.blackouts(actor).await?;
        let span = checked_span(self.core.now(), from, to)?;
        let scheduled = self.executions.scheduled_executions(actor).await?;
        let triggers = self.core.read().triggers_readable().await?;
        let windows = self.workflows.windows(actor).await?;
        let find_times = async move {
            let mut entries: Vec<_> = blackouts.into_iter().map(|it| blackout_entry(it, &span)).collect();
            entries.extend(scheduled.into_iter().map(|it| start_entry(it, &span)));
            entries.extend(triggers.into_iter().filter_map(|it| schedule_entry(it, &span)));
            for (workflow, window) in windows {
                entries.push(entry(
                    EntryKind::Window,
                    workflow,
                    window.to_string(),
                    window.spans(span.start, span.end),
                ));
            }
            entries.retain(|entry| !entry.times.is_empty());
            Ok(entries)
        };
        self.core.pool().run(Lane::Page, find_times).await
    }
}

fn checked_span(now: DateTime<Utc>, from: Option<DateTime<Utc>>, to: Option<DateTime<Utc>>) -> Result<Span> {
    let from = from.unwrap_or(now);
    if (from - now).abs() > MAX_DISTANCE {
        return Err(Error::Invalid("“from” must be within ten years of now".into()));
    }
    let to = to.unwrap_or(from + DEFAULT_LENGTH);
    if to <= from || to - from > MAX_LENGTH {
        return Err(Error::Invalid(format!("“to” must be after “from”, by at most {} days", MAX_LENGTH.num_days())));
    }
    Ok(from..to)
}

fn blackout_entry(NamedBlackout { name, blackout }: NamedBlackout, span: &Span) -> CalendarEntry {
    let times = blackout.spans(span.start, span.end);
    entry(EntryKind::Blackout, name, blackout.reason, times)
}

fn start_entry(execution: Execution, span: &Span) -> CalendarEntry {
    let time = execution.starts_at.filter(|at| span.contains(at));
    let detail = execution.reason.unwrap_or_default();
    CalendarEntry { execution: Some(execution.id), ..entry(EntryKind::Start, execution.workflow, detail, time) }
}

fn schedule_entry(row: TriggerRow, span: &Span) -> Option<CalendarEntry> {
    let Reaction::Start { workflow, trigger, .. } = row.reaction else { return None };
    let schedule = trigger.schedule.as_ref().filter(|_| row.stopped.is_none())?;
    let first = schedule.next_after(span.start - TimeDelta::seconds(1));
    let ticks = std::iter::successors(first, |last| schedule.next_after(*last));
    let times = ticks.take_while(|at| *at < span.end).take(MAX_TICKS);
    Some(entry(EntryKind::Schedule, workflow, trigger.to_string(), times))
}

fn entry(
    kind: EntryKind,
    name: String,
    detail: String,
    times: impl IntoIterator<Item = impl Into<Occurrence>>,
) -> CalendarEntry {
    CalendarEntry { kind, name, detail, execution: None, times: times.into_iter().map(Into::into).collect() }
}
