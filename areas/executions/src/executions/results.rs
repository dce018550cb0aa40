//! An execution's results as CSV, with a row for each node of each step.

use std::collections::BTreeSet;

use chrono::{DateTime, SecondsFormat, Utc};
use thenward_core::csv::Csv;
use thenward_core::{Actor, Result};
use thenward_model::core::list::{MAX_LIMIT, Paging};
use thenward_model::executions::execution::{ExecutionId, StepNode};

use super::Executions;

const COLUMNS: [&str; 10] =
    ["step", "node", "wave", "state", "late", "attempts", "started_at", "finished_at", "reason", "note"];

impl Executions {
    pub async fn results_csv(&self, actor: &Actor, id: ExecutionId) -> Result<Vec<u8>> {
        let mut csv = Csv::new(COLUMNS)?;
        let mut paging = Paging::first(MAX_LIMIT);
        loop {
            let page = self.step_nodes(actor, id, None, None, &paging).await?;
            for node in page.items {
                csv.row(cells(node))?;
            }
            paging.cursor = page.next;
            if paging.cursor.is_none() {
                return csv.finish();
            }
        }
    }
}

fn cells(StepNode { step, node, wave, state, late, jobs, reason, note, .. }: StepNode) -> [String; COLUMNS.len()] {
    let attempts: BTreeSet<_> = jobs.iter().map(|job| job.attempt).collect();
    [
        step,
        node,
        wave.to_string(),
        state.to_string(),
        late.to_string(),
        attempts.len().to_string(),
        time_cell(jobs.first().and_then(|job| job.started_at)),
        time_cell(jobs.last().and_then(|job| job.finished_at)),
        reason.unwrap_or_default(),
        note.unwrap_or_default(),
    ]
}

fn time_cell(time: Option<DateTime<Utc>>) -> String {
    time.map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true)).unwrap_or_default()
}
