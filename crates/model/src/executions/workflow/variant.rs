//! Transforms a checked workflow so that it runs as a noop, or on some nodes only. The engine runs the result like
//! any other workflow.

use super::{Action, Rollout, Step, Work, Workflow};
use crate::fleet::selector_text::SelectorText;

/// These words go before the list of what a noop leaves out.
pub const NOT_TRIED: &str = "Not tried in a noop: ";

impl Workflow {
    /// Limits each step to the nodes that also match `selector`.
    pub fn limit(&mut self, selector: &str) {
        let limited = |nodes: &str| match nodes {
            // The built-in workflows select every node in this way.
            r#"name ~ ".""# => selector.to_owned(),
            _ => SelectorText::written(nodes).and(SelectorText::written(selector)).to_string(),
        };
        for step in &mut self.steps {
            match &mut step.work {
                // The earlier step is limited already, and may have changed what the selector tests.
                Work::Nodes(rollout) if rollout.among.is_some() => {}
                Work::Nodes(rollout) => {
                    rollout.nodes = limited(&rollout.nodes);
                    rollout.allow_empty = true;
                }
                Work::Provision(_) => {
                    step.work =
                        Work::Nothing("Nothing is provisioned when the execution is limited to selected nodes".into())
                }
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

/// Returns what a step does when its workflow is run as a noop.
fn noop(work: Work) -> Work {
    match work {
        Work::Nodes(mut rollout) => {
            let mut pinned = None;
            for mut action in std::mem::take(&mut rollout.actions) {
                // A noop pins nothing, so a converge after a pin becomes a trial of that environment.
                match &mut action {
                    Action::Pin { environment } => pinned = Some(environment.clone()),
                    Action::Unpin => pinned = None,
                    Action::Converge(run) if run.environment.is_none() => run.environment.clone_from(&pinned),
                    _ => {}
                }
                let description = action.to_string();
                match action.into_noop() {
                    Some(noop) => rollout.actions.push(noop),
                    None => rollout.not_tried.push(description),
                }
            }
            rollout.min_healthy = None;
            rollout.window = None;
            rollout.soak = None;
            match rollout.describe_not_tried() {
                Some(description) if rollout.actions.is_empty() => Work::Nothing(description),
                _ => Work::Nodes(rollout),
            }
        }
        Work::Workflow(mut call) => {
            call.workflow = call.workflow.noop();
            Work::Workflow(call)
        }
        Work::Approval(_) | Work::Wait(_) => Work::Nothing("A noop does not wait".into()),
        Work::Http(_) | Work::Decommission(_) | Work::Provision(_) | Work::Destroy(_) => {
            Work::Nothing(format!("{NOT_TRIED}{work}"))
        }
        nothing @ Work::Nothing(_) => nothing,
    }
}

impl Rollout {
    /// Says which of the step's actions a noop leaves out, if it leaves out any.
    pub fn describe_not_tried(&self) -> Option<String> {
        (!self.not_tried.is_empty()).then(|| format!("{NOT_TRIED}{}", self.not_tried.join(", ")))
    }
}
