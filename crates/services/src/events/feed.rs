//! The latest events in memory, read once for all the streams whose callers have the same limit.
//!
//! No task fills a feed. The first stream that wants an event reads it, and the others find it there.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use thenward_core::{Actor, Core, Result, lock};
use thenward_fleet::NodeIndex;
use thenward_model::core::event::{Event, EventFilter};
use thenward_model::core::rights::Rights;
use thenward_store::{EventOrder, Visibility};
use tokio::sync::{Semaphore, watch};

use super::SharedEvent;

/// The most events that are read, or given to a stream, at once.
pub(super) const BATCH_SIZE: u32 = 250;
/// A feed drops its oldest events once their JSON is larger than this.
const MAX_BYTES: usize = 1 << 20;
/// Other processes do not announce their changes on SQLite, so the log's end is trusted only for this long.
const END_LIFETIME: Duration = Duration::from_millis(100);
/// This many streams catch up from the database at once, which leaves threads and connections for pages.
const MAX_CATCHING_UP: usize = 2;

/// The feed of each limit that an open stream has.
pub(super) struct Feeds {
    pub core: Arc<Core>,
    pub index: Arc<NodeIndex>,
    pub catching_up: Arc<Semaphore>,
    open: Mutex<Vec<Weak<Feed>>>,
}

pub(super) struct Feed {
    limit: Option<Rights>,
    announced: watch::Receiver<i64>,
    recent: Mutex<Recent>,
    /// The stream that reads for the others holds this lock.
    reading: tokio::sync::Mutex<()>,
}

/// Every event within the feed's limit whose id is above `after` and at most `up_to`.
#[derive(Default)]
struct Recent {
    events: VecDeque<Arc<SharedEvent>>,
    bytes: usize,
    after: i64,
    up_to: i64,
    access_revision: i64,
    /// When the log was last found to end at `up_to`.
    ended_at: Option<Instant>,
}

/// The next events of one stream.
pub(super) struct Batch {
    pub events: Vec<Arc<SharedEvent>>,
    /// The stream's position after these events.
    pub up_to: i64,
    /// A caller must have been checked at this revision or a later one, to be given the events.
    pub access_revision: i64,
}

impl Feeds {
    pub fn new(core: Arc<Core>, index: Arc<NodeIndex>) -> Arc<Self> {
        let catching_up = Arc::new(Semaphore::new(MAX_CATCHING_UP));
        Arc::new(Self { core, index, catching_up, open: Mutex::default() })
    }

    /// The feed for the actor's limit. It lasts as long as any stream holds it.
    pub fn of(&self, actor: &Actor) -> Arc<Feed> {
        let mut open = lock(&self.open);
        open.retain(|feed| feed.strong_count() > 0);
        let found = open.iter().filter_map(Weak::upgrade).find(|feed| feed.limit.as_ref() == actor.limit());
        found.unwrap_or_else(|| {
            let feed = Arc::new(Feed {
                limit: actor.limit().cloned(),
                announced: self.core.store().watch_events(),
                recent: Mutex::default(),
                reading: tokio::sync::Mutex::default(),
            });
            open.push(Arc::downgrade(&feed));
            feed
        })
    }

    /// Reads the events within the actor's limit whose ids are above `after` and at most `up_to`.
    async fn read(&self, actor: &Actor, after: i64, up_to: i64) -> Result<Vec<Event>> {
        let Ok(count @ 1..) = u32::try_from(up_to - after) else { return Ok(Vec::new()) };
        let mut db = self.core.read();
        let mut events = db.events_after(after, count).await?;
        if let Some(rights) = actor.limit().cloned() {
            // Only the nodes that these events name are sent to the database, however many the limit covers.
            let snapshot = self.index.snapshot_for(actor).await?;
            let named = events.iter().filter_map(|event| snapshot.named(event.what.node.as_deref()?));
            let visibility = Visibility { rights, nodes: named.map(|row| row.node.id).collect() };
            events = db.events(&EventFilter::default(), Some(&visibility), EventOrder::After(after), count).await?;
        }
        events.retain(|event| event.id <= up_to);
        Ok(events)
    }
}

impl Feed {
    /// Gives the next matching events after `after`, or `None` if the feed has already dropped some of them.
    pub async fn next(&self, feeds: &Feeds, actor: &Actor, filter: &EventFilter, after: i64) -> Result<Option<Batch>> {
        if self.must_read(&feeds.core, after) {
            let _reading = self.reading.lock().await;
            if self.must_read(&feeds.core, after) {
                self.read_on(feeds, actor, after).await?;
            }
        }
        Ok(lock(&self.recent).batch(filter, after))
    }

    /// Whether the feed has nothing after `after`, though the log may have.
    fn must_read(&self, core: &Core, after: i64) -> bool {
        let recent = lock(&self.recent);
        let is_at_end = || {
            let is_fresh = recent.ended_at.is_some_and(|at| core.instant() < at + END_LIFETIME);
            is_fresh && *self.announced.borrow() <= recent.up_to
        };
        recent.up_to <= after && !is_at_end()
    }

    /// Adds one batch from the log, for a stream whose position is `after`.
    async fn read_on(&self, feeds: &Feeds, actor: &Actor, after: i64) -> Result<()> {
        let now = feeds.core.instant();
        let end = feeds.core.read().event_log_end().await?;
        feeds.core.store().note_event(end.last_event);
        let wanted = after.min(end.last_event);
        let held = lock(&self.recent).up_to;
        // A feed that is far behind this stream starts again at it. The streams that it leaves behind catch up alone.
        let from = if wanted - held >= BATCH_SIZE.into() { wanted } else { held };
        let up_to = end.last_event.min(from + i64::from(BATCH_SIZE)).max(from);
        let events = feeds.read(actor, from, up_to).await?;
        let events: Vec<_> = events.into_iter().map(SharedEvent::new).collect::<Result<_>>()?;

        let mut recent = lock(&self.recent);
        if from != held {
            *recent = Recent { after: from, ..Recent::default() };
        }
        recent.extend(events);
        recent.up_to = up_to;
        recent.access_revision = end.access_revision;
        recent.ended_at = (up_to >= end.last_event).then_some(now);
        Ok(())
    }
}

impl Recent {
    fn batch(&self, filter: &EventFilter, after: i64) -> Option<Batch> {
        if after < self.after {
            return None;
        }
        let start = self.events.partition_point(|shared| shared.event.id <= after);
        let end = self.events.len().min(start + BATCH_SIZE as usize);
        let up_to = self.events.get(end).map_or(self.up_to, |next| next.event.id - 1).max(after);
        let events = self.events.range(start..end).filter(|shared| shared.matches(filter)).cloned().collect();
        Some(Batch { events, up_to, access_revision: self.access_revision })
    }

    /// Drops the oldest events that are too many, and then adds the new ones, which are kept whatever their size.
    fn extend(&mut self, events: Vec<SharedEvent>) {
        self.bytes += events.iter().map(|shared| shared.json.len()).sum::<usize>();
        while self.bytes > MAX_BYTES
            && !events.is_empty()
            && let Some(oldest) = self.events.pop_front()
        {
            self.bytes -= oldest.json.len();
            self.after = oldest.event.id;
        }
        self.events.extend(events.into_iter().map(Arc::new));
    }
}
