//! Workflow files, with every version kept.

use thenward_model::list::List;
use thenward_model::workflow::{Workflow, WorkflowFile, WorkflowSummary};

use crate::db::{Filter, or_update};
use crate::value::Row;
use crate::{Db, Result, Write};

const LATEST: &str = "workflows w JOIN workflow_versions v ON v.name = w.name AND v.version = w.version";

impl Db {
    /// By name.
    pub async fn workflows(&mut self, after: Option<&str>, size: u32) -> Result<List<WorkflowSummary>> {
        let total = self.value("SELECT count(*) AS value FROM workflows", params![]).await?;
        let (page, params) = Filter::default().and("w.name > ?", after).page("w.name", size);
        let sql = format!(
            "SELECT v.name, v.version, v.description, v.steps, v.saved_by, v.saved_at, e.id, e.state FROM {LATEST}
             LEFT JOIN executions e ON e.id = (SELECT max(id) FROM executions WHERE workflow = w.name) {page}"
        );
        Ok(List::page(self.all(sql, params, read_summary).await?, size, total, |workflow| workflow.name.clone()))
    }

    pub async fn workflow(&mut self, name: &str) -> Result<Option<WorkflowFile>> {
        self.optional(format!("SELECT v.* FROM {LATEST} WHERE w.name = $1"), params![name], read_file).await
    }
}

impl Write {
    /// Stores `source` as the workflow's next version.
    pub async fn workflow_save(&mut self, workflow: &Workflow, source: &str, by: &str) -> Result<WorkflowFile> {
        let sql = "INSERT INTO workflow_versions (name, version, description, steps, source, saved_by, saved_at)
                   SELECT $1, coalesce(max(version), 0) + 1, $2, $3, $4, $5, $6 FROM workflow_versions WHERE name = $1
                   RETURNING *";
        let params = params![workflow.name, workflow.description, workflow.steps.len(), source, by, self.now()];
        let file = self.one(sql, params, read_file).await?;
        let latest = vec![params![file.name, file.version]];
        self.insert_many("INSERT INTO workflows (name, version)", latest, &or_update("name", "version")).await?;
        Ok(file)
    }

    /// Its versions stay, since executions name them.
    pub async fn workflow_delete(&mut self, name: &str) -> Result<bool> {
        Ok(self.execute("DELETE FROM workflows WHERE name = $1", params![name]).await? > 0)
    }
}

fn read_file(row: &Row) -> Result<WorkflowFile> {
    Ok(WorkflowFile {
        name: row.get("name")?,
        version: row.get("version")?,
        source: row.get("source")?,
        saved_by: row.get("saved_by")?,
        saved_at: row.get("saved_at")?,
    })
}

fn read_summary(row: &Row) -> Result<WorkflowSummary> {
    Ok(WorkflowSummary {
        name: row.get("name")?,
        description: row.get("description")?,
        version: row.get("version")?,
        steps: row.get("steps")?,
        saved_by: row.get("saved_by")?,
        saved_at: row.get("saved_at")?,
        last_execution: row.get("id")?,
        last_state: row.get("state")?,
    })
}
