//! Moves everything that is stored under a workflow's name to another name.

use chrono::{DateTime, Utc};
use thenward_model::access::account::AccountId;
use thenward_model::core::rights::Rights;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::{Renaming, Workflow, trigger_prefix};

use crate::database::value::{Json, Row};
use crate::{Db, Reaction, Result, Write};

/// The number of executions whose definitions are held in memory at once.
const DEFINITIONS_PER_QUERY: usize = 200;

impl Db {
    /// Whether any version or execution has this workflow name, as those of a deleted workflow do.
    pub async fn workflow_has_history(&mut self, name: &str) -> Result<bool> {
        let sql = "SELECT count(*) AS value FROM (
                       SELECT version FROM workflow_versions WHERE name = $1
                       UNION ALL SELECT version FROM executions WHERE workflow = $1
                   ) found";
        Ok(self.value::<u64>(sql, params![name]).await? > 0)
    }

    /// The oldest unfinished execution that runs the workflow, or has a step that calls it.
    pub async fn execution_unfinished_with(&mut self, renaming: &Renaming) -> Result<Option<ExecutionId>> {
        let sql = "SELECT id, definition FROM executions
                   WHERE state IN ('running', 'paused') AND definition LIKE $1 ORDER BY id";
        let executions = self.all(sql, params![holding(&renaming.from)], read_definition).await?;
        Ok(executions
            .into_iter()
            .find_map(|(id, definition)| renaming.apply_to_checked(&mut definition?).then_some(id)))
    }

    /// The limits of the users, and of the tokens that can still be used.
    pub async fn rights_in_use(&mut self, now: DateTime<Utc>) -> Result<Vec<Rights>> {
        let sql = "SELECT rights FROM users UNION ALL SELECT rights FROM tokens WHERE revoked = 0 AND expires_at > $1";
        self.all(sql, params![now], |row| row.json("rights")).await
    }
}

impl Write {
    /// Renames a workflow in its versions, executions and triggers, and in limits. The files' texts are not changed.
    pub async fn workflow_rename(&mut self, renaming: &Renaming) -> Result<()> {
        let Renaming { from, to } = renaming;
        let names = [
            ("workflows", "name"),
            ("workflow_versions", "name"),
            ("executions", "workflow"),
            ("executions", "root_workflow"),
        ];
        for (table, column) in names {
            self.execute(format!("UPDATE {table} SET {column} = $2 WHERE {column} = $1"), params![from, to]).await?;
        }
        self.rename_in_definitions(renaming).await?;
        self.rename_in_triggers(renaming).await?;
        self.rename_in_limits(renaming).await
    }

    /// Stores `source` as a workflow's next version. It keeps the last one's account, and so runs with the same rights.
    pub async fn workflow_amend(&mut self, name: &str, source: &str, saved_by: &str) -> Result<()> {
        let sql = "INSERT INTO workflow_versions
                   (name, version, description, steps, source, saved_by, saved_at, account)
                   SELECT v.name, v.version + 1, v.description, v.steps, $2, $3, $4, v.account
                   FROM workflows w JOIN workflow_versions v ON v.name = w.name AND v.version = w.version
                   WHERE w.name = $1";
        let now = self.now();
        self.execute(sql, params![name, source, saved_by, now]).await?;
        self.execute("UPDATE workflows SET version = version + 1 WHERE name = $1", params![name]).await?;
        Ok(())
    }

    /// Changes the executions' own copies of the workflow, from which a resumed execution takes its names.
    async fn rename_in_definitions(&mut self, renaming: &Renaming) -> Result<()> {
        let sql = "SELECT id, definition FROM executions WHERE id > $1 AND definition LIKE $2 ORDER BY id LIMIT $3";
        let mut after = ExecutionId(0);
        loop {
            let params = params![after, holding(&renaming.from), DEFINITIONS_PER_QUERY];
            let executions = self.all(sql, params, read_definition).await?;
            let Some((last, _)) = executions.last() else { return Ok(()) };
            after = *last;
            for (id, definition) in executions {
                let Some(mut definition) = definition else { continue };
                if renaming.apply_to_checked(&mut definition) {
                    let sql = "UPDATE executions SET definition = $2 WHERE id = $1";
                    self.execute(sql, params![id, Json(&definition)]).await?;
                }
            }
        }
    }

    async fn rename_in_triggers(&mut self, renaming: &Renaming) -> Result<()> {
        let old_prefix = trigger_prefix(&renaming.from);
        let new_prefix = trigger_prefix(&renaming.to);
        for (table, column) in [("triggers", "name"), ("causes", "trigger_name"), ("executions", "trigger_name")] {
            let sql = format!("UPDATE {table} SET {column} = replace({column}, $1, $2) WHERE {column} LIKE $3");
            self.execute(sql, params![old_prefix, new_prefix, format!("{old_prefix}%")]).await?;
        }
        let sql = "UPDATE triggers SET workflow = $2 WHERE workflow = $1";
        self.execute(sql, params![renaming.from, renaming.to]).await?;
        for before in self.triggers_readable().await? {
            let mut row = before.clone();
            if let Reaction::Start { workflow, trigger, .. } = &mut row.reaction {
                if *workflow == renaming.from {
                    workflow.clone_from(&renaming.to);
                }
                renaming.apply_to_trigger(trigger);
            }
            if row != before {
                self.trigger_put(&row).await?;
            }
        }
        self.definitions_changed().await
    }

    /// Changes the limits of users and tokens, and those that were recorded with the versions that they saved.
    async fn rename_in_limits(&mut self, renaming: &Renaming) -> Result<()> {
        self.access_changed().await?;
        for table in ["users", "tokens"] {
            let sql = format!("SELECT id, rights FROM {table} WHERE rights LIKE $1");
            let read = |row: &Row| Ok((row.get::<i64>("id")?, row.json("rights")?));
            for (id, rights) in self.all(sql, params![holding(&renaming.from)], read).await? {
                let sql = format!("UPDATE {table} SET rights = $2 WHERE id = $1");
                self.execute(sql, params![id, Json(renamed_limit(rights, renaming))]).await?;
            }
        }
        let sql = "SELECT DISTINCT account FROM workflow_versions WHERE account LIKE $1";
        let read = |row: &Row| Ok((row.get::<String>("account")?, row.json::<(AccountId, Rights)>("account")?));
        for (stored, (account, rights)) in self.all(sql, params![holding(&renaming.from)], read).await? {
            let sql = "UPDATE workflow_versions SET account = $2 WHERE account = $1";
            self.execute(sql, params![stored, Json((account, renamed_limit(rights, renaming)))]).await?;
        }
        Ok(())
    }
}

/// Returns a `LIKE` pattern for JSON that holds a name. It may match more.
fn holding(name: &str) -> String {
    format!("%\"{name}\"%")
}

/// Reads an execution's id and its workflow, which is `None` if it is damaged.
fn read_definition(row: &Row) -> Result<(ExecutionId, Option<Workflow>)> {
    Ok((row.get("id")?, row.json("definition").ok()))
}

fn renamed_limit(mut rights: Rights, Renaming { from, to }: &Renaming) -> Rights {
    if let Some(names) = &mut rights.workflows {
        if names.contains(to) {
            names.retain(|name| name != from);
        }
        for name in names.iter_mut().filter(|name| *name == from) {
            name.clone_from(to);
        }
    }
    rights
}
