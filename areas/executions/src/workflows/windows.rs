//! The windows of the saved workflows' steps, for the calendar.

use thenward_core::{Actor, Result, run_blocking};
use thenward_model::core::rights::Permission;
use thenward_model::executions::checker::{self, Library};
use thenward_model::executions::workflow::Window;

use super::Workflows;

impl Workflows {
    /// Lists each distinct window of each saved workflow, with the workflow's name.
    pub async fn windows(&self, actor: &Actor) -> Result<Vec<(String, Window)>> {
        actor.require(Permission::Read)?;
        let files = self.core.read().workflow_files().await?;
        run_blocking(move || {
            let library = Library(files.into_iter().map(|file| (file.name, (file.version, file.source))).collect());
            let mut found = Vec::new();
            for (name, (_, source)) in &library.0 {
                let steps = checker::check(source, Some(name), &library).workflow.steps;
                for window in steps.iter().filter_map(|step| step.rollout()?.window.clone()) {
                    let entry = (name.clone(), window);
                    if !found.contains(&entry) {
                        found.push(entry);
                    }
                }
            }
            found
        })
        .await
    }
}
