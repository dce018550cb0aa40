//! What must hold after every input. It is checked from the outside, through the event log and the use cases.

use std::collections::BTreeSet;

use thenward_model::core::event::{Event, EventKind};
use thenward_model::executions::execution::{Execution, ExecutionState, StepState, Tally};

use super::workflows::FAILED_NODES;
use super::{executions, turns};
use crate::harness::{ADMIN, Site};

/// The fleet as the event log says that it was, at the last event that has been checked.
#[derive(Default)]
pub struct Rules {
    last_event: i64,
    /// The nodes whose last run failed.
    failed: BTreeSet<String>,
    decommissioned: BTreeSet<String>,
}

impl Rules {
    pub async fn check(&mut self, site: &Site) {
        for event in site.events_after(self.last_event).await {
            self.last_event = event.id;
            self.check_event(site, event).await;
        }
        assert_eq!(site.services.executions.parked(ADMIN).await.unwrap(), [], "a sound execution was parked");
        let mut held = BTreeSet::new();
        let mut converging = 0;
        for execution in executions(site).await {
            let turns = turns(site, execution.id).await;
            for step in &execution.steps {
                let mut tally = Tally::default();
                for turn in turns.iter().filter(|turn| turn.step == step.name) {
                    *tally.get_mut(turn.state) += 1;
                }
                assert_eq!(tally, step.nodes, "the counters are wrong");
            }
            for turn in turns.iter().filter(|turn| turn.state.holds_node()) {
                assert!(held.insert(turn.node.clone()), "a node has two holders");
                let open_jobs = turn.jobs.iter().filter(|job| !job.state.has_ended());
                converging += open_jobs.filter(|job| job.action == "converge").count() as u32;
            }
            check_ending(&execution);
        }
        assert!(site.cap.is_none_or(|cap| converging <= cap), "the cap is exceeded");
    }

    async fn check_event(&mut self, site: &Site, event: Event) {
        let node = event.what.node.clone().unwrap_or_default();
        match event.what.kind {
            EventKind::RunFailed => {
                self.failed.insert(node);
            }
            EventKind::RunRecovered => {
                self.failed.remove(&node);
            }
            EventKind::NodeDecommissioned => {
                assert!(self.failed.remove(&node), "{node} was decommissioned, though its last run was good");
                self.decommissioned.insert(node);
            }
            EventKind::StepStarted if event.what.message.contains("started on") => self.check_start(site, event).await,
            _ => {}
        }
    }

    /// A step must have exactly the nodes that its selector matched at its place in the log.
    async fn check_start(&self, site: &Site, event: Event) {
        let id = event.what.execution.unwrap();
        let workflow = site.services.executions.execution_workflow(ADMIN, id).await.unwrap();
        let is_the_step = |name: &str| event.what.message.starts_with(&format!("“{name}”"));
        let step = workflow.steps.iter().find(|step| is_the_step(&step.name)).unwrap();
        let turns = turns(site, id).await.into_iter().filter(|turn| turn.step == step.name);
        let chosen: BTreeSet<_> = turns.map(|turn| turn.node).collect();

        assert!(chosen.is_disjoint(&self.decommissioned), "a step has a decommissioned node");
        if step.rollout().unwrap().nodes == FAILED_NODES {
            assert_eq!(chosen, self.failed, "a step chose its nodes from another state than the present one");
        }
    }
}

fn check_ending(execution: &Execution) {
    let has_failure = execution.steps.iter().any(|step| step.state == StepState::Failed);
    assert!(!(has_failure && execution.state == ExecutionState::Succeeded), "a failure turned green");
}
