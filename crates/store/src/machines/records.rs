//! The machines that providers have been, or are about to be, asked for.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::core::list::List;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::Overdue;
use thenward_model::machines::machine::{Machine, Phase};

use crate::database::db::{Filter, or_update};
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

/// It is stored as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MachineRow {
    pub machine: Machine,
    /// The step that made it, and later the one that destroys it.
    pub step: (ExecutionId, usize),
    /// Whether that step has failed for it, and so asks for another if it is resumed.
    pub is_written_off: bool,
    pub environment: Option<String>,
    pub overdue: Overdue,
    /// Its enrolment token's id, and until it is ready the token itself, encrypted.
    pub token: i64,
    pub sealed: Vec<u8>,
    /// Whether its provider has refused to destroy it.
    pub is_refused: bool,
    /// Whether it is gone only by its absence from a list, which may have been another account's.
    pub is_presumed_gone: bool,
    /// When a call to make it last began or ended.
    pub asked_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct MachineFilter<'a> {
    pub provider: Option<&'a str>,
    pub role: Option<&'a str>,
    pub state: Option<Phase>,
}

impl Db {
    pub async fn machine(&mut self, name: &str) -> Result<Option<MachineRow>> {
        self.optional("SELECT record FROM machines WHERE name = $1", params![name], read).await
    }

    pub async fn machine_marked(&mut self, mark: &str) -> Result<Option<MachineRow>> {
        self.optional("SELECT record FROM machines WHERE mark = $1", params![mark], read).await
    }

    /// Newest first. Those that are gone only if they are asked for.
    pub async fn machines(
        &mut self,
        wanted: MachineFilter<'_>,
        (before, size): (Option<i64>, u32),
    ) -> Result<List<Machine>> {
        let filter = Filter::default().and("provider = ?", wanted.provider).and("role = ?", wanted.role);
        let filter =
            filter.and("state = ?", wanted.state).and("state <> ?", wanted.state.is_none().then_some(Phase::Gone));
        let total = self
            .value(format!("SELECT count(*) AS value FROM machines {}", filter.sql()), filter.params.clone())
            .await?;
        let (page, params) = filter.and("id < ?", before).page("id DESC", size);
        let numbered = |row: &Row| Ok((row.get::<i64>("id")?, read(row)?.machine));
        let items = self.all(format!("SELECT id, record FROM machines {page}"), params, numbered).await?;
        Ok(List::page(items, size, total, |(id, _)| id.to_string()).map(|(_, machine)| machine))
    }

    /// Those that are not gone, oldest first, and with `with_ready` false only those that are changing or stranded.
    pub async fn machines_of_provider(&mut self, provider: &str, with_ready: bool) -> Result<Vec<MachineRow>> {
        let states = format!(
            "'wanted', 'creating', 'booting', 'stranded', 'destroying'{}",
            if with_ready { ", 'ready'" } else { "" }
        );
        self.all(
            format!("SELECT record FROM machines WHERE provider = $1 AND state IN ({states}) ORDER BY id"),
            params![provider],
            read,
        )
        .await
    }

    /// The names of those that are alive, oldest first.
    pub async fn machines_alive(&mut self, provider: &str, role: &str) -> Result<Vec<String>> {
        let sql = "SELECT name FROM machines WHERE provider = $1 AND role = $2 AND state IN ('wanted', 'creating', 'booting', 'ready') ORDER BY id";
        self.all(sql, params![provider, role], |row| row.get("name")).await
    }

    /// The names of those that an execution which is still under way has made.
    pub async fn machines_of_open_executions(&mut self) -> Result<Vec<String>> {
        let sql = "SELECT m.name FROM executions e JOIN machines m ON m.execution_id = e.id WHERE e.state IN ('running', 'paused')";
        self.all(sql, params![], |row| row.get("name")).await
    }

    /// The names of those that a group or healing made, in an execution that then did not succeed.
    pub async fn machines_left_behind(&mut self, provider: &str, role: &str) -> Result<Vec<String>> {
        let sql = "SELECT m.name FROM machines m JOIN executions e ON e.id = m.execution_id
                   WHERE m.provider = $1 AND m.state = 'ready' AND m.role = $2 AND e.version = 0 AND e.state IN ('failed', 'cancelled')";
        self.all(sql, params![provider, role], |row| row.get("name")).await
    }

    pub async fn machines_of_step(&mut self, (execution, step): (ExecutionId, usize)) -> Result<Vec<MachineRow>> {
        self.all(
            "SELECT record FROM machines WHERE execution_id = $1 AND step = $2 ORDER BY id",
            params![execution, step],
            read,
        )
        .await
    }
}

impl Write {
    pub async fn machine_put(&mut self, row: &MachineRow) -> Result<()> {
        let Machine { name, mark, provider, role, state, .. } = &row.machine;
        let (execution, step) = row.step;
        let values = params![name, mark, provider, role, state, execution, step, Json(row)];
        let head = "INSERT INTO machines (name, mark, provider, role, state, execution_id, step, record)";
        self.insert_many(head, vec![values], &or_update("name", "state, execution_id, step, record")).await
    }
}

fn read(row: &Row) -> Result<MachineRow> {
    row.json("record")
}
