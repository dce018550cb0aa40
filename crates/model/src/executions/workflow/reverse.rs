//! Transforms a checked workflow so that it runs in reverse. The engine runs the result like any other workflow.

use std::collections::BTreeSet;

use super::{Action, ActionKind, ApprovalPrompt, Step, When, Work, Workflow};

impl Workflow {
    /// Returns the workflow with its dependencies reversed, and with each step running its `stop` actions.
    ///
    /// An approval is not reversed: every step that waited for it still does.
    pub fn reversed(mut self) -> Self {
        self.lift_called_approvals();
        let after: Vec<_> = (0..self.steps.len()).map(|step| self.reversed_dependencies(step)).collect();
        for (step, after) in self.steps.iter_mut().zip(after) {
            if !step.is_gate() {
                step.work = reverse(std::mem::take(&mut step.work), step.when);
            }
            step.after = after.into_iter().collect();
            step.when = When::Success;
        }
        self
    }

    /// The steps that a step waits for in reverse.
    fn reversed_dependencies(&self, step: usize) -> BTreeSet<usize> {
        let ancestors = self.ancestors(step);
        let mut after: BTreeSet<_> =
            (0..self.steps.len()).filter(|other| ancestors[*other] && self.steps[*other].is_gate()).collect();
        if self.steps[step].is_gate() {
            return after;
        }
        // Approvals come first in reverse, so the order of the steps on either side of one must be kept without it.
        let mut to_visit = vec![step];
        while let Some(earlier) = to_visit.pop() {
            for (later, dependant) in self.steps.iter().enumerate() {
                if dependant.after.contains(&earlier) && after.insert(later) && dependant.is_gate() {
                    to_visit.push(later);
                }
            }
        }
        after
    }

    /// Moves the approvals of each called workflow to before its call, if other steps wait for that call.
    ///
    /// Those approvals guard those steps too, which in reverse run before the call.
    fn lift_called_approvals(&mut self) {
        for call in 0..self.steps.len() {
            if !self.steps.iter().any(|step| step.after.contains(&call)) {
                continue;
            }
            let mut gates = Vec::new();
            self.steps[call].take_called_approvals("", &mut gates);
            for (mut name, prompt) in gates {
                while self.position(&name).is_some() {
                    name.push('_');
                }
                let lifted = self.steps.len();
                let after = std::mem::replace(&mut self.steps[call].after, vec![lifted]);
                self.steps.push(Step { name, after, when: When::Success, work: Work::Approval(prompt) });
            }
        }
    }
}

impl Step {
    /// Whether the step is an approval that is asked for in reverse too.
    fn is_gate(&self) -> bool {
        self.when != When::Failure && matches!(self.work, Work::Approval(_))
    }

    /// Takes the approvals out of the workflow that the step calls, at any depth, and names each by its path.
    fn take_called_approvals(&mut self, prefix: &str, gates: &mut Vec<(String, ApprovalPrompt)>) {
        let (When::Success, Work::Workflow(call)) = (self.when, &mut self.work) else { return };
        let prefix = format!("{prefix}{}.", self.name);
        for step in &mut call.workflow.steps {
            if let (true, Work::Approval(prompt)) = (step.is_gate(), &step.work) {
                gates.push((format!("{prefix}{}", step.name), prompt.clone()));
                step.work = Work::Nothing("The calling workflow has asked for this approval".into());
            }
            step.take_called_approvals(&prefix, gates);
        }
    }
}

/// Returns what a step does when its workflow is run in reverse.
fn reverse(work: Work, when: When) -> Work {
    match work {
        _ if when != When::Success => Work::Nothing("Clean-up is not run in reverse".into()),
        Work::Nodes(rollout) if rollout.stop.is_empty() => Work::Nothing("This step has no stop actions".into()),
        Work::Nodes(rollout) if rollout.among.is_some() => {
            Work::Nothing("This step takes its nodes from a step that runs later in reverse".into())
        }
        Work::Nodes(mut rollout) => {
            let last = rollout.actions.pop();
            rollout.actions = std::mem::take(&mut rollout.stop);
            if !rollout.actions.iter().any(|action| action.kind() == ActionKind::Gone) {
                rollout.actions.extend(last.and_then(Action::into_reverse));
            }
            // Every node of this step must stop before the nodes that it depends on do.
            rollout.min_healthy = None;
            rollout.quorum = None;
            rollout.soak = None;
            Work::Nodes(rollout)
        }
        Work::Workflow(mut call) => {
            call.workflow = call.workflow.reversed();
            Work::Workflow(call)
        }
        Work::Http(_) | Work::Decommission(_) | Work::Provision(_) | Work::Destroy(_) => {
            Work::Nothing("This step cannot be run in reverse".into())
        }
        Work::Approval(_) | Work::Wait(_) | Work::Nothing(_) => work,
    }
}
