//! Roles, and saved views.

use thenward_model::fleet::inventory::{SavedView, View};
use thenward_model::fleet::role::{Role, Roles};

use crate::database::db::or_update;
use crate::database::value::Json;
use crate::{Db, Result, Write};

impl Db {
    pub async fn roles(&mut self) -> Result<Roles> {
        let roles = self.all("SELECT * FROM roles", params![], |row| Ok((row.get("name")?, row.json("definition")?)));
        Ok(roles.await?.into_iter().collect())
    }

    /// Differs whenever roles, triggers or destinations do.
    pub async fn definitions_revision(&mut self) -> Result<i64> {
        self.value("SELECT defined AS value FROM writer", params![]).await
    }

    /// By name.
    pub async fn views(&mut self) -> Result<Vec<SavedView>> {
        self.all("SELECT * FROM views ORDER BY name", params![], |row| {
            Ok(SavedView { name: row.get("name")?, view: row.json("definition")? })
        })
        .await
    }
}

impl Write {
    /// As `definitions_revision`, from when the lock was taken, and at no cost.
    pub fn definitions_revision_at_start(&self) -> i64 {
        self.definitions_revision
    }

    pub async fn role_put(&mut self, name: &str, role: Option<&Role>) -> Result<()> {
        self.definitions_changed().await?;
        self.define("roles", name, role).await.map(drop)
    }

    /// Answers whether anything was written or deleted.
    pub async fn view_put(&mut self, name: &str, view: Option<&View>) -> Result<bool> {
        self.define("views", name, view).await
    }

    pub async fn definitions_changed(&mut self) -> Result<()> {
        self.execute("UPDATE writer SET defined = revision", params![]).await.map(drop)
    }

    pub(crate) async fn define(
        &mut self,
        table: &str,
        name: &str,
        definition: Option<impl serde::Serialize>,
    ) -> Result<bool> {
        let changed = match definition {
            Some(definition) => {
                let sql = format!(
                    "INSERT INTO {table} (name, definition) VALUES ($1, $2) {}",
                    or_update("name", "definition")
                );
                let params = params![name, Json(definition)];
                self.execute(sql, params)
            }
            None => self.execute(format!("DELETE FROM {table} WHERE name = $1"), params![name]),
        };
        Ok(changed.await? > 0)
    }
}
