//! Runs background tasks until the server stops.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use thenward_model::core::server::ServerId;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::Task;
use crate::Core;

/// The wait after one failed round. It doubles with each further failure, up to the task's maximum.
const FIRST_BACKOFF: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Runner {
    core: Arc<Core>,
    stop: CancellationToken,
    tracker: TaskTracker,
    /// The server that must still be on duty for these tasks to write.
    duty: Option<ServerId>,
    /// Why the process must end, once it must.
    fatal_error: watch::Sender<Option<String>>,
}

impl Runner {
    /// Tasks run until `stop` is cancelled, and `tracker` can wait for them to finish.
    pub fn new(core: Arc<Core>, stop: CancellationToken, tracker: TaskTracker) -> Self {
        Self { core, stop, tracker, duty: None, fatal_error: watch::Sender::default() }
    }

    /// Cancelled when this runner's tasks must stop.
    pub fn stop_token(&self) -> &CancellationToken {
        &self.stop
    }

    /// Repeats a task's rounds until the runner stops.
    pub fn spawn(&self, mut task: Box<dyn Task>) {
        let name = task.name();
        let runner = self.clone();
        self.spawn_future(&name.clone(), async move {
            runner.stop.run_until_cancelled(runner.repeat(&name, task.as_mut())).await;
            task.finish().await;
            runner.core.task_health().remove(&name);
        });
    }

    /// Runs the tasks that `make_tasks` gives whenever this server is on duty, and stops them when it no longer is.
    pub fn spawn_on_duty(&self, make_tasks: impl Fn(&Self) -> Vec<Box<dyn Task>> + Send + 'static) {
        let runner = self.clone();
        let take_turns = async move {
            loop {
                let server = runner.core.cluster().wait_for_duty().await;
                let on_duty = Self { stop: runner.stop.child_token(), duty: Some(server), ..runner.clone() };
                make_tasks(&on_duty).into_iter().for_each(|task| on_duty.spawn(task));
                runner.core.cluster().wait_for_end_of_duty(server).await;
                on_duty.stop.cancel();
            }
        };
        self.spawn_future("duty", self.stop.clone().run_until_cancelled_owned(take_turns).map(drop));
    }

    /// Runs work that has no rounds, such as one connection. The work must end once [`Self::stop_token`] is cancelled.
    pub fn spawn_future(&self, name: &str, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.supervise(name, work));
    }

    /// Runs work that the server cannot do without, until it is aborted. If it ends, its answer is a fatal error.
    pub fn spawn_essential(&self, name: &str, work: impl Future<Output = String> + Send + 'static) -> AbortHandle {
        let fatal_error = self.fatal_error.clone();
        let reporting = work.map(move |why| drop(fatal_error.send_replace(Some(why))));
        tokio::spawn(self.supervise(name, reporting)).abort_handle()
    }

    /// Waits until the process must end, and says why. A server that went on would be on duty without doing its work.
    pub async fn fatal_error(&self) -> String {
        let mut changes = self.fatal_error.subscribe();
        let why = changes.wait_for(Option::is_some).await.expect("the runner holds the sender");
        why.clone().unwrap_or_default()
    }

    /// Gives `work` its span and its duty, and turns a panic into a fatal error.
    fn supervise<F: Future<Output = ()>>(&self, name: &str, work: F) -> impl Future<Output = ()> + use<F> {
        let span = tracing::info_span!(parent: None, "task", name);
        let panic_message = format!("The background task “{name}” panicked");
        let fatal_error = self.fatal_error.clone();
        let duty = self.duty;
        let supervised = async move {
            let work = AssertUnwindSafe(work).catch_unwind();
            let outcome = match duty {
                Some(server) => thenward_store::while_on_duty(server, work).await,
                None => work.await,
            };
            if outcome.is_err() {
                fatal_error.send_replace(Some(panic_message));
            }
        };
        supervised.instrument(span)
    }

    async fn repeat(&self, name: &str, task: &mut dyn Task) {
        let health = self.core.task_health();
        loop {
            match task.run().await {
                Ok(wait) => {
                    health.record_success(name, self.core.now());
                    if wait.is_zero() {
                        tokio::task::yield_now().await;
                    } else {
                        tokio::time::timeout(wait, task.wake_up()).await.ok();
                    }
                }
                Err(error) => {
                    error.log_always();
                    let failures = health.record_failure(name, self.core.now());
                    let backoff = FIRST_BACKOFF * 2_u32.pow((failures - 1).min(16));
                    tokio::time::sleep(backoff.min(task.max_backoff())).await;
                }
            }
        }
    }
}
