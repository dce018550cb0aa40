//! Workflow files. Only one with no problems is stored, and every version is kept.

use std::time::Duration;

use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::executions::checker::{self, Library, MAX_LIBRARY_FILES, MAX_STEPS};
use thenward_model::executions::workflow::{
    Checked, Edit, Layout, Version, Work, Workflow, WorkflowFile, WorkflowSummary,
};

use thenward_store::Db;

use crate::automation::{heard_within, replace_triggers};
use crate::limits::saver;
use crate::{Actor, Error, Result, Services, built_in, numbered_page};

const FARTHEST_BOX: u32 = 1_000_000;

impl Services {
    pub async fn workflows(&self, actor: &Actor, paging: &Paging) -> Result<List<WorkflowSummary>> {
        actor.require(Permission::ReadOwn)?;
        let named = actor.limit().and_then(|rights| rights.workflows.as_deref());
        let mut list = self.store.read().workflows(named, paging.cursor.as_deref(), paging.size()).await?;
        for summary in &mut list.items {
            if let Some(last) = summary.last_execution
                && !self.sees_execution(actor, last).await?
            {
                summary.last_execution = None;
                summary.last_state = None;
            }
        }
        Ok(list)
    }

    pub async fn workflow(&self, actor: &Actor, name: &str) -> Result<WorkflowFile> {
        actor.require_for(Permission::ReadOwn, name)?;
        self.store.read().workflow(name).await?.ok_or_else(|| Error::no_such("workflow", name))
    }

    /// The saved one, or else the built-in one of that name.
    pub async fn workflow_to_run(&self, actor: &Actor, name: &str) -> Result<WorkflowFile> {
        actor.require_for(Permission::ReadOwn, name)?;
        match (self.workflow(actor, name).await, built_in::source(name)) {
            (Err(Error::NotFound(_)), Some(source)) => {
                let name = name.to_owned();
                let source = source.to_owned();
                Ok(WorkflowFile { name, version: 0, source, saved_by: "Thenward".into(), saved_at: Default::default() })
            }
            (found, _) => found,
        }
    }

    /// Newest first. A deleted workflow still has them.
    pub async fn workflow_versions(&self, actor: &Actor, name: &str, paging: &Paging) -> Result<List<Version>> {
        actor.require_for(Permission::ReadOwn, name)?;
        let versions = self.store.read().workflow_versions(name, numbered_page(paging)?).await?;
        if versions.total == 0 { Err(Error::no_such("workflow", name)) } else { Ok(versions) }
    }

    pub async fn workflow_version(&self, actor: &Actor, name: &str, version: u32) -> Result<WorkflowFile> {
        actor.require_for(Permission::ReadOwn, name)?;
        self.store
            .read()
            .workflow_version(name, version)
            .await?
            .ok_or_else(|| Error::no_such(&format!("version {version} of"), name))
    }

    /// A unified diff from a stored version, or from nothing for version 0, to `source`.
    pub async fn workflow_diff(&self, actor: &Actor, name: &str, from: u32, source: &str) -> Result<String> {
        actor.require_for(Permission::ReadOwn, name)?;
        let before = if from == 0 { String::new() } else { self.workflow_version(actor, name, from).await?.source };
        Ok(diff(&before, &checker::normalize(source)))
    }

    pub async fn check_workflow(&self, actor: &Actor, name: Option<&str>, source: &str) -> Result<Checked> {
        actor.require(Permission::ReadOwn)?;
        let library = self.library_for(actor, name, source).await?;
        let name = name.map(str::to_owned);
        let source = source.to_owned();
        off_thread(move || checker::check(&source, name.as_deref(), &library)).await
    }

    /// The text after an edit of the graph. Nothing is stored.
    pub async fn edit_workflow(&self, actor: &Actor, name: &str, source: &str, edit: Edit) -> Result<String> {
        actor.require(Permission::Write)?;
        let library = self.library_for(actor, Some(name), source).await?;
        let name = name.to_owned();
        let source = source.to_owned();
        off_thread(move || checker::edit(&source, &name, &library, &edit)).await?.map_err(Error::Conflict)
    }

    /// Saves a new version, unless the text is the same and whoever saved that still stands. With `based_on`, only over
    /// that version; 0 means none. Also answers whether the workflow is new.
    pub async fn save_workflow(
        &self,
        actor: &Actor,
        name: &str,
        source: &str,
        based_on: Option<u32>,
    ) -> Result<(WorkflowFile, bool)> {
        let who = actor.require(Permission::Write)?;
        NameKind::Workflow.check(name)?;
        let source = checker::normalize(source);
        let workflow = self.sound_workflow(actor, name, &source).await?;
        // A destination's credentials reach beyond any limit.
        if actor.limit().is_some() && workflow.steps.iter().any(|step| matches!(step.work, Work::Http(_))) {
            return Err(Error::Forbidden(
                "With limited access you may not write an http step. Call a workflow that has it".into(),
            ));
        }

        let mut write = self.write_for(actor).await?;
        check_ownership(&mut write, actor, name).await?;
        let before = match write.workflow(name).await? {
            Some(latest)
                if latest.source == source
                    && saver(&mut write, name, latest.version).await?.is_none_or(|it| it.stands) =>
            {
                return Ok((latest, false));
            }
            Some(latest) if based_on.is_some_and(|version| version != latest.version) => {
                let WorkflowFile { saved_by, version, .. } = latest;
                return Err(Error::Conflict(format!(
                    "{saved_by} has saved version {version} of {name}, so yours was not saved"
                )));
            }
            latest => latest.map(|latest| latest.source),
        };
        let file = write.workflow_save(&workflow, &source, who, actor.account()).await?;
        let triggers: Vec<_> = workflow.triggers.into_iter().map(|it| heard_within(it, actor.own_nodes())).collect();
        replace_triggers(&mut write, name, &triggers, workflow.overlap).await?;
        let event = NewEvent::new(EventKind::WorkflowSaved, format!("Version {} of {name} was saved", file.version));
        write.events_append(Some(who), [event.with("workflow", name).changing(name, &before, &source)]).await?;
        write.commit().await?;
        Ok((file, before.is_none()))
    }

    /// Saves an old version's text as the next version.
    pub async fn restore_workflow(&self, actor: &Actor, name: &str, version: u32) -> Result<WorkflowFile> {
        actor.require(Permission::Write)?;
        let old = self.workflow_version(actor, name, version).await?;
        Ok(self.save_workflow(actor, name, &old.source, None).await?.0)
    }

    pub async fn delete_workflow(&self, actor: &Actor, name: &str) -> Result<()> {
        let who = actor.require_for(Permission::Write, name)?;
        let mut write = self.write_for(actor).await?;
        check_ownership(&mut write, actor, name).await?;
        let before = write.workflow(name).await?.ok_or_else(|| Error::no_such("workflow", name))?;
        write.workflow_delete(name).await?;
        write.triggers_replace(name, &[]).await?;
        write
            .events_append(
                Some(who),
                [NewEvent::new(EventKind::WorkflowDeleted, format!("{name} was deleted")).changing(
                    name,
                    before.source,
                    (),
                )],
            )
            .await?;
        Ok(write.commit().await?)
    }

    pub async fn workflow_layout(&self, actor: &Actor, name: &str) -> Result<Layout> {
        actor.require_for(Permission::ReadOwn, name)?;
        self.store.read().workflow_layout(name).await?.ok_or_else(|| Error::no_such("workflow", name))
    }

    /// Makes no version and no event.
    pub async fn save_layout(&self, actor: &Actor, name: &str, layout: &Layout) -> Result<()> {
        actor.require_for(Permission::Write, name)?;
        check_ownership(&mut self.store.read(), actor, name).await?;
        if layout.len() > MAX_STEPS
            || layout.values().any(|place| place.x.unsigned_abs().max(place.y.unsigned_abs()) > FARTHEST_BOX)
        {
            return Err(Error::Invalid(format!(
                "A layout has at most {MAX_STEPS} boxes, each within {FARTHEST_BOX} of the origin"
            )));
        }
        let mut write = self.write_for(actor).await?;
        if !write.workflow_put_layout(name, layout).await? {
            return Err(Error::no_such("workflow", name));
        }
        Ok(write.commit().await?)
    }

    pub(crate) async fn sound_workflow(&self, actor: &Actor, name: &str, source: &str) -> Result<Workflow> {
        let Checked { workflow, problems, .. } = self.check_workflow(actor, Some(name), source).await?;
        if problems.is_empty() { Ok(workflow) } else { Err(Error::Problems(problems)) }
    }

    /// Whether the actor could save over it, or make it.
    pub async fn may_write_workflow(&self, actor: &Actor, name: &str) -> Result<bool> {
        match check_ownership(&mut self.store.read(), actor, name).await {
            Err(Error::Forbidden(_)) => Ok(false),
            checked => checked.map(|()| actor.may(Permission::Write)),
        }
    }

    /// A stored workflow, held to the nodes of whoever saved each of its parts.
    pub(crate) async fn confined_workflow(
        &self,
        WorkflowFile { name, version, source, .. }: WorkflowFile,
    ) -> Result<Workflow> {
        let mut library = self.library_for(&Actor::CommandLine, Some(&name), &source).await?;
        let checking = move || {
            let checked = checker::check(&source, Some(&name), &library);
            library.0.insert(name, (version, source));
            (checked, library)
        };
        let (Checked { mut workflow, problems, .. }, library) = off_thread(checking).await?;
        if !problems.is_empty() {
            return Err(Error::Problems(problems));
        }
        self.confine(&mut workflow, &library).await.map(|()| workflow)
    }

    /// A limited user's text may name only their own workflows, and those that the stored text of `name` already does.
    async fn library_for(&self, actor: &Actor, name: Option<&str>, source: &str) -> Result<Library> {
        let mut library = Library::default();
        let mut wanted = Library::named_in(source);
        if let Some(rights) = actor.limit() {
            let stored =
                self.store.read().workflow(name.filter(|name| rights.cover_workflow(name)).unwrap_or_default()).await?;
            let already = stored.map(|file| Library::named_in(&file.source)).unwrap_or_default();
            wanted.retain(|other| rights.cover_workflow(other) || already.contains(other));
        }
        while let Some(name) = wanted.pop() {
            if library.0.contains_key(&name) {
                continue;
            }
            let Some(file) = self.store.read().workflow(&name).await? else { continue };
            if library.0.len() == MAX_LIBRARY_FILES {
                return Err(Error::Invalid(format!("A workflow may use at most {MAX_LIBRARY_FILES} others")));
            }
            wanted.extend(Library::named_in(&file.source));
            library.0.insert(name, (file.version, file.source));
        }
        Ok(library)
    }
}

/// In the unified format.
pub fn diff(before: &str, after: &str) -> String {
    similar::TextDiff::configure()
        .timeout(Duration::from_millis(500))
        .diff_lines(before, after)
        .unified_diff()
        .to_string()
}

/// A limited operator may change only what was saved under the same limit.
async fn check_ownership(db: &mut Db, actor: &Actor, name: &str) -> Result<()> {
    let Some(rights) = actor.limit() else { return Ok(()) };
    let is_own = rights.cover_workflow(name)
        && match db.workflow(name).await? {
            Some(latest) => {
                saver(db, name, latest.version).await?.is_some_and(|it| it.rights.have_the_limit_of(rights))
            }
            None => built_in::source(name).is_none(),
        };
    let refusal = || {
        Error::Forbidden(format!("With limited access you may write only your own workflows, and {name} is not one"))
    };
    is_own.then_some(()).ok_or_else(refusal)
}

/// A large file takes long enough to hold up job results.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)
}
