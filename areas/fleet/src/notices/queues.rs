//! The SQS queues that notices are read from, and whether each can be read.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use thenward_core::{Core, Error, Result, lock};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::fleet::source::QueueStatus;

use super::Notices;

/// Takes what the server's SQS task reads from its queues.
pub struct NoticeQueues {
    core: Arc<Core>,
    notices: Arc<Notices>,
    /// Each queue's status, by name. The server on duty shares these with the others.
    statuses: Arc<Mutex<BTreeMap<String, QueueStatus>>>,
}

impl NoticeQueues {
    pub(crate) fn new(core: Arc<Core>, notices: Arc<Notices>) -> Arc<Self> {
        let statuses = core.cluster().shared_status("queues");
        Arc::new(Self { core, notices, statuses })
    }

    /// Lists a queue among the sources before it has been read for the first time.
    pub fn expect_queue(&self, name: &str) {
        lock(&self.statuses).entry(name.to_owned()).or_insert_with(|| unread_queue(name));
    }

    /// Records one message. It may be deleted once this succeeds, so an unreadable message is recorded as an event.
    pub async fn take_queued_notice(&self, queue: &str, body: &[u8]) -> Result<()> {
        match self.notices.take(None, body).await {
            Ok(_) => Ok(()),
            Err(Error::Invalid(why)) => {
                let message = format!("A message in the queue {queue} was dropped. {why}");
                self.append_event(EventKind::SourceRefused, message).await
            }
            Err(error) => Err(error),
        }
    }

    /// Records how the last attempt to read a queue went, with an event when the queue is lost or regained.
    pub async fn note_queue(&self, name: &str, error: Option<String>) -> Result<()> {
        let was_failing = {
            let mut statuses = lock(&self.statuses);
            let status = statuses.entry(name.to_owned()).or_insert_with(|| unread_queue(name));
            if error.is_none() {
                status.read_at = Some(self.core.now());
            }
            std::mem::replace(&mut status.error, error.clone()).is_some()
        };
        match error {
            Some(why) if !was_failing => {
                self.append_event(EventKind::SourceLost, format!("The queue {name} cannot be read. {why}")).await
            }
            None if was_failing => {
                self.append_event(EventKind::SourceRegained, format!("The queue {name} is being read again")).await
            }
            _ => Ok(()),
        }
    }

    /// The status of each queue, in order of name.
    pub(crate) fn statuses(&self) -> Vec<QueueStatus> {
        lock(&self.statuses).values().cloned().collect()
    }

    async fn append_event(&self, kind: EventKind, message: String) -> Result<()> {
        let mut write = self.core.write().await?;
        write.events_append(None, [NewEvent::new(kind, message)]).await?;
        Ok(write.commit().await?)
    }
}

fn unread_queue(name: &str) -> QueueStatus {
    QueueStatus { name: name.to_owned(), ..QueueStatus::default() }
}
