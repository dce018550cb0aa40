//! Reading the event log.

use std::time::Duration;

use thenward_model::access::Permission;
use thenward_model::event::Event;
use thenward_model::list::{List, MAX_LIMIT, Paging};

use crate::{Actor, Result, Services, numbered_page};

impl Services {
    /// Oldest first.
    pub async fn events(&self, actor: &Actor, after: Option<i64>, paging: &Paging) -> Result<List<Event>> {
        actor.require(Permission::Read)?;
        let (after, (cursor, size)) = (after.unwrap_or(0).max(0), numbered_page(paging)?);
        let items = self.store.read().events_after(cursor.unwrap_or(after), size + 1).await?;
        // Ids have no gaps.
        let total = (self.last_event_id(actor).await? - after).try_into().unwrap_or(0);
        Ok(List::page(items, size, total, |event| event.id.to_string()))
    }

    pub async fn last_event_id(&self, actor: &Actor) -> Result<i64> {
        actor.require(Permission::Read)?;
        Ok(self.store.read().event_last_id().await?)
    }

    /// Waits until there are events after `after`.
    pub async fn next_events(&self, actor: &Actor, after: i64) -> Result<Vec<Event>> {
        actor.require(Permission::Read)?;
        let mut changes = self.store.watch_events();
        loop {
            let events = self.store.read().events_after(after, MAX_LIMIT).await?;
            if !events.is_empty() {
                return Ok(events);
            }
            tokio::time::timeout(Duration::from_secs(2), changes.changed()).await.ok();
        }
    }
}
