//! Rereads the files that `[site_ca]` names, so that a new CRL or certificate needs no restart.

use std::sync::Arc;
use std::time::Duration;

use thenward_services::Result;
use thenward_services::tasks::Task;

use crate::listeners::fleet::tls::ServerCertificates;

const READ_INTERVAL: Duration = Duration::from_secs(3);
/// The wait after a file could not be used. It is longer, since each attempt logs a warning.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

pub struct SiteFileReader {
    certificates: Arc<ServerCertificates>,
}

impl SiteFileReader {
    pub fn new(certificates: Arc<ServerCertificates>) -> Self {
        Self { certificates }
    }
}

#[async_trait::async_trait]
impl Task for SiteFileReader {
    fn name(&self) -> String {
        "site-ca-files".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        match self.certificates.read_site_files() {
            Ok(()) => Ok(READ_INTERVAL),
            // Another system writes these files, and the last good ones stay in force, so the task has not failed.
            Err(error) => {
                tracing::warn!("{error}");
                Ok(RETRY_INTERVAL)
            }
        }
    }
}
