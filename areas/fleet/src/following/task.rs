//! The background task that imports from the followed PuppetDB.

use std::sync::Arc;
use std::time::Duration;

use thenward_core::Result;
use thenward_core::tasks::Task;

use super::Importer;
use super::import::Backlog;

/// The longest wait between rounds while there are older runs left to import.
const BACKLOG_INTERVAL: Duration = Duration::from_secs(3);

pub(crate) struct ImportTask {
    importer: Arc<Importer>,
    interval: Duration,
    /// Another server may have been importing until now, so the first round starts by reading the stored status.
    has_resumed: bool,
}

impl ImportTask {
    pub fn new(importer: Arc<Importer>, interval: Duration) -> Self {
        Self { importer, interval, has_resumed: false }
    }
}

#[async_trait::async_trait]
impl Task for ImportTask {
    fn name(&self) -> String {
        "puppetdb-import".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        if !self.has_resumed {
            self.importer.resume().await?;
            self.has_resumed = true;
        }
        Ok(match self.importer.run_round().await? {
            Backlog::Remains => self.interval.min(BACKLOG_INTERVAL),
            Backlog::Empty => self.interval,
        })
    }

    /// Each retry queries PuppetDB again, so retries slow down to the usual pace.
    fn max_backoff(&self) -> Duration {
        self.interval
    }
}
