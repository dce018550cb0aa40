//! The calendar, which has blackouts, windows, schedules and timed starts on one time axis.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::executions::execution::ExecutionId;

words! {
    /// What an entry of the calendar is: a `blackout`, an execution's timed `start`, a trigger's `schedule`, or a
    /// step's `window`.
    pub enum EntryKind { Blackout, Start, Schedule, Window }
}

/// A blackout, start, schedule or window that occurs in the period that the calendar was asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CalendarEntry {
    pub kind: EntryKind,
    /// The name of the blackout, or else of the workflow.
    pub name: String,
    /// The entry's reason, window or cron expression, in words.
    pub detail: String,
    pub execution: Option<ExecutionId>,
    /// The entry's times, in order. A schedule has at most 200.
    pub times: Vec<Occurrence>,
}

/// One span of time. For a start or a schedule, `to` equals `from`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Occurrence {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
}

impl From<std::ops::Range<DateTime<Utc>>> for Occurrence {
    fn from(span: std::ops::Range<DateTime<Utc>>) -> Self {
        Self { from: span.start, to: span.end }
    }
}

impl From<DateTime<Utc>> for Occurrence {
    fn from(at: DateTime<Utc>) -> Self {
        Self { from: at, to: at }
    }
}
