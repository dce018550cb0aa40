//! The lines in a step's box, which say what the step does.

use thenward_model::executions::workflow::{Action, Rollout, Step, When, Work};

/// The text below a step's name.
pub struct Summary {
    /// The selector of the nodes that the step acts on, if it has one.
    pub selector: Option<String>,
    pub lines: Vec<String>,
}

impl Summary {
    pub fn of(step: &Step) -> Self {
        let condition = match step.when {
            When::Success => None,
            When::Failure => Some("on failure".to_owned()),
            When::Always => Some("always".to_owned()),
        };
        let details = |more: Vec<String>| condition.iter().cloned().chain(more).collect::<Vec<_>>().join(" · ");
        let work = step.work.to_string();
        let (selector, lines) = match &step.work {
            Work::Nodes(rollout) => {
                let (ready, actions) = match rollout.actions.split_last() {
                    Some((ready @ Action::Ready(_), actions)) if !actions.is_empty() => (Some(ready), actions),
                    _ => (None, &rollout.actions[..]),
                };
                let words: Vec<_> =
                    actions.iter().map(|action| action.to_string().trim_start_matches("task ").to_owned()).collect();
                let more = batch_summary(rollout).into_iter().chain(ready.map(Action::to_string)).collect();
                (Some(&rollout.nodes), vec![words.join(" → "), details(more)])
            }
            Work::Approval(gate) => (None, vec![work, gate.message.clone(), details(Vec::new())]),
            Work::Provision(it) => {
                let how_many = format!("{}{} {}", if it.is_total { "up to " } else { "" }, it.count, it.role);
                (None, vec![format!("provision on {}", it.provider), how_many, details(Vec::new())])
            }
            Work::Decommission(removal) | Work::Destroy(removal) => {
                (Some(&removal.nodes), vec![work, details(vec![format!("at most {}", removal.at_most)])])
            }
            Work::Nothing(why) => (None, vec![why.clone()]),
            _ => (None, vec![work, details(Vec::new())]),
        };
        let among = step.rollout().and_then(|rollout| rollout.among.as_ref()).map(ToString::to_string);
        Self { selector: among.or(selector.cloned()), lines }
    }
}

fn batch_summary(rollout: &Rollout) -> Option<String> {
    let sizes: Vec<_> = rollout.batch.iter().map(ToString::to_string).collect();
    (!sizes.is_empty()).then(|| format!("batch {}", sizes.join(", ")))
}
