//! One stream's position in the event log, and its caller's right to go on reading.

use std::sync::Arc;
use std::time::{Duration, Instant};

use thenward_core::events::check_patterns;
use thenward_core::pool::Lane;
use thenward_core::{Actor, Error, Result};
use thenward_model::core::event::EventFilter;
use thenward_model::core::rights::Permission;
use thenward_store::EventOrder;

use super::SharedEvent;
use super::feed::{BATCH_SIZE, Batch, Feed, Feeds};

/// A token or a session expires with no change to the database, so a caller is also checked this often.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Gives each matching event after a position once, and in order.
pub struct Follower {
    feeds: Arc<Feeds>,
    feed: Arc<Feed>,
    actor: Actor,
    filter: EventFilter,
    after: i64,
    /// The log's end when the stream opened. Events up to here come from the database, since a secret may have been
    /// removed from them after a feed read them.
    opened_at: i64,
    /// The revision of access and the time at which the caller was last checked.
    checked: Option<(i64, Instant)>,
}

impl Follower {
    pub(super) async fn open(feeds: Arc<Feeds>, actor: &Actor, filter: EventFilter, after: i64) -> Result<Self> {
        actor.require(Permission::ReadWithinLimit)?;
        check_patterns(filter.patterns())?;
        let opened_at = feeds.core.read().event_last_id().await?;
        feeds.core.store().note_event(opened_at);
        let feed = feeds.of(actor);
        Ok(Self { feeds, feed, actor: actor.clone(), filter, after: after.max(0), opened_at, checked: None })
    }

    /// Gives the next events without waiting. There may be none, even before the log's end.
    ///
    /// `identify` finds the caller as they are now. It is called only when their rights may have changed, and this
    /// fails once they may no longer read.
    pub async fn take<F: Future<Output = Actor>>(&mut self, identify: impl Fn() -> F) -> Result<Vec<Arc<SharedEvent>>> {
        loop {
            let batch = self.read().await?;
            let now = self.feeds.core.instant();
            let is_checked = |(revision, at)| revision >= batch.access_revision && now < at + CHECK_INTERVAL;
            if !self.checked.is_some_and(is_checked) {
                let actor = identify().await;
                actor.require(Permission::ReadWithinLimit)?;
                let has_new_limit = actor.limit() != self.actor.limit();
                self.actor = actor;
                self.checked = Some((batch.access_revision, now));
                if has_new_limit {
                    self.feed = self.feeds.of(&self.actor);
                    continue;
                }
            }
            self.after = batch.up_to;
            return Ok(batch.events);
        }
    }

    /// Waits until there may be more to take, or for a few seconds at most.
    pub async fn wait(&self) {
        self.feeds.core.wait_for_event(self.after).await;
    }

    async fn read(&self) -> Result<Batch> {
        if self.after >= self.opened_at
            && let Some(batch) = self.feed.next(&self.feeds, &self.actor, &self.filter, self.after).await?
        {
            return Ok(batch);
        }
        // The future is boxed, so that a stream which keeps up does not carry its size.
        Box::pin(self.catch_up()).await
    }

    /// Reads a batch from the database, for a stream that is behind its feed.
    async fn catch_up(&self) -> Result<Batch> {
        let place = self.feeds.catching_up.clone().acquire_owned().await.map_err(Error::internal)?;
        let (feeds, actor, filter, after) = (self.feeds.clone(), self.actor.clone(), self.filter.clone(), self.after);
        let read = async move {
            // The work owns the place, so that a hang-up frees it only once the read has stopped.
            let _place = place;
            read_batch(&feeds, &actor, &filter, after).await
        };
        self.feeds.core.pool().run(Lane::Page, read).await
    }
}

async fn read_batch(feeds: &Feeds, actor: &Actor, filter: &EventFilter, after: i64) -> Result<Batch> {
    let mut db = feeds.core.read();
    let end = db.event_log_end().await?;
    let visibility = feeds.index.visibility(actor).await?;
    let found = db.events(filter, visibility.as_ref(), EventOrder::After(after), BATCH_SIZE).await?;
    let last_of_full_batch = found.get(BATCH_SIZE as usize - 1).map(|event| event.id);
    let up_to = last_of_full_batch.unwrap_or(i64::MAX).min(end.last_event).max(after);
    let events = found.into_iter().take_while(|event| event.id <= up_to);
    let events = events.map(|event| SharedEvent::new(event).map(Arc::new)).collect::<Result<_>>()?;
    Ok(Batch { events, up_to, access_revision: end.access_revision })
}
