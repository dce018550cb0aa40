//! The same workflow, run in reverse, as a noop or on some nodes only. The engine knows of none of these.

use super::{Action, ActionKind, Step, When, Work, Workflow};
use crate::fleet::selector_text::SelectorText;

impl Workflow {
    /// Every arrow turned round, and each step doing its `stop` actions.
    pub fn reversed(mut self) -> Self {
        let mut after = vec![Vec::new(); self.steps.len()];
        for (later, step) in self.steps.iter().enumerate() {
            step.after.iter().for_each(|earlier| after[*earlier].push(later));
        }
        let reverse = |(step, after): (Step, _)| Step {
            work: reverse(step.work, step.when),
            after,
            when: When::Success,
            name: step.name,
        };
        self.steps = self.steps.into_iter().zip(after).map(reverse).collect();
        self
    }

    /// Each step limited to the nodes that `selector` matches too.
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

    /// Only what can say what it would change without changing it.
    pub fn noop(mut self) -> Self {
        self.steps = self.steps.into_iter().map(|step| Step { work: noop(step.work), ..step }).collect();
        self
    }
}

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
            // All of them must stop before what they depend on does.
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
