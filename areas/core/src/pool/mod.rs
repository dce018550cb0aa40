//! The threads on which long reads run, so that no request can starve commands, jobs or the health check.
//!
//! Work runs in a [`Lane`]. It has a deadline, stops when its caller goes away, and may block its thread. What it keeps
//! in memory counts against one budget.

mod budget;
mod lane;
mod stream;
#[cfg(test)]
mod tests;
mod work;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use strum::IntoEnumIterator;
use tokio::sync::oneshot;
use tokio_util::sync::DropGuard;

use self::budget::Budget;
pub use self::budget::Held;
pub use self::lane::{Lane, LaneStatus};
use self::lane::{Limits, Threads};
pub use self::stream::{Chunks, Sink};
use self::work::Work;
pub(crate) use self::work::is_in_pool;
pub use self::work::{at_normal_priority, checkpoint};
use crate::{Error, Result};

/// The most memory that all work in the pool may hold together.
pub const BUDGET_BYTES: usize = 256 << 20;

/// The lanes and their memory budget. Threads are started when they are first needed.
pub struct Pool {
    /// The threads of each lane, in the order of [`Lane`].
    lanes: Vec<Arc<Threads>>,
    budget: Arc<Budget>,
}

/// Work that has a thread. Dropping this cancels it.
struct Running<T> {
    outcome: oneshot::Receiver<Result<T>>,
    _cancel_on_drop: DropGuard,
}

impl Default for Pool {
    fn default() -> Self {
        Self::new(Lane::limits, BUDGET_BYTES)
    }
}

impl Pool {
    fn new(limits: impl Fn(Lane) -> Limits, budget_bytes: usize) -> Self {
        let lanes = Lane::iter().map(|lane| Threads::new(lane, limits(lane))).collect();
        Self { lanes, budget: Budget::new(budget_bytes) }
    }

    /// Runs `work` on a thread of the lane. Work that is already in the pool goes on where it is, in its own lane.
    pub async fn run<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let work: BoxFuture<'static, _> = Box::pin(work);
        if is_in_pool() {
            return work.await;
        }
        let running = self.start(lane, work).await?;
        running.outcome.await.unwrap_or_else(|_| Err(panicked()))
    }

    /// Runs work that writes its answer to a [`Sink`], and returns the sink when the answer is whole.
    ///
    /// This waits for the first chunk, so a failure before that is returned here. A later one ends the stream.
    pub async fn stream<F>(&self, lane: Lane, work: impl FnOnce(Sink) -> F) -> Result<Chunks>
    where
        F: Future<Output = Result<Sink>> + Send + 'static,
    {
        let (sink, receiver) = stream::channel();
        let work = work(sink);
        let running = self.start(lane, Box::pin(async { Ok(work.await?.into_unsent()) })).await?;
        Chunks::begin(receiver, running).await
    }

    /// Takes a share of the memory budget, until the result is dropped.
    pub fn hold(&self, bytes: usize) -> Result<Held> {
        let mut held = Held::nothing(self.budget.clone(), Work::current());
        held.resize(bytes)?;
        Ok(held)
    }

    /// How much of the memory budget is held now.
    pub fn held_bytes(&self) -> usize {
        self.budget.held()
    }

    pub fn status(&self) -> Vec<LaneStatus> {
        self.lanes.iter().map(|threads| threads.status()).collect()
    }

    async fn start<T: Send + 'static>(&self, lane: Lane, future: BoxFuture<'static, Result<T>>) -> Result<Running<T>> {
        let threads = &self.lanes[lane as usize];
        let place = threads.admit().await?;
        let work = Work::new(threads.clone());
        let cancel_on_drop = work.cancel_on_drop();
        let runtime = tokio::runtime::Handle::current();
        let (sender, outcome) = oneshot::channel();
        let job = move || -> lane::Reply {
            let outcome = work.run(&runtime, future);
            Box::new(move || drop(sender.send(outcome)))
        };
        threads.execute(place, Box::new(job))?;
        Ok(Running { outcome, _cancel_on_drop: cancel_on_drop })
    }
}

fn panicked() -> Error {
    Error::internal("A read in the pool panicked")
}
