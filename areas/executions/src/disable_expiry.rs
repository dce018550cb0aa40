//! The task that writes an event shortly before a node's disabled Puppet is enabled again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use thenward_core::tasks::Task;
use thenward_core::{Core, Result};
use thenward_fleet::NodeIndex;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text;
use thenward_model::fleet::node::Disabled;

const INTERVAL: Duration = Duration::from_secs(15);
/// How long before a lock expires its event is written.
const WARNING_PERIOD: Duration = Duration::from_secs(15 * 60);
/// The setting that holds the [`Expiries`] which have had their event.
const ANNOUNCED_SETTING: &str = "disable_expiries_announced";

/// When each node's lock expires, by the node's name.
type Expiries = BTreeMap<String, DateTime<Utc>>;

pub struct DisableExpiry {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
}

/// A lock that expires within the [`WARNING_PERIOD`].
struct Expiring {
    node: String,
    lock: Disabled,
    until: DateTime<Utc>,
}

impl DisableExpiry {
    pub fn new(core: Arc<Core>, index: Arc<NodeIndex>) -> Self {
        Self { core, index }
    }

    async fn expiring(&self) -> Result<Vec<Expiring>> {
        let now = self.core.now();
        let snapshot = self.index.snapshot().await?;
        let expiring = snapshot.active().filter_map(|row| {
            let lock = row.node.disabled.as_ref()?;
            let until = lock.until.filter(|until| now < *until && *until <= now + WARNING_PERIOD)?;
            Some(Expiring { node: row.node.name.clone(), lock: lock.clone(), until })
        });
        Ok(expiring.collect())
    }

    async fn announce(&self, expiring: Vec<Expiring>) -> Result<()> {
        let is_new = |lock: &Expiring, announced: &Expiries| announced.get(&lock.node) != Some(&lock.until);
        let announced = self.core.read().setting(ANNOUNCED_SETTING).await?.unwrap_or_default();
        if !expiring.iter().any(|lock| is_new(lock, &announced)) {
            return Ok(());
        }
        let mut write = self.core.write().await?;
        let now = write.now();
        let announced = write.setting(ANNOUNCED_SETTING).await?.unwrap_or_default();
        let events: Vec<_> =
            expiring.iter().filter(|lock| is_new(lock, &announced)).map(|lock| lock.event(now)).collect();
        write.events_append(None, events).await?;
        let announced: Expiries = expiring.into_iter().map(|lock| (lock.node, lock.until)).collect();
        write.setting_put(ANNOUNCED_SETTING, &announced).await?;
        Ok(write.commit().await?)
    }
}

impl Expiring {
    fn event(&self, now: DateTime<Utc>) -> NewEvent {
        let Self { node, lock, until } = self;
        let left = text::duration((*until - now).to_std().unwrap_or_default());
        let message = format!("{node} will have Puppet enabled again in {left}. It is disabled: {lock}");
        NewEvent::new(EventKind::NodeDisableExpiring, message).on_node(node).with("until", until.to_rfc3339())
    }
}

#[async_trait::async_trait]
impl Task for DisableExpiry {
    fn name(&self) -> String {
        "disable-expiry".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let expiring = self.expiring().await?;
        if !expiring.is_empty() {
            self.announce(expiring).await?;
        }
        Ok(INTERVAL)
    }
}
