//! Who saved a workflow, and who may therefore change it and which nodes it may touch.

use thenward_core::owners::present_rights;
use thenward_core::{Actor, Error, Result};
use thenward_model::core::rights::{Permission, Rights};
use thenward_model::executions::workflow::Workflow;
use thenward_store::{Acting, Db};

use super::built_in;

/// The user or token that saved a version of a workflow.
pub struct Saver {
    /// The saver's present rights. They are those at the time of saving if the saver could not save the workflow
    /// today, or if someone else owns its triggers.
    pub rights: Rights,
    /// The selector that the saver was limited to at the time of saving.
    pub nodes_then: Option<String>,
    /// Whether the saver had the right to run commands at the time of saving.
    pub could_run_commands: bool,
    /// Whether they could save the workflow today, for the same nodes.
    ///
    /// A token that has merely expired still counts, so that tokens can be rotated.
    pub still_authorized: bool,
}

/// Finds who saved a version. It is `None` for the command line, and for a built-in workflow.
pub async fn saver(db: &mut Db, name: &str, version: u32) -> Result<Option<Saver>> {
    let Some((account, rights_then)) = db.workflow_saved_by_account(name, version).await? else { return Ok(None) };
    let rights_now = present_rights(db, Some(account)).await?;
    let rights_now = rights_now.filter(|rights| rights.allow(Permission::Write) && rights.covers_workflow(name));
    let still_authorized = rights_now.as_ref().is_some_and(|rights| rights.nodes == rights_then.nodes);
    let nodes_then = rights_then.nodes.clone();
    let could_run_commands = rights_then.allow(Permission::RunCommands);
    let triggers = db.actable(&Acting::Triggers(name.to_owned())).await?;
    let is_still_theirs = triggers.is_none_or(|triggers| triggers.owner == Some(account));
    let rights = rights_now.filter(|_| is_still_theirs).unwrap_or(rights_then);
    Ok(Some(Saver { rights, nodes_then, could_run_commands, still_authorized }))
}

/// Fails if the workflow runs commands, and the actor may not. This holds for saving it as for starting it.
pub fn require_for_commands(actor: &Actor, workflow: &Workflow) -> Result<()> {
    if workflow.runs_commands() {
        actor.require(Permission::RunCommands)?;
    }
    Ok(())
}

/// Fails if a limited operator would change a workflow that was not saved under the same limit.
pub async fn check_ownership(db: &mut Db, actor: &Actor, name: &str) -> Result<()> {
    let Some(rights) = actor.limit() else { return Ok(()) };
    if rights.covers_workflow(name) && is_own_or_new(db, rights, name).await? {
        return Ok(());
    }
    Err(Error::Forbidden(format!("With limited access you may write only your own workflows, and {name} is not one")))
}

async fn is_own_or_new(db: &mut Db, rights: &Rights, name: &str) -> Result<bool> {
    let Some(latest) = db.workflow(name).await? else { return Ok(built_in::source(name).is_none()) };
    Ok(saver(db, name, latest.version).await?.is_some_and(|saver| saver.rights.has_same_limit_as(rights)))
}
