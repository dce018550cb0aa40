//! Triggers, and the events that each automatic execution was started for.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_engine::burst::Pace;
use thenward_model::core::event::Event;
use thenward_model::core::list::List;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::Trigger;

use crate::core::events;
use crate::database::db::or_update;
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

const STATE: &str = "workflow, reaction, since, pace, is_pending, stopped, tick_at, execution_id";
const WAITING: &str = "c.execution_id = 0 AND c.trigger_name = $1";

#[derive(Debug, Clone, PartialEq)]
pub struct TriggerRow {
    pub name: String,
    pub reaction: Reaction,
    /// It hears only the events after this one.
    pub since: i64,
    pub pace: Pace,
    /// Why it waits for a person.
    pub stopped: Option<String>,
    /// When its schedule next comes round.
    pub tick_at: Option<DateTime<Utc>>,
    pub last_execution: Option<ExecutionId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reaction {
    Start {
        workflow: String,
        trigger: Box<Trigger>,
        refuses_overlap: bool,
    },
    /// Converge the role's collectors that are behind.
    Subscription {
        role: Option<String>,
    },
}

impl TriggerRow {
    pub fn new(name: String, reaction: Reaction, since: i64) -> Self {
        Self { name, reaction, since, pace: Pace::default(), stopped: None, tick_at: None, last_execution: None }
    }

    pub fn workflow(&self) -> Option<&str> {
        if let Reaction::Start { workflow, .. } = &self.reaction { Some(workflow) } else { None }
    }
}

impl Db {
    /// By name.
    pub async fn triggers(&mut self) -> Result<Vec<TriggerRow>> {
        self.all("SELECT * FROM triggers ORDER BY name", params![], read).await
    }

    pub async fn trigger(&mut self, name: &str) -> Result<Option<TriggerRow>> {
        self.optional("SELECT * FROM triggers WHERE name = $1", params![name], read).await
    }

    pub async fn triggers_of(&mut self, workflow: &str) -> Result<Vec<TriggerRow>> {
        self.all("SELECT * FROM triggers WHERE workflow = $1", params![workflow], read).await
    }

    /// Those with events to act on, or whose schedule has come round.
    pub async fn triggers_pending(&mut self, now: DateTime<Utc>) -> Result<Vec<TriggerRow>> {
        self.all("SELECT * FROM triggers WHERE is_pending = 1 OR tick_at <= $1", params![now], read).await
    }

    pub async fn triggers_stopped(&mut self) -> Result<Vec<String>> {
        self.all("SELECT name FROM triggers WHERE stopped IS NOT NULL ORDER BY name", params![], |row| row.get("name"))
            .await
    }

    /// The nodes of the events that a trigger has not acted on, each with its first such event, and in that order.
    pub async fn causes_nodes(&mut self, trigger: &str) -> Result<Vec<(String, i64)>> {
        let sql = format!(
            "SELECT e.node, min(e.id) AS earliest FROM causes c JOIN events e ON e.id = c.event_id
             WHERE {WAITING} AND e.node IS NOT NULL GROUP BY e.node ORDER BY earliest"
        );
        self.all(sql, params![trigger], |row| Ok((row.get("node")?, row.get("earliest")?))).await
    }

    pub async fn cause_waiting_longest(&mut self, trigger: &str) -> Result<Option<Event>> {
        let sql = format!("SELECT * FROM events WHERE id = (SELECT min(event_id) FROM causes c WHERE {WAITING})");
        self.optional(sql, params![trigger], events::read).await
    }

    /// The first few, from the shortest chain to the longest.
    pub async fn causes_of(&mut self, execution: ExecutionId, limit: u32) -> Result<List<Event>> {
        let sql = "SELECT e.* FROM causes c JOIN events e ON e.id = c.event_id LEFT JOIN executions x ON x.id = e.execution_id
                   WHERE c.execution_id = $1 ORDER BY coalesce(x.depth, 0), e.id LIMIT $2";
        let items = self.all(sql, params![execution, limit], events::read).await?;
        let total =
            self.value("SELECT count(*) AS value FROM causes WHERE execution_id = $1", params![execution]).await?;
        Ok(List { items, total, next: None })
    }

    pub async fn effects_of_event(&mut self, event: i64) -> Result<Vec<ExecutionId>> {
        let sql = "SELECT execution_id FROM causes WHERE event_id = $1 AND execution_id > 0 ORDER BY execution_id";
        self.all(sql, params![event], |row| row.get("execution_id")).await
    }

    /// The executions that were started for what happened in this one, or in those that its steps ran.
    pub async fn effects_of_execution(&mut self, execution: ExecutionId) -> Result<Vec<ExecutionId>> {
        let sql = "WITH RECURSIVE family (id) AS (
                       SELECT CAST($1 AS BIGINT) UNION ALL SELECT x.id FROM executions x JOIN family ON x.parent_id = family.id
                   )
                   SELECT DISTINCT c.execution_id FROM family JOIN events e ON e.execution_id = family.id
                   JOIN causes c ON c.event_id = e.id WHERE c.execution_id > 0 ORDER BY c.execution_id";
        self.all(sql, params![execution], |row| row.get("execution_id")).await
    }
}

impl Write {
    pub async fn trigger_put(&mut self, row: &TriggerRow) -> Result<()> {
        let TriggerRow { name, reaction, since, pace, stopped, tick_at, last_execution } = row;
        let values = params![
            name,
            row.workflow(),
            Json(reaction),
            since,
            Json(pace),
            pace.burst.is_some(),
            stopped,
            tick_at,
            last_execution
        ];
        self.insert_many(&format!("INSERT INTO triggers (name, {STATE})"), vec![values], &or_update("name", STATE))
            .await
    }

    /// Makes these the workflow's only ones.
    pub async fn triggers_replace(&mut self, workflow: &str, rows: &[TriggerRow]) -> Result<()> {
        for old in self.triggers_of(workflow).await? {
            if rows.iter().all(|row| row.name != old.name || row.pace.burst.is_none()) {
                self.causes_forget(&old.name, i64::MAX).await?;
            }
        }
        if self.execute("DELETE FROM triggers WHERE workflow = $1", params![workflow]).await? > 0 || !rows.is_empty() {
            self.definitions_changed().await?;
        }
        for row in rows {
            self.trigger_put(row).await?;
        }
        Ok(())
    }

    pub async fn causes_add(&mut self, trigger: &str, events: impl IntoIterator<Item = i64>) -> Result<()> {
        let rows = events.into_iter().map(|event| params![0_i64, trigger, event]).collect();
        self.insert_many("INSERT INTO causes (execution_id, trigger_name, event_id)", rows, "ON CONFLICT DO NOTHING")
            .await
    }

    /// Notes that the execution is for the trigger's waiting events before `before`. They go on waiting until forgotten.
    pub async fn causes_credit(&mut self, trigger: &str, before: i64, execution: ExecutionId) -> Result<()> {
        let sql = format!(
            "INSERT INTO causes (execution_id, trigger_name, event_id)
             SELECT $3, trigger_name, event_id FROM causes c WHERE {WAITING} AND event_id < $2"
        );
        self.execute(sql, params![trigger, before, execution]).await.map(drop)
    }

    /// Answers how many went.
    pub async fn causes_forget(&mut self, trigger: &str, before: i64) -> Result<u64> {
        self.execute(format!("DELETE FROM causes AS c WHERE {WAITING} AND event_id < $2"), params![trigger, before])
            .await
    }
}

fn read(row: &Row) -> Result<TriggerRow> {
    Ok(TriggerRow {
        name: row.get("name")?,
        reaction: row.json("reaction")?,
        since: row.get("since")?,
        pace: row.json("pace")?,
        stopped: row.get("stopped")?,
        tick_at: row.get("tick_at")?,
        last_execution: row.get("execution_id")?,
    })
}
