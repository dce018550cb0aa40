//! Waiting for events, and checking the patterns that name them.

use std::time::Duration;

use thenward_model::core::event;
use thenward_model::core::text::shorten;

use crate::{Core, Error, Result};

/// On SQLite the command line writes events without telling the server, so a waiter looks again after this.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

impl Core {
    /// Waits until the log may have an event after `after`.
    pub async fn wait_for_event(&self, after: i64) {
        let mut changes = self.store().watch_events();
        tokio::time::timeout(POLL_INTERVAL, changes.wait_for(|last| *last > after)).await.ok();
    }
}

/// Refuses a pattern that no event can match.
pub fn check_patterns<'a>(mut patterns: impl Iterator<Item = &'a str>) -> Result<()> {
    let known = event::patterns();
    match patterns.find(|pattern| *pattern != "*" && known.iter().all(|known| known != pattern)) {
        Some(unknown) => Err(Error::Invalid(format!(
            "“{}” is not an event type. Write a type such as node.joined, or a pattern such as run.*",
            shorten(unknown, 60)
        ))),
        None => Ok(()),
    }
}
