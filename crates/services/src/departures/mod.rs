//! How nodes leave the fleet: a person decommissions them, their cloud terminates them, or they go quiet.
//!
//! [`Departures`] holds the use cases. [`AbsenceTask`] finds the nodes that have gone without anyone saying so. Both
//! end in the [`Decommissioner`], as do workflow steps and the destruction of a machine.

mod absence_review;
mod absence_task;
mod decommission;
mod detector;
mod impact;

use std::sync::Arc;

use thenward_ca::RevocationListener;
use thenward_core::{Actor, Core, Error, Precondition, Result, version_of};
use thenward_executions::blackouts::active;
use thenward_executions::{AgentRegistry, Decommission};
use thenward_fleet::{NodeIndex, Nodes};
use thenward_model::core::rights::Permission;
use thenward_model::departure::Impact;
use thenward_model::fleet::node::NodeDetail;

pub use self::absence_review::Reviewer;
pub use self::absence_task::AbsenceTask;
pub use self::decommission::Decommissioner;
pub use self::impact::ImpactAnalysis;
use crate::areas::Areas;

const MAX_REASON_CHARS: usize = 1000;

/// The use cases for nodes that leave the fleet.
pub struct Departures {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    nodes: Arc<Nodes>,
    registry: Arc<AgentRegistry>,
    decommissioner: Arc<Decommissioner>,
    impact: ImpactAnalysis,
}

impl Departures {
    pub(crate) fn new(areas: &Areas) -> Self {
        Self {
            core: areas.core.clone(),
            index: areas.fleet.index.clone(),
            nodes: areas.fleet.nodes.clone(),
            registry: areas.registry.clone(),
            decommissioner: areas.decommissioner.clone(),
            impact: ImpactAnalysis::new(areas),
        }
    }

    /// Revokes a node's certificates, withdraws its exports and hides it. Doing so a second time is not an error.
    ///
    /// `expected` is about the version of the node's [`Impact`].
    pub async fn decommission_node(
        &self,
        actor: &Actor,
        name: &str,
        reason: Option<&str>,
        expected: &Precondition,
    ) -> Result<NodeDetail> {
        let who = require_decommissioning(actor)?;
        let name = self.index.find_node(actor, name).await?.node.name;
        if self.core.is_server_name(&name) {
            actor.require(Permission::Administer)?;
        }
        let reason = reason.map(str::trim).filter(|reason| !reason.is_empty());
        if reason.is_some_and(|reason| reason.chars().count() > MAX_REASON_CHARS) {
            return Err(Error::Invalid(format!("A reason may have at most {MAX_REASON_CHARS} characters")));
        }
        // The impact needs the index, so it is worked out before the writer lock is taken.
        let reviewed = self.reviewed_impact(actor, &name, expected).await?;
        let mut write = self.core.write_for(actor).await?;
        if let Some(impact) = reviewed
            && impact.certificates != self.impact.serials_to_revoke(&mut write, &name).await?
        {
            return Err(impact_changed(&name));
        }
        let now = write.now();
        if let Some(blackout) = active::describe_first(&mut write, now, std::slice::from_ref(&name), None).await? {
            let advice = "The workflow “decommission” waits for the blackout to end, and lets an admin override it";
            return Err(Error::Conflict(format!("{name} is in {blackout}. {advice}")));
        }
        self.decommissioner.decommission(&mut write, &name, who, reason, None).await?;
        write.commit().await?;
        self.registry.review_connections(std::slice::from_ref(&name)).await?;
        self.nodes.node(actor, &name).await
    }

    /// Says what decommissioning the node would affect.
    pub async fn decommission_impact(&self, actor: &Actor, name: &str) -> Result<Impact> {
        let row = self.index.find_node(actor, name).await?;
        if row.record.tombstone.is_some() {
            return Ok(Impact::default());
        }
        self.impact.of_removing(actor, &[&row.node], None).await
    }

    /// Returns whether the actor's rights let them decommission this node, provided that they may see it.
    pub fn may_decommission(&self, actor: &Actor, name: &str) -> bool {
        require_decommissioning(actor).is_ok() && (!self.core.is_server_name(name) || actor.may(Permission::Administer))
    }

    /// Gives the node's impact if the caller expects a version of it, and fails if it has another.
    async fn reviewed_impact(&self, actor: &Actor, name: &str, expected: &Precondition) -> Result<Option<Impact>> {
        let Precondition::Version(version) = expected else { return Ok(None) };
        let impact = self.decommission_impact(actor, name).await?;
        if version_of(&impact) == *version { Ok(Some(impact)) } else { Err(impact_changed(name)) }
    }

    /// Confirms that the missing nodes are really gone, so that whatever the suspected partition held up goes ahead.
    pub async fn end_partition(&self, actor: &Actor, expected: &Precondition) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.core.write_for(actor).await?;
        let before = detector::load(&mut write).await?;
        let partition =
            before.partition.as_ref().ok_or_else(|| Error::Conflict("No network partition is suspected".into()))?;
        expected.check("partition", &partition.reason, Some(&version_of(partition)))?;
        let mut after = before.clone();
        after.confirm_losses(write.now());
        detector::save(&mut write, &before, &after, Some(who)).await?;
        Ok(write.commit().await?)
    }
}

/// Fails unless the actor may decommission nodes. The answer is the name to record that under.
fn require_decommissioning(actor: &Actor) -> Result<&str> {
    let who = actor.require(Permission::Run)?;
    if actor.limit().is_some_and(|rights| rights.workflows.is_some()) {
        return Err(Error::Forbidden(
            "Your access is limited to certain workflows, so you may not decommission a node".into(),
        ));
    }
    Ok(who)
}

fn impact_changed(name: &str) -> Error {
    Error::Outdated(format!(
        "The effects of decommissioning {name} have changed since you read them, so nothing was done"
    ))
}
