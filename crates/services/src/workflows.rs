//! Workflow files. Only one with no problems is stored, and every version is kept.

use std::time::Duration;

use thenward_model::access::Permission;
use thenward_model::checker::{self, Library, MAX_LIBRARY_FILES, MAX_STEPS};
use thenward_model::event::{Happening, Subject};
use thenward_model::list::{List, Paging};
use thenward_model::name::NameKind;
use thenward_model::workflow::{Checked, Edit, Layout, Version, Workflow, WorkflowFile, WorkflowSummary};

use crate::automation::replace_triggers;
use crate::{Actor, Error, Result, Services, numbered_page};

/// The workflows that can be started without being saved, and their one step's fields. They are meant for `only`.
const BUILT_IN: [(&str, &str); 3] = [
    ("converge", "do: converge"),
    // A node is done only once it has run with its new certificate.
    ("renew", "batch: 10%\n    do: [renew, converge]"),
    ("refresh-crl", "do: refresh-crl"),
];
const FARTHEST_BOX: u32 = 1_000_000;

impl Services {
    pub async fn workflows(&self, actor: &Actor, paging: &Paging) -> Result<List<WorkflowSummary>> {
        actor.require(Permission::Read)?;
        Ok(self.store.read().workflows(paging.cursor.as_deref(), paging.size()).await?)
    }

    pub async fn workflow(&self, actor: &Actor, name: &str) -> Result<WorkflowFile> {
        actor.require(Permission::Read)?;
        self.store.read().workflow(name).await?.ok_or_else(|| Error::no_such("workflow", name))
    }

    /// The saved one, or else the built-in one of that name.
    pub async fn workflow_to_run(&self, actor: &Actor, name: &str) -> Result<WorkflowFile> {
        match (self.workflow(actor, name).await, BUILT_IN.iter().find(|(known, _)| *known == name)) {
            (Err(Error::NotFound(_)), Some((_, fields))) => {
                let source = format!("overlap: allow\nsteps:\n  {name}:\n    nodes: name ~ \".\"\n    {fields}\n");
                let name = name.to_owned();
                Ok(WorkflowFile { name, version: 0, source, saved_by: "Thenward".into(), saved_at: Default::default() })
            }
            (found, _) => found,
        }
    }

    /// Newest first. A deleted workflow still has them.
    pub async fn workflow_versions(&self, actor: &Actor, name: &str, paging: &Paging) -> Result<List<Version>> {
        actor.require(Permission::Read)?;
        let versions = self.store.read().workflow_versions(name, numbered_page(paging)?).await?;
        if versions.total == 0 { Err(Error::no_such("workflow", name)) } else { Ok(versions) }
    }

    pub async fn workflow_version(&self, actor: &Actor, name: &str, version: u32) -> Result<WorkflowFile> {
        actor.require(Permission::Read)?;
        self.store
            .read()
            .workflow_version(name, version)
            .await?
            .ok_or_else(|| Error::no_such(&format!("version {version} of"), name))
    }

    /// A unified diff from a stored version, or from nothing for version 0, to `source`.
    pub async fn workflow_diff(&self, actor: &Actor, name: &str, from: u32, source: &str) -> Result<String> {
        actor.require(Permission::Read)?;
        let before = if from == 0 { String::new() } else { self.workflow_version(actor, name, from).await?.source };
        let after = checker::normalize(source);
        Ok(similar::TextDiff::configure()
            .timeout(Duration::from_millis(500))
            .diff_lines(&before, &after)
            .unified_diff()
            .to_string())
    }

    pub async fn check_workflow(&self, actor: &Actor, name: Option<&str>, source: &str) -> Result<Checked> {
        actor.require(Permission::Read)?;
        let (library, name, source) = (self.library_for(source).await?, name.map(str::to_owned), source.to_owned());
        off_thread(move || checker::check(&source, name.as_deref(), &library)).await
    }

    /// The text after an edit of the graph. Nothing is stored.
    pub async fn edit_workflow(&self, actor: &Actor, name: &str, source: &str, edit: Edit) -> Result<String> {
        actor.require(Permission::Operate)?;
        let (library, name, source) = (self.library_for(source).await?, name.to_owned(), source.to_owned());
        off_thread(move || checker::edit(&source, &name, &library, &edit)).await?.map_err(Error::Conflict)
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
        let source = checker::normalize(source);
        let workflow = self.sound_workflow(actor, name, &source).await?;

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
        replace_triggers(&mut write, name, &workflow.triggers, workflow.overlap).await?;
        let event = Happening::new(Subject::Workflow, "saved", format!("Version {} of {name} was saved", file.version));
        write.events_append(Some(who), [event.with("workflow", name)]).await?;
        write.commit().await?;
        Ok((file, is_new))
    }

    /// Saves an old version's text as the next version.
    pub async fn restore_workflow(&self, actor: &Actor, name: &str, version: u32) -> Result<WorkflowFile> {
        actor.require(Permission::Operate)?;
        let old = self.workflow_version(actor, name, version).await?;
        Ok(self.save_workflow(actor, name, &old.source, None).await?.0)
    }

    pub async fn delete_workflow(&self, actor: &Actor, name: &str) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.store.write().await?;
        if !write.workflow_delete(name).await? {
            return Err(Error::no_such("workflow", name));
        }
        write.triggers_replace(name, &[]).await?;
        write
            .events_append(Some(who), [Happening::new(Subject::Workflow, "deleted", format!("{name} was deleted"))])
            .await?;
        Ok(write.commit().await?)
    }

    pub async fn workflow_layout(&self, actor: &Actor, name: &str) -> Result<Layout> {
        actor.require(Permission::Read)?;
        self.store.read().workflow_layout(name).await?.ok_or_else(|| Error::no_such("workflow", name))
    }

    /// Makes no version and no event.
    pub async fn save_layout(&self, actor: &Actor, name: &str, layout: &Layout) -> Result<()> {
        actor.require(Permission::Operate)?;
        if layout.len() > MAX_STEPS
            || layout.values().any(|place| place.x.unsigned_abs().max(place.y.unsigned_abs()) > FARTHEST_BOX)
        {
            return Err(Error::Invalid(format!(
                "A layout has at most {MAX_STEPS} boxes, each within {FARTHEST_BOX} of the origin"
            )));
        }
        let mut write = self.store.write().await?;
        if !write.workflow_put_layout(name, layout).await? {
            return Err(Error::no_such("workflow", name));
        }
        Ok(write.commit().await?)
    }

    pub(crate) async fn sound_workflow(&self, actor: &Actor, name: &str, source: &str) -> Result<Workflow> {
        let Checked { workflow, problems, .. } = self.check_workflow(actor, Some(name), source).await?;
        if problems.is_empty() { Ok(workflow) } else { Err(Error::Problems(problems)) }
    }

    async fn library_for(&self, source: &str) -> Result<Library> {
        let (mut library, mut wanted) = (Library::default(), Library::named_in(source));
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

/// A large file takes long enough to hold up job results.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)
}
