//! Impacts, with the nodes that they are for and the groups that those fall into.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use thenward_model::access::account::AccountId;
use thenward_model::changes::impact::{Effect, Impact};
use thenward_model::core::list::List;
use thenward_model::fleet::node::NodeId;

use crate::database::db::Filter;
use crate::database::value::{Json, Row};
use crate::{Db, Packed, Result, Write};

/// The nodes of an impact that have one effect.
pub struct ImpactGroupRow {
    /// The nodes' names, in order.
    pub nodes: Vec<String>,
    /// The name of the node whose values `effect` has.
    pub example: String,
    pub effect: Packed<Effect>,
}

impl Db {
    /// An impact, without its groups.
    pub async fn impact(&mut self, id: i64) -> Result<Option<Impact>> {
        self.optional("SELECT * FROM impacts WHERE id = $1", params![id], read_impact).await
    }

    /// One page of the impacts, newest first, optionally only those that one user or token started.
    pub async fn impacts(
        &mut self,
        started_by: Option<&str>,
        (before, size): (Option<i64>, u32),
    ) -> Result<List<Impact>> {
        let filter = Filter::default().and("started_by = ?", started_by);
        let count = format!("SELECT count(*) AS value FROM impacts {}", filter.sql());
        let total = self.value(count, filter.params.clone()).await?;
        let (page, params) = filter.and("id < ?", before).page("id DESC", size);
        let items = self.all(format!("SELECT * FROM impacts {page}"), params, read_impact).await?;
        Ok(List::page(items, size, total, |impact| impact.id.to_string()))
    }

    /// The impacts that are running, oldest first.
    pub async fn impacts_running(&mut self) -> Result<Vec<Impact>> {
        self.all_readable("SELECT * FROM impacts WHERE state = 'running' ORDER BY id", params![], read_impact).await
    }

    pub async fn owner_of_impact(&mut self, id: i64) -> Result<Option<AccountId>> {
        let sql = "SELECT owner FROM impacts WHERE id = $1";
        Ok(self.optional(sql, params![id], |row| row.get("owner")).await?.flatten())
    }

    /// The names of up to `limit` of the nodes that an impact has yet to compile.
    pub async fn impact_samples_left(&mut self, id: i64, limit: u32) -> Result<Vec<String>> {
        let sql = "SELECT n.name FROM impact_nodes i JOIN nodes n ON n.id = i.node_id
                   WHERE i.impact_id = $1 AND i.sample_id = i.node_id AND i.digest IS NULL
                   ORDER BY i.sample_id LIMIT $2";
        self.all(sql, params![id, limit], |row| row.get("name")).await
    }

    /// An impact's groups, and the names of the nodes that have no result yet.
    pub async fn impact_groups(&mut self, id: i64) -> Result<(Vec<ImpactGroupRow>, Vec<String>)> {
        let sql = "SELECT n.name, i.digest FROM impact_nodes i JOIN nodes n ON n.id = i.node_id
                   WHERE i.impact_id = $1 ORDER BY n.name";
        let mut members = HashMap::<Option<String>, Vec<String>>::new();
        for (digest, name) in self.all(sql, params![id], |row| Ok((row.get("digest")?, row.get("name")?))).await? {
            members.entry(digest).or_default().push(name);
        }
        let read = |row: &Row| Ok((row.get("digest")?, row.get("example")?, row.get("effect")?));
        let stored = self.all("SELECT * FROM impact_groups WHERE impact_id = $1", params![id], read).await?;
        let with_nodes =
            |(digest, example, effect)| Some(ImpactGroupRow { nodes: members.remove(&digest)?, example, effect });
        let groups = stored.into_iter().filter_map(with_nodes).collect();
        Ok((groups, members.remove(&None).unwrap_or_default()))
    }
}

impl Write {
    /// Stores a new impact, and gives its id. Each node comes with the node that is compiled for it.
    pub async fn impact_create(
        &mut self,
        impact: &Impact,
        owner: Option<AccountId>,
        nodes: &[(NodeId, NodeId)],
    ) -> Result<i64> {
        let sql =
            "INSERT INTO impacts (state, started_by, owner, record) VALUES ($1, $2, $3, $4) RETURNING id AS value";
        let id: i64 =
            self.value(sql, params![impact.state.to_string(), impact.started_by, owner, Json(impact)]).await?;
        let rows = nodes.iter().map(|(node, sample)| params![id, node, sample]).collect();
        self.insert_many("INSERT INTO impact_nodes (impact_id, node_id, sample_id)", rows, "").await?;
        Ok(id)
    }

    pub async fn impact_update(&mut self, impact: &Impact) -> Result<()> {
        let sql = "UPDATE impacts SET state = $2, finished_at = $3, record = $4 WHERE id = $1";
        self.execute(sql, params![impact.id, impact.state.to_string(), impact.finished_at, Json(impact)]).await?;
        Ok(())
    }

    /// Puts a compiled node, and those that it stands for, into the group with this digest. Gives how many those are.
    pub async fn impact_put_result(
        &mut self,
        id: i64,
        (sample, name): (NodeId, &str),
        digest: &str,
        effect: &Packed<Effect>,
    ) -> Result<u64> {
        let head = "INSERT INTO impact_groups (impact_id, digest, example, effect)";
        self.insert_many(head, vec![params![id, digest, name, effect]], "ON CONFLICT DO NOTHING").await?;
        let sql = "UPDATE impact_nodes SET digest = $3 WHERE impact_id = $1 AND sample_id = $2 AND digest IS NULL";
        self.execute(sql, params![id, sample, digest]).await
    }

    /// Deletes the oldest impact that ended before `before`, and returns how many it deleted.
    pub async fn impacts_forget(&mut self, before: DateTime<Utc>) -> Result<u64> {
        let sql = "SELECT min(id) AS value FROM impacts WHERE finished_at < $1";
        let Some(id) = self.value::<Option<i64>>(sql, params![before]).await? else { return Ok(0) };
        for table in ["impact_groups", "impact_nodes"] {
            self.execute(format!("DELETE FROM {table} WHERE impact_id = $1"), params![id]).await?;
        }
        self.execute("DELETE FROM impacts WHERE id = $1", params![id]).await
    }
}

fn read_impact(row: &Row) -> Result<Impact> {
    Ok(Impact { id: row.get("id")?, ..row.json("record")? })
}
