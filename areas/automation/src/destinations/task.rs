//! The background task that sends queued deliveries. Requests stay in flight from one round to the next.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use thenward_core::tasks::{RoundErrors, Task};
use thenward_core::{Core, Error, Result};
use thenward_executions::Executor;
use thenward_store::DeliveryRow;
use tokio::task::{JoinError, JoinSet};

use super::Outbox;
use super::attempts::{self, Attempt, Outcome};

/// Deliveries that other processes have queued are noticed this often.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// A delivery whose transaction has failed is left alone for this long, so that it does not hold up the others.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const MAX_IN_FLIGHT: usize = 32;

pub(crate) struct DeliveryTask {
    core: Arc<Core>,
    executor: Arc<Executor>,
    outbox: Arc<Outbox>,
    requests: JoinSet<Sent>,
    /// The attempts that have ended, until their outcomes are stored.
    unrecorded: Vec<Sent>,
    /// The ids of the deliveries in `requests` and `unrecorded`.
    in_flight: HashSet<i64>,
    /// When each delivery whose last transaction failed may be tried again.
    retry_at: HashMap<i64, Instant>,
}

/// An attempt that has ended.
struct Sent {
    row: DeliveryRow,
    outcome: Outcome,
}

impl DeliveryTask {
    pub fn new(core: Arc<Core>, executor: Arc<Executor>, outbox: Arc<Outbox>) -> Self {
        Self {
            core,
            executor,
            outbox,
            requests: JoinSet::new(),
            unrecorded: Vec::new(),
            in_flight: HashSet::new(),
            retry_at: HashMap::new(),
        }
    }

    fn collect(&mut self, joined: Result<Sent, JoinError>) {
        // No request is aborted while this task lives, so the error is a panic.
        let sent = joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        self.unrecorded.push(sent);
    }

    async fn record_outcomes(&mut self, errors: &mut RoundErrors) {
        for sent in std::mem::take(&mut self.unrecorded) {
            let id = sent.row.delivery.id;
            if self.retry_at.contains_key(&id) {
                self.unrecorded.push(sent);
                continue;
            }
            let recorded = attempts::finish(&self.executor, &sent.row, &sent.outcome).await;
            // The outcome is kept, or the request would be sent again only because the database was away for a moment.
            if let Err(Error::Store(_)) = recorded {
                self.unrecorded.push(sent);
            } else {
                self.in_flight.remove(&id);
            }
            if errors.record(recorded).is_none() {
                self.postpone(id);
            }
        }
    }

    /// Sends the deliveries that are due, and says how long it is until the next one is.
    async fn send_due(&mut self, errors: &mut RoundErrors) -> Result<Duration> {
        let mut wait = POLL_INTERVAL;
        for delivery in self.core.read().deliveries_first_in_lanes().await? {
            let id = delivery.id;
            if self.in_flight.contains(&id) || self.retry_at.contains_key(&id) {
                continue;
            }
            if attempts::is_held(&mut self.core.read(), &delivery).await? {
                continue;
            }
            let due_in = attempts::time_until_due(&delivery, self.core.now()).unwrap_or_default();
            if !due_in.is_zero() {
                wait = wait.min(due_in);
            } else if self.in_flight.len() < MAX_IN_FLIGHT {
                if errors.record(self.send(id).await).is_none() {
                    self.postpone(id);
                } else if !self.in_flight.contains(&id) {
                    // The delivery has ended unsent, so the one behind it may be due.
                    wait = Duration::ZERO;
                }
            }
        }
        Ok(wait)
    }

    async fn send(&mut self, id: i64) -> Result<()> {
        let outbox = self.outbox.clone();
        if let Some(Attempt { row, request }) = attempts::begin(&self.core, &self.executor, id).await? {
            self.in_flight.insert(id);
            self.requests.spawn(async move { Sent { row, outcome: request.send(&outbox).await } });
        }
        Ok(())
    }

    fn postpone(&mut self, id: i64) {
        self.retry_at.insert(id, self.core.instant() + RETRY_INTERVAL);
    }
}

#[async_trait::async_trait]
impl Task for DeliveryTask {
    fn name(&self) -> String {
        "deliveries".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        while let Some(joined) = self.requests.try_join_next() {
            self.collect(joined);
        }
        let now = self.core.instant();
        self.retry_at.retain(|_, at| *at > now);

        let mut errors = RoundErrors::default();
        self.record_outcomes(&mut errors).await;
        let sent = self.send_due(&mut errors).await;
        let wait = errors.record(sent);
        errors.into_result()?;
        Ok(wait.unwrap_or(POLL_INTERVAL))
    }

    /// An outcome is kept in the same poll that takes it from the set, so dropping this future loses none.
    async fn wake_up(&mut self) {
        tokio::select! {
            Some(joined) = self.requests.join_next() => self.collect(joined),
            () = self.outbox.notified() => {}
            () = self.executor.wait_for_http_step() => {}
        }
    }

    fn max_backoff(&self) -> Duration {
        POLL_INTERVAL
    }
}
