//! Saves and deletes many workflows at once. Each is checked against the others as they will be.

use std::collections::BTreeMap;
use std::sync::Arc;

use thenward_core::{Actor, Error, Result, Versions, run_blocking, version_of};
use thenward_model::core::audit::Change;
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::executions::checker::{self, Library};
use thenward_model::executions::workflow::{SensitiveInputs, Workflow};
use thenward_store::{Db, Write};

use super::{Workflows, built_in, remove, secrets, store_version};
use crate::WorkflowTriggers;

/// What saving some workflows and deleting others comes to.
#[derive(Default)]
pub struct WorkflowDrafts {
    /// The workflows that change, by name, or what is wrong with each.
    pub drafts: BTreeMap<String, Result<WorkflowDraft>>,
    /// A sentence for each workflow that would break, and each built-in one that would be replaced.
    pub objections: Vec<String>,
}

/// The checked change of one workflow.
pub struct WorkflowDraft {
    /// The workflow and its text, or `None` if it is deleted.
    saved: Option<(Workflow, String)>,
    change: Change,
    triggers: Arc<dyn WorkflowTriggers>,
}

impl WorkflowDraft {
    pub async fn store(self, write: &mut Write, actor: &Actor) -> Result<Change> {
        let who = actor.require(Permission::Administer)?;
        match self.saved {
            Some((workflow, source)) => {
                store_version(write, &*self.triggers, actor, workflow, &source, &self.change).await?;
            }
            None => remove(write, who, &self.change).await?,
        }
        Ok(self.change)
    }
}

/// The saved workflows before and after the changes.
struct Libraries {
    before: Library,
    after: Library,
    known: SensitiveInputs,
    triggers: Arc<dyn WorkflowTriggers>,
}

impl Workflows {
    /// Checks the changes, for a caller that stores them in a transaction of its own. A name with no text is deleted.
    pub async fn draft_workflows(
        &self,
        actor: &Actor,
        texts: BTreeMap<String, Option<String>>,
    ) -> Result<WorkflowDrafts> {
        actor.require(Permission::Administer)?;
        let mut db = self.core.read();
        let files = db.workflow_files().await?;
        let before = Library(files.into_iter().map(|file| (file.name, (file.version, file.source))).collect());
        let mut after = Library(before.0.clone());
        let mut changed = Vec::new();
        let mut objections = Vec::new();
        for (name, text) in texts {
            let source = text.map(|text| checker::normalize(&text));
            let stored = before.0.get(&name).map(|(_, source)| source);
            if source.as_ref() == stored {
                continue;
            }
            if stored.is_none() && built_in::has_name(&mut db, &name).await? {
                objections.push(format!("The workflow {name} would replace the built-in one of that name"));
            }
            match source {
                Some(source) => after.0.insert(name.clone(), (0, source)),
                None => after.0.remove(&name),
            };
            changed.push(name);
        }
        let libraries =
            Libraries { before, after, known: db.sensitive_inputs().await?, triggers: self.triggers.clone() };
        run_blocking(move || {
            objections.extend(libraries.broken_by(&changed));
            let drafts = changed.iter().map(|name| (name.clone(), libraries.draft(name))).collect();
            WorkflowDrafts { drafts, objections }
        })
        .await
    }
}

impl Libraries {
    fn draft(&self, name: &str) -> Result<WorkflowDraft> {
        let saved = self.after.0.get(name).map(|(_, source)| self.read(name, source)).transpose()?;
        let audited = |library: &Library| {
            library.0.get(name).map(|(_, source)| secrets::hide_with(library, &self.known, None, name, source))
        };
        let change = Change::new(name, audited(&self.before), audited(&self.after));
        Ok(WorkflowDraft { saved, change, triggers: self.triggers.clone() })
    }

    fn read(&self, name: &str, source: &str) -> Result<(Workflow, String)> {
        NameKind::Workflow.check(name)?;
        let mut checked = checker::check(source, Some(name), &self.after);
        checked.problems.extend(checker::placeholders(source));
        if !checked.problems.is_empty() {
            return Err(Error::Problems(checked.problems));
        }
        checked.workflow.mark_sensitive(&self.known);
        Ok((checked.workflow, source.to_owned()))
    }

    /// Gives a sentence for each of the other workflows that has no problem now, and would have one.
    fn broken_by(&self, changed: &[String]) -> Vec<String> {
        let mut sentences = Vec::new();
        for (name, (_, source)) in &self.after.0 {
            let first_problem = |library| checker::check(source, Some(name), library).problems.into_iter().next();
            if !changed.contains(name)
                && !Library::named_in(source).is_empty()
                && let Some(problem) = first_problem(&self.after)
                && first_problem(&self.before).is_none()
            {
                sentences.push(format!("The workflow {name} would break: {problem}"));
            }
        }
        sentences.sort();
        sentences
    }
}

/// Gives a digest of each saved workflow's text, so a text that is restored has its earlier version again.
pub async fn workflow_versions(db: &mut Db) -> Result<Versions> {
    Ok(db.workflow_files().await?.into_iter().map(|file| (file.name, version_of(&file.source))).collect())
}
