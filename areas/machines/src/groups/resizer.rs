//! Plans and starts the execution that takes a group towards its wanted size.

use std::collections::HashSet;
use std::sync::Arc;

use thenward_core::{Core, Result};
use thenward_executions::{Executor, acting, restraint};
use thenward_fleet::NodeIndex;
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::event::EventKind;
use thenward_model::core::text::{count, shorten, some_of};
use thenward_model::executions::workflow::{Provision, Workflow};
use thenward_model::fleet::node::Presence;
use thenward_model::machines::group::GroupDefinition;
use thenward_store::{Acting, GroupRow, Initiator, NodeRow, Write};

use super::{Members, event};
use crate::plans::{Drain, Plan, Plans, PreparedExecution};

pub(crate) struct Resizer {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    executor: Arc<Executor>,
    plans: Arc<Plans>,
}

/// A workflow that changes a group's machines.
pub(super) struct SizeChange {
    pub workflow: Workflow,
    /// The machines that the workflow destroys.
    pub leaving: Vec<String>,
    /// What the group does, such as “gets 2 new machines”.
    predicate: String,
}

impl Resizer {
    pub fn new(core: Arc<Core>, index: Arc<NodeIndex>, executor: Arc<Executor>, plans: Arc<Plans>) -> Arc<Self> {
        Arc::new(Self { core, index, executor, plans })
    }

    /// Plans the change that takes a group towards `wanted`. Gives `None` if there is nothing that it may do.
    pub(super) async fn plan_change(
        &self,
        name: &str,
        group: &GroupDefinition,
        members: &Members,
        wanted: u32,
    ) -> Result<Option<SizeChange>> {
        let missing = wanted.saturating_sub(members.size()).min(Provision::MAX_COUNT);
        let (leaving, drain) = if members.unready.is_empty() {
            let excess = members.size().saturating_sub(wanted) as usize;
            (self.choose_leaving(&members.names, excess).await?, Drain::MustSucceed)
        } else {
            (members.unready.clone(), Drain::MayFail)
        };
        let unconverged = self.unconverged(group, members).await?;
        let predicate = if !members.unready.is_empty() {
            format!("destroys {}, which failed its ready check", some_of(&leaving))
        } else if missing > 0 {
            format!("gets {}", count(missing, "new machine"))
        } else if !leaving.is_empty() {
            format!("loses {}", shorten(&leaving.join(", "), 300))
        } else if !unconverged.is_empty() {
            format!("converges {} left unconverged by a failed change", count(unconverged.len(), "machine"))
        } else {
            return Ok(None);
        };
        let plan = Plan::new(group.approval.then(|| format!("The group {name} {predicate}. Go ahead?")));
        let plan = if leaving.is_empty() {
            plan.add_machines(group, missing, &unconverged)
        } else {
            plan.remove_machines(group, &leaving, drain)
        };
        let plan = plan.converge_dependants(self.plans.dependants_of(group).await?);
        let workflow = self.plans.check(&format!("scale-{name}"), plan).await?;
        Ok(Some(SizeChange { workflow, leaving, predicate }))
    }

    /// Starts the change that a group needs, and gives the group's status. Gives `None` if it may do nothing.
    ///
    /// If anything that the plan depends on has changed meanwhile, nothing starts, and the next round plans again.
    pub(super) async fn start_change(&self, row: &GroupRow, members: &Members) -> Result<Option<String>> {
        let name = &row.name;
        let wanted = row.scaling.wanted;
        let Some(change) = self.plan_change(name, &row.definition, members, wanted).await? else { return Ok(None) };
        let SizeChange { workflow, predicate, .. } = change;
        let skips = self.index.disabled_nodes().await?;
        let execution = PreparedExecution { workflow, initiator: Initiator::Group(name.clone()), skips };

        let mut driver = self.executor.begin_as(AUTOMATION).await?;
        if may_still_change(&mut driver.write, row, members).await? {
            let summary = format!("has a size of {} and a wanted size of {wanted}, so it {predicate}", members.size());
            let scaling = event(EventKind::GroupScaling, name, &summary);
            let id = execution.start(&mut driver, &Acting::Group(name.clone()), scaling).await?;
            let mut changed = row.clone();
            // The failed change stays the last, so that the group still waits before it makes new machines.
            if members.unready.is_empty() {
                changed.scaling.last_execution = Some(id);
            } else {
                changed.scaling.last_removal = Some(id);
            }
            driver.write.group_put(&changed).await?;
            driver.commit().await?;
        }
        Ok(Some(format!("It {predicate}")))
    }

    /// The machines that a failed change left without a good run or a `ready` check, and that could have those now.
    pub(super) async fn unconverged(&self, group: &GroupDefinition, members: &Members) -> Result<Vec<String>> {
        let mut names = members.unproven.clone();
        let snapshot = self.index.snapshot().await?;
        let needs_converge = |row: &Arc<NodeRow>| {
            let is_proven_by_run = row.record.joined_at.is_some() && group.ready.is_none();
            !is_proven_by_run && row.node.presence == Presence::Online && row.node.disabled.is_none()
        };
        names.retain(|name| snapshot.named(name).is_some_and(needs_converge));
        Ok(names)
    }

    /// Chooses up to `excess` machines to destroy: those that are offline, and then the newest.
    ///
    /// A node that is disabled, or that an execution holds, stays.
    async fn choose_leaving(&self, members: &[String], excess: usize) -> Result<Vec<String>> {
        let held: HashSet<_> = self.core.read().nodes_held().await?.into_iter().collect();
        let snapshot = self.index.snapshot().await?;
        let newest_first = members.iter().rev().filter_map(|name| snapshot.named(name)).map(|row| &row.node);
        let mut candidates: Vec<_> =
            newest_first.filter(|node| node.disabled.is_none() && !held.contains(&node.id)).collect();
        candidates.sort_by_key(|node| node.presence == Presence::Online);
        candidates.truncate(excess.min(Provision::MAX_COUNT as usize));
        Ok(candidates.into_iter().map(|node| node.name.clone()).collect())
    }
}

/// Checks under the lock that the group and its members are as they were planned for, and that nothing holds it back.
async fn may_still_change(write: &mut Write, row: &GroupRow, members: &Members) -> Result<bool> {
    let is_shrinking = members.size() > row.scaling.wanted || !members.unready.is_empty();
    if restraint::pause(write).await?.is_some() || (is_shrinking && restraint::partition(write).await?.is_some()) {
        return Ok(false);
    }
    if acting::status(write, &Acting::Group(row.name.clone())).await?.pause.is_some() {
        return Ok(false);
    }
    let now = write.now();
    Ok(write.group(&row.name).await?.as_ref() == Some(row) && Members::read(write, row, now).await? == *members)
}
