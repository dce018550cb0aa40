//! Queues what agents say, and stores it in batches.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use thenward_core::Result;
use thenward_core::tasks::Task;
use tokio::sync::{Mutex, mpsc};

use super::messages::{Message, MessageHandler};
use super::registry::Signal;
use super::{AgentContext, Connection};
use crate::executor::IDLE_WAIT;

const BATCH_SIZE: usize = 256;
/// Sessions wait when this many messages are queued, which leaves the rest in their sockets.
const CAPACITY: usize = 4 * BATCH_SIZE;
/// Each failed try at a message may park one damaged execution, after which the next try can succeed.
const TRIES_PER_MESSAGE: usize = 3;

pub(crate) struct Inbox {
    sender: mpsc::Sender<Envelope>,
    receiver: Mutex<mpsc::Receiver<Envelope>>,
}

/// A message, with the connection that it came from.
struct Envelope {
    connection: Arc<Connection>,
    message: Message,
}

impl Default for Inbox {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        Self { sender, receiver: Mutex::new(receiver) }
    }
}

impl Inbox {
    pub(super) async fn submit(&self, connection: &Arc<Connection>, message: Message) {
        // Sending fails only while the server stops. The agent then repeats its message to the next server.
        self.sender.send(Envelope { connection: connection.clone(), message }).await.ok();
    }
}

/// The task that empties the inbox.
pub(crate) struct MessageWriter {
    context: Arc<AgentContext>,
    /// The messages that have been taken from the inbox, and are not yet stored.
    batch: Vec<Envelope>,
}

impl MessageWriter {
    pub fn new(context: Arc<AgentContext>) -> Self {
        Self { context, batch: Vec::new() }
    }

    async fn fill_batch(&mut self) {
        let mut receiver = self.context.inbox.receiver.lock().await;
        while self.batch.len() < BATCH_SIZE
            && let Ok(envelope) = receiver.try_recv()
        {
            self.batch.push(envelope);
        }
    }

    async fn store_batch(&mut self) -> Result<()> {
        let outcome = match self.store(&self.batch).await {
            Err(error) if !error.is_transient() => self.store_one_by_one().await,
            outcome => outcome,
        };
        if outcome.is_ok() {
            self.batch.clear();
            return outcome;
        }
        // An agent repeats everything when it reconnects. Only a disconnection is never repeated, so it is kept.
        self.batch.iter().for_each(Envelope::hang_up);
        self.batch.retain(|envelope| matches!(envelope.message, Message::Disconnected));
        outcome
    }

    /// Finds the messages that cannot be stored, and hangs up on their agents alone. It fails only in an outage.
    async fn store_one_by_one(&self) -> Result<()> {
        let mut failed_nodes = HashSet::new();
        for envelope in &self.batch {
            // A result must not be stored without the output that came before it.
            let node = &envelope.connection.node;
            if failed_nodes.contains(node) && !matches!(envelope.message, Message::Disconnected) {
                envelope.hang_up();
                continue;
            }
            match self.store_alone(envelope).await {
                Ok(()) => {}
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => {
                    tracing::error!(node, "An agent's message cannot be stored: {}", error.cause());
                    envelope.hang_up();
                    failed_nodes.insert(node);
                }
            }
        }
        Ok(())
    }

    async fn store_alone(&self, envelope: &Envelope) -> Result<()> {
        let mut tries = 1;
        loop {
            match self.store(std::slice::from_ref(envelope)).await {
                Err(error) if error.is_permanent_fault() && tries < TRIES_PER_MESSAGE => tries += 1,
                outcome => return outcome,
            }
        }
    }

    /// Stores messages in one transaction, and then confirms each result to its agent.
    async fn store(&self, envelopes: &[Envelope]) -> Result<()> {
        let AgentContext { core, node_writer, registry, executor, .. } = &*self.context;
        let handler = MessageHandler { cluster: core.cluster(), node_writer, registry };
        let mut driver = executor.begin().await?;
        for Envelope { connection, message } in envelopes {
            handler.apply(&mut driver, connection, message).await?;
        }
        driver.commit_and_queue().await?;
        for Envelope { connection, message } in envelopes {
            if let Message::Finished { job, .. } = message {
                connection.signal(Signal::Recorded(*job));
            }
        }
        Ok(())
    }
}

impl Envelope {
    fn hang_up(&self) {
        self.connection.close("The server could not store a message");
    }
}

#[async_trait::async_trait]
impl Task for MessageWriter {
    fn name(&self) -> String {
        "agent-messages".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        self.fill_batch().await;
        if !self.batch.is_empty() {
            self.store_batch().await?;
        }
        Ok(IDLE_WAIT)
    }

    async fn wake_up(&mut self) {
        self.context.inbox.receiver.lock().await.recv_many(&mut self.batch, BATCH_SIZE).await;
    }

    fn max_backoff(&self) -> Duration {
        Duration::from_millis(250)
    }

    /// Stores what agents had said before the server began to stop.
    async fn finish(&mut self) {
        self.context.inbox.receiver.lock().await.close();
        loop {
            self.fill_batch().await;
            if self.batch.is_empty() {
                return;
            }
            if let Err(error) = self.store_batch().await {
                return error.log();
            }
        }
    }
}
