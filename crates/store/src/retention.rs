//! Deleting what is old, a small batch at a time.

use chrono::{DateTime, Utc};

use crate::value::Json;
use crate::{Db, Result, Write};

const BATCH: u32 = 200;

impl Db {
    /// A batch of the runs that started before a time, apart from each node's last and last good ones.
    pub async fn runs_expired(&mut self, before: DateTime<Utc>) -> Result<Vec<i64>> {
        let select = format!("SELECT id AS value FROM runs WHERE at < $1 AND {NOT_KEPT} LIMIT $2");
        self.integers(&select, params![before, BATCH]).await
    }

    /// The next few, in order.
    pub async fn resource_ids_after(&mut self, after: i64) -> Result<Vec<i64>> {
        let mut ids = self
            .integers("SELECT id AS value FROM resources WHERE id > $1 ORDER BY id LIMIT 2000", params![after])
            .await?;
        ids.sort_unstable();
        Ok(ids)
    }
}

const NOT_KEPT: &str = "NOT EXISTS (SELECT 1 FROM nodes n WHERE n.id = runs.node_id AND runs.id IN (n.last_run, n.last_good_run, n.last_report))";

impl Write {
    /// Spares any that a node has come to need meanwhile.
    pub async fn runs_forget(&mut self, ids: &[i64]) -> Result<()> {
        let among = self.integers_in("$1");
        let sql = format!("DELETE FROM runs WHERE id IN {among} AND {NOT_KEPT} RETURNING id");
        let gone: Vec<i64> = self.all(sql, params![Json(ids)], |row| row.get("id")).await?;
        for table in ["run_details", "resource_events"] {
            self.execute(format!("DELETE FROM {table} WHERE run_id IN {among}"), params![Json(&gone)]).await?;
        }
        Ok(())
    }

    /// Answers how many went.
    pub async fn fact_changes_forget(&mut self, before: DateTime<Utc>) -> Result<u64> {
        self.execute(
            "DELETE FROM fact_changes WHERE id IN (SELECT id FROM fact_changes WHERE at < $1 LIMIT $2)",
            params![before, BATCH],
        )
        .await
    }

    pub async fn resources_forget(&mut self, ids: &[i64]) -> Result<()> {
        let sql = format!("DELETE FROM resources WHERE id IN {}", self.integers_in("$1"));
        self.execute(sql, params![Json(ids)]).await.map(drop)
    }
}
