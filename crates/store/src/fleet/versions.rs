//! The arrivals of code versions in their environments, and how each node fared on each.

use chrono::{DateTime, Utc};
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::timeline::CodeVersion;

use crate::database::db::Filter;
use crate::database::value::Row;
use crate::{Db, Result, Write};

/// A condition on either table: the row is of the arrival that `$1`, `$2` and `$3` name.
const IS_ARRIVAL: &str = "environment = $1 AND version = $2 AND arrival = $3";

/// How one node has fared on one arrival of a code version.
#[derive(Debug, Clone, Copy, Default)]
pub struct CodeResult {
    /// The end of the node's first good run.
    pub reached_at: Option<DateTime<Utc>>,
    pub has_failed: bool,
}

impl Db {
    /// The arrivals in a span of time, newest first. There is one more than `limit` if more exist.
    pub async fn code_versions(
        &mut self,
        environment: Option<&str>,
        (from, to): (Option<DateTime<Utc>>, Option<DateTime<Utc>>),
        limit: u32,
    ) -> Result<Vec<CodeVersion>> {
        let filter = Filter::default()
            .and("environment = ?", environment)
            .and("first_seen_at >= ?", from)
            .and("first_seen_at < ?", to);
        let (page, params) = filter.page("first_seen_at DESC", limit);
        self.all(format!("SELECT * FROM code_arrivals {page}"), params, read_code_version).await
    }

    /// The arrivals of one version, newest first.
    pub async fn code_arrivals(&mut self, environment: &str, version: &str) -> Result<Vec<CodeVersion>> {
        let sql = "SELECT * FROM code_arrivals WHERE environment = $1 AND version = $2 ORDER BY arrival DESC";
        self.all(sql, params![environment, version], read_code_version).await
    }

    /// The nodes that have run an arrival's code, in no particular order.
    pub async fn code_results(&mut self, code: &CodeVersion) -> Result<Vec<(NodeId, CodeResult)>> {
        let select = format!(
            "SELECT CAST(node_id AS TEXT) || ',' || CAST(coalesce(reached_at, 0) AS TEXT) || ','
             || CAST(has_failed AS TEXT) AS value FROM code_nodes WHERE {IS_ARRIVAL}"
        );
        let integers = self.integers(&select, params![code.environment, code.version, code.arrival]).await?;
        let (rows, _) = integers.as_chunks::<3>();
        let read = |&[node, at, has_failed]: &[i64; 3]| {
            let reached_at = DateTime::from_timestamp_millis(at).filter(|_| at != 0);
            (NodeId(node), CodeResult { reached_at, has_failed: has_failed != 0 })
        };
        Ok(rows.iter().map(read).collect())
    }
}

impl Write {
    /// Stores an arrival. Runs may be reported in any order, because the earliest time is kept.
    pub async fn code_arrival_put(&mut self, code: &CodeVersion) -> Result<()> {
        let sql = "INSERT INTO code_arrivals (environment, version, arrival, first_seen_at) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (environment, version, arrival) DO UPDATE SET first_seen_at = excluded.first_seen_at
                   WHERE excluded.first_seen_at < code_arrivals.first_seen_at";
        self.execute(sql, params![code.environment, code.version, code.arrival, code.first_seen_at]).await?;
        Ok(())
    }

    /// Adds one run's result to what is known of its node. A failure, and the earliest good run, are kept.
    pub async fn code_result_add(&mut self, code: &CodeVersion, node: NodeId, result: CodeResult) -> Result<()> {
        let row = params![code.environment, code.version, code.arrival, node, result.reached_at, result.has_failed];
        let merge = "ON CONFLICT (environment, version, arrival, node_id) DO UPDATE SET
            has_failed = code_nodes.has_failed | excluded.has_failed,
            reached_at = CASE WHEN excluded.reached_at < code_nodes.reached_at THEN excluded.reached_at
                         ELSE coalesce(code_nodes.reached_at, excluded.reached_at) END";
        let head = "INSERT INTO code_nodes (environment, version, arrival, node_id, reached_at, has_failed)";
        self.insert_many(head, vec![row], merge).await
    }

    /// Deletes the oldest arrival that another had replaced by `before`, and returns whether there was one.
    pub async fn code_version_forget(&mut self, before: DateTime<Utc>) -> Result<bool> {
        let sql = "SELECT * FROM code_arrivals v WHERE first_seen_at < (SELECT max(first_seen_at) FROM code_arrivals
                   WHERE environment = v.environment AND first_seen_at < $1) AND first_seen_at < $1
                   ORDER BY first_seen_at LIMIT 1";
        let Some(old) = self.optional(sql, params![before], read_code_version).await? else { return Ok(false) };
        for table in ["code_nodes", "code_arrivals"] {
            let sql = format!("DELETE FROM {table} WHERE {IS_ARRIVAL}");
            self.execute(sql, params![old.environment, old.version, old.arrival]).await?;
        }
        Ok(true)
    }
}

fn read_code_version(row: &Row) -> Result<CodeVersion> {
    Ok(CodeVersion {
        environment: row.get("environment")?,
        version: row.get("version")?,
        arrival: row.get("arrival")?,
        first_seen_at: row.get("first_seen_at")?,
    })
}
