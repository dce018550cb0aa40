//! Code versions, and *arrivals*: the end of each node's first good run of each version.

use chrono::{DateTime, Utc};
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::timeline::CodeVersion;

use crate::database::db::Filter;
use crate::database::value::Row;
use crate::{Db, Result, Write};

impl Db {
    /// The code versions that were first seen in a span of time, newest first.
    ///
    /// There is one more than `limit` if more exist.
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
        self.all(format!("SELECT * FROM code_versions {page}"), params, read_code_version).await
    }

    pub async fn code_version(&mut self, environment: &str, version: &str) -> Result<Option<CodeVersion>> {
        let sql = "SELECT * FROM code_versions WHERE environment = $1 AND version = $2";
        self.optional(sql, params![environment, version], read_code_version).await
    }

    /// The nodes that have reached a code version, each with the time, in no particular order.
    pub async fn arrivals(&mut self, code: &CodeVersion) -> Result<Vec<(NodeId, DateTime<Utc>)>> {
        let select = "SELECT CAST(node_id AS TEXT) || ',' || CAST(at AS TEXT) AS value FROM arrivals
                      WHERE environment = $1 AND version = $2";
        let integers = self.integers(select, params![code.environment, code.version]).await?;
        let (pairs, _) = integers.as_chunks::<2>();
        let arrival = |[node, at]: &[i64; 2]| Some((NodeId(*node), DateTime::from_timestamp_millis(*at)?));
        Ok(pairs.iter().filter_map(arrival).collect())
    }
}

impl Write {
    /// Records that a code version was seen, and optionally a node's arrival at it.
    ///
    /// Runs may be reported in any order, because the earliest times are kept.
    pub async fn code_version_seen(
        &mut self,
        code: &CodeVersion,
        arrival: Option<(NodeId, DateTime<Utc>)>,
    ) -> Result<()> {
        let sql = "INSERT INTO code_versions (environment, version, first_seen_at) VALUES ($1, $2, $3)
                   ON CONFLICT (environment, version) DO UPDATE SET first_seen_at = excluded.first_seen_at
                   WHERE excluded.first_seen_at < code_versions.first_seen_at";
        self.execute(sql, params![code.environment, code.version, code.first_seen_at]).await?;
        let rows = arrival.map(|(node, at)| params![code.environment, code.version, node, at]).into_iter().collect();
        let earliest = "ON CONFLICT (environment, version, node_id) DO UPDATE SET at = excluded.at
                        WHERE excluded.at < arrivals.at";
        self.insert_many("INSERT INTO arrivals (environment, version, node_id, at)", rows, earliest).await
    }

    /// Deletes the oldest version that another had replaced by `before`, and returns whether there was one.
    pub async fn code_version_forget(&mut self, before: DateTime<Utc>) -> Result<bool> {
        let sql = "SELECT * FROM code_versions v WHERE first_seen_at < (SELECT max(first_seen_at) FROM code_versions
                   WHERE environment = v.environment AND first_seen_at < $1) AND first_seen_at < $1
                   ORDER BY first_seen_at LIMIT 1";
        let Some(old) = self.optional(sql, params![before], read_code_version).await? else { return Ok(false) };
        for table in ["arrivals", "code_versions"] {
            let sql = format!("DELETE FROM {table} WHERE environment = $1 AND version = $2");
            self.execute(sql, params![old.environment, old.version]).await?;
        }
        Ok(true)
    }
}

fn read_code_version(row: &Row) -> Result<CodeVersion> {
    Ok(CodeVersion {
        environment: row.get("environment")?,
        version: row.get("version")?,
        first_seen_at: row.get("first_seen_at")?,
    })
}
