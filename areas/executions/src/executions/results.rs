//! An execution's results as CSV, with a row for each node of each step, and one for each step that has no nodes.
//!
//! A file is passed on to others, so it holds no message that a job wrote.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{DateTime, SecondsFormat, Utc};
use thenward_core::csv::Csv;
use thenward_core::pool::{Chunks, Lane};
use thenward_core::{Actor, Result};
use thenward_model::core::list::{MAX_LIMIT, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::executions::execution::{ExecutionId, StepNode, StepProgress};

use super::Executions;

const COLUMNS: [&str; 10] =
    ["step", "node", "wave", "state", "late", "attempts", "started_at", "finished_at", "reason", "note"];

impl Executions {
    pub async fn results_csv(self: &Arc<Self>, actor: &Actor, id: ExecutionId) -> Result<Chunks> {
        self.authorize(actor, Permission::ReadWithinLimit, id).await?;
        let this = self.clone();
        let actor = actor.clone();
        let export = |sink| async move {
            let mut csv = Csv::new(sink, COLUMNS)?;
            this.add_rows(&actor, id, "", &mut csv).await?;
            csv.finish()
        };
        self.core.pool().stream(Lane::Export, export).await
    }

    /// Adds an execution's rows. Those of a workflow that a step ran follow that step's, as `STEP/ITS_STEP`.
    async fn add_rows(&self, actor: &Actor, id: ExecutionId, prefix: &str, csv: &mut Csv) -> Result<()> {
        for step in self.stored_execution(actor, id).await?.steps {
            let name = format!("{prefix}{}", step.name);
            if step.nodes.total() == 0 {
                csv.row(step_cells(&name, &step))?;
            }
            let mut paging = Paging::first(MAX_LIMIT);
            loop {
                let page = self.stored_step_nodes(actor, id, Some(&step.name), None, &paging).await?;
                for node in page.items {
                    csv.row(cells(StepNode { step: name.clone(), ..node }))?;
                }
                paging.cursor = page.next;
                if paging.cursor.is_none() {
                    break;
                }
            }
            if let Some(child) = step.child {
                Box::pin(self.add_rows(actor, child, &format!("{name}/"), csv)).await?;
            }
        }
        Ok(())
    }
}

fn step_cells(name: &str, step: &StepProgress) -> [String; COLUMNS.len()] {
    COLUMNS.map(|column| match column {
        "step" => name.to_owned(),
        "state" => step.state.to_string(),
        "started_at" => time_cell(step.started_at),
        "finished_at" => time_cell(step.finished_at),
        "reason" => step.reason.clone().unwrap_or_default(),
        _ => String::new(),
    })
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
