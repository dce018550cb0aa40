//! What the editor needs beyond a plain save: what a name stands for, and a save that keeps other people's changes.

use thenward_core::{Actor, Error, Precondition, Result, run_blocking};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::executions::checker;
use thenward_model::executions::workflow::{LayoutChange, WorkflowFile};

use super::merge::merge;
use super::{SaveOptions, Workflows, built_in, checking, dependants};

/// What a workflow's name stands for.
pub enum NamedWorkflow {
    Saved(WorkflowFile),
    BuiltIn(WorkflowFile),
    /// Thenward writes this workflow anew for each execution of a subscription, a group or a check.
    Generated,
    /// Only the workflow's versions and executions are left.
    Deleted,
    Unused,
}

/// The result of saving a draft.
pub enum DraftOutcome {
    /// `merged_with` is the other person who had saved meanwhile, if anyone had.
    Saved { file: WorkflowFile, merged_with: Option<String> },
    /// Nothing was saved, because this newer version changes the same things.
    Overlaps(WorkflowFile),
    /// Nothing was saved, because the workflow has been deleted or renamed.
    Gone,
}

impl Workflows {
    pub async fn workflow_named(&self, actor: &Actor, name: &str) -> Result<NamedWorkflow> {
        actor.require_for(Permission::ReadWithinLimit, name)?;
        NameKind::Workflow.check(name).map_err(|_| Error::no_such("workflow", name))?;
        let mut db = self.core.read();
        Ok(if let Some(file) = db.workflow(name).await? {
            NamedWorkflow::Saved(super::secrets::as_seen_by(&self.core, actor, file).await?)
        } else if built_in::source(name).is_some() {
            NamedWorkflow::BuiltIn(super::file_to_run(&mut db, actor, name).await?)
        } else if built_in::has_name(&mut db, name).await? {
            NamedWorkflow::Generated
        } else if db.workflow_version(name, 1).await?.is_some() {
            NamedWorkflow::Deleted
        } else {
            NamedWorkflow::Unused
        })
    }

    /// Saves a text that was edited from the version `based_on`, which is 0 for a new workflow.
    ///
    /// If someone else has saved meanwhile, both people's changes are saved, unless they overlap.
    pub async fn save_draft(
        &self,
        actor: &Actor,
        name: &str,
        source: &str,
        based_on: u32,
        layout: Option<LayoutChange>,
    ) -> Result<DraftOutcome> {
        let at = |version: u32| SaveOptions { layout: layout.clone(), ..SaveOptions::over(version) };
        match self.save_workflow(actor, name, source, &at(based_on)).await {
            Err(Error::Outdated(_)) => {}
            saved => return Ok(DraftOutcome::Saved { file: saved?.0, merged_with: None }),
        }
        let Some(theirs) = self.core.read().workflow(name).await? else { return Ok(DraftOutcome::Gone) };
        let Some(base) = self.core.read().workflow_version(name, based_on).await? else {
            return Ok(DraftOutcome::Overlaps(theirs));
        };
        let mine = checker::normalize(source);
        let their_source = theirs.source.clone();
        let Some(merged) = run_blocking(move || merge(&base.source, &mine, &their_source)).await? else {
            return Ok(DraftOutcome::Overlaps(theirs));
        };
        match self.save_workflow(actor, name, &merged, &at(theirs.version)).await {
            Ok((file, _)) => Ok(DraftOutcome::Saved { file, merged_with: Some(theirs.saved_by) }),
            // Each text is sound alone, but the two together are not.
            Err(Error::Problems(_)) => Ok(DraftOutcome::Overlaps(theirs)),
            Err(other) => Err(other),
        }
    }

    /// Lists the saved workflows that cannot run, because one that they use has been changed or deleted by force.
    pub async fn broken_workflows(&self, actor: &Actor) -> Result<Vec<String>> {
        actor.require(Permission::ReadWithinLimit)?;
        let files = self.core.read().workflow_files().await?;
        let mut names = run_blocking(move || checking::broken_callers(files)).await?;
        names.retain(|name| dependants::is_visible(actor, name));
        Ok(names)
    }
}

impl SaveOptions {
    /// Saves only over `version`, or only as a new workflow if that is 0.
    pub fn over(version: u32) -> Self {
        let expected = if version == 0 { Precondition::Absent } else { Precondition::Version(version.to_string()) };
        Self { expected, ..Self::default() }
    }
}
