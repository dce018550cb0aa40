//! Keeps `ca.pem` in the data folder up to date.

use std::sync::Arc;
use std::time::Duration;

use thenward_pki::Authority;
use thenward_services::tasks::Task;
use thenward_services::{Application, Core, Result, TlsIdentity};

use crate::data::DataFolder;

/// The longest time between two checks of the CA, when no event prompts one.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// The shortest time between two checks, so that a flood of events does not cause a flood of queries.
const MIN_INTERVAL: Duration = Duration::from_millis(200);

/// Notices when the command line or another server has extended the CA, and writes the new chain.
pub struct ChainPublisher {
    core: Arc<Core>,
    tls: Arc<TlsIdentity>,
    data: DataFolder,
    published: Arc<Authority>,
    /// The newest event at the last check.
    last_event: i64,
}

impl ChainPublisher {
    /// Writes the present chain, and gives the task that writes each later one.
    pub fn start(application: &Application, data: DataFolder) -> anyhow::Result<Self> {
        let published = application.tls.authority();
        data.publish_chain(&published)?;
        Ok(Self { core: application.core.clone(), tls: application.tls.clone(), data, published, last_event: 0 })
    }
}

#[async_trait::async_trait]
impl Task for ChainPublisher {
    fn name(&self) -> String {
        "ca-chain".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        self.last_event = self.core.read().event_last_id().await?;
        let authority = self.tls.refresh_authority().await?;
        if !Arc::ptr_eq(&authority, &self.published) {
            // The file is only for people to copy, so the server is healthy without it.
            if let Err(error) = self.data.publish_chain(&authority) {
                tracing::warn!("{error}");
            }
            self.published = authority;
        }
        Ok(POLL_INTERVAL)
    }

    async fn wake_up(&mut self) {
        tokio::time::sleep(MIN_INTERVAL).await;
        self.core.wait_for_event(self.last_event).await;
    }
}
