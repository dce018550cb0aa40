//! Thenward's use cases. Pages, REST and the command line are three faces of these.
//!
//! Each method that acts for someone takes an [`Actor`] and authorizes first, since server
//! functions bypass middleware. Each change commits together with its event. This crate knows no HTTP.

mod accounts;
mod actor;
mod agents;
mod certificates;
mod error;
mod events;
mod executions;
mod nodes;
mod overview;
mod throttle;
mod workflows;

use std::sync::Arc;

use thenward_pki::Authority;
use thenward_store::Store;

pub use self::accounts::secret;
pub use self::actor::Actor;
pub use self::agents::{AgentSession, Conductor};
pub use self::error::{Error, Result};

#[derive(Clone)]
pub struct Services {
    store: Store,
    authority: Arc<Authority>,
    index: Arc<nodes::Index>,
    links: Arc<agents::Links>,
    throttles: Arc<throttle::Throttles>,
    /// The most Puppet runs that workflows may have under way at once.
    cap: Option<u32>,
}

impl Services {
    pub fn new(store: Store, authority: Authority) -> Self {
        Self {
            store,
            authority: Arc::new(authority),
            index: Arc::default(),
            links: Arc::default(),
            throttles: Arc::default(),
            cap: None,
        }
    }

    pub fn with_cap(self, cap: Option<u32>) -> Self {
        Self { cap, ..self }
    }

    /// Fails if the database does not answer.
    pub async fn check_health(&self) -> Result<()> {
        Ok(self.store.read().event_last_id().await.map(drop)?)
    }
}

/// The number in a page's cursor, and the page's size.
fn numbered_page(paging: &thenward_model::list::Paging) -> Result<(Option<i64>, u32)> {
    let cursor = paging.cursor.as_deref().filter(|cursor| !cursor.is_empty());
    Ok((cursor.map(str::parse).transpose().map_err(|_| Error::bad_cursor())?, paging.size()))
}
