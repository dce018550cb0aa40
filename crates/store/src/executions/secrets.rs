//! What decides who may see a job's input and its message.

use thenward_model::JsonObject;
use thenward_model::executions::execution::JobId;
use thenward_model::executions::task::Task;
use thenward_model::executions::workflow::SensitiveInputs;

use crate::{Db, Result};

impl Db {
    /// The parameters that a task's metadata calls sensitive on any node, so that no one node can unmark them.
    pub async fn sensitive_inputs(&mut self) -> Result<SensitiveInputs> {
        let sql = "SELECT DISTINCT tasks FROM node_facts WHERE tasks IS NOT NULL AND tasks LIKE $1";
        let sets: Vec<Vec<Task>> = self.all(sql, params![r#"%"sensitive":true%"#], |row| row.json("tasks")).await?;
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
