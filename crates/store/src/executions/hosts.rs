//! Hosts that are reached by SSH, and the host keys that their addresses are pinned to.

use std::collections::HashMap;

use thenward_model::executions::ssh::{Address, Host};

use crate::database::db::on_conflict_update;
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

impl Db {
    pub async fn host_names(&mut self) -> Result<std::collections::HashSet<String>> {
        Ok(self.all("SELECT name FROM ssh_hosts", params![], |row| row.get("name")).await?.into_iter().collect())
    }

    /// All SSH hosts, sorted by name.
    pub async fn hosts(&mut self) -> Result<Vec<Host>> {
        self.all("SELECT definition FROM ssh_hosts ORDER BY name", params![], |row| row.json("definition")).await
    }

    pub async fn host(&mut self, name: &str) -> Result<Option<Host>> {
        let sql = "SELECT definition FROM ssh_hosts WHERE name = $1";
        self.optional(sql, params![name], |row| row.json("definition")).await
    }

    /// The fingerprint of the host key that an address is pinned to.
    pub async fn host_key(&mut self, address: &Address) -> Result<Option<String>> {
        let sql = "SELECT fingerprint FROM host_keys WHERE address = $1";
        self.optional(sql, params![address.to_string()], |row| row.get("fingerprint")).await
    }

    /// The fingerprint of every pinned host key, by address.
    pub async fn host_keys(&mut self) -> Result<HashMap<String, String>> {
        let read = |row: &Row| Ok((row.get("address")?, row.get("fingerprint")?));
        let keys = self.all("SELECT * FROM host_keys", params![], read).await?;
        Ok(keys.into_iter().collect())
    }
}

impl Write {
    pub async fn host_put(&mut self, host: &Host) -> Result<()> {
        let row = params![host.name, Json(host)];
        self.insert_many(
            "INSERT INTO ssh_hosts (name, definition)",
            vec![row],
            &on_conflict_update("name", "definition"),
        )
        .await
    }

    /// Deletes an SSH host, and returns whether it existed.
    pub async fn host_delete(&mut self, name: &str) -> Result<bool> {
        Ok(self.execute("DELETE FROM ssh_hosts WHERE name = $1", params![name]).await? > 0)
    }

    pub async fn host_key_put(&mut self, address: &Address, fingerprint: &str) -> Result<()> {
        let row = params![address.to_string(), fingerprint];
        let tail = on_conflict_update("address", "fingerprint");
        self.insert_many("INSERT INTO host_keys (address, fingerprint)", vec![row], &tail).await
    }

    /// Unpins an address, and returns whether it was pinned.
    pub async fn host_key_delete(&mut self, address: &Address) -> Result<bool> {
        Ok(self.execute("DELETE FROM host_keys WHERE address = $1", params![address.to_string()]).await? > 0)
    }
}
