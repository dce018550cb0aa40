//! The bulky part of a run: its events, log lines and metrics.
//!
//! A node in noop, or one that keeps failing, reports the same events at every run. Such runs share one stored copy of
//! the events and of the lines that resources logged, and each run keeps only the times.

use chrono::{DateTime, TimeDelta, Utc};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use thenward_model::fleet::report::{LogLine, Metric, PuppetHeader, ResourceEvent, RunContent};

use crate::database::packed::unreadable;
use crate::database::value::{Json, Row, to_json};
use crate::{Db, Packed, Result, Write};

/// With fewer events than this, sharing them would save less than it costs.
const MIN_SHARED_EVENTS: usize = 10;
/// The source of the log lines that are about the whole run. They name its version and its length, so they differ.
const RUN_LOG_SOURCE: &str = "Puppet";

/// The bulky part of a run.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunDetails {
    pub header: Option<PuppetHeader>,
    pub content: RunContent,
}

/// A run's details with the log lines and the metrics as JSON text, for an answer that only passes them on.
pub struct RunLists {
    pub header: Option<PuppetHeader>,
    pub events: Vec<ResourceEvent>,
    pub logs: Box<RawValue>,
    pub metrics: Box<RawValue>,
}

/// A run's details as they are stored, compressed.
pub struct PackedDetails {
    own: Packed<OwnPart>,
    /// The part that other runs may have too, after its digest.
    shared: Option<(String, Packed<SharedPart>)>,
}

/// The body of a row of `run_details`. The parameters let a reader skip a list, or take it unparsed.
#[derive(Serialize, Deserialize)]
struct OwnPart<Logs = Vec<LogLine>, Metrics = Vec<Metric>> {
    header: Option<PuppetHeader>,
    content: Content<Logs, Metrics>,
    /// The times that the shared part lacks, if the run has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    times: Option<Times>,
}

#[derive(Serialize, Deserialize)]
struct Content<Logs, Metrics> {
    events: Vec<ResourceEvent>,
    logs: Logs,
    metrics: Metrics,
}

/// The body of a row of `shared_details`.
#[derive(Serialize, Deserialize)]
struct SharedPart<Logs = Vec<LogLine>> {
    events: Vec<ResourceEvent>,
    logs: Logs,
}

#[derive(Default, Serialize, Deserialize)]
struct Times {
    /// For each event, the milliseconds since the one before, or since 1970 for the first.
    events: Vec<i64>,
    /// For each line of the whole log, its time if the line is shared, and `None` if it is among the run's own.
    logs: Vec<Option<String>>,
}

impl PackedDetails {
    /// Compresses a run's details. `digest` must give different texts different digests.
    pub fn new(RunDetails { header, content }: RunDetails, digest: fn(&str) -> String) -> Self {
        let RunContent { events, logs, metrics } = content;
        let mut own = OwnPart { header, content: Content { events, logs, metrics }, times: None };
        let shared = (own.content.events.len() >= MIN_SHARED_EVENTS).then(|| {
            let json = to_json(&own.take_shared());
            (digest(&json), Packed::from_json(&json))
        });
        Self { own: Packed::new(&own), shared }
    }

    /// Identifies the run's events, apart from their times, if other runs may have the same ones.
    pub fn shared_digest(&self) -> Option<&str> {
        self.shared.as_ref().map(|(digest, _)| digest.as_str())
    }

    pub fn packed_bytes(&self) -> usize {
        self.own.packed_bytes() + self.shared.as_ref().map_or(0, |(_, part)| part.packed_bytes())
    }

    pub fn json_bytes(&self) -> usize {
        self.own.json_bytes() + self.shared.as_ref().map_or(0, |(_, part)| part.json_bytes())
    }

    pub fn unpack(&self) -> Result<RunDetails> {
        let OwnPart { header, content: Content { mut events, mut logs, metrics }, times } = self.own.unpack()?;
        if let Some(times) = times {
            let shared = self.shared_part()?.unpack()?;
            events = with_times(shared.events, &times.events);
            logs = merge_logs(logs, shared.logs, times.logs);
        }
        Ok(RunDetails { header, content: RunContent { events, logs, metrics } })
    }

    /// Unpacks only the header and the events.
    pub fn unpack_events(&self) -> Result<(Option<PuppetHeader>, Vec<ResourceEvent>)> {
        let own: OwnPart<IgnoredAny, IgnoredAny> = serde_json::from_str(&self.own.json()?).map_err(unreadable)?;
        let Some(times) = own.times else { return Ok((own.header, own.content.events)) };
        let shared: SharedPart<IgnoredAny> = serde_json::from_str(&self.shared_part()?.json()?).map_err(unreadable)?;
        Ok((own.header, with_times(shared.events, &times.events)))
    }

    pub fn unpack_lists(&self) -> Result<RunLists> {
        let own: OwnPart<Box<RawValue>, Box<RawValue>> = serde_json::from_str(&self.own.json()?).map_err(unreadable)?;
        let Content { mut events, mut logs, metrics } = own.content;
        if let Some(times) = own.times {
            let shared = self.shared_part()?.unpack()?;
            let own_logs = serde_json::from_str(logs.get()).map_err(unreadable)?;
            events = with_times(shared.events, &times.events);
            logs = to_raw_value(&merge_logs(own_logs, shared.logs, times.logs)).map_err(unreadable)?;
        }
        Ok(RunLists { header: own.header, events, logs, metrics })
    }

    fn shared_part(&self) -> Result<&Packed<SharedPart>> {
        self.shared.as_ref().map(|(_, part)| part).ok_or_else(|| unreadable("the run's events are missing"))
    }
}

impl OwnPart {
    /// Takes out the events and the lines that resources logged, and keeps their times.
    fn take_shared(&mut self) -> SharedPart {
        let mut times = Times::default();
        let mut shared = SharedPart { events: std::mem::take(&mut self.content.events), logs: Vec::new() };
        let mut previous = 0;
        for event in &mut shared.events {
            let at = std::mem::take(&mut event.at).timestamp_millis();
            times.events.push(at - previous);
            previous = at;
        }
        for mut line in std::mem::take(&mut self.content.logs) {
            if line.source == RUN_LOG_SOURCE {
                times.logs.push(None);
                self.content.logs.push(line);
            } else {
                times.logs.push(Some(std::mem::take(&mut line.time)));
                shared.logs.push(line);
            }
        }
        self.times = Some(times);
        shared
    }
}

fn with_times(mut events: Vec<ResourceEvent>, gaps: &[i64]) -> Vec<ResourceEvent> {
    let mut at = DateTime::<Utc>::UNIX_EPOCH;
    for (event, gap) in events.iter_mut().zip(gaps) {
        at = TimeDelta::try_milliseconds(*gap).and_then(|gap| at.checked_add_signed(gap)).unwrap_or(at);
        event.at = at;
    }
    events
}

fn merge_logs(own: Vec<LogLine>, shared: Vec<LogLine>, times: Vec<Option<String>>) -> Vec<LogLine> {
    let mut own = own.into_iter();
    let mut shared = shared.into_iter();
    let next_line = |time| match time {
        Some(time) => Some(LogLine { time, ..shared.next()? }),
        None => own.next(),
    };
    times.into_iter().filter_map(next_line).collect()
}

impl Db {
    pub async fn run_details(&mut self, id: i64) -> Result<Option<RunDetails>> {
        self.packed_details(&[id]).await?.pop().map(|(_, details)| details.unpack()).transpose()
    }

    /// The details of those of these runs that have any, each after its run's id, in no particular order.
    pub async fn packed_details(&mut self, runs: &[i64]) -> Result<Vec<(i64, PackedDetails)>> {
        let sql = format!(
            "SELECT d.run_id, d.body, s.digest, s.body AS shared FROM run_details d
             LEFT JOIN run_resources l ON l.run_id = d.run_id LEFT JOIN shared_details s ON s.digest = l.shared_digest
             WHERE d.run_id IN {}",
            self.integer_list_sql("$1")
        );
        let read = |row: &Row| {
            let shared = row.get::<Option<_>>("digest")?.zip(row.get("shared")?);
            Ok((row.get("run_id")?, PackedDetails { own: row.get("body")?, shared }))
        };
        self.all(sql, params![Json(runs)], read).await
    }
}

impl Write {
    /// Stores the details of a run that has none. Its resources must be stored in the same transaction.
    pub async fn run_put_details(&mut self, id: i64, details: &PackedDetails) -> Result<()> {
        if let Some((digest, part)) = &details.shared {
            let sql = "INSERT INTO shared_details (digest, body) VALUES ($1, $2) ON CONFLICT DO NOTHING";
            self.execute(sql, params![digest, part]).await?;
        }
        self.execute("INSERT INTO run_details (run_id, body) VALUES ($1, $2)", params![id, details.own]).await?;
        Ok(())
    }

    /// Deletes the details and the resources of these runs, and whatever they shared with no other run.
    pub async fn run_details_forget(&mut self, runs: &[i64]) -> Result<()> {
        let listed = self.integer_list_sql("$1");
        self.execute(format!("DELETE FROM run_details WHERE run_id IN {listed}"), params![Json(runs)]).await?;
        let sql = format!(
            "DELETE FROM shared_details
             WHERE digest IN (SELECT shared_digest FROM run_resources WHERE run_id IN {listed})
             AND NOT EXISTS (SELECT 1 FROM run_resources WHERE shared_digest = digest AND run_id NOT IN {listed})"
        );
        self.execute(sql, params![Json(runs)]).await?;
        self.run_resources_forget(runs).await
    }
}
