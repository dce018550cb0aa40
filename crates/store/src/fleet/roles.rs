//! Roles, traits, saved views and saved queries, and the revision that tells when cached definitions are out of date.

use thenward_model::fleet::inventory::{SavedView, View};
use thenward_model::fleet::query::{QueryText, SavedQuery};
use thenward_model::fleet::role::{Role, Roles};
use thenward_model::fleet::traits::{Trait, Traits};

use crate::database::db::on_conflict_update;
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

impl Db {
    pub async fn roles(&mut self) -> Result<Roles> {
        let roles = self.all("SELECT * FROM roles", params![], |row| Ok((row.get("name")?, row.json("definition")?)));
        Ok(roles.await?.into_iter().collect())
    }

    pub async fn traits(&mut self) -> Result<Traits> {
        let read = |row: &Row| Ok((row.get("name")?, row.json("definition")?));
        Ok(self.all("SELECT * FROM traits", params![], read).await?.into_iter().collect())
    }

    /// All saved queries, sorted by name.
    pub async fn queries(&mut self) -> Result<Vec<SavedQuery>> {
        let read = |row: &Row| Ok(SavedQuery { name: row.get("name")?, text: row.json("definition")? });
        self.all("SELECT * FROM queries ORDER BY name", params![], read).await
    }

    /// A number that changes whenever roles, traits, triggers or destinations do.
    pub async fn definitions_revision(&mut self) -> Result<i64> {
        self.value("SELECT defined AS value FROM writer", params![]).await
    }

    /// All saved views, sorted by name.
    pub async fn views(&mut self) -> Result<Vec<SavedView>> {
        let read = |row: &Row| Ok(SavedView { name: row.get("name")?, view: row.json("definition")? });
        self.all("SELECT * FROM views ORDER BY name", params![], read).await
    }
}

impl Write {
    /// What [`Db::definitions_revision`] was when the lock was taken. This needs no query.
    pub fn definitions_revision_at_start(&self) -> i64 {
        self.definitions_revision
    }

    /// Stores a role, or deletes it with `None`.
    pub async fn role_put(&mut self, name: &str, role: Option<&Role>) -> Result<()> {
        self.definitions_changed().await?;
        self.definition_put("roles", name, role).await?;
        Ok(())
    }

    /// Stores a trait, or deletes it with `None`.
    pub async fn trait_put(&mut self, name: &str, definition: Option<&Trait>) -> Result<()> {
        self.definitions_changed().await?;
        self.definition_put("traits", name, definition).await?;
        Ok(())
    }

    /// Stores a saved query, or deletes it with `None`. Returns whether a row was affected.
    pub async fn query_put(&mut self, name: &str, query: Option<&QueryText>) -> Result<bool> {
        self.definition_put("queries", name, query).await
    }

    /// Stores a saved view, or deletes it with `None`. Returns whether a row was affected.
    pub async fn view_put(&mut self, name: &str, view: Option<&View>) -> Result<bool> {
        self.definition_put("views", name, view).await
    }

    /// Records that this transaction changes roles, triggers or destinations, so that caches of them are rebuilt.
    pub async fn definitions_changed(&mut self) -> Result<()> {
        self.execute("UPDATE writer SET defined = revision", params![]).await?;
        Ok(())
    }

    /// Stores a definition by name in `table`, or deletes it with `None`. Returns whether a row was affected.
    pub(crate) async fn definition_put(
        &mut self,
        table: &str,
        name: &str,
        definition: Option<impl serde::Serialize>,
    ) -> Result<bool> {
        let changed = match definition {
            Some(definition) => {
                let sql = format!(
                    "INSERT INTO {table} (name, definition) VALUES ($1, $2) {}",
                    on_conflict_update("name", "definition")
                );
                let params = params![name, Json(definition)];
                self.execute(sql, params)
            }
            None => self.execute(format!("DELETE FROM {table} WHERE name = $1"), params![name]),
        };
        Ok(changed.await? > 0)
    }
}
