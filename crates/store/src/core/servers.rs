//! The servers that use this database, and which of them each online node is connected to.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use thenward_model::core::server::{Profile, Server, ServerId, ServerState};
use thenward_model::fleet::node::NodeId;

use crate::database::db::Filter;
use crate::database::value::{Bind, Json, Row};
use crate::{Db, Result, Write};

/// A condition on `servers`: the server is running, as far as its row says.
pub(crate) const RUNNING: &str = "state IN ('active', 'draining')";

impl Db {
    /// All servers, oldest first. Their `agents` are left at 0: see [`Self::nodes_by_server`].
    pub async fn servers(&mut self) -> Result<Vec<Server>> {
        self.all("SELECT * FROM servers ORDER BY id", params![], read_server).await
    }

    pub async fn server_is_running(&mut self, server: ServerId) -> Result<bool> {
        self.value(format!("SELECT count(*) AS value FROM servers WHERE id = $1 AND {RUNNING}"), params![server]).await
    }

    /// The servers whose rows say that they are running, but that have no connection to PostgreSQL.
    pub async fn servers_disconnected(&mut self) -> Result<Vec<ServerId>> {
        let connected =
            "SELECT 1 FROM pg_stat_activity WHERE application_name = session AND datname = current_database()";
        let sql = format!("SELECT id FROM servers WHERE {RUNNING} AND NOT EXISTS ({connected})");
        self.all(sql, params![], |row| row.get("id")).await
    }

    /// How many nodes are connected to each server.
    pub async fn nodes_by_server(&mut self) -> Result<HashMap<ServerId, u64>> {
        let sql = "SELECT server_id, count(*) AS nodes FROM nodes WHERE server_id IS NOT NULL GROUP BY server_id";
        let counts = self.all(sql, params![], |row| Ok((row.get("server_id")?, row.get("nodes")?))).await?;
        Ok(counts.into_iter().collect())
    }

    pub async fn nodes_of_server(&mut self, server: ServerId) -> Result<Vec<NodeId>> {
        let ids = self.integers("SELECT id AS value FROM nodes WHERE server_id = $1", params![server]).await?;
        Ok(ids.into_iter().map(NodeId).collect())
    }
}

impl Write {
    /// Adds a row for this process, as an active server that is not on duty.
    pub async fn server_add(&mut self, profile: &Profile) -> Result<Server> {
        let sql = "INSERT INTO servers (state, is_on_duty, session, started_at, seen_at, profile)
                   VALUES ('active', 0, $1, $2, $2, $3) RETURNING *";
        let params = params![*self.store.application_name, self.now(), Json(profile)];
        self.one(sql, params, read_server).await
    }

    pub async fn server_set_state(&mut self, server: ServerId, state: ServerState) -> Result<()> {
        self.execute("UPDATE servers SET state = $2 WHERE id = $1", params![server, state]).await?;
        Ok(())
    }

    pub async fn server_set_duty(&mut self, server: ServerId, is_on_duty: bool) -> Result<()> {
        self.execute("UPDATE servers SET is_on_duty = $2 WHERE id = $1", params![server, is_on_duty]).await?;
        Ok(())
    }

    /// Deletes the servers that are not running, and were last seen before `before`.
    pub async fn servers_forget(&mut self, before: DateTime<Utc>) -> Result<()> {
        let sql = format!("DELETE FROM servers WHERE NOT {RUNNING} AND seen_at < $1");
        self.execute(sql, params![before]).await?;
        Ok(())
    }

    /// Marks a node as online at `server`. Returns false if it already was.
    pub async fn node_connect(&mut self, node: NodeId, server: ServerId) -> Result<bool> {
        let sql = "UPDATE nodes SET presence_since = CASE WHEN presence = 'online' THEN presence_since ELSE $3 END,
                   presence = 'online', server_id = $2, changed = $4 WHERE id = $1 AND coalesce(server_id, 0) <> $2";
        Ok(self.execute(sql, params![node, server, self.now(), self.revision]).await? > 0)
    }

    /// Marks a server's nodes as offline, or `only` one of them. A node that has moved to another server stays online.
    pub async fn nodes_disconnect(&mut self, server: ServerId, only: Option<NodeId>) -> Result<()> {
        let mut filter = Filter::default().and("server_id = ?", Some(server)).and("id = ?", only);
        let since = filter.bind(self.now().param());
        let changed = filter.bind(self.revision.param());
        let change = format!("presence = 'offline', server_id = NULL, presence_since = {since}, changed = {changed}");
        self.execute(format!("UPDATE nodes SET {change} {}", filter.sql()), filter.params).await?;
        Ok(())
    }
}

fn read_server(row: &Row) -> Result<Server> {
    Ok(Server {
        id: row.get("id")?,
        state: row.get("state")?,
        is_on_duty: row.get("is_on_duty")?,
        agents: 0,
        started_at: row.get("started_at")?,
        seen_at: row.get("seen_at")?,
        profile: row.json("profile")?,
    })
}
