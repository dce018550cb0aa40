//! Records the events that warn of an expiry.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use thenward_core::tasks::Task;
use thenward_core::{Core, Result};
use thenward_model::ca::expiry::{Expiry, ExpiryKind};
use thenward_model::core::event::{EventKind, NewEvent};

use super::Expiries;

/// The setting that holds, for each expiry, the alarm level that was last announced.
const ANNOUNCED_SETTING: &str = "expiry_warnings";
const CHECK_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// Records an event for each expiry that has come within 90, 30, 7 or 0 days since the last round.
pub(crate) struct ExpiryWarnings {
    core: Arc<Core>,
    expiries: Arc<Expiries>,
}

impl ExpiryWarnings {
    pub fn new(core: Arc<Core>, expiries: Arc<Expiries>) -> Self {
        Self { core, expiries }
    }
}

#[async_trait::async_trait]
impl Task for ExpiryWarnings {
    fn name(&self) -> String {
        "expiry-warnings".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let alarms = self.expiries.alarms().await?;
        let mut write = self.core.write().await?;
        let announced: BTreeMap<String, Option<u32>> = write.setting(ANNOUNCED_SETTING).await?.unwrap_or_default();
        let mut levels = BTreeMap::new();
        let mut events = Vec::new();
        for expiry in &alarms {
            let key = setting_key(expiry);
            if announced.get(&key) != Some(&expiry.alarm) {
                events.push(warning_event(expiry));
            }
            levels.insert(key, expiry.alarm);
        }
        write.events_append(None, events).await?;
        write.setting_put(ANNOUNCED_SETTING, &levels).await?;
        write.commit().await?;
        Ok(CHECK_INTERVAL)
    }

    fn max_backoff(&self) -> Duration {
        MAX_BACKOFF
    }
}

/// Identifies an expiry among those announced. The date is part of the key, so a renewed certificate starts afresh.
fn setting_key(expiry: &Expiry) -> String {
    let timestamp = expiry.expires_at.unwrap_or_default().timestamp();
    format!("{} {} {} {timestamp}", expiry.ca, expiry.kind, expiry.name)
}

fn warning_event(expiry: &Expiry) -> NewEvent {
    let subject = expiry.subject();
    let date = expiry.expires_at.unwrap_or_default().date_naive();
    let days_left = expiry.alarm.filter(|days| *days > 0);
    let message = match days_left {
        Some(days) => format!("{subject} expires within {days} days, on {date}"),
        None => format!("{subject} expired on {date}"),
    };
    match expiry.kind {
        ExpiryKind::Ca | ExpiryKind::Crl => {
            let kind = if days_left.is_some() { EventKind::CaExpiring } else { EventKind::CaExpired };
            NewEvent::new(kind, message)
        }
        ExpiryKind::Server | ExpiryKind::Image | ExpiryKind::Node => {
            let kind = if days_left.is_some() { EventKind::CertificateExpiring } else { EventKind::CertificateExpired };
            NewEvent::new(kind, message).on_node(&expiry.name)
        }
    }
}
