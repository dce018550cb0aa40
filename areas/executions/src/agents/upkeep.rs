//! The tasks that close the connections which this server should no longer have.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use thenward_ca::RevocationListener;
use thenward_core::tasks::Task;
use thenward_core::{Core, Result};
use thenward_model::core::event::EventFilter;
use thenward_model::core::server::ServerId;

use super::{AgentRegistry, Connection};
use crate::executor::IDLE_WAIT;

const UPKEEP_INTERVAL: Duration = Duration::from_millis(500);
/// A draining server closes this many connections in a round, so that the others are not flooded.
const DRAINED_PER_ROUND: usize = 250;
/// Nodes with orders are woken again this often, in case a wake-up was lost with the answer to a commit.
const ROUNDS_BETWEEN_WAKE_UPS: u32 = 10;
/// The least time between two reviews of certificates, which lets a flood of events be read in batches.
const MIN_REVIEW_INTERVAL: Duration = Duration::from_millis(200);

/// Sends agents away from a draining server, and closes the connections of nodes that have moved to another.
pub struct ConnectionUpkeep {
    core: Arc<Core>,
    registry: Arc<AgentRegistry>,
    rounds: u32,
}

impl ConnectionUpkeep {
    pub fn new(core: Arc<Core>, registry: Arc<AgentRegistry>) -> Self {
        Self { core, registry, rounds: 0 }
    }

    /// This takes the writer lock, so that no connection is registered while its hello is still uncommitted.
    async fn close_moved(&self, server: ServerId) -> Result<()> {
        let mut write = self.core.write().await?;
        let connected_here: HashSet<_> = write.nodes_of_server(server).await?.into_iter().collect();
        self.registry.close_all_except(&connected_here, "This node has connected to another server");
        Ok(write.commit().await?)
    }
}

#[async_trait::async_trait]
impl Task for ConnectionUpkeep {
    fn name(&self) -> String {
        "agent-connections".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let Some(server) = self.core.cluster().id() else { return Ok(UPKEEP_INTERVAL) };
        if self.core.cluster().is_draining() {
            let agents = self.registry.matching(|connection| connection.peer.is_some());
            for connection in agents.iter().take(DRAINED_PER_ROUND) {
                connection.close("This server is being drained");
            }
        }
        let may_be_outdated = self.registry.take_outdated();
        if may_be_outdated {
            self.close_moved(server).await.inspect_err(|_| self.registry.mark_outdated())?;
        }
        self.rounds = (self.rounds + 1) % ROUNDS_BETWEEN_WAKE_UPS;
        if may_be_outdated || (self.rounds == 0 && self.core.store().can_be_shared()) {
            self.registry.wake(self.core.read().nodes_with_pending_jobs().await?);
        }
        Ok(UPKEEP_INTERVAL)
    }

    fn max_backoff(&self) -> Duration {
        UPKEEP_INTERVAL
    }
}

/// Closes the connections whose certificates the command line or another server has revoked.
pub struct CertificateReview {
    core: Arc<Core>,
    registry: Arc<AgentRegistry>,
    /// The last event that has been reviewed. It is `None` before the first round.
    reviewed_until: Option<i64>,
}

impl CertificateReview {
    pub fn new(core: Arc<Core>, registry: Arc<AgentRegistry>) -> Self {
        Self { core, registry, reviewed_until: None }
    }
}

#[async_trait::async_trait]
impl Task for CertificateReview {
    fn name(&self) -> String {
        "agent-certificates".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let mut db = self.core.read();
        let last = db.event_last_id().await?;
        let after = self.reviewed_until.unwrap_or(last);
        self.registry.review_connections(&db.certificate_event_nodes(after, last).await?).await?;

        // These events can end a node's right to a shared certificate without naming that certificate.
        let of_sharing = EventFilter { kinds: Some("image.*,node.decommissioned".into()), ..EventFilter::default() };
        if db.events_count(&of_sharing, None, after).await? > 0 {
            let is_shared =
                |connection: &Connection| connection.peer.as_ref().is_some_and(|peer| peer.name != connection.node);
            self.registry.review(is_shared).await?;
        }
        self.reviewed_until = Some(last);
        Ok(IDLE_WAIT)
    }

    async fn wake_up(&mut self) {
        tokio::time::sleep(MIN_REVIEW_INTERVAL).await;
        self.core.wait_for_event(self.reviewed_until.unwrap_or_default()).await;
    }

    fn max_backoff(&self) -> Duration {
        Duration::from_secs(2)
    }
}
