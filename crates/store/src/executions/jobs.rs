//! Jobs and their output.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use thenward_engine::Job;
use thenward_model::JsonObject;
use thenward_model::core::list::List;
use thenward_model::executions::execution::{ExecutionId, JobId, JobOutput, JobState, JobSummary};
use thenward_model::executions::protocol::NOT_TRIED_PREFIX;
use thenward_model::executions::workflow::Action;
use thenward_model::fleet::node::{NodeId, Presence};

use crate::database::db::{Filter, on_conflict_update};
use crate::database::value::{Json, Row};
use crate::{Db, Packed, Result, Write};

/// The columns of `jobs j` that [`read_job`] reads. Some are renamed, because they are selected with a turn's columns.
pub const JOB_COLUMNS: &str = "j.id, j.action AS job_action, j.attempt AS job_attempt, j.state AS job_state, \
    j.reason AS job_reason, j.offered, j.recalled, j.queued_at, j.start_by, j.finish_by, j.started_at, j.finished_at";
/// The columns that can change after a job has been stored.
const UPDATED_COLUMNS: &str = "queued_at, start_by, finish_by, state, reason, recalled, started_at, finished_at";
const SELECT_SUMMARY: &str = "SELECT j.*, s.name AS step_name, n.name FROM jobs j JOIN nodes n ON n.id = j.node_id \
    JOIN steps s ON s.execution_id = j.execution_id AND s.step = j.step";
/// A query for the length of a job's stored output. The job's id must follow it.
const SELECT_OUTPUT_LENGTH: &str = "SELECT coalesce(max(to_byte), 0) AS value FROM job_output WHERE job_id =";

/// The turn that a job belongs to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TurnId {
    pub execution: ExecutionId,
    pub step: usize,
    pub node: NodeId,
}

/// A job that, as far as the server knows, its node has not finished.
#[derive(Debug)]
pub struct OpenJob {
    pub id: JobId,
    pub place: TurnId,
    pub has_started: bool,
    /// Whether the node should stop the job.
    pub is_recalled: bool,
    /// Whether the job's execution is parked, so that the job must not be started.
    pub is_parked: bool,
    /// How many bytes of the job's output are stored.
    pub output_length: u64,
    /// The whole job, or why it cannot be read. A job that cannot be read can still be followed and stopped.
    pub job: Result<Job>,
}

impl Db {
    /// The turn that a job belongs to, and the job's state.
    pub async fn job(&mut self, id: JobId) -> Result<Option<(TurnId, JobState)>> {
        let sql = "SELECT execution_id, step, node_id, state FROM jobs WHERE id = $1";
        self.optional(sql, params![id], |row| Ok((read_place(row)?, row.get("state")?))).await
    }

    /// Whether a job had not ended by `time`. One that no longer exists had.
    pub async fn job_was_open(&mut self, id: JobId, time: DateTime<Utc>) -> Result<bool> {
        let sql = "SELECT count(*) AS value FROM jobs WHERE id = $1 AND (finished_at IS NULL OR finished_at > $2)";
        Ok(self.value::<u64>(sql, params![id, time]).await? > 0)
    }

    pub async fn job_summary(&mut self, execution: ExecutionId, id: JobId) -> Result<Option<JobSummary>> {
        let sql = format!("{SELECT_SUMMARY} WHERE j.id = $1 AND j.execution_id = $2");
        self.optional(sql, params![id, execution], read_summary).await
    }

    /// The execution that a job belongs to. It is `None` unless the job is for the node with this name.
    pub async fn execution_of_job(&mut self, job: JobId, node: &str) -> Result<Option<ExecutionId>> {
        let sql = "SELECT execution_id FROM jobs j JOIN nodes n ON n.id = j.node_id WHERE j.id = $1 AND n.name = $2";
        self.optional(sql, params![job, node], |row| row.get("execution_id")).await
    }

    /// One page of an execution's jobs, oldest first.
    pub async fn jobs(
        &mut self,
        execution: ExecutionId,
        (after, size): (Option<i64>, u32),
    ) -> Result<List<JobSummary>> {
        let total =
            self.value("SELECT count(*) AS value FROM jobs WHERE execution_id = $1", params![execution]).await?;
        let filter = Filter::default().and("j.execution_id = ?", Some(execution)).and("j.number > ?", after);
        let (page, params) = filter.page("j.number", size);
        let numbered = |row: &Row| Ok((row.get::<i64>("number")?, read_summary(row)?));
        let jobs = self.all(format!("{SELECT_SUMMARY} {page}"), params, numbered).await?;
        Ok(List::page(jobs, size, total, |(number, _)| number.to_string()).map(|(_, job)| job))
    }

    /// An execution's jobs on these nodes, oldest first, optionally only those of the step with this name.
    pub(crate) async fn jobs_on_nodes(
        &mut self,
        execution: ExecutionId,
        step: Option<&str>,
        nodes: &[NodeId],
    ) -> Result<Vec<JobSummary>> {
        let filter = Filter::default().and("j.execution_id = ?", Some(execution)).and("s.name = ?", step);
        let filter = filter.and(&format!("j.node_id IN {}", self.integer_list_sql("?")), Some(Json(nodes)));
        self.all(format!("{SELECT_SUMMARY} {} ORDER BY j.number", filter.sql()), filter.params, read_summary).await
    }

    /// A node's jobs that have not ended and may be sent to it, oldest first.
    pub async fn jobs_open_on(&mut self, node: NodeId) -> Result<Vec<OpenJob>> {
        let sql = format!(
            "SELECT j.execution_id, j.step, j.node_id, {JOB_COLUMNS}, ({SELECT_OUTPUT_LENGTH} j.id) AS output_length,
             (SELECT parked FROM executions WHERE id = j.execution_id) AS parked FROM jobs j
             WHERE j.node_id = $1 AND j.finished_at IS NULL AND j.offered = 1 ORDER BY j.number"
        );
        let read_open = |row: &Row| {
            let place = read_place(row)?;
            Ok(OpenJob {
                id: row.get("id")?,
                place,
                has_started: row.get::<Option<i64>>("started_at")?.is_some(),
                is_recalled: row.get("recalled")?,
                is_parked: row.get("parked")?,
                output_length: row.get("output_length")?,
                job: read_job(row).map_err(|error| error.in_execution(place.execution)),
            })
        };
        self.all(sql, params![node], read_open).await
    }

    /// The nodes that have a job which they must start or stop.
    pub async fn nodes_with_pending_jobs(&mut self) -> Result<Vec<NodeId>> {
        let sql = "SELECT node_id AS value FROM jobs WHERE finished_at IS NULL AND offered = 1
                   AND (started_at IS NULL OR recalled = 1)";
        Ok(self.integers(sql, params![]).await?.into_iter().map(NodeId).collect())
    }

    /// The results of the tasks that succeeded on these nodes in a step, oldest first.
    pub async fn job_results(
        &mut self,
        execution: ExecutionId,
        step: usize,
        nodes: &[NodeId],
    ) -> Result<Vec<(NodeId, JsonObject)>> {
        let sql = format!(
            "SELECT node_id, result FROM jobs WHERE execution_id = $1 AND step = $2 AND node_id IN {}
             AND state = 'succeeded' AND result IS NOT NULL ORDER BY number",
            self.integer_list_sql("$3")
        );
        self.all(sql, params![execution, step, Json(nodes)], |row| Ok((row.get("node_id")?, row.json("result")?))).await
    }

    /// The encrypted `_sensitive` values of the tasks that succeeded on these nodes in a step, oldest first.
    pub async fn job_sealed_outputs(
        &mut self,
        execution: ExecutionId,
        step: usize,
        nodes: &[NodeId],
    ) -> Result<Vec<(NodeId, Vec<u8>)>> {
        let sql = format!(
            "SELECT node_id, sealed_output FROM jobs WHERE execution_id = $1 AND step = $2 AND node_id IN {}
             AND state = 'succeeded' AND sealed_output IS NOT NULL ORDER BY number",
            self.integer_list_sql("$3")
        );
        let read = |row: &Row| Ok((row.get("node_id")?, row.get("sealed_output")?));
        self.all(sql, params![execution, step, Json(nodes)], read).await
    }

    /// A job's output from the byte `from` on. `complete` is only passed through to the answer.
    pub async fn job_output(&mut self, job: JobId, from: u64, complete: bool) -> Result<JobOutput> {
        let sql = "SELECT to_byte, text FROM job_output WHERE job_id = $1 AND from_byte >= $2 ORDER BY from_byte";
        let pieces =
            self.all(sql, params![job, from], |row| Ok((row.get("to_byte")?, row.unpack::<String>("text")?))).await?;
        let next = pieces.last().map_or(from, |(to, _)| *to);
        // Each piece was masked when it arrived, but a secret may be split between two connections' pieces.
        let text: String = pieces.into_iter().map(|(_, text)| text).collect();
        Ok(JobOutput { text: thenward_model::core::own_secret::mask(&text).into_owned(), next, complete })
    }
}

impl Write {
    /// Stores jobs, each given with its step and node. A new job is offered if its node is online.
    ///
    /// The answer has the turns of the new jobs whose nodes have never had an agent, and are not SSH hosts.
    pub async fn jobs_put(&mut self, execution: ExecutionId, jobs: &[(usize, NodeId, Job)]) -> Result<Vec<TurnId>> {
        let unoffered: Vec<_> = jobs.iter().filter(|(.., job)| !job.offered).map(|(_, node, _)| *node).collect();
        let mut online = HashSet::new();
        let mut unreachable = HashSet::new();
        if !unoffered.is_empty() {
            let sql = format!(
                "SELECT id, presence FROM nodes WHERE id IN {} AND (presence = 'online'
                 OR (presence = 'unknown' AND NOT EXISTS (SELECT 1 FROM ssh_hosts h WHERE h.name = nodes.name)))",
                self.integer_list_sql("$1")
            );
            let read = |row: &Row| Ok((row.get::<NodeId>("id")?, row.get::<Presence>("presence")?));
            for (node, presence) in self.all(sql, params![Json(unoffered)], read).await? {
                if presence == Presence::Online { &mut online } else { &mut unreachable }.insert(node);
            }
        }
        let is_for_agent = |job: &Job| job.started_at.is_none() && !job.action.kind().spec().is_done_by_server;
        let row = |(step, node, job): &(usize, NodeId, Job)| {
            let Job {
                id,
                action,
                attempt,
                state,
                reason,
                offered,
                recalled,
                queued_at,
                start_by,
                finish_by,
                started_at,
                finished_at,
            } = job;
            let offered = *offered || (online.contains(node) && is_for_agent(job));
            let fixed =
                params![id, execution, step, node, Json(action), attempt, offered, queued_at, start_by, finish_by];
            [fixed, params![state, reason, recalled, started_at, finished_at]].concat()
        };
        let head =
            format!("INSERT INTO jobs (id, execution_id, step, node_id, action, attempt, offered, {UPDATED_COLUMNS})");
        self.insert_many(&head, jobs.iter().map(row).collect(), &on_conflict_update("id", UPDATED_COLUMNS)).await?;
        let stranded = jobs
            .iter()
            .filter(|(_, node, job)| job.state == JobState::Queued && is_for_agent(job) && unreachable.contains(node));
        Ok(stranded.map(|(step, node, _)| TurnId { execution, step: *step, node: *node }).collect())
    }

    /// Offers its queued jobs to a node that has come online.
    ///
    /// A job whose `start_by` has passed stays unoffered, and so never starts.
    pub async fn jobs_offer(&mut self, node: NodeId) -> Result<()> {
        let sql = "UPDATE jobs SET offered = 1 WHERE node_id = $1 AND finished_at IS NULL AND started_at IS NULL
                   AND offered = 0 AND start_by > $2";
        self.execute(sql, params![node, self.now()]).await?;
        Ok(())
    }

    /// Stores what a job's program returned. `sealed_output` is its `_sensitive` value, which a repeat may lack.
    pub async fn job_put_result(
        &mut self,
        job: JobId,
        result: Option<&JsonObject>,
        exit_code: Option<i32>,
        sealed_output: Option<Vec<u8>>,
    ) -> Result<()> {
        let sql =
            "UPDATE jobs SET result = $2, exit_code = $3, sealed_output = coalesce($4, sealed_output) WHERE id = $1";
        self.execute(sql, params![job, result.map(Json), exit_code.map(i64::from), sealed_output]).await?;
        Ok(())
    }

    /// Records the late result of a job that its execution no longer waits for.
    pub async fn job_close(&mut self, job: JobId, state: JobState, reason: Option<&str>) -> Result<()> {
        let sql = "UPDATE jobs SET state = $2, reason = $3, finished_at = $4 WHERE id = $1 AND finished_at IS NULL";
        self.execute(sql, params![job, state, reason, self.now()]).await?;
        Ok(())
    }

    /// Appends the bytes `from..to` of a job's output, if the job belongs to the node with this name.
    ///
    /// A piece is stored only if it starts where the stored output ends, so a repeated piece does no harm.
    pub async fn job_append_output(
        &mut self,
        job: JobId,
        node: &str,
        (from, to): (u64, u64),
        text: &Packed<String>,
    ) -> Result<()> {
        let sql = format!(
            "INSERT INTO job_output (job_id, from_byte, to_byte, text) SELECT id, $3, $4, $5 FROM jobs
             WHERE id = $1 AND node_id = (SELECT id FROM nodes WHERE name = $2) AND $3 = ({SELECT_OUTPUT_LENGTH} $1)"
        );
        self.execute(sql, params![job, node, from, to, text]).await?;
        Ok(())
    }
}

pub fn read_job(row: &Row) -> Result<Job> {
    Ok(Job {
        id: row.get("id")?,
        action: row.json("job_action")?,
        attempt: row.get("job_attempt")?,
        state: row.get("job_state")?,
        reason: row.get("job_reason")?,
        offered: row.get("offered")?,
        recalled: row.get("recalled")?,
        queued_at: row.get("queued_at")?,
        start_by: row.get("start_by")?,
        finish_by: row.get("finish_by")?,
        started_at: row.get("started_at")?,
        finished_at: row.get("finished_at")?,
    })
}

pub fn read_place(row: &Row) -> Result<TurnId> {
    Ok(TurnId { execution: row.get("execution_id")?, step: row.get("step")?, node: row.get("node_id")? })
}

fn read_summary(row: &Row) -> Result<JobSummary> {
    let state = row.get("state")?;
    let reason: Option<String> = row.get("reason")?;
    let is_passed_over = reason.as_ref().is_some_and(|reason| reason.starts_with(NOT_TRIED_PREFIX));
    Ok(JobSummary {
        id: row.get("id")?,
        step: row.get("step_name")?,
        node: row.get("name")?,
        action: row.json::<Action>("action").map_or_else(|error| error.to_string(), |action| action.to_string()),
        attempt: row.get("attempt")?,
        state,
        reason,
        not_tried: state == JobState::Succeeded && is_passed_over,
        queued_at: row.get("queued_at")?,
        started_at: row.get("started_at")?,
        finished_at: row.get("finished_at")?,
    })
}
