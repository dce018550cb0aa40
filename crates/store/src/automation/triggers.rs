//! Triggers, and *causes*: the events that each automatic execution was started for.
//!
//! An event that a trigger has not yet acted on is stored as a cause of execution 0, and is said to be waiting.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_engine::burst::Pace;
use thenward_model::core::event::Event;
use thenward_model::core::list::List;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::Trigger;

use crate::core::events;
use crate::database::db::on_conflict_update;
use crate::database::value::{Json, Row};
use crate::{DamagedRow, Db, Result, Write};

/// The columns of `triggers` other than the key.
const UPDATED_COLUMNS: &str = "workflow, reaction, since, pace, is_pending, stopped, tick_at, execution_id";
/// A condition on `causes c`: the event is waiting for the trigger whose name is `$1`.
const CAUSE_IS_WAITING: &str = "c.execution_id = 0 AND c.trigger_name = $1";

/// A workflow's trigger or a role's subscription, with its state.
#[derive(Debug, Clone, PartialEq)]
pub struct TriggerRow {
    pub name: String,
    pub reaction: Reaction,
    /// The trigger reacts only to the events with a higher id than this.
    pub since: i64,
    pub pace: Pace,
    /// Why the trigger is stopped until a person resumes it, if it is.
    pub stopped: Option<String>,
    /// When the trigger's schedule is next due.
    pub tick_at: Option<DateTime<Utc>>,
    pub last_execution: Option<ExecutionId>,
}

/// What a trigger does when it fires. It is stored as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reaction {
    /// Start a workflow.
    Start { workflow: String, trigger: Box<Trigger>, refuses_overlap: bool },
    /// Converge those of the role's nodes whose collected resources are out of date.
    Subscription { role: Option<String> },
}

impl TriggerRow {
    pub fn new(name: String, reaction: Reaction, since: i64) -> Self {
        Self { name, reaction, since, pace: Pace::default(), stopped: None, tick_at: None, last_execution: None }
    }

    /// The workflow that the trigger starts. It is `None` for a subscription.
    pub fn workflow(&self) -> Option<&str> {
        if let Reaction::Start { workflow, .. } = &self.reaction { Some(workflow) } else { None }
    }
}

impl Db {
    /// The triggers whose rows cannot be read. They start nothing.
    pub async fn triggers_damaged(&mut self) -> Result<Vec<DamagedRow>> {
        self.damaged_rows("triggers", read_trigger).await
    }

    /// Every trigger whose row is not damaged.
    pub async fn triggers_readable(&mut self) -> Result<Vec<TriggerRow>> {
        self.all_readable("SELECT * FROM triggers ORDER BY name", params![], read_trigger).await
    }

    /// The trigger of that name, unless its row is missing or damaged.
    pub async fn trigger_if_readable(&mut self, name: &str) -> Result<Option<TriggerRow>> {
        Ok(self.all_readable("SELECT * FROM triggers WHERE name = $1", params![name], read_trigger).await?.pop())
    }

    pub async fn trigger(&mut self, name: &str) -> Result<Option<TriggerRow>> {
        self.optional("SELECT * FROM triggers WHERE name = $1", params![name], read_trigger).await
    }

    /// A workflow's triggers. Damaged rows are left out, so that saving the workflow again replaces them.
    pub async fn triggers_of(&mut self, workflow: &str) -> Result<Vec<TriggerRow>> {
        self.all_readable("SELECT * FROM triggers WHERE workflow = $1", params![workflow], read_trigger).await
    }

    /// The triggers that have events to act on, or whose schedule is due. Damaged rows are left out.
    pub async fn triggers_pending(&mut self, now: DateTime<Utc>) -> Result<Vec<TriggerRow>> {
        let sql = "SELECT * FROM triggers WHERE is_pending = 1 OR tick_at <= $1";
        self.all_readable(sql, params![now], read_trigger).await
    }

    /// The names of the triggers that are stopped or damaged, and so wait for a person, sorted.
    pub async fn triggers_stopped(&mut self) -> Result<Vec<String>> {
        let name_if_stopped = |row: &Row| {
            let is_running = read_trigger(row).is_ok_and(|trigger| trigger.stopped.is_none());
            if is_running { Ok(None) } else { row.get("name").map(Some) }
        };
        let names = self.all("SELECT * FROM triggers ORDER BY name", params![], name_if_stopped).await?;
        Ok(names.into_iter().flatten().collect())
    }

    /// Whether one of a workflow's triggers has a damaged row.
    pub async fn workflow_has_damaged_trigger(&mut self, workflow: &str) -> Result<bool> {
        let sql = "SELECT * FROM triggers WHERE workflow = $1";
        Ok(self.all(sql, params![workflow], |row| Ok(read_trigger(row).is_err())).await?.contains(&true))
    }

    /// The nodes that a trigger's waiting events are about, each with the id of its first such event, in that order.
    pub async fn causes_nodes(&mut self, trigger: &str) -> Result<Vec<(String, i64)>> {
        let sql = format!(
            "SELECT e.node, min(e.id) AS earliest FROM causes c JOIN events e ON e.id = c.event_id
             WHERE {CAUSE_IS_WAITING} AND e.node IS NOT NULL GROUP BY e.node ORDER BY earliest"
        );
        self.all(sql, params![trigger], |row| Ok((row.get("node")?, row.get("earliest")?))).await
    }

    /// The ids of a trigger's waiting events.
    pub async fn causes_waiting(&mut self, trigger: &str) -> Result<Vec<i64>> {
        self.integers(&format!("SELECT event_id AS value FROM causes c WHERE {CAUSE_IS_WAITING}"), params![trigger])
            .await
    }

    /// A trigger's waiting events of the subject `code`, oldest first.
    pub async fn causes_from_git(&mut self, trigger: &str) -> Result<Vec<Event>> {
        let waiting = format!("SELECT event_id FROM causes c WHERE {CAUSE_IS_WAITING}");
        let sql = format!("SELECT * FROM events WHERE id IN ({waiting}) AND type LIKE 'code.%' ORDER BY id");
        self.all(sql, params![trigger], events::read_event).await
    }

    /// The oldest of a trigger's waiting events.
    pub async fn cause_waiting_longest(&mut self, trigger: &str) -> Result<Option<Event>> {
        let sql =
            format!("SELECT * FROM events WHERE id = (SELECT min(event_id) FROM causes c WHERE {CAUSE_IS_WAITING})");
        self.optional(sql, params![trigger], events::read_event).await
    }

    /// Up to `limit` of the events that an execution was started for, with their total number.
    ///
    /// The events with the shortest chains of automatic executions behind them come first.
    pub async fn causes_of(&mut self, execution: ExecutionId, limit: u32) -> Result<List<Event>> {
        let sql = "SELECT e.* FROM causes c JOIN events e ON e.id = c.event_id
                   LEFT JOIN executions x ON x.id = e.execution_id
                   WHERE c.execution_id = $1 ORDER BY coalesce(x.depth, 0), e.id LIMIT $2";
        let items = self.all(sql, params![execution, limit], events::read_event).await?;
        let total =
            self.value("SELECT count(*) AS value FROM causes WHERE execution_id = $1", params![execution]).await?;
        Ok(List { items, total, next: None })
    }

    /// The executions that were started for this event.
    pub async fn executions_caused_by_event(&mut self, event: i64) -> Result<Vec<ExecutionId>> {
        let sql = "SELECT execution_id FROM causes WHERE event_id = $1 AND execution_id > 0 ORDER BY execution_id";
        self.all(sql, params![event], |row| row.get("execution_id")).await
    }

    /// The executions that were started for events of this execution, or of any execution that it ran.
    pub async fn executions_caused_by_execution(&mut self, execution: ExecutionId) -> Result<Vec<ExecutionId>> {
        let sql = "WITH RECURSIVE family (id) AS (
                       SELECT CAST($1 AS BIGINT)
                       UNION ALL SELECT x.id FROM executions x JOIN family ON x.parent_id = family.id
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
        let head = format!("INSERT INTO triggers (name, {UPDATED_COLUMNS})");
        self.insert_many(&head, vec![values], &on_conflict_update("name", UPDATED_COLUMNS)).await
    }

    /// Replaces all of a workflow's triggers with `rows`, each of which comes with the ids of its waiting events.
    pub async fn triggers_replace(&mut self, workflow: &str, rows: &[(TriggerRow, Vec<i64>)]) -> Result<()> {
        let sql = "SELECT name FROM triggers WHERE workflow = $1";
        let old_names: Vec<String> = self.all(sql, params![workflow], |row| row.get("name")).await?;
        for old_name in old_names {
            self.causes_forget(&old_name, i64::MAX).await?;
        }
        let deleted = self.execute("DELETE FROM triggers WHERE workflow = $1", params![workflow]).await?;
        if deleted > 0 || !rows.is_empty() {
            self.definitions_changed().await?;
        }
        for (row, waiting_events) in rows {
            self.trigger_put(row).await?;
            self.causes_add(&row.name, waiting_events.iter().copied()).await?;
        }
        Ok(())
    }

    /// Adds events to those that are waiting for a trigger.
    pub async fn causes_add(&mut self, trigger: &str, events: impl IntoIterator<Item = i64>) -> Result<()> {
        let rows = events.into_iter().map(|event| params![0_i64, trigger, event]).collect();
        let head = "INSERT INTO causes (execution_id, trigger_name, event_id)";
        self.insert_many(head, rows, "ON CONFLICT DO NOTHING").await
    }

    /// Records the trigger's waiting events with ids below `before` as the causes of an execution.
    ///
    /// The events also go on waiting, until [`Self::causes_forget`] is called.
    pub async fn causes_assign(&mut self, trigger: &str, before: i64, execution: ExecutionId) -> Result<()> {
        let sql = format!(
            "INSERT INTO causes (execution_id, trigger_name, event_id)
             SELECT $3, trigger_name, event_id FROM causes c WHERE {CAUSE_IS_WAITING} AND event_id < $2"
        );
        self.execute(sql, params![trigger, before, execution]).await?;
        Ok(())
    }

    /// Stops a trigger's events with ids below `before` from waiting, and returns how many there were.
    pub async fn causes_forget(&mut self, trigger: &str, before: i64) -> Result<u64> {
        let sql = format!("DELETE FROM causes AS c WHERE {CAUSE_IS_WAITING} AND event_id < $2");
        self.execute(sql, params![trigger, before]).await
    }
}

fn read_trigger(row: &Row) -> Result<TriggerRow> {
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
