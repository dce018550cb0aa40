//! Removes secret values from the `fact.changed` events that were stored before their names counted as secret.

use std::sync::Arc;
use std::time::Duration;

use thenward_core::tasks::Task;
use thenward_core::{Core, Result, version_of};
use thenward_model::core::event::{EventFilter, EventKind};
use thenward_store::EventOrder;

/// The setting that has the version of the rule which all stored events obey.
const APPLIED_RULE_SETTING: &str = "secret_names_applied";
const BATCH_SIZE: u32 = 500;
const IDLE_INTERVAL: Duration = Duration::from_secs(3600);

/// Goes through the stored events once for each change to the rule.
pub(crate) struct SecretEventsTask {
    core: Arc<Core>,
    /// The id of the last event that has been examined.
    after: i64,
}

impl SecretEventsTask {
    pub fn new(core: Arc<Core>) -> Self {
        Self { core, after: 0 }
    }
}

#[async_trait::async_trait]
impl Task for SecretEventsTask {
    fn name(&self) -> String {
        "secret-events".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let names = self.core.secret_names();
        let rule = version_of(names);
        if self.core.read().setting::<String>(APPLIED_RULE_SETTING).await?.as_ref() == Some(&rule) {
            return Ok(IDLE_INTERVAL);
        }
        let filter = EventFilter { kinds: Some(EventKind::FactChanged.to_string()), ..EventFilter::default() };
        let mut events = self.core.read().events(&filter, None, EventOrder::After(self.after), BATCH_SIZE).await?;
        let last = events.last().map(|event| event.id);
        events.retain_mut(|event| names.hide_in_event(&mut event.what));

        let mut write = self.core.write().await?;
        write.events_rewrite(&events).await?;
        if last.is_none() {
            write.setting_put(APPLIED_RULE_SETTING, &rule).await?;
        }
        write.commit().await?;
        self.after = last.unwrap_or(0);
        Ok(Duration::ZERO)
    }
}
