//! Finds a role's collectors that are behind, and sorts them by whether they can be converged now.

use std::collections::HashSet;

use thenward_core::Result;
use thenward_model::executions::execution::{ExecutionId, StepState};
use thenward_model::fleet::node::{Node, NodeId, Presence};
use thenward_store::{Db, TriggerRow};

use crate::triggers::readiness::Wait;

/// What the database says of a role's collectors that are behind, and on which no converge has started since.
pub(super) struct StaleCollectors {
    names: Vec<String>,
    /// The nodes that earlier executions of the subscription are not done with.
    in_earlier_run: HashSet<NodeId>,
    /// The nodes of the subscription's last execution, if its step has not taken them up yet.
    about_to_run: HashSet<String>,
}

/// Stale collectors, by whether they can be converged now.
#[derive(Default)]
pub(super) struct Collectors {
    pub ready: Vec<Node>,
    /// The nodes that are still in an earlier execution of the same subscription.
    pub busy: Vec<Node>,
    /// The nodes that are disabled, or have no agent connected.
    pub unreachable: Vec<Node>,
}

impl StaleCollectors {
    pub async fn read(db: &mut Db, subscription: &TriggerRow, role: Option<&str>) -> Result<Self> {
        let names = db.collectors_untried(role).await?;
        // These are read before the turns, so that a step which starts between the two reads is seen by one of them.
        let about_to_run = match subscription.last_execution {
            Some(last) => nodes_about_to_run(db, last).await?,
            None => HashSet::new(),
        };
        Ok(Self {
            names,
            in_earlier_run: db.nodes_busy_with(&subscription.name).await?.into_iter().collect(),
            about_to_run,
        })
    }

    /// The collectors' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// Sorts the collectors into kinds. `nodes` are the active nodes that have these collectors' names.
    pub fn classify<'a>(&self, nodes: impl Iterator<Item = &'a Node>) -> Collectors {
        let mut collectors = Collectors::default();
        for node in nodes {
            if node.presence != Presence::Online || node.disabled.is_some() {
                collectors.unreachable.push(node.clone());
            } else if self.in_earlier_run.contains(&node.id) || self.about_to_run.contains(&node.name) {
                collectors.busy.push(node.clone());
            } else {
                collectors.ready.push(node.clone());
            }
        }
        collectors
    }
}

impl Collectors {
    /// The wait for the first busy collector, if there is one.
    pub fn wait_for_busy(&self) -> Option<Wait> {
        self.busy.first().map(|node| Wait::indefinitely(format!("Waits for the run on {} to end", node.name)))
    }
}

/// The nodes that an execution was started for, while its step is waiting to begin.
///
/// A step gets its nodes in a later transaction than the one that starts the execution. If a server stops between the
/// two, no turn shows that the nodes are taken, and they would be converged twice.
async fn nodes_about_to_run(db: &mut Db, execution: ExecutionId) -> Result<HashSet<String>> {
    let is_open = db.execution_status(execution).await?.is_some_and(|status| !status.state.has_ended());
    if !is_open {
        return Ok(HashSet::new());
    }
    let steps = db.step_rows(execution).await?;
    if steps.iter().any(|step| step.state != StepState::Waiting || step.tally.total() > 0) {
        return Ok(HashSet::new());
    }
    Ok(db.execution_frozen(execution).await?.into_values().flatten().flatten().collect())
}
