//! What decides who may see a job's input and its message.

use std::sync::{Arc, Mutex, PoisonError};

use thenward_model::JsonObject;
use thenward_model::executions::execution::JobId;
use thenward_model::executions::task::Task;
use thenward_model::executions::workflow::SensitiveInputs;
use thenward_model::fleet::node::NodeId;

use crate::database::db::Connection;
use crate::database::value::Json;
use crate::{Db, Result, Write};

/// The setting that has the revision at which a node's tasks last changed. Every server renews its memory by it.
const TASKS_CHANGED: &str = "tasks_changed";

/// The sensitive inputs as they were last read, with the value that [`TASKS_CHANGED`] had before that.
#[derive(Clone, Default)]
pub(crate) struct SensitiveMemory(Arc<Mutex<Option<Remembered>>>);

struct Remembered {
    tasks_changed: Option<String>,
    inputs: SensitiveInputs,
}

impl SensitiveMemory {
    fn get(&self, tasks_changed: Option<&str>) -> Option<SensitiveInputs> {
        let memory = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let current = memory.as_ref().filter(|remembered| remembered.tasks_changed.as_deref() == tasks_changed);
        current.map(|remembered| remembered.inputs.clone())
    }

    fn set(&self, remembered: Remembered) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(remembered);
    }
}

impl Db {
    /// The parameters that a task's metadata calls sensitive on any node, so that no one node can unmark them.
    pub async fn sensitive_inputs(&mut self) -> Result<SensitiveInputs> {
        let sql = "SELECT value FROM settings WHERE name = $1";
        let tasks_changed: Option<String> = self.optional(sql, params![TASKS_CHANGED], |row| row.get("value")).await?;
        if let Some(inputs) = self.sensitive_memory.get(tasks_changed.as_deref()) {
            return Ok(inputs);
        }
        let inputs = self.scan_sensitive_inputs().await?;
        // What a transaction reads may yet be rolled back.
        if matches!(self.connection, Connection::Pool(_)) {
            self.sensitive_memory.set(Remembered { tasks_changed, inputs: inputs.clone() });
        }
        Ok(inputs)
    }

    /// Reads every node's tasks. A damaged list is left out, until its agent sends it again.
    async fn scan_sensitive_inputs(&mut self) -> Result<SensitiveInputs> {
        let sql = "SELECT DISTINCT tasks FROM node_facts WHERE tasks IS NOT NULL AND tasks LIKE $1";
        let sets: Vec<Vec<Task>> =
            self.all_readable(sql, params![r#"%"sensitive":true%"#], |row| row.json("tasks")).await?;
        let mut inputs = SensitiveInputs::new();
        for task in sets.into_iter().flatten() {
            for (name, _) in task.parameters.into_iter().filter(|(_, parameter)| parameter.sensitive) {
                inputs.entry(task.name.clone()).or_default().insert(name);
            }
        }
        Ok(inputs)
    }

    /// The result that is stored with one job.
    pub async fn job_result(&mut self, job: JobId) -> Result<Option<JsonObject>> {
        let sql = "SELECT result FROM jobs WHERE id = $1 AND result IS NOT NULL";
        self.optional(sql, params![job], |row| row.json("result")).await
    }
}

impl Write {
    /// Has every server read the sensitive inputs again, if `tasks` differ from those that are stored for the node.
    pub(crate) async fn note_tasks(&mut self, node: NodeId, tasks: &[Task]) -> Result<()> {
        let sql = "SELECT count(*) AS value FROM node_facts WHERE node_id = $1 AND coalesce(tasks, '[]') = $2";
        if self.value::<bool>(sql, params![node, Json(tasks)]).await? {
            return Ok(());
        }
        let revision = self.revision;
        self.setting_put(TASKS_CHANGED, &revision).await
    }
}
