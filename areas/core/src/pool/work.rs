//! One piece of work while it has a thread: its deadline and its cancellation.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use futures_util::future::BoxFuture;
use thenward_store::Interrupt;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::lane::Threads;
use crate::{Error, Result};

thread_local! {
    static CURRENT: RefCell<Option<Arc<Work>>> = const { RefCell::new(None) };
}

pub(super) struct Work {
    pub threads: Arc<Threads>,
    /// How much of the memory budget this work holds.
    pub held: AtomicUsize,
    cancelled: CancellationToken,
    deadline: Instant,
}

/// Fails if the work on this thread is past its deadline, or its caller has gone. Outside the pool it does nothing.
///
/// Work is also stopped wherever it waits, so only a long loop needs this.
pub fn checkpoint() -> Result<()> {
    CURRENT.with_borrow(|work| work.as_ref().map_or(Ok(()), |work| work.check()))
}

/// Runs a future that takes a lock which urgent work needs, such as the index's.
///
/// A thread of low priority may wait long for a core while it holds the lock, so it passes the future to another.
pub async fn at_normal_priority<T: Send + 'static>(
    future: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let Some(work) = Work::current().filter(|work| work.threads.lane.has_low_priority()) else { return future.await };
    let run = move || Handle::current().block_on(work.cancelled.run_until_cancelled(future));
    // An async worker starts the blocking thread, which would otherwise inherit this thread's priority.
    let outcome = tokio::spawn(async { tokio::task::spawn_blocking(run).await }).await;
    outcome.flatten().map_err(Error::internal)?.unwrap_or_else(|| Err(cancelled()))
}

pub(crate) fn is_in_pool() -> bool {
    CURRENT.with_borrow(Option::is_some)
}

pub(super) fn cancelled() -> Error {
    Error::Busy("The request was cancelled".into())
}

impl Work {
    pub fn new(threads: Arc<Threads>) -> Arc<Self> {
        let deadline = Instant::now() + threads.limits.deadline;
        Arc::new(Self { threads, held: AtomicUsize::default(), cancelled: CancellationToken::new(), deadline })
    }

    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub fn cancel_on_drop(&self) -> DropGuard {
        self.cancelled.clone().drop_guard()
    }

    /// Runs the future on this thread, until it ends, is cancelled or is late.
    pub fn run<T>(self: Arc<Self>, runtime: &Handle, future: BoxFuture<'static, Result<T>>) -> Result<T> {
        let limited = async {
            let outcome = tokio::time::timeout_at(self.deadline.into(), self.cancelled.run_until_cancelled(future));
            outcome.await.ok().flatten().unwrap_or_else(|| Err(cancelled()))
        };
        let readers = self.threads.lane.readers();
        let interrupt = Interrupt { cancelled: self.cancelled.clone(), deadline: self.deadline, readers };
        CURRENT.set(Some(self.clone()));
        let outcome = interrupt.scope(|| catch_unwind(AssertUnwindSafe(|| runtime.block_on(limited))));
        CURRENT.set(None);
        if self.is_late() {
            self.threads.count_stop();
        }
        // An interrupted statement fails with the database's error, which does not say why it was interrupted.
        let outcome = outcome.map_err(|_| super::panicked())?.map_err(|error| self.check().err().unwrap_or(error));
        self.cancelled.cancel();
        outcome
    }

    pub fn check(&self) -> Result<()> {
        if self.is_late() {
            let deadline = humantime::format_duration(self.threads.limits.deadline);
            return Err(Error::Busy(format!(
                "The request passed its deadline of {deadline}. Ask for less data at once"
            )));
        }
        if self.cancelled.is_cancelled() { Err(cancelled()) } else { Ok(()) }
    }

    fn is_late(&self) -> bool {
        Instant::now() >= self.deadline
    }
}
