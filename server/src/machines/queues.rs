//! Reads Auto Scaling's notices from SQS.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use thenward_cloud::aws::Keys;
use thenward_cloud::sqs::Queue;
use thenward_services::tasks::Task;
use thenward_services::{NoticeQueues, Result};

use crate::config::Config;

/// The wait between two reads. It is short, since SQS itself holds a read open while the queue is empty.
const READ_INTERVAL: Duration = Duration::from_millis(50);
/// The wait after SQS has failed.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// Makes a client for each `[queues.NAME]`, by name.
pub fn open(config: &Config) -> anyhow::Result<BTreeMap<String, Arc<Queue>>> {
    let mut queues = BTreeMap::new();
    for (name, settings) in &config.queues {
        let keys = Keys {
            file: settings.credentials_file.clone(),
            profile: settings.profile.clone(),
            standard_chain: settings.standard_chain,
        };
        let queue = Queue::new(&settings.url, settings.region.clone(), keys)
            .map_err(|why| anyhow!("Under [queues.{name}]: {why}"))?;
        queues.insert(name.clone(), Arc::new(queue));
    }
    Ok(queues)
}

/// Passes one queue's messages to the services, and deletes each once it is stored.
pub struct QueueReader {
    notices: Arc<NoticeQueues>,
    name: String,
    queue: Arc<Queue>,
}

impl QueueReader {
    /// Also lists the queue among the sources, as not yet read.
    pub fn new(notices: Arc<NoticeQueues>, name: String, queue: Arc<Queue>) -> Self {
        notices.expect_queue(&name);
        Self { notices, name, queue }
    }

    /// Records a failure of SQS as the queue's status. It is not a failure of this task.
    async fn record_outage(&self, why: String) -> Result<Duration> {
        self.notices.note_queue(&self.name, Some(why)).await?;
        Ok(RETRY_INTERVAL)
    }
}

#[async_trait::async_trait]
impl Task for QueueReader {
    fn name(&self) -> String {
        format!("queue:{}", self.name)
    }

    async fn run(&mut self) -> Result<Duration> {
        let messages = match self.queue.receive().await {
            Ok(messages) => messages,
            Err(why) => return self.record_outage(why.to_string()).await,
        };
        let mut first_error = None;
        for message in messages {
            // A message that could not be stored stays in the queue, and SQS delivers it again.
            if let Err(error) = self.notices.take_queued_notice(&self.name, message.body.as_bytes()).await {
                first_error.get_or_insert(error);
            } else if let Err(why) = self.queue.delete(&message).await {
                return self.record_outage(why.to_string()).await;
            }
        }
        self.notices.note_queue(&self.name, None).await?;
        first_error.map_or(Ok(READ_INTERVAL), Err)
    }
}
