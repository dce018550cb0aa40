//! Lets many requests share one trip to the disk.

use std::collections::VecDeque;
use std::sync::Mutex;

use tokio::sync::{OnceCell, oneshot};

use super::Entry;
use super::prepare::{Change, Input};
use crate::{Error, Result, Services, lock};

/// Small, since a job's result waits for at most one batch.
const BATCH: usize = 64;

#[derive(Default)]
pub struct Intake {
    queue: Mutex<Queue>,
    pub(super) resource_key: OnceCell<String>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(Input, oneshot::Sender<Result<()>>)>,
    is_draining: bool,
}

/// Lets the next request start a drain, even if this one panics.
struct Draining<'a>(&'a Mutex<Queue>);

impl Intake {
    pub fn waiting(&self) -> usize {
        lock(&self.queue).waiting.len()
    }
}

impl Services {
    /// They are stored in order.
    pub(super) async fn enqueue(&self, inputs: Vec<Input>) -> Result<()> {
        let (senders, answers): (Vec<_>, Vec<_>) = inputs.iter().map(|_| oneshot::channel()).unzip();
        let refusals: Vec<_> = inputs.iter().map(|input| matches!(input.change, Change::Refusal(_))).collect();
        let queued_at = std::time::Instant::now();
        let was_draining = {
            let mut queue = lock(&self.intake.queue);
            queue.waiting.extend(inputs.into_iter().zip(senders));
            std::mem::replace(&mut queue.is_draining, true)
        };
        if !was_draining {
            // Its own task, so that a client that hangs up cannot stop it halfway. It stores others' inputs too.
            tokio::spawn(Self { store: self.store.whoever_is_on_duty(), ..self.clone() }.drain());
        }
        for (answer, is_refusal) in answers.into_iter().zip(refusals) {
            let stored = answer.await.map_err(Error::internal)?;
            self.counters.count_input(is_refusal, stored.is_ok(), queued_at.elapsed());
            stored?;
        }
        Ok(())
    }

    async fn drain(self) {
        let _draining = Draining(&self.intake.queue);
        while let Some(batch) = self.next_batch() {
            let (inputs, senders): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            match self.store_inputs(&inputs).await {
                Ok(()) => senders.into_iter().for_each(|sender| drop(sender.send(Ok(())))),
                // One bad input must not fail the others.
                Err(_) => {
                    for (input, sender) in inputs.into_iter().zip(senders) {
                        sender.send(self.store_inputs(&[input]).await).ok();
                    }
                }
            }
        }
    }

    fn next_batch(&self) -> Option<Vec<(Input, oneshot::Sender<Result<()>>)>> {
        let mut queue = lock(&self.intake.queue);
        let size = queue.waiting.len().min(BATCH);
        queue.is_draining = size > 0;
        (size > 0).then(|| queue.waiting.drain(..size).collect())
    }

    async fn store_inputs(&self, inputs: &[Input]) -> Result<()> {
        let mut write = self.store.write().await?;
        let mut events = Vec::new();
        for inputs in inputs.chunk_by(|one, next| (&one.node, one.route) == (&next.node, next.route)) {
            let mut entry = Entry::open(self, &mut write, &inputs[0].node).await?;
            for input in inputs {
                entry.apply(input).await?;
            }
            events.extend(entry.save().await?);
        }
        write.events_append(None, events).await?;
        Ok(write.commit().await?)
    }
}

impl Drop for Draining<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            *lock(self.0) = Queue::default();
        }
    }
}
