//! Reads Auto Scaling's notices from SQS.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use thenward_cloud::aws::Keys;
use thenward_cloud::sqs::Queue;
use thenward_services::{Error, Services};

use crate::config::Config;

const AFTER_A_FAILURE: Duration = Duration::from_secs(5);

pub fn open(config: &Config) -> anyhow::Result<Vec<(String, Arc<Queue>)>> {
    let open = |(name, queue): (&String, &crate::config::Queue)| {
        let keys = Keys { file: queue.credentials_file.clone(), profile: queue.profile.clone() };
        let queue = Queue::new(&queue.url, queue.region.clone(), keys)
            .map_err(|why| anyhow!("Under [queues.{name}]: {why}"))?;
        Ok((name.clone(), queue.into()))
    };
    config.queues.iter().map(open).collect()
}

pub async fn keep_reading(services: Services, name: String, queue: Arc<Queue>) {
    services.expect_queue(&name);
    loop {
        let failure = read(&services, &name, &queue).await.err().map(|error| error.to_string());
        let pause = if failure.is_some() { AFTER_A_FAILURE } else { Duration::from_millis(50) };
        services.note_queue(&name, failure).await.inspect_err(Error::log).ok();
        tokio::time::sleep(pause).await;
    }
}

async fn read(services: &Services, name: &str, queue: &Queue) -> anyhow::Result<()> {
    for message in queue.receive().await? {
        services.take_queued_notice(name, message.body.as_bytes()).await.inspect_err(Error::log)?;
        queue.delete(&message).await?;
    }
    Ok(())
}
