//! The lane of the pool in which the operator listener answers requests that only read.

use std::sync::Arc;

use thenward_core::pool::{Held, Lane};
use thenward_core::{Core, Result};

/// A handler's way into the pool. It gives access to no data, so it takes no actor.
pub struct PageLane(pub(crate) Arc<Core>);

impl PageLane {
    /// Waits for a thread and runs `work` on it, until it ends, passes its deadline or this future is dropped.
    pub async fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<T> {
        self.0.pool().run(Lane::Page, async { Ok(work.await) }).await
    }

    /// Takes a share of the memory budget, for an answer that its client has yet to read.
    pub fn hold(&self, bytes: usize) -> Result<Held> {
        self.0.pool().hold(bytes)
    }
}
