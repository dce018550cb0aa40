//! What a load balancer and a monitoring system are told about this server.

mod metric;
mod metrics;

use std::sync::Arc;

use thenward_automation::Triggers;
use thenward_ca::Expiries;
use thenward_core::servers::Servers;
use thenward_core::{Core, Error};
use thenward_fleet::{Ingest, NodeIndex};

pub use self::metric::Metric;
use crate::areas::Areas;

/// The use cases for monitoring: the health check and the metrics.
pub struct Monitoring {
    core: Arc<Core>,
    servers: Arc<Servers>,
    index: Arc<NodeIndex>,
    ingest: Arc<Ingest>,
    expiries: Arc<Expiries>,
    triggers: Arc<Triggers>,
}

/// Why this server should not be sent requests. Anyone may read the message, so it gives no underlying cause.
#[derive(Debug, thiserror::Error)]
pub enum Unhealthy {
    #[error("{}", Error::Draining)]
    Draining,
    /// The database did not answer a query.
    #[error(transparent)]
    Database(Error),
    /// The background tasks with these names keep failing.
    #[error("Background work keeps failing: {}. The server's log has the cause", .0.join(", "))]
    FailingTasks(Vec<String>),
}

impl Monitoring {
    pub(crate) fn new(areas: &Areas) -> Self {
        Self {
            core: areas.core.clone(),
            servers: areas.servers.clone(),
            index: areas.fleet.index.clone(),
            ingest: areas.fleet.ingest.clone(),
            expiries: areas.ca.expiries.clone(),
            triggers: areas.automation.triggers.clone(),
        }
    }

    /// Fails if this server is being drained, the database does not answer, or a background task keeps failing.
    ///
    /// The answer is public, since a load balancer asks with no credential.
    pub async fn check_health(&self) -> Result<(), Unhealthy> {
        if self.core.cluster().is_draining() {
            return Err(Unhealthy::Draining);
        }
        self.core.read().event_last_id().await.map_err(|error| Unhealthy::Database(error.into()))?;
        let failing = self.core.task_health().failing();
        if failing.is_empty() { Ok(()) } else { Err(Unhealthy::FailingTasks(failing)) }
    }
}
