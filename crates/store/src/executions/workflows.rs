//! Workflow files, with every version kept.

use thenward_model::access::account::AccountId;
use thenward_model::core::list::List;
use thenward_model::core::rights::Rights;
use thenward_model::executions::execution::Mode;
use thenward_model::executions::workflow::{Layout, Version, Workflow, WorkflowFile, WorkflowSummary};

use crate::database::db::{Filter, on_conflict_update};
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

/// A `FROM` clause that joins each workflow, as `w`, to its latest version, as `v`.
const LATEST_VERSIONS: &str = "workflows w JOIN workflow_versions v ON v.name = w.name AND v.version = w.version";

impl Db {
    /// One page of the workflows, sorted by name. With `among`, only workflows with those names are listed.
    pub async fn workflows(
        &mut self,
        among: Option<&[String]>,
        after: Option<&str>,
        size: u32,
    ) -> Result<List<WorkflowSummary>> {
        let filter = Filter::default().and_one_of("w.name", among);
        let total = self.count_rows("workflows w", &filter).await?;
        let (page, params) = filter.and("w.name > ?", after).page("w.name", size);
        let sql = format!(
            "SELECT v.name, v.version, v.description, v.steps, v.saved_by, v.saved_at, e.id, e.state, e.noop, e.reverse
             FROM {LATEST_VERSIONS}
             LEFT JOIN executions e ON e.id = (SELECT max(id) FROM executions WHERE workflow = w.name) {page}"
        );
        let mut workflows = self.all(sql, params, read_summary).await?;
        let last_executions: Vec<_> = workflows.iter().filter_map(|workflow| workflow.last_execution).collect();
        let failed = self.failed_node_counts(&last_executions).await?;
        for workflow in &mut workflows {
            workflow.last_failed_nodes = workflow.last_execution.and_then(|id| failed.get(&id).copied()).unwrap_or(0);
        }
        Ok(List::page(workflows, size, total, |workflow| workflow.name.clone()))
    }

    /// The latest version of a workflow.
    pub async fn workflow(&mut self, name: &str) -> Result<Option<WorkflowFile>> {
        self.optional(format!("SELECT v.* FROM {LATEST_VERSIONS} WHERE w.name = $1"), params![name], read_file).await
    }

    /// The latest version of every workflow, sorted by name.
    pub async fn workflow_files(&mut self) -> Result<Vec<WorkflowFile>> {
        self.all(format!("SELECT v.* FROM {LATEST_VERSIONS} ORDER BY w.name"), params![], read_file).await
    }

    pub async fn workflow_version(&mut self, name: &str, version: u32) -> Result<Option<WorkflowFile>> {
        let sql = "SELECT * FROM workflow_versions WHERE name = $1 AND version = $2";
        self.optional(sql, params![name, version], read_file).await
    }

    /// One page of a workflow's versions, newest first.
    pub async fn workflow_versions(&mut self, name: &str, (before, size): (Option<i64>, u32)) -> Result<List<Version>> {
        let total =
            self.value("SELECT count(*) AS value FROM workflow_versions WHERE name = $1", params![name]).await?;
        let (page, params) =
            Filter::default().and("name = ?", Some(name)).and("version < ?", before).page("version DESC", size);
        let read = |row: &Row| {
            Ok(Version { version: row.get("version")?, saved_by: row.get("saved_by")?, saved_at: row.get("saved_at")? })
        };
        let items =
            self.all(format!("SELECT version, saved_by, saved_at FROM workflow_versions {page}"), params, read).await?;
        Ok(List::page(items, size, total, |item| item.version.to_string()))
    }

    /// The account that saved a version, with the rights that it had then. It is `None` for the command line.
    pub async fn workflow_saved_by_account(&mut self, name: &str, version: u32) -> Result<Option<(AccountId, Rights)>> {
        let sql = "SELECT account FROM workflow_versions WHERE name = $1 AND version = $2";
        Ok(self.optional(sql, params![name, version], |row| row.optional_json("account")).await?.flatten())
    }

    /// A workflow's layout in the editor, which is empty if none was saved. It is `None` if there is no such workflow.
    pub async fn workflow_layout(&mut self, name: &str) -> Result<Option<Layout>> {
        let read = |row: &Row| Ok(row.optional_json("layout")?.unwrap_or_default());
        self.optional("SELECT layout FROM workflows WHERE name = $1", params![name], read).await
    }
}

impl Write {
    /// Stores a workflow's layout in the editor, and returns whether the workflow exists.
    pub async fn workflow_put_layout(&mut self, name: &str, layout: &Layout) -> Result<bool> {
        Ok(self.execute("UPDATE workflows SET layout = $2 WHERE name = $1", params![name, Json(layout)]).await? > 0)
    }

    /// Stores `source` as the workflow's next version.
    pub async fn workflow_save(
        &mut self,
        workflow: &Workflow,
        source: &str,
        saved_by: &str,
        account: Option<(AccountId, &Rights)>,
    ) -> Result<WorkflowFile> {
        let sql = "INSERT INTO workflow_versions
                   (name, version, description, steps, source, saved_by, saved_at, account)
                   SELECT $1, coalesce(max(version), 0) + 1, $2, $3, $4, $5, $6, $7
                   FROM workflow_versions WHERE name = $1
                   RETURNING *";
        let params = params![
            workflow.name,
            workflow.description,
            workflow.steps.len(),
            source,
            saved_by,
            self.now(),
            account.map(Json)
        ];
        let file = self.one(sql, params, read_file).await?;
        let latest = vec![params![file.name, file.version]];
        self.insert_many("INSERT INTO workflows (name, version)", latest, &on_conflict_update("name", "version"))
            .await?;
        Ok(file)
    }

    /// Deletes a workflow, and returns whether it existed. Its versions are kept, because executions refer to them.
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
        last_failed_nodes: 0,
        last_mode: Mode {
            noop: row.get::<Option<bool>>("noop")?.unwrap_or_default(),
            reverse: row.get::<Option<bool>>("reverse")?.unwrap_or_default(),
        },
    })
}
