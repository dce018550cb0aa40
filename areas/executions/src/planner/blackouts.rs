//! Says in a preview which nodes would wait for a blackout.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use thenward_core::Result;
use thenward_model::core::text::{count, some_of, utc_minute};
use thenward_model::executions::start::{Start, StepPreview};
use thenward_model::fleet::selector::Selector;

use super::Planner;
use crate::blackouts::active::selector_of;

/// A blackout that begins within this time after the start is named too, since later waves may run into it.
const LOOK_AHEAD: TimeDelta = TimeDelta::hours(12);

impl Planner {
    /// Gives a sentence for each blackout that is active at the start, or soon after, on nodes that would be changed.
    pub(super) async fn blackout_warnings(&self, steps: &[StepPreview], start: &Start) -> Result<Vec<String>> {
        let at = start.at.unwrap_or(self.core.now());
        let changed = steps.iter().filter(|step| step.changes_nodes).flat_map(|step| step.waves.iter().flatten());
        let names = BTreeSet::from_iter(changed.map(|node| node.name.as_str()));
        let mut warnings = Vec::new();
        for blackout in self.core.read().blackouts().await? {
            let Some(begins) = blackout.blackout.spans(at, at + LOOK_AHEAD).first().map(|span| span.start) else {
                continue;
            };
            let selector = selector_of(&blackout).unwrap_or_else(Selector::everything);
            let snapshot = self.index.snapshot_with(&selector.needs()).await?;
            let covered: Vec<_> = names.iter().filter(|name| snapshot.matches_named(&selector, name)).collect();
            if covered.is_empty() {
                continue;
            }
            let (nodes, which) = (count(covered.len(), "node"), blackout.describe(begins));
            let effect = match (start.override_blackouts.is_some(), begins == at) {
                (true, _) => format!("On {nodes}, it would override {which}"),
                (false, true) => format!("{nodes} would wait for {which}"),
                (false, false) => {
                    let begins = utc_minute(begins);
                    format!("From {begins}, {nodes} would wait for {which}, unless they have started by then")
                }
            };
            warnings.push(format!("{effect}: {}.", some_of(&covered)));
        }
        Ok(warnings)
    }
}
