//! Workflow files. Only one with no problems is stored.

use thenward_model::access::Permission;
use thenward_model::checker;
use thenward_model::event::{Happening, Subject};
use thenward_model::list::{List, Paging};
use thenward_model::name::NameKind;
use thenward_model::workflow::{Checked, Workflow, WorkflowFile, WorkflowSummary};

use crate::{Actor, Error, Result, Services};

impl Services {
    pub async fn workflows(&self, actor: &Actor, paging: &Paging) -> Result<List<WorkflowSummary>> {
        actor.require(Permission::Read)?;
        Ok(self.store.read().workflows(paging.cursor.as_deref(), paging.size()).await?)
    }

    pub async fn workflow(&self, actor: &Actor, name: &str) -> Result<WorkflowFile> {
        actor.require(Permission::Read)?;
        self.store.read().workflow(name).await?.ok_or_else(|| Error::no_such("workflow", name))
    }

    pub async fn check_workflow(&self, actor: &Actor, name: Option<&str>, source: &str) -> Result<Checked> {
        actor.require(Permission::Read)?;
        Ok(checker::check(source, name))
    }

    /// Saves a new version, unless the text is the same. With `based_on`, only over that version; 0 means none.
    /// Also answers whether the workflow is new.
    pub async fn save_workflow(
        &self,
        actor: &Actor,
        name: &str,
        source: &str,
        based_on: Option<u32>,
    ) -> Result<(WorkflowFile, bool)> {
        let who = actor.require(Permission::Operate)?;
        NameKind::Workflow.check(name)?;
        // A browser sends CRLF, which would make every line differ from a file saved by a script.
        let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let workflow = runnable(&source, name)?;

        let mut write = self.store.write().await?;
        let is_new = match write.workflow(name).await? {
            Some(latest) if latest.source == source => return Ok((latest, false)),
            Some(latest) if based_on.is_some_and(|version| version != latest.version) => {
                let WorkflowFile { saved_by, version, .. } = latest;
                return Err(Error::Conflict(format!(
                    "{saved_by} has saved version {version} of {name}, so yours was not saved"
                )));
            }
            latest => latest.is_none(),
        };
        let file = write.workflow_save(&workflow, &source, who).await?;
        let event = Happening::new(Subject::Workflow, "saved", format!("Version {} of {name} was saved", file.version));
        write.events_append(Some(who), [event]).await?;
        write.commit().await?;
        Ok((file, is_new))
    }

    pub async fn delete_workflow(&self, actor: &Actor, name: &str) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.store.write().await?;
        if !write.workflow_delete(name).await? {
            return Err(Error::no_such("workflow", name));
        }
        write
            .events_append(Some(who), [Happening::new(Subject::Workflow, "deleted", format!("{name} was deleted"))])
            .await?;
        Ok(write.commit().await?)
    }
}

pub(crate) fn runnable(source: &str, name: &str) -> Result<Workflow> {
    let Checked { workflow, problems } = checker::check(source, Some(name));
    if problems.is_empty() { Ok(workflow) } else { Err(Error::Problems(problems)) }
}
