//! Gives a workflow another name in checked workflows and in triggers.

use super::{Trigger, Work, Workflow};

/// A workflow's old name and its new one.
#[derive(Debug, Clone)]
pub struct Renaming {
    pub from: String,
    pub to: String,
}

impl Renaming {
    /// Renames a checked workflow or those that it calls, and returns whether any had the old name.
    pub fn apply_to_checked(&self, workflow: &mut Workflow) -> bool {
        let mut is_changed = workflow.name == self.from;
        if is_changed {
            workflow.name.clone_from(&self.to);
        }
        for step in &mut workflow.steps {
            if let Work::Workflow(call) = &mut step.work {
                is_changed |= self.apply_to_checked(&mut call.workflow);
            }
        }
        is_changed
    }

    /// Makes a trigger that waits for the workflow's events wait for them under the new name.
    pub fn apply_to_trigger(&self, trigger: &mut Trigger) {
        for (detail, pattern) in &mut trigger.conditions {
            if let Some(renamed) = self.renamed_pattern(detail, pattern) {
                *pattern = renamed;
            }
        }
    }

    /// Returns a trigger's pattern with wildcards that matches only one of the two names, and so cannot follow.
    #[cfg(feature = "check")]
    pub fn broken_pattern<'a>(&self, trigger: &'a Trigger) -> Option<&'a str> {
        let is_broken = |(detail, pattern): &(&String, &String)| {
            let matches = |name: &str| match detail.as_str() {
                "workflow" => super::matches_wildcard(name, pattern),
                "trigger" => super::matches_wildcard(&format!("{}1", trigger_prefix(name)), pattern),
                _ => false,
            };
            matches(&self.from) != matches(&self.to) && self.renamed_pattern(detail, pattern).is_none()
        };
        trigger.conditions.iter().find(is_broken).map(|(_, pattern)| pattern.as_str())
    }

    /// Returns a trigger's name under the new workflow name, if it is one of that workflow's.
    fn renamed_trigger(&self, name: &str) -> Option<String> {
        Some(trigger_prefix(&self.to) + name.strip_prefix(&trigger_prefix(&self.from))?)
    }

    /// Returns the new pattern for a trigger's condition on `detail`, if the condition names the workflow.
    pub(crate) fn renamed_pattern(&self, detail: &str, pattern: &str) -> Option<String> {
        match detail {
            "workflow" => pattern.eq_ignore_ascii_case(&self.from).then(|| self.to.clone()),
            "trigger" => self.renamed_trigger(pattern),
            _ => None,
        }
    }
}

/// Returns what the names of a workflow's triggers start with. Their positions follow it.
pub fn trigger_prefix(workflow: &str) -> String {
    format!("workflow:{workflow}:")
}
