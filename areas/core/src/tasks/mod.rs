//! Background work. Each piece is a [`Task`], and the [`Runner`] owns them all.
//!
//! A task does one round and returns, so a test can run it by hand. The runner adds what a server needs: the loop, a
//! span, backoff, a record of the last success, and the end of the process after a panic.

mod health;
mod round;
mod runner;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use self::health::{TaskHealth, TaskStatus};
pub use self::round::RoundErrors;
pub use self::runner::Runner;
use crate::Result;

#[async_trait::async_trait]
pub trait Task: Send {
    /// The task's name in logs, metrics and `/healthz`, such as `timers` or `provider:ec2`.
    fn name(&self) -> String;

    /// Does one round of work, and says how long to wait before the next.
    ///
    /// An error means that this server could not do its part. A task that finds another system down records that in
    /// its own status and succeeds, since that system's outage does not make this server unhealthy.
    async fn run(&mut self) -> Result<Duration>;

    /// Ends when there may be new work, which cuts the wait short. The runner drops it when the wait is over.
    async fn wake_up(&mut self) {
        std::future::pending().await
    }

    /// The longest wait after a failed round.
    fn max_backoff(&self) -> Duration {
        Duration::from_secs(5)
    }

    /// Runs once after the task has been told to stop.
    async fn finish(&mut self) {}
}
