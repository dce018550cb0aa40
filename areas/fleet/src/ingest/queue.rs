//! Stores inputs in batches, so that many requests share one trip to the disk.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use thenward_core::{Core, Error, Result, lock};
use tokio::sync::oneshot;

use crate::NodeWriter;
use crate::update::{Change, Input};

/// Batches are small, because a job's result may have to wait for one.
const MAX_BATCH_SIZE: usize = 64;

/// What has become of the facts, catalogs and reports that this server has received since it started.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct IngestMetrics {
    pub stored: u64,
    pub refused: u64,
    pub failed: u64,
    /// The total time that inputs have waited to be stored.
    pub seconds: f64,
    /// How many inputs are waiting now.
    pub waiting: u64,
}

/// The inputs that wait to be stored. While there are any, one spawned task drains them.
pub(super) struct WriteQueue {
    core: Arc<Core>,
    node_writer: Arc<NodeWriter>,
    state: Mutex<QueueState>,
    counts: Mutex<IngestMetrics>,
}

#[derive(Default)]
struct QueueState {
    waiting: VecDeque<(Input, Reply)>,
    is_draining: bool,
}

/// Tells the request that queued an input whether the input was stored.
type Reply = oneshot::Sender<Result<()>>;

/// Empties the queue if the draining task panics. The waiting requests then fail, and the next starts a new task.
struct ResetOnPanic<'a>(&'a Mutex<QueueState>);

impl WriteQueue {
    pub fn new(core: Arc<Core>, node_writer: Arc<NodeWriter>) -> Arc<Self> {
        Arc::new(Self { core, node_writer, state: Mutex::default(), counts: Mutex::default() })
    }

    /// Queues inputs to be stored in order, and waits until they are or until one has failed.
    pub async fn store(self: &Arc<Self>, inputs: Vec<Input>) -> Result<()> {
        let queued_at = self.core.instant();
        let mut outcomes = Vec::with_capacity(inputs.len());
        let was_draining = {
            let mut state = lock(&self.state);
            for input in inputs {
                let (reply, outcome) = oneshot::channel();
                outcomes.push((outcome, matches!(input.change, Change::Refusal(_))));
                state.waiting.push_back((input, reply));
            }
            std::mem::replace(&mut state.is_draining, true)
        };
        if !was_draining {
            // The drain stores other requests' inputs too, so it is a task of its own. A client that hangs up cannot
            // stop it halfway, and its writes do not depend on this server being on duty, even if the caller's do.
            tokio::spawn(self.clone().drain());
        }
        for (outcome, is_refusal) in outcomes {
            let outcome = outcome.await.map_err(Error::internal)?;
            self.count(is_refusal, &outcome, self.core.instant() - queued_at);
            outcome?;
        }
        Ok(())
    }

    pub fn count_refusal(&self) {
        lock(&self.counts).refused += 1;
    }

    pub fn metrics(&self) -> IngestMetrics {
        let waiting = lock(&self.state).waiting.len() as u64;
        IngestMetrics { waiting, ..*lock(&self.counts) }
    }

    fn count(&self, is_refusal: bool, outcome: &Result<()>, waited: Duration) {
        let mut counts = lock(&self.counts);
        counts.seconds += waited.as_secs_f64();
        if is_refusal {
            counts.refused += 1;
        } else if outcome.is_ok() {
            counts.stored += 1;
        } else {
            counts.failed += 1;
        }
    }

    async fn drain(self: Arc<Self>) {
        let _reset_on_panic = ResetOnPanic(&self.state);
        while let Some(batch) = self.next_batch() {
            let (inputs, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let is_batch_stored = self.store_in_one_transaction(&inputs).await.is_ok();
            for (input, reply) in inputs.into_iter().zip(replies) {
                // One bad input must not fail the others, so each input of a failed batch is tried alone.
                let outcome = if is_batch_stored { Ok(()) } else { self.store_in_one_transaction(&[input]).await };
                // The request may have gone away meanwhile.
                reply.send(outcome).ok();
            }
        }
    }

    /// Takes the next batch. If nothing is waiting, this marks the drain as ended.
    fn next_batch(&self) -> Option<Vec<(Input, Reply)>> {
        let mut state = lock(&self.state);
        if state.waiting.is_empty() {
            state.is_draining = false;
            return None;
        }
        let size = state.waiting.len().min(MAX_BATCH_SIZE);
        Some(state.waiting.drain(..size).collect())
    }

    async fn store_in_one_transaction(&self, inputs: &[Input]) -> Result<()> {
        let mut write = self.core.write().await?;
        let mut events = Vec::new();
        for inputs_of_node in inputs.chunk_by(|one, next| one.node == next.node && one.route == next.route) {
            if let [Input { node, change: Change::Collection { digest, .. }, .. }] = inputs_of_node
                && write.collection_reopen(node, digest).await?
            {
                continue;
            }
            let mut update = self.node_writer.open(&mut write, &inputs_of_node[0].node).await?;
            for input in inputs_of_node {
                update.apply(input).await?;
            }
            events.extend(update.save().await?);
        }
        write.events_append(None, events).await?;
        Ok(write.commit().await?)
    }
}

impl Drop for ResetOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            *lock(self.0) = QueueState::default();
        }
    }
}
