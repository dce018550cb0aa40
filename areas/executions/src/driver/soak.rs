//! Finds the nodes that have turned unwell since they succeeded in a step.

use std::collections::BTreeMap;

use thenward_core::Result;
use thenward_engine::Engine;
use thenward_model::core::text::shorten;
use thenward_store::TurnId;

use super::Driver;

const MAX_MESSAGE_CHARS: usize = 500;

impl Driver<'_> {
    pub(super) async fn find_unwell_nodes(&mut self, engine: &mut Engine, step: usize) -> Result<()> {
        let execution = engine.execution().id;
        let mut symptoms = BTreeMap::new();
        for (node, check) in self.write.step_failing_checks(execution, step).await? {
            symptoms.insert(node, format!("The node fails the health check {check}"));
        }
        for (node, message) in self.write.step_failed_runs(execution, step).await? {
            let cause = message.map(|message| format!(": {}", shorten(&message, MAX_MESSAGE_CHARS)));
            symptoms.insert(node, format!("A later run failed{}", cause.unwrap_or_default()));
        }
        let mut unwell = Vec::new();
        for (node, symptom) in symptoms {
            unwell.extend(self.turn(TurnId { execution, step, node }).await?.map(|turn| (turn, symptom)));
        }
        engine.handle_unwell_nodes(step, unwell);
        Ok(())
    }
}
