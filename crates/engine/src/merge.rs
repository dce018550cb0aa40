//! An approval with `or_merged`, which also ends when the pinned nodes' own environments have their branch's changes.

use thenward_model::executions::execution::StepState;

use crate::engine::Engine;

/// How the reason of such a step begins while it waits. Those steps are found by it.
pub const AWAITS_MERGE: &str = "Waits for the merge, or for approval";

/// What is known of the merge that a step waits for. Each text becomes part of the step's reason.
#[derive(Debug, Clone, PartialEq)]
pub enum MergeStatus {
    Arrived(String),
    /// With a text, it says why the merge may not be noticed.
    Awaited(Option<String>),
    Impossible(String),
}

impl Engine {
    pub fn handle_merge(&mut self, step: usize, status: MergeStatus) {
        match status {
            _ if !self.steps[step].awaits_approval() => {}
            MergeStatus::Arrived(how) => self.end_step(step, StepState::Succeeded, Some(how)),
            MergeStatus::Impossible(why) => self.end_step(step, StepState::Failed, Some(why)),
            MergeStatus::Awaited(remark) => {
                let remark = remark.map(|remark| format!(". {remark}")).unwrap_or_default();
                self.steps[step].reason = Some(format!("{AWAITS_MERGE}{remark}"));
            }
        }
    }
}
