//! Renames and duplicates workflows.

use thenward_core::{Actor, Error, Precondition, Result, run_blocking};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::{Permission, Rights};
use thenward_model::executions::checker;
use thenward_model::executions::workflow::{LayoutChange, Renaming, WorkflowFile};
use thenward_store::{Reaction, Write};

use super::{SaveOptions, Workflows, built_in, check_version, dependants};

/// A workflow under its new name.
pub struct Renamed {
    pub file: WorkflowFile,
    /// The other workflows that named it, each of which has a new version.
    pub changed: Vec<String>,
}

/// A new workflow that was copied from another.
pub struct Duplicate {
    pub file: WorkflowFile,
    /// Whether the original has triggers, which the copy does not get.
    pub has_left_triggers: bool,
}

impl Workflows {
    /// Renames a workflow. Its versions, layout, executions and triggers follow, and so does whatever names it.
    pub async fn rename_workflow(
        &self,
        actor: &Actor,
        name: &str,
        to: &str,
        expected: &Precondition,
    ) -> Result<Renamed> {
        let who = actor.require_for(Permission::Write, name)?;
        if actor.limit().is_some() {
            let why =
                "With limited access you may not rename a workflow, since that changes other workflows and limits";
            return Err(Error::Forbidden(why.into()));
        }
        NameKind::Workflow.check(to)?;
        let renaming = Renaming { from: name.to_owned(), to: to.to_owned() };
        let sensitive = self.core.read().sensitive_inputs().await?;

        let mut write = self.core.write_for(actor).await?;
        let latest = write.workflow(name).await?.ok_or_else(|| Error::no_such("workflow", name))?;
        check_version(expected, name, Some(&latest))?;
        refuse_unusable_names(&mut write, &renaming).await?;
        refuse_other_case(&mut write, actor, to, Some(name)).await?;
        refuse_what_cannot_follow(&mut write, &renaming).await?;
        refuse_changing_rights(&mut write, &renaming).await?;

        write.workflow_rename(&renaming).await?;
        let files = write.workflow_files().await?;
        let amendments = run_blocking(move || amendments(files, &renaming)).await??;
        let renamed = NewEvent::new(EventKind::WorkflowSaved, format!("{name} was renamed to {to}"));
        let names = |name: &str| serde_json::json!({ "name": name });
        let mut events = vec![renamed.with("workflow", to).with("from", name).changing(name, names(name), names(to))];
        let mut changed = Vec::new();
        for (file, source) in amendments {
            write.workflow_amend(&file.name, &source, who).await?;
            if file.name != to {
                let message = format!("Version {} of {} was saved, as {name} is now {to}", file.version + 1, file.name);
                let event = NewEvent::new(EventKind::WorkflowSaved, message).with("workflow", file.name.as_str());
                let before = super::secrets::for_audit(&mut write, &sensitive, &file.name, &file.source).await?;
                let after = super::secrets::for_audit(&mut write, &sensitive, &file.name, &source).await?;
                events.push(event.changing(&file.name, before, after));
                changed.push(file.name);
            }
        }
        write.events_append(Some(who), events).await?;
        let file = write.workflow(to).await?.ok_or_else(|| Error::no_such("workflow", to))?;
        write.commit().await?;
        Ok(Renamed { file, changed })
    }

    /// Saves the text and layout of a saved or built-in workflow under a new name.
    ///
    /// The copy has no triggers, because one event would then start both workflows.
    pub async fn duplicate_workflow(
        &self,
        actor: &Actor,
        name: &str,
        to: &str,
        expected: &Precondition,
    ) -> Result<Duplicate> {
        actor.require_for(Permission::Write, name)?;
        NameKind::Workflow.check(to)?;
        let original = self.workflow_to_run(actor, name).await?;
        check_version(expected, name, Some(&original))?;
        let layout = self.core.read().workflow_layout(name).await?.unwrap_or_default();

        let unpatchable = |problem| Error::Problems(vec![problem]);
        let named = match original.version {
            0 => checker::copy_of_built_in(&original.source).map_err(unpatchable)?,
            _ => checker::with_name(&original.source, to).map_err(unpatchable)?,
        };
        let source = checker::without_triggers(&named).map_err(unpatchable)?;
        let layout = Some(LayoutChange { moved: layout, ..LayoutChange::default() });
        let options = SaveOptions { expected: Precondition::Absent, layout, ..SaveOptions::default() };
        match self.save_workflow(actor, to, &source, &options).await {
            Ok((file, _)) => Ok(Duplicate { file, has_left_triggers: source != named }),
            Err(Error::Outdated(_)) => Err(name_taken(to)),
            Err(other) => Err(other),
        }
    }
}

fn name_taken(name: &str) -> Error {
    Error::Conflict(format!("There is already a workflow named “{name}”. Choose another name"))
}

/// Fails if a new name differs only in letter case from that of a workflow other than the one being `renamed`.
pub(super) async fn refuse_other_case(
    write: &mut Write,
    actor: &Actor,
    new: &str,
    renamed: Option<&str>,
) -> Result<()> {
    let saved = write.workflow_files().await?.into_iter().map(|file| file.name);
    let built_in = Some(new.to_ascii_lowercase()).filter(|name| built_in::source(name).is_some());
    let mut others = saved.chain(built_in).filter(|other| other != new && Some(other.as_str()) != renamed);
    match others.find(|other| other.eq_ignore_ascii_case(new) && dependants::is_visible(actor, other)) {
        Some(other) => Err(Error::Conflict(format!(
            "There is already a workflow named “{other}”, and “{new}” differs from that only in letter case. \
             Choose another name"
        ))),
        None => Ok(()),
    }
}

async fn refuse_unusable_names(write: &mut Write, Renaming { from, to }: &Renaming) -> Result<()> {
    let why = if write.workflow(to).await?.is_some() {
        return Err(name_taken(to));
    } else if built_in::has_name(write, from).await? {
        format!("{from} replaces a built-in workflow, which Thenward starts by that name. Duplicate it instead")
    } else if built_in::has_name(write, to).await? {
        format!("{to} is a built-in workflow, which Thenward starts by that name. Choose another name")
    } else if write.workflow_has_history(to).await? {
        format!("{to} was the name of another workflow, whose history is kept under it. Choose another name")
    } else {
        return Ok(());
    };
    Err(Error::Conflict(why))
}

async fn refuse_what_cannot_follow(write: &mut Write, renaming: &Renaming) -> Result<()> {
    let Renaming { from, to } = renaming;
    if let Some(id) = write.execution_unfinished_with(renaming).await? {
        return Err(Error::Conflict(format!("Execution #{id} uses {from}. Rename it once that has ended")));
    }
    for row in write.triggers_readable().await? {
        if let Reaction::Start { workflow, trigger, .. } = &row.reaction
            && let Some(pattern) = renaming.broken_pattern(trigger)
        {
            return Err(Error::Conflict(format!(
                "A trigger of {workflow} waits for “{pattern}”, which matches only one of {from} and {to}. \
                 Change that first"
            )));
        }
    }
    Ok(())
}

/// Fails if anyone would gain the workflow, or lose it at their next sign-in.
async fn refuse_changing_rights(write: &mut Write, Renaming { from, to }: &Renaming) -> Result<()> {
    let covers_only = |rights: &Rights, one, other| rights.covers_workflow(one) && !rights.covers_workflow(other);
    let now = write.now();
    if write.rights_in_use(now).await?.iter().any(|rights| covers_only(rights, to, from)) {
        return Err(Error::Conflict(format!(
            "The limit of a user or a token names {to} already, so they would gain this workflow. Choose another name"
        )));
    }
    if write.users().await?.iter().any(|user| user.subject.is_some() && covers_only(&user.rights, from, to)) {
        return Err(Error::Conflict(format!(
            "An LDAP or OIDC group in the server’s config names {from}. Add {to} to that group’s “workflows” first, \
             and have its users sign in again"
        )));
    }
    Ok(())
}

/// Returns each file that has the old name in it, with its new text.
fn amendments(files: Vec<WorkflowFile>, renaming: &Renaming) -> Result<Vec<(WorkflowFile, String)>> {
    let mut amendments = Vec::new();
    let old_name = renaming.from.to_lowercase();
    for file in files.into_iter().filter(|file| file.source.to_lowercase().contains(&old_name)) {
        let source = renaming.apply_to_file(&file.source).map_err(|_| {
            Error::Conflict(format!("The name cannot be changed in {}, because of how its YAML is written", file.name))
        })?;
        if source != file.source {
            amendments.push((file, source));
        }
    }
    Ok(amendments)
}
