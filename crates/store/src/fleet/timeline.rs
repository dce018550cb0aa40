//! The queries behind the timeline: runs, jobs and executions by time.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::core::rights::Rights;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::run::RunState;
use thenward_model::fleet::timeline::{ExecutionSpan, JobSpan, RunSpan};

use crate::database::db::Filter;
use crate::database::value::{Bind, Column, Json, Row};
use crate::{Db, NodeSet, Result, RunRow, Write};

/// The lengths, in milliseconds, of the periods for which `run_counts` counts runs. The longest comes first.
const GRAINS: [i64; 3] = [3_600_000, 600_000, 60_000];
/// How long before a span of time a run may have started, and still be drawn in it.
const RUN_LOOKBACK: TimeDelta = TimeDelta::hours(6);
/// How long before a span of time an execution may have started, and still be drawn in it.
const EXECUTION_LOOKBACK: TimeDelta = TimeDelta::days(7);
/// In a shorter span most nodes have a run or two at most, so counting the runs node by node gains nothing.
const MIN_SPAN_BY_NODE: TimeDelta = TimeDelta::hours(2);

/// A span of time that is divided into slots of equal `length`. `from` is a whole number of slots after 1970.
#[derive(Debug, Clone, Copy)]
pub struct Slots {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub length: TimeDelta,
}

/// A count of runs: the role or node, the slot's position, the runs' state, and their number.
type SlotCount<K> = (K, i64, RunState, u64);

impl Db {
    /// Counts runs by slot, state and role. The role is the one that the node had at the time, or empty for none.
    ///
    /// The same role, slot and state may have several counts, which add up.
    pub async fn runs_by_role(&mut self, slots: Slots, nodes: &NodeSet) -> Result<Vec<SlotCount<String>>> {
        let is_all_nodes = matches!(nodes, NodeSet::Except(ids) if ids.is_empty());
        let grain = GRAINS.into_iter().find(|grain| slots.length.num_milliseconds() % grain == 0);
        // The stored counts are much faster to read than the runs, but they cannot be restricted to some nodes.
        if is_all_nodes && let Some(grain) = grain {
            let filter = Filter::default().and("grain = ?", Some(grain));
            self.count_by_slot("role", "CAST(sum(runs) AS BIGINT)", "run_counts", slots, filter).await
        } else if slots.to - slots.from < MIN_SPAN_BY_NODE {
            let filter = self.filter_by_nodes(Filter::default(), "node_id", nodes);
            self.count_by_slot("role", "count(*)", "runs", slots, filter).await
        } else {
            self.count_runs_of(slots, nodes).await
        }
    }

    /// Counts the runs of these nodes by slot, state and node.
    pub async fn runs_by_node(&mut self, slots: Slots, nodes: &[NodeId]) -> Result<Vec<SlotCount<NodeId>>> {
        let filter = self.filter_by_nodes(Filter::default(), "node_id", &NodeSet::Only(nodes.into()));
        self.count_by_slot("node_id", "count(*)", "runs", slots, filter).await
    }

    /// Up to `limit` runs of these nodes that overlap the span of time, in no particular order.
    pub async fn run_spans(&mut self, slots: Slots, nodes: &[NodeId], limit: u32) -> Result<Vec<(NodeId, RunSpan)>> {
        let sql = format!(
            "SELECT id, node_id, state, at, at + finished_at - started_at AS until FROM runs
             WHERE node_id IN {} AND at BETWEEN $2 AND $4 AND at + finished_at - started_at >= $3 LIMIT $5",
            self.integer_list_sql("$1")
        );
        let read = |row: &Row| {
            Ok((
                row.get("node_id")?,
                RunSpan { id: row.get("id")?, state: row.get("state")?, from: row.get("at")?, to: row.get("until")? },
            ))
        };
        self.all(sql, params![Json(nodes), slots.from - RUN_LOOKBACK, slots.from, slots.to, limit], read).await
    }

    /// Up to `limit` jobs of these nodes that overlap the span of time, newest first.
    pub async fn job_spans(&mut self, slots: Slots, nodes: &[NodeId], limit: u32) -> Result<Vec<(NodeId, JobSpan)>> {
        let sql = format!(
            "SELECT node_id, execution_id, state, started_at, finished_at FROM jobs
             WHERE node_id IN {} AND started_at <= $3 AND coalesce(finished_at, $3) >= $2
             ORDER BY number DESC LIMIT $4",
            self.integer_list_sql("$1")
        );
        let read = |row: &Row| {
            let from = row.get("started_at")?;
            let to = row.get("finished_at")?;
            Ok((
                row.get("node_id")?,
                JobSpan { execution: row.get("execution_id")?, state: row.get("state")?, from, to },
            ))
        };
        self.all(sql, params![Json(nodes), slots.from, slots.to, limit], read).await
    }

    /// Up to `limit` executions that overlap the span of time, newest first. Child executions are left out.
    pub async fn execution_spans(
        &mut self,
        slots: Slots,
        seen_by: Option<&Rights>,
        limit: u32,
    ) -> Result<Vec<ExecutionSpan>> {
        let (page, params) = Filter::default()
            .and("parent_id IS NULL AND started_at >= ?", Some(slots.from - EXECUTION_LOOKBACK))
            .and("started_at <= ?", Some(slots.to))
            .and("coalesce(finished_at, ?) >= ?", Some(slots.from))
            .and_execution_visible_to(seen_by)
            .page("started_at DESC", limit - 1);
        let sql = format!("SELECT id, workflow, state, started_at, finished_at FROM executions {page}");
        let read = |row: &Row| {
            let from = row.get("started_at")?;
            let to = row.get("finished_at")?;
            Ok(ExecutionSpan {
                id: row.get("id")?,
                workflow: row.get("workflow")?,
                state: row.get("state")?,
                failed_nodes: 0,
                from,
                to,
            })
        };
        let mut spans = self.all(sql, params, read).await?;
        let failed = self.failed_node_counts(&Vec::from_iter(spans.iter().map(|span| span.id))).await?;
        for span in &mut spans {
            span.failed_nodes = failed.get(&span.id).copied().unwrap_or_default();
        }
        Ok(spans)
    }

    /// Counts single runs by slot, state and role.
    ///
    /// Grouping them in SQL would sort them all. So each node's runs are listed in the order of their index, and
    /// counted here. Only the runs of a node that has had several roles are grouped in SQL.
    async fn count_runs_of(&mut self, slots: Slots, nodes: &NodeSet) -> Result<Vec<SlotCount<String>>> {
        let mut filter = self.filter_by_nodes(Filter::default(), "id", nodes);
        let from = filter.bind(slots.from.param());
        let to = filter.bind(slots.to.param());
        let length = filter.bind(slots.length.num_milliseconds().param());
        let sql = format!(
            "SELECT role, moved_node, string_agg(slots, ',') AS slots, string_agg(states, ',') AS states
             FROM (SELECT min(role) AS role, CASE WHEN min(role) <> max(role) THEN node_id END AS moved_node,
                          string_agg(CAST((at - {from}) / {length} AS TEXT), ',') AS slots,
                          string_agg(state, ',') AS states
                   FROM runs WHERE node_id IN (SELECT id FROM nodes {}) AND at >= {from} AND at < {to}
                   GROUP BY node_id) AS by_node
             GROUP BY role, moved_node",
            filter.sql()
        );
        let read = |row: &Row| {
            let counts = count_pairs(&row.get::<String>("slots")?, &row.get::<String>("states")?);
            Ok((row.get::<String>("role")?, row.get::<Option<NodeId>>("moved_node")?, counts))
        };
        let mut counted = Vec::new();
        let mut moved_nodes = Vec::new();
        for (role, moved_node, counts) in self.all(sql, filter.params, read).await? {
            match moved_node {
                Some(node) => moved_nodes.push(node),
                None => {
                    counted.extend(counts.into_iter().map(|((slot, state), runs)| (role.clone(), slot, state, runs)))
                }
            }
        }
        if !moved_nodes.is_empty() {
            let filter = self.filter_by_nodes(Filter::default(), "node_id", &NodeSet::Only(moved_nodes));
            counted.extend(self.count_by_slot("role", "count(*)", "runs", slots, filter).await?);
        }
        Ok(counted)
    }

    /// Groups the rows of `table` by the column `key`, by slot and by state. `runs` is the SQL that counts a group.
    async fn count_by_slot<K: Column>(
        &mut self,
        key: &str,
        runs: &str,
        table: &str,
        slots: Slots,
        mut filter: Filter,
    ) -> Result<Vec<SlotCount<K>>> {
        let from = filter.bind(slots.from.param());
        let to = filter.bind(slots.to.param());
        let length = filter.bind(slots.length.num_milliseconds().param());
        let filter = filter.and_sql(format!("at >= {from} AND at < {to}"));
        let sql = format!(
            "SELECT {key} AS who, (at - {from}) / {length} AS slot, state, {runs} AS runs
             FROM {table} {} GROUP BY 1, 2, 3",
            filter.sql()
        );
        let read = |row: &Row| Ok((row.get("who")?, row.get("slot")?, row.get("state")?, row.get("runs")?));
        self.all(sql, filter.params, read).await
    }
}

/// Counts how often each slot goes with each state, in two lists that are separated by commas.
fn count_pairs(slots: &str, states: &str) -> BTreeMap<(i64, RunState), u64> {
    let mut counts = BTreeMap::new();
    for (slot, state) in slots.split(',').zip(states.split(',')) {
        if let (Ok(slot), Ok(state)) = (slot.parse(), state.parse()) {
            *counts.entry((slot, state)).or_default() += 1;
        }
    }
    counts
}

impl Write {
    /// Adds `change` to each of the timeline's counts that a run falls into.
    pub(crate) async fn run_counts_add(&mut self, run: &RunRow, change: i64) -> Result<()> {
        let rows = GRAINS.map(|grain| format!("({grain}, $1 - $1 % {grain}, $2, $3, $4)")).join(", ");
        let sql = format!(
            "INSERT INTO run_counts (grain, at, role, state, runs) VALUES {rows}
             ON CONFLICT (grain, at, role, state) DO UPDATE SET runs = run_counts.runs + excluded.runs"
        );
        self.execute(sql, params![run.at, run.role, run.report.state, change]).await?;
        Ok(())
    }

    /// Deletes the oldest counts from before `before`. Returns how many rows it deleted: at most a few thousand.
    pub async fn run_counts_forget(&mut self, before: DateTime<Utc>) -> Result<u64> {
        let mut deleted = 0;
        for grain in GRAINS {
            let sql = "DELETE FROM run_counts WHERE grain = $1 AND at <= $2 - $1
                       AND at <= (SELECT min(at) FROM run_counts WHERE grain = $1) + 60 * $1";
            deleted += self.execute(sql, params![grain, before]).await?;
        }
        Ok(deleted)
    }
}
