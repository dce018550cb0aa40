//! The machines that providers have been asked to create, or are about to be.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::core::list::List;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::Overdue;
use thenward_model::machines::machine::{Machine, Phase};
use uuid::Uuid;

use crate::database::db::{Filter, on_conflict_update};
use crate::database::value::{Json, Row};
use crate::{Db, Initiator, Result, Write};

/// A machine, with what is needed to create and destroy it. It is stored as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MachineRow {
    pub machine: Machine,
    /// The step that created the machine, and later the step that destroys it.
    pub step: (ExecutionId, usize),
    /// Whether that step has failed because of this machine, and so asks for another one if it is resumed.
    pub is_written_off: bool,
    pub environment: Option<String>,
    /// What becomes of the machine if it does not enrol in time.
    pub overdue: Overdue,
    /// The id of the machine's enrolment token.
    pub token: i64,
    /// The enrolment token itself, encrypted. It is kept only until the machine is ready.
    pub sealed: Vec<u8>,
    /// Whether the provider has refused to destroy the machine.
    pub is_refused: bool,
    /// Whether the machine counts as gone only because the provider's list lacked it. That list may have come from
    /// another account.
    pub is_presumed_gone: bool,
    /// When a call to create the machine last began or ended.
    pub asked_at: Option<DateTime<Utc>>,
    /// Whether the machine was made after a backup that has been restored, and was then found at its provider.
    #[serde(default)]
    pub is_adopted: bool,
}

/// A new machine that has not been both converged and found ready.
pub struct UnprovenMachine {
    pub name: String,
    /// When the machine last failed its `ready` check, if it got that far.
    pub failed_ready_at: Option<DateTime<Utc>>,
}

/// The conditions for a list of machines. A field that is `None` does not restrict the list.
#[derive(Debug, Clone, Copy, Default)]
pub struct MachineFilter<'a> {
    pub provider: Option<&'a str>,
    pub role: Option<&'a str>,
    pub state: Option<Phase>,
}

impl Db {
    pub async fn machine(&mut self, name: &str) -> Result<Option<MachineRow>> {
        self.optional("SELECT record FROM machines WHERE name = $1", params![name], read_machine).await
    }

    /// The machine with this mark, which is the tag or name by which it is recognised at its provider.
    pub async fn machine_with_mark(&mut self, mark: &str) -> Result<Option<MachineRow>> {
        self.optional("SELECT record FROM machines WHERE mark = $1", params![mark], read_machine).await
    }

    /// One page of the machines that match a filter, newest first. Gone ones are listed only if the filter asks.
    pub async fn machines(
        &mut self,
        wanted: MachineFilter<'_>,
        (before, size): (Option<i64>, u32),
    ) -> Result<List<Machine>> {
        let filter = Filter::default().and("provider = ?", wanted.provider).and("role = ?", wanted.role);
        let filter =
            filter.and("state = ?", wanted.state).and("state <> ?", wanted.state.is_none().then_some(Phase::Gone));
        let total = self.count_rows("machines", &filter).await?;
        let (page, params) = filter.and("id < ?", before).page("id DESC", size);
        let numbered = |row: &Row| Ok((row.get::<i64>("id")?, read_machine(row)?.machine));
        let items = self.all(format!("SELECT id, record FROM machines {page}"), params, numbered).await?;
        Ok(List::page(items, size, total, |(id, _)| id.to_string()).map(|(_, machine)| machine))
    }

    /// A provider's machines that are not gone, oldest first. Ready ones are included only with `with_ready`.
    pub async fn machines_of_provider(&mut self, provider: &str, with_ready: bool) -> Result<Vec<MachineRow>> {
        let states = format!(
            "'wanted', 'creating', 'booting', 'stranded', 'destroying'{}",
            if with_ready { ", 'ready'" } else { "" }
        );
        let sql = format!("SELECT record FROM machines WHERE provider = $1 AND state IN ({states}) ORDER BY id");
        self.all(sql, params![provider], read_machine).await
    }

    /// The names of a role's machines at a provider that are ready or on their way to it, oldest first.
    pub async fn machines_alive(&mut self, provider: &str, role: &str) -> Result<Vec<String>> {
        let sql = "SELECT name FROM machines WHERE provider = $1 AND role = $2
                   AND state IN ('wanted', 'creating', 'booting', 'ready') ORDER BY id";
        self.all(sql, params![provider, role], |row| row.get("name")).await
    }

    /// The names of the machines whose agents have connected, sorted.
    pub async fn machines_ready(&mut self) -> Result<Vec<String>> {
        self.all("SELECT name FROM machines WHERE state = 'ready' ORDER BY name", params![], |row| row.get("name"))
            .await
    }

    /// The names of the machines that belong to executions which have not ended.
    pub async fn machines_of_open_executions(&mut self) -> Result<Vec<String>> {
        let sql = "SELECT m.name FROM executions e JOIN machines m ON m.execution_id = e.id
                   WHERE e.state IN ('running', 'paused')";
        self.all(sql, params![], |row| row.get("name")).await
    }

    /// The ready machines that a group or healing created in an execution that did not succeed, or adopted, and on
    /// which no such execution has completed its step `converge` since.
    pub async fn machines_unproven(&mut self, provider: &str, role: &str) -> Result<Vec<UnprovenMachine>> {
        // The workflows that groups and healing write for themselves have version 0. The step's second action is its
        // `ready` check.
        let own_turns = "FROM turns t JOIN nodes n ON n.id = t.node_id JOIN executions x ON x.id = t.execution_id
                         JOIN steps s ON s.execution_id = t.execution_id AND s.step = t.step
                         WHERE n.name = m.name AND s.name = 'converge' AND x.version = 0
                         AND (x.trigger_name LIKE 'group:%' OR x.trigger_name LIKE 'check:%')";
        let sql = format!(
            "SELECT m.name, (SELECT max(t.since) {own_turns} AND t.state = 'failed' AND t.action > 0) AS failed_ready_at
             FROM machines m JOIN executions e ON e.id = m.execution_id
             WHERE m.provider = $1 AND m.state = 'ready' AND m.role = $2
             AND e.version = 0 AND (e.state IN ('failed', 'cancelled') OR (e.state = 'succeeded' AND m.adopted = 1))
             AND NOT EXISTS (SELECT 1 {own_turns} AND t.state IN ('succeeded', 'skipped')) ORDER BY m.id"
        );
        let read =
            |row: &Row| Ok(UnprovenMachine { name: row.get("name")?, failed_ready_at: row.get("failed_ready_at")? });
        self.all(sql, params![provider, role], read).await
    }

    /// The UUID of an execution that asks for machines, and what started it if no person did.
    pub async fn machines_requester(&mut self, execution: ExecutionId) -> Result<(Uuid, Option<Initiator>)> {
        let sql = "SELECT uuid, trigger_name FROM executions WHERE id = $1";
        self.one(sql, params![execution], |row| Ok((row.get("uuid")?, row.get("trigger_name")?))).await
    }

    /// The machines that a step creates or destroys, oldest first.
    pub async fn machines_of_step(&mut self, (execution, step): (ExecutionId, usize)) -> Result<Vec<MachineRow>> {
        let sql = "SELECT record FROM machines WHERE execution_id = $1 AND step = $2 ORDER BY id";
        self.all(sql, params![execution, step], read_machine).await
    }
}

impl Write {
    pub async fn machine_put(&mut self, row: &MachineRow) -> Result<()> {
        let Machine { name, mark, provider, role, state, .. } = &row.machine;
        let (execution, step) = row.step;
        let values = params![name, mark, provider, role, state, execution, step, row.is_adopted, Json(row)];
        let head = "INSERT INTO machines (name, mark, provider, role, state, execution_id, step, adopted, record)";
        let update = on_conflict_update("name", "state, execution_id, step, adopted, record");
        self.insert_many(head, vec![values], &update).await
    }

    /// Deletes the record of a machine that no provider has been asked for.
    pub async fn machine_forget(&mut self, name: &str) -> Result<()> {
        self.execute("DELETE FROM machines WHERE name = $1 AND state = 'wanted'", params![name]).await?;
        Ok(())
    }
}

fn read_machine(row: &Row) -> Result<MachineRow> {
    row.json("record")
}
