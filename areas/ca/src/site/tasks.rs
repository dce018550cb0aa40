//! The tasks that follow the site's CA, through its API or its CRL file.

use std::sync::Arc;
use std::time::{Duration, Instant};

use thenward_core::tasks::Task;
use thenward_core::{Core, Error, Result};

use super::SiteCa;
use super::mirror::ReadScope;

/// All of the CA's certificates are read once in this many intervals. Only its requests are read in between.
const INTERVALS_PER_FULL_READING: u32 = 30;
/// How often the CRLs in memory are checked for a change. Only a change leads to a query.
const CRL_POLL_INTERVAL: Duration = Duration::from_secs(3);

/// Keeps the mirror of the site's CA up to date. Only the server on duty runs it.
pub(crate) struct SiteCaTask {
    core: Arc<Core>,
    site_ca: Arc<SiteCa>,
    interval: Duration,
    next_full_reading: Instant,
}

impl SiteCaTask {
    pub fn new(core: Arc<Core>, site_ca: Arc<SiteCa>, interval: Duration) -> Self {
        let next_full_reading = core.instant();
        Self { core, site_ca, interval, next_full_reading }
    }
}

#[async_trait::async_trait]
impl Task for SiteCaTask {
    fn name(&self) -> String {
        "site-ca".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let is_full_reading_due = self.core.instant() >= self.next_full_reading;
        let scope = if is_full_reading_due { ReadScope::Everything } else { ReadScope::Requests };
        match self.site_ca.synchronize(scope).await {
            Ok(()) if is_full_reading_due => {
                self.next_full_reading = self.core.instant() + self.interval * INTERVALS_PER_FULL_READING;
            }
            Ok(()) => {}
            Err(error @ (Error::Store(_) | Error::Internal(_))) => return Err(error),
            // Any other failure is the CA's. Its status shows that, and this server stays healthy.
            Err(_) => {}
        }
        Ok(self.interval)
    }

    fn max_backoff(&self) -> Duration {
        self.interval
    }
}

/// Fetches the site CA's CRLs on a server that is not on duty, which must still refuse what that CA has revoked.
pub(crate) struct SiteCrlTask {
    core: Arc<Core>,
    site_ca: Arc<SiteCa>,
    interval: Duration,
}

impl SiteCrlTask {
    pub fn new(core: Arc<Core>, site_ca: Arc<SiteCa>, interval: Duration) -> Self {
        Self { core, site_ca, interval }
    }
}

#[async_trait::async_trait]
impl Task for SiteCrlTask {
    fn name(&self) -> String {
        "site-crl".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        // The server on duty fetches the CRLs each time that it updates the mirror.
        if !self.core.cluster().is_on_duty()
            && let Err(error) = self.site_ca.refresh_revocations().await
        {
            tracing::warn!("{error}");
        }
        Ok(self.interval)
    }
}

/// Marks presented certificates as revoked whenever the site CA's CRL has changed. Only the server on duty runs it.
pub(crate) struct PresentedRevocationsTask {
    site_ca: Arc<SiteCa>,
    /// The version of the CRLs with which the records were last compared.
    compared_version: Option<u64>,
}

impl PresentedRevocationsTask {
    pub fn new(site_ca: Arc<SiteCa>) -> Self {
        Self { site_ca, compared_version: None }
    }
}

#[async_trait::async_trait]
impl Task for PresentedRevocationsTask {
    fn name(&self) -> String {
        "site-revocations".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let version = Some(self.site_ca.verifier.site_trust().version());
        if version != self.compared_version {
            self.site_ca.mark_presented_revoked().await?;
            self.compared_version = version;
        }
        Ok(CRL_POLL_INTERVAL)
    }
}
