//! What each node's jobs in a step came to, for grouping nodes by their results.

use std::collections::HashMap;

use thenward_model::JsonObject;
use thenward_model::executions::execution::{ExecutionId, JobId, JobState, TurnState};
use thenward_model::fleet::node::NodeId;

use crate::database::value::{Json, Row};
use crate::executions::turns::INDEXED_EXECUTION_ID;
use crate::{Db, Result};

/// How the stored JSON of a `converge` action starts.
const CONVERGE_PREFIX: &str = r#"{"converge""#;

/// One node's part in one step.
pub struct TurnOutcome {
    pub node: String,
    pub state: TurnState,
    pub reason: Option<String>,
    /// The node's jobs that have ended, oldest first.
    pub jobs: Vec<EndedJob>,
}

#[derive(Clone)]
pub struct EndedJob {
    pub id: JobId,
    /// The job's row, by which its output and its result are read.
    pub number: i64,
    pub state: JobState,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub is_converge: bool,
    pub has_result: bool,
}

impl Db {
    /// Each of a step's nodes with its jobs, in the step's order.
    pub async fn turn_outcomes(&mut self, execution: ExecutionId, step: usize) -> Result<Vec<TurnOutcome>> {
        // The turns are read first, so that one which has ended has all of its jobs.
        let sql = format!(
            "SELECT t.node_id, n.name, t.state, t.reason FROM turns t JOIN nodes n ON n.id = t.node_id
             WHERE {INDEXED_EXECUTION_ID} = $1 AND t.step = $2 ORDER BY t.place"
        );
        let turns = self.all(sql, params![execution, step], read_turn).await?;
        let sql = format!(
            "SELECT id, number, node_id, state, reason, exit_code, substr(action, 1, {}) AS action,
             substr(result, 1, 1) AS result FROM jobs
             WHERE execution_id = $1 AND step = $2 AND finished_at IS NOT NULL ORDER BY number",
            CONVERGE_PREFIX.len()
        );
        let mut jobs: HashMap<NodeId, Vec<_>> = HashMap::new();
        for (node, job) in self.all(sql, params![execution, step], read_job).await? {
            jobs.entry(node).or_default().push(job);
        }
        let with_jobs = |(node, turn)| TurnOutcome { jobs: jobs.remove(&node).unwrap_or_default(), ..turn };
        Ok(turns.into_iter().map(with_jobs).collect())
    }

    /// The whole output of each of these jobs that has any.
    pub async fn outputs_of_jobs(&mut self, numbers: &[i64]) -> Result<HashMap<i64, String>> {
        let sql = format!(
            "SELECT j.number, o.text FROM jobs j JOIN job_output o ON o.job_id = j.id WHERE j.number IN {}
             ORDER BY j.number, o.from_byte",
            self.integer_list_sql("$1")
        );
        let read = |row: &Row| Ok((row.get("number")?, row.unpack::<String>("text")?));
        let mut outputs: HashMap<i64, String> = HashMap::new();
        for (number, piece) in self.all(sql, params![Json(numbers)], read).await? {
            outputs.entry(number).or_default().push_str(&piece);
        }
        Ok(outputs)
    }

    /// The result of each of these jobs that has one.
    pub async fn results_of_jobs(&mut self, numbers: &[i64]) -> Result<HashMap<i64, JsonObject>> {
        let numbers_sql = self.integer_list_sql("$1");
        let sql = format!("SELECT number, result FROM jobs WHERE number IN {numbers_sql} AND result IS NOT NULL");
        let results = self.all(sql, params![Json(numbers)], |row| Ok((row.get("number")?, row.json("result")?)));
        Ok(results.await?.into_iter().collect())
    }
}

fn read_turn(row: &Row) -> Result<(NodeId, TurnOutcome)> {
    let turn =
        TurnOutcome { node: row.get("name")?, state: row.get("state")?, reason: row.get("reason")?, jobs: Vec::new() };
    Ok((row.get("node_id")?, turn))
}

fn read_job(row: &Row) -> Result<(NodeId, EndedJob)> {
    let job = EndedJob {
        id: row.get("id")?,
        number: row.get("number")?,
        state: row.get("state")?,
        reason: row.get("reason")?,
        exit_code: row.get::<Option<i64>>("exit_code")?.and_then(|code| code.try_into().ok()),
        is_converge: row.get::<String>("action")? == CONVERGE_PREFIX,
        has_result: row.get::<Option<String>>("result")?.is_some(),
    };
    Ok((row.get("node_id")?, job))
}
