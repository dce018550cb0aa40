//! Settings: single values that are stored as JSON under a name.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::database::db::on_conflict_update;
use crate::database::value::to_json;
use crate::{Db, Result, Write};

impl Db {
    pub async fn setting<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        self.optional("SELECT value FROM settings WHERE name = $1", params![name], |row| row.json("value")).await
    }
}

impl Write {
    pub async fn setting_put(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Result<()> {
        let row = params![name, to_json(&value)];
        self.insert_many("INSERT INTO settings (name, value)", vec![row], &on_conflict_update("name", "value")).await
    }
}
