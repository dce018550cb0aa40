//! Transforms a checked workflow so that it runs in reverse, as a noop, or on some nodes only. The engine runs the
//! result like any other workflow.

use super::{Action, ActionKind, Step, When, Work, Workflow};
use crate::fleet::selector_text::SelectorText;

impl Workflow {
    /// Returns the workflow with every dependency reversed, and with each step running its `stop` actions.
    pub fn reversed(mut self) -> Self {
        let mut dependants = vec![Vec::new(); self.steps.len()];
        for (later, step) in self.steps.iter().enumerate() {
            for earlier in &step.after {
                dependants[*earlier].push(later);
            }
        }
        for (step, dependants) in self.steps.iter_mut().zip(dependants) {
            step.work = reverse(std::mem::take(&mut step.work), step.when);
            step.after = dependants;
            step.when = When::Success;
        }
        self
    }

    /// Limits each step to the nodes that also match `selector`.
    pub fn limit(&mut self, selector: &str) {
        let limited = |nodes: &str| SelectorText::written(nodes).and(SelectorText::written(selector)).to_string();
        for step in &mut self.steps {
            match &mut step.work {
                Work::Nodes(rollout) => {
                    rollout.nodes = limited(&rollout.nodes);
                    rollout.allow_empty = true;
                }
                Work::Provision(_) => step.work = Work::Nothing("It is limited to nodes that exist".into()),
                Work::Decommission(removal) | Work::Destroy(removal) => removal.nodes = limited(&removal.nodes),
                Work::Workflow(call) => call.workflow.limit(selector),
                Work::Approval(_) | Work::Wait(_) | Work::Http(_) | Work::Nothing(_) => {}
            }
        }
    }

    /// Returns the workflow with only the actions that can report what they would change, without changing it.
    pub fn noop(mut self) -> Self {
        self.steps = self.steps.into_iter().map(|step| Step { work: noop(step.work), ..step }).collect();
        self
    }
}

/// Returns what a step does when its workflow is run in reverse.
fn reverse(work: Work, when: When) -> Work {
    match work {
        _ if when != When::Success => Work::Nothing("Clean-up is not run in reverse".into()),
        Work::Nodes(rollout) if rollout.stop.is_empty() => Work::Nothing("It has no stop actions".into()),
        Work::Nodes(mut rollout) => {
            let last = rollout.actions.pop();
            rollout.actions = std::mem::take(&mut rollout.stop);
            if !rollout.actions.iter().any(|action| action.kind() == ActionKind::Gone) {
                rollout.actions.extend(last.and_then(Action::into_reverse));
            }
            // Every node of this step must stop before the nodes that it depends on do.
            rollout.min_healthy = None;
            rollout.quorum = None;
            Work::Nodes(rollout)
        }
        Work::Workflow(mut call) => {
            call.workflow = call.workflow.reversed();
            Work::Workflow(call)
        }
        Work::Http(_) | Work::Decommission(_) | Work::Provision(_) | Work::Destroy(_) => {
            Work::Nothing("It has no reverse".into())
        }
        Work::Approval(_) | Work::Wait(_) | Work::Nothing(_) => work,
    }
}

/// Returns what a step does when its workflow is run as a noop.
fn noop(work: Work) -> Work {
    match work {
        Work::Nodes(mut rollout) => {
            rollout.actions = rollout.actions.into_iter().filter_map(Action::into_noop).collect();
            rollout.min_healthy = None;
            rollout.window = None;
            if rollout.actions.is_empty() {
                Work::Nothing("None of its actions can be a noop".into())
            } else {
                Work::Nodes(rollout)
            }
        }
        Work::Workflow(mut call) => {
            call.workflow = call.workflow.noop();
            Work::Workflow(call)
        }
        Work::Approval(_) | Work::Wait(_) => Work::Nothing("A noop does not wait".into()),
        Work::Http(_) | Work::Decommission(_) | Work::Provision(_) | Work::Destroy(_) => {
            Work::Nothing("It cannot be a noop".into())
        }
        nothing @ Work::Nothing(_) => nothing,
    }
}
