//! An execution's results as CSV: a row for each node of each step.

use chrono::{DateTime, SecondsFormat, Utc};
use thenward_model::core::list::{MAX_LIMIT, Paging};
use thenward_model::executions::execution::{ExecutionId, StepNode};

use crate::csv::Csv;
use crate::{Actor, Result, Services};

const COLUMNS: [&str; 10] =
    ["step", "node", "wave", "state", "late", "attempts", "started_at", "finished_at", "reason", "note"];

impl Services {
    pub async fn results_csv(&self, actor: &Actor, id: ExecutionId) -> Result<Vec<u8>> {
        let mut csv = Csv::new(COLUMNS)?;
        let mut paging = Paging::first(MAX_LIMIT);
        loop {
            let page = self.step_nodes(actor, id, None, None, &paging).await?;
            page.items.into_iter().try_for_each(|node| csv.row(row(node)))?;
            paging.cursor = page.next;
            if paging.cursor.is_none() {
                return csv.finish();
            }
        }
    }
}

fn row(StepNode { step, node, wave, state, late, jobs, reason, note, .. }: StepNode) -> [String; COLUMNS.len()] {
    let time =
        |at: Option<DateTime<Utc>>| at.map(|at| at.to_rfc3339_opts(SecondsFormat::Secs, true)).unwrap_or_default();
    let attempts = jobs.iter().map(|job| job.attempt).collect::<std::collections::BTreeSet<_>>().len();
    let started = time(jobs.first().and_then(|job| job.started_at));
    let finished = time(jobs.last().and_then(|job| job.finished_at));
    [
        step,
        node,
        wave.to_string(),
        state.to_string(),
        late.to_string(),
        attempts.to_string(),
        started,
        finished,
        reason.unwrap_or_default(),
        note.unwrap_or_default(),
    ]
}
