//! Workflow files. Only a file with no problems is stored, and every version is kept.

pub(crate) mod built_in;
pub(crate) mod checking;
mod dependants;
mod editing;
mod merge;
pub(crate) mod ownership;
mod renaming;
pub(crate) mod secrets;
mod together;
mod windows;

use std::sync::Arc;
use std::time::Duration;

use thenward_core::paging::numbered_page;
use thenward_core::{Actor, Core, Error, Precondition, Result, run_blocking};
use thenward_model::core::audit::Change;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::executions::checker::{self, MAX_STEPS};
use thenward_model::executions::workflow::{
    Checked, Edit, Layout, LayoutChange, Version, Work, Workflow, WorkflowFile, WorkflowSummary,
};
use thenward_store::{Acting, Db, Write};

pub use self::editing::{DraftOutcome, NamedWorkflow};
use self::ownership::{Saver, check_ownership, require_for_commands, saver};
pub use self::together::{WorkflowDraft, WorkflowDrafts, workflow_versions};
use crate::{WorkflowTriggers, acting, sees_execution};

/// How far from the origin a step's box may be in the editor.
const MAX_COORDINATE: u32 = 1_000_000;
/// After this, a diff settles for a longer answer.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);
const HOW_TO_FORCE: &str = "To save it anyway, use “thenward workflow apply --force”, or “?force=true” in the API";

/// The conditions on which a workflow is saved.
#[derive(Debug, Default)]
pub struct SaveOptions {
    /// What the latest version must be. A workflow's version is its number.
    pub expected: Precondition,
    /// A change to the layout, which is saved together with the text.
    pub layout: Option<LayoutChange>,
    /// Whether to save even if that breaks other workflows, or replaces a built-in one.
    pub force: bool,
    /// The workflows that are about to be saved too, and so may break meanwhile.
    pub also_saving: Vec<String>,
}

/// The use cases for workflow files.
pub struct Workflows {
    core: Arc<Core>,
    triggers: Arc<dyn WorkflowTriggers>,
}

impl Workflows {
    pub(crate) fn new(core: Arc<Core>, triggers: Arc<dyn WorkflowTriggers>) -> Arc<Self> {
        Arc::new(Self { core, triggers })
    }

    /// Lists the saved workflows by name.
    pub async fn workflows(&self, actor: &Actor, paging: &Paging) -> Result<List<WorkflowSummary>> {
        actor.require(Permission::ReadWithinLimit)?;
        let mut db = self.core.read();
        let mut list = visible_workflows(&mut db, actor, paging).await?;
        for summary in &mut list.items {
            if let Some(last) = summary.last_execution
                && !sees_execution(&mut db, actor, last).await?
            {
                summary.last_execution = None;
                summary.last_state = None;
                summary.last_failed_nodes = 0;
                summary.last_mode = Default::default();
            }
        }
        Ok(list)
    }

    /// Gives the latest version of a saved workflow.
    pub async fn workflow(&self, actor: &Actor, name: &str) -> Result<WorkflowFile> {
        actor.require_for(Permission::ReadWithinLimit, name)?;
        let file = self.core.read().workflow(name).await?.ok_or_else(|| Error::no_such("workflow", name))?;
        secrets::as_seen_by(&self.core, actor, file).await
    }

    /// Gives the saved workflow of that name, or else the built-in one.
    pub async fn workflow_to_run(&self, actor: &Actor, name: &str) -> Result<WorkflowFile> {
        let file = file_to_run(&mut self.core.read(), actor, name).await?;
        secrets::as_seen_by(&self.core, actor, file).await
    }

    /// Lists a workflow's versions, newest first. A deleted workflow still has them.
    pub async fn workflow_versions(&self, actor: &Actor, name: &str, paging: &Paging) -> Result<List<Version>> {
        actor.require_for(Permission::ReadWithinLimit, name)?;
        let versions = self.core.read().workflow_versions(name, numbered_page(paging)?).await?;
        if versions.total == 0 { Err(Error::no_such("workflow", name)) } else { Ok(versions) }
    }

    pub async fn workflow_version(&self, actor: &Actor, name: &str, version: u32) -> Result<WorkflowFile> {
        actor.require_for(Permission::ReadWithinLimit, name)?;
        let file = self.core.read().workflow_version(name, version).await?;
        let file = file.ok_or_else(|| Error::no_such(&format!("version {version} of"), name))?;
        secrets::as_seen_by(&self.core, actor, file).await
    }

    /// Gives a unified diff from a stored version to `source`. Version 0 stands for an empty file.
    pub async fn workflow_diff(&self, actor: &Actor, name: &str, from: u32, source: &str) -> Result<String> {
        actor.require_for(Permission::ReadWithinLimit, name)?;
        let before = if from == 0 { String::new() } else { self.workflow_version(actor, name, from).await?.source };
        Ok(diff(&before, &checker::normalize(source)))
    }

    /// Lists the problems of a text, without storing it.
    pub async fn check_workflow(&self, actor: &Actor, name: Option<&str>, source: &str) -> Result<Checked> {
        let mut checked = checking::check(&self.core, actor, name, source).await?;
        // A viewer is shown placeholders in a sound file, and cannot save them.
        if self.core.hidden_from(actor).is_none() {
            checked.problems.extend(secrets::placeholders(source).await?);
            checked.problems.sort_by_key(|problem| (problem.line, problem.column));
        }
        secrets::with_warnings(&self.core, checked).await
    }

    /// Gives the text that results from an edit of the graph, without storing it.
    pub async fn edit_workflow(&self, actor: &Actor, name: &str, source: &str, edit: Edit) -> Result<String> {
        actor.require(Permission::Write)?;
        let library = checking::library_for(&mut self.core.read(), actor, Some(name), source).await?;
        let name = name.to_owned();
        let source = source.to_owned();
        run_blocking(move || checker::edit(&source, &name, &library, &edit)).await?.map_err(Error::Conflict)
    }

    /// Saves a new version, and gives it together with whether the workflow is new.
    ///
    /// The same text makes no new version, unless its last saver has lost their rights. Either way, the saver becomes
    /// the owner of its triggers.
    pub async fn save_workflow(
        &self,
        actor: &Actor,
        name: &str,
        source: &str,
        options: &SaveOptions,
    ) -> Result<(WorkflowFile, bool)> {
        let who = actor.require(Permission::Write)?;
        NameKind::Workflow.check(name)?;
        let source = checker::normalize(source);
        secrets::refuse_placeholders(&source).await?;
        let workflow = checking::sound_workflow(&self.core, actor, name, &source).await?;
        require_for_commands(actor, &workflow)?;
        // A destination's credentials reach beyond any limit.
        if actor.limit().is_some() && workflow.steps.iter().any(|step| matches!(step.work, Work::Http(_))) {
            let why = "With limited access you may not write an http step. Call a workflow that has it";
            return Err(Error::Forbidden(why.into()));
        }
        let broken = if options.force { Vec::new() } else { dependants::broken_by(&self.core, name, &source).await? };
        let sensitive = self.core.read().sensitive_inputs().await?;
        let audited = secrets::for_audit(&mut self.core.read(), &sensitive, name, &source).await?;

        let mut write = self.core.write_for(actor).await?;
        check_ownership(&mut write, actor, name).await?;
        let latest = write.workflow(name).await?;
        if latest.is_none() && !options.force && built_in::has_name(&mut write, name).await? {
            return Err(Error::Conflict(format!(
                "{name} is a built-in workflow, which Thenward starts by that name. Choose another name. {HOW_TO_FORCE}"
            )));
        }
        if options.expected == Precondition::Absent && !options.force && !write.workflow_has_history(name).await? {
            renaming::refuse_other_case(&mut write, actor, name, None).await?;
        }
        let may_stay_saver =
            |saver: Saver| saver.still_authorized && (saver.could_run_commands || !workflow.runs_commands());
        if let Some(latest) = latest.as_ref().filter(|_| options.expected != Precondition::Absent)
            && latest.source == source
            && saver(&mut write, name, latest.version).await?.is_none_or(may_stay_saver)
            && !write.workflow_has_damaged_trigger(name).await?
        {
            change_layout(&mut write, name, options.layout.as_ref()).await?;
            acting::record_unchanged_save(&mut write, &Acting::Triggers(name.to_owned()), actor, who).await?;
            write.commit().await?;
            return Ok((latest.clone(), false));
        }
        check_version(&options.expected, name, latest.as_ref())?;
        dependants::refuse_breaking(actor, broken, &options.also_saving)?;
        let before = match latest {
            Some(latest) => Some(secrets::for_audit(&mut write, &sensitive, name, &latest.source).await?),
            None => None,
        };
        let change = Change::new(name, &before, &audited);
        let file = store_version(&mut write, &*self.triggers, actor, workflow, &source, &change).await?;
        change_layout(&mut write, name, options.layout.as_ref()).await?;
        write.commit().await?;
        Ok((file, before.is_none()))
    }

    /// Saves an old version's text as the next version.
    pub async fn restore_workflow(
        &self,
        actor: &Actor,
        name: &str,
        version: u32,
        expected: Precondition,
    ) -> Result<WorkflowFile> {
        actor.require(Permission::Write)?;
        let old = self.workflow_version(actor, name, version).await?;
        // The workflow may have been renamed since that version.
        let source = checker::with_name(&old.source, name).map_err(|problem| Error::Problems(vec![problem]))?;
        let options = SaveOptions { expected, ..SaveOptions::default() };
        let (file, _) = self.save_workflow(actor, name, &source, &options).await?;
        Ok(file)
    }

    /// Deletes a workflow and its triggers. Its versions and executions are kept.
    ///
    /// Without `force`, a workflow that another calls or extends is not deleted.
    pub async fn delete_workflow(&self, actor: &Actor, name: &str, force: bool, expected: &Precondition) -> Result<()> {
        let who = actor.require_for(Permission::Write, name)?;
        let sensitive = self.core.read().sensitive_inputs().await?;
        let mut write = self.core.write_for(actor).await?;
        check_ownership(&mut write, actor, name).await?;
        let before = write.workflow(name).await?.ok_or_else(|| Error::no_such("workflow", name))?;
        check_version(expected, name, Some(&before))?;
        if !force {
            dependants::refuse_deleting(&mut write, actor, name).await?;
        }
        let audited = secrets::for_audit(&mut write, &sensitive, name, &before.source).await?;
        remove(&mut write, who, &Change::new(name, audited, ())).await?;
        Ok(write.commit().await?)
    }

    /// Gives the places of a workflow's boxes in the editor.
    pub async fn workflow_layout(&self, actor: &Actor, name: &str) -> Result<Layout> {
        actor.require_for(Permission::ReadWithinLimit, name)?;
        self.core.read().workflow_layout(name).await?.ok_or_else(|| Error::no_such("workflow", name))
    }

    /// Stores the places of a workflow's boxes. That makes no version and no event.
    pub async fn save_layout(&self, actor: &Actor, name: &str, layout: &Layout) -> Result<()> {
        actor.require_for(Permission::Write, name)?;
        check_ownership(&mut self.core.read(), actor, name).await?;
        check_layout(layout)?;
        let mut write = self.core.write_for(actor).await?;
        if !write.workflow_put_layout(name, layout).await? {
            return Err(Error::no_such("workflow", name));
        }
        Ok(write.commit().await?)
    }

    /// Says whether the actor could save over the workflow, or create it.
    pub async fn may_write_workflow(&self, actor: &Actor, name: &str) -> Result<bool> {
        match check_ownership(&mut self.core.read(), actor, name).await {
            Ok(()) => Ok(actor.may(Permission::Write)),
            Err(Error::Forbidden(_)) => Ok(false),
            Err(other) => Err(other),
        }
    }
}

/// Stores a workflow's next version with its triggers, and makes the actor their owner.
async fn store_version(
    write: &mut Write,
    triggers: &dyn WorkflowTriggers,
    actor: &Actor,
    workflow: Workflow,
    source: &str,
    change: &Change,
) -> Result<WorkflowFile> {
    let who = actor.require(Permission::Write)?;
    let name = change.target.as_str();
    let file = write.workflow_save(&workflow, source, who, actor.account()).await?;
    triggers.replace(write, name, workflow.triggers, workflow.overlap, actor.own_nodes()).await?;
    acting::record_saver(write, &Acting::Triggers(name.to_owned()), actor, who).await?;
    let event = NewEvent::new(EventKind::WorkflowSaved, format!("Version {} of {name} was saved", file.version));
    write.events_append(Some(who), [event.with("workflow", name).with_change(change)]).await?;
    Ok(file)
}

/// Deletes the workflow that is the change's target, and its triggers.
async fn remove(write: &mut Write, who: &str, change: &Change) -> Result<()> {
    let name = &change.target;
    write.workflow_delete(name).await?;
    write.triggers_replace(name, &[]).await?;
    let event = NewEvent::new(EventKind::WorkflowDeleted, format!("{name} was deleted"));
    Ok(write.events_append(Some(who), [event.with_change(change)]).await?)
}

/// Fails unless the latest version of a workflow is the expected one.
fn check_version(expected: &Precondition, name: &str, latest: Option<&WorkflowFile>) -> Result<()> {
    let checked = expected.check("workflow", name, latest.map(|file| file.version.to_string()).as_deref());
    match (expected, latest) {
        (Precondition::Version(_), Some(WorkflowFile { saved_by, version, .. })) if checked.is_err() => {
            Err(Error::Outdated(format!("{saved_by} has saved version {version} of {name}, so nothing was changed")))
        }
        _ => checked,
    }
}

async fn change_layout(write: &mut Write, name: &str, change: Option<&LayoutChange>) -> Result<()> {
    let Some(change) = change else { return Ok(()) };
    let layout = change.apply_to(write.workflow_layout(name).await?.unwrap_or_default());
    check_layout(&layout)?;
    write.workflow_put_layout(name, &layout).await?;
    Ok(())
}

fn check_layout(layout: &Layout) -> Result<()> {
    let mut coordinates = layout.values().flat_map(|place| [place.x, place.y]);
    if layout.len() > MAX_STEPS || coordinates.any(|coordinate| coordinate.unsigned_abs() > MAX_COORDINATE) {
        let why = format!("A layout has at most {MAX_STEPS} boxes, each within {MAX_COORDINATE} of the origin");
        return Err(Error::Invalid(why));
    }
    Ok(())
}

/// The saved workflows within the actor's limit.
pub(crate) async fn visible_workflows(db: &mut Db, actor: &Actor, paging: &Paging) -> Result<List<WorkflowSummary>> {
    let named = actor.limit().and_then(|rights| rights.workflows.as_deref());
    Ok(db.workflows(named, paging.cursor.as_deref(), paging.size()).await?)
}

/// The saved workflow of that name, or else the built-in one, which has the version 0.
pub(crate) async fn file_to_run(db: &mut Db, actor: &Actor, name: &str) -> Result<WorkflowFile> {
    actor.require_for(Permission::ReadWithinLimit, name)?;
    if let Some(saved) = db.workflow(name).await? {
        return Ok(saved);
    }
    let source = built_in::source(name).ok_or_else(|| Error::no_such("workflow", name))?;
    Ok(WorkflowFile {
        name: name.to_owned(),
        version: 0,
        source: source.to_owned(),
        saved_by: "Thenward".into(),
        saved_at: Default::default(),
    })
}

/// Compares two texts line by line, and gives the result in the unified format.
pub fn diff(before: &str, after: &str) -> String {
    similar::TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(before, after).unified_diff().to_string()
}
