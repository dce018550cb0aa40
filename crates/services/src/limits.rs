//! How a limit on nodes and workflows is held: in what is read, and in what a workflow touches.

use thenward_model::access::account::{AccountId, ApiTokenState};
use thenward_model::core::rights::{Permission, Rights};
use thenward_model::executions::checker::Library;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::{Work, Workflow};
use thenward_model::fleet::selector::FactPath;
use thenward_store::{Db, Visibility};

use crate::nodes::{Fleet, selector};
use crate::{Actor, Error, Result, Services};

/// Whoever saved a version of a workflow.
pub struct Saver {
    /// As they are now, or as they were then if they could not save it today.
    pub rights: Rights,
    /// Whether they could save it today, for the same nodes. A token that has merely expired still stands, so that tokens can be rotated.
    pub stands: bool,
}

impl Services {
    /// The nodes that the actor may see, with the facts at `paths`.
    pub(crate) async fn fleet_for(&self, actor: &Actor, paths: &[FactPath]) -> Result<Fleet<'_>> {
        actor.require(Permission::ReadOwn)?;
        let Some(own) = actor.own_nodes() else { return self.fleet(paths).await };
        let own = selector(Some(own))?;
        Ok(self.fleet(&[paths, own.fact_paths()].concat()).await?.within(&own))
    }

    /// None for an actor with no limit.
    pub(crate) async fn visibility(&self, actor: &Actor) -> Result<Option<Visibility>> {
        actor.require(Permission::ReadOwn)?;
        let Some(rights) = actor.limit().cloned() else { return Ok(None) };
        Ok(Some(Visibility { rights, nodes: self.fleet_for(actor, &[]).await?.all().map(|row| row.node.id).collect() }))
    }

    pub(crate) async fn sees_node(&self, actor: &Actor, name: &str) -> Result<bool> {
        Ok(actor.own_nodes().is_none() || self.fleet_for(actor, &[]).await?.named(name).is_some())
    }

    pub(crate) async fn sees_execution(&self, actor: &Actor, id: ExecutionId) -> Result<bool> {
        let Some(rights) = actor.limit() else { return Ok(true) };
        Ok(self.store.read().execution_is_seen_by(id, rights).await?)
    }

    /// As [`Actor::require`], for one execution. One that is outside a limit does not seem to exist.
    pub(crate) async fn require_in<'a>(
        &self,
        actor: &'a Actor,
        permission: Permission,
        id: ExecutionId,
    ) -> Result<&'a str> {
        let who = actor.require(permission)?;
        if self.sees_execution(actor, id).await? { Ok(who) } else { Err(Error::no_such("execution", id)) }
    }

    /// Holds a workflow, and each that it runs, to the nodes of whoever saved it or a file that it extends. Otherwise
    /// a limited operator could write something for another to run everywhere.
    pub(crate) async fn confine(&self, workflow: &mut Workflow, library: &Library) -> Result<()> {
        let mut next = Some(workflow.name.clone());
        while let Some((name, (version, source))) = next.and_then(|name| library.0.get_key_value(&name)) {
            if let Some(nodes) =
                saver(&mut self.store.read(), name, *version).await?.and_then(|saver| saver.rights.nodes)
            {
                workflow.limit(&nodes);
            }
            next = Library::base_of(source);
        }
        for step in &mut workflow.steps {
            if let Work::Workflow(call) = &mut step.work {
                Box::pin(self.confine(&mut call.workflow, library)).await?;
            }
        }
        Ok(())
    }
}

/// None for the command line, and for a workflow that is built in.
pub async fn saver(db: &mut Db, name: &str, version: u32) -> Result<Option<Saver>> {
    let Some((account, then)) = db.workflow_saver(name, version).await? else { return Ok(None) };
    let now = match account {
        AccountId::User(id) => db.user(id).await?.map(|user| user.rights),
        AccountId::Token(id) => db.token(id).await?.filter(|it| it.state != ApiTokenState::Revoked).map(|it| it.rights),
    };
    let now = now.filter(|rights| rights.allow(Permission::Write) && rights.cover_workflow(name));
    Ok(Some(Saver { stands: now.as_ref().is_some_and(|now| now.nodes == then.nodes), rights: now.unwrap_or(then) }))
}
