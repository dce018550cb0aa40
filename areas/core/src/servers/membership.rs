//! Joining and leaving, dismissing servers whose heartbeats have stopped, and choosing the server on duty.

use std::sync::Arc;
use std::time::Duration;

use thenward_engine::JOB_REPORT_GRACE;
use thenward_model::core::event::EventKind;
use thenward_model::core::server::{Profile, Server, ServerId, ServerState};
use thenward_store::Write;

use super::cluster::is_draining;
use super::heartbeat::{HEARTBEAT_INTERVAL, HEARTBEAT_TIMEOUT};
use super::{ClusterListener, STOPPED_SERVER_RETENTION, event};
use crate::tasks::Task;
use crate::{Core, Result};

/// Keeps this server's row, and this server's view of the others, up to date.
#[derive(Clone)]
pub struct Membership {
    core: Arc<Core>,
    profile: Profile,
    listeners: Vec<Arc<dyn ClusterListener>>,
}

impl Membership {
    pub fn new(core: Arc<Core>, profile: Profile, listeners: Vec<Arc<dyn ClusterListener>>) -> Self {
        Self { core, profile, listeners }
    }

    /// Adds this server's row, and dismisses the process that it replaces.
    pub async fn join(&self) -> Result<()> {
        let mut write = self.core.write().await?;
        let is_shared = self.core.store().can_be_shared();
        let disconnected = if is_shared { write.servers_disconnected().await? } else { Vec::new() };
        let is_predecessor = |server: &Server| {
            !is_shared || (disconnected.contains(&server.id) && server.profile.name == self.profile.name)
        };
        let (predecessors, others): (Vec<_>, Vec<_>) = running(&mut write).await?.into_iter().partition(is_predecessor);
        for server in &predecessors {
            dismiss(&mut write, server, ServerState::Stopped).await?;
        }
        write.servers_forget(write.now() - STOPPED_SERVER_RETENTION).await?;
        // Agents need a moment to come back and report what happened meanwhile.
        write.turns_postpone(write.now() + JOB_REPORT_GRACE).await?;

        let mut own = write.server_add(&self.profile).await?;
        if self.core.cluster().is_draining() {
            own.state = ServerState::Draining;
            write.server_set_state(own.id, own.state).await?;
        }
        own.is_on_duty = should_be_on_duty(&own, &others);
        write.server_set_duty(own.id, own.is_on_duty).await?;
        if !others.is_empty() {
            write.events_append(None, [event(EventKind::ServerJoined, &own, "has joined")]).await?;
        }
        let servers = write.servers().await?;
        write.commit().await?;
        self.core.cluster().update(&own, &servers);
        Ok(())
    }

    /// Marks this server as stopped, so that another takes over at once.
    pub async fn leave(&self) -> Result<()> {
        let mut write = self.core.write().await?;
        let servers = running(&mut write).await?;
        if let Some(own) = self.find_own(&servers) {
            dismiss(&mut write, own, ServerState::Stopped).await?;
            if servers.len() > 1 {
                write.events_append(None, [event(EventKind::ServerStopped, own, "has stopped")]).await?;
            }
        }
        Ok(write.commit().await?)
    }

    /// Dismisses those of `lapsed` that still have no heartbeat, and then takes or gives up the duty.
    async fn reassign_duty(&self, lapsed: &[ServerId]) -> Result<()> {
        let mut write = self.core.write().await?;
        for server in running(&mut write).await? {
            let is_other = Some(server.id) != self.core.cluster().id();
            if is_other && lapsed.contains(&server.id) && server.seen_at + HEARTBEAT_TIMEOUT < write.now() {
                dismiss(&mut write, &server, ServerState::Lost).await?;
                write.turns_postpone(write.now() + JOB_REPORT_GRACE).await?;
                let lost = event(
                    EventKind::ServerLost,
                    &server,
                    "has stopped sending heartbeats, and the other servers take over",
                );
                write.events_append(None, [lost]).await?;
            }
        }
        let servers = write.servers().await?;
        let Some(own) = self.find_own(&servers) else { return Ok(()) };
        let own = Server { is_on_duty: should_be_on_duty(own, &servers), ..own.clone() };
        write.server_set_duty(own.id, own.is_on_duty).await?;
        write.commit().await?;
        self.core.cluster().update(&own, &servers);
        Ok(())
    }

    /// This server's row, unless the others have dismissed it.
    fn find_own<'a>(&self, servers: &'a [Server]) -> Option<&'a Server> {
        servers.iter().find(|server| Some(server.id) == self.core.cluster().id() && server.state.is_running())
    }
}

#[async_trait::async_trait]
impl Task for Membership {
    fn name(&self) -> String {
        "membership".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let cluster = self.core.cluster();
        let servers = self.core.read().servers().await?;
        let Some(own) = self.find_own(&servers) else {
            tracing::warn!("The other servers have marked this server as lost, so it is rejoining them");
            cluster.isolate(&self.listeners);
            self.join().await?;
            return Ok(HEARTBEAT_INTERVAL);
        };
        cluster.update(own, &servers);
        let lapsed = cluster.take_lapsed();
        if !lapsed.is_empty() || should_be_on_duty(own, &servers) != own.is_on_duty {
            self.reassign_duty(&lapsed).await?;
        }
        Ok(HEARTBEAT_INTERVAL)
    }

    async fn wake_up(&mut self) {
        self.core.cluster().has_lapsed.notified().await;
    }

    fn max_backoff(&self) -> Duration {
        HEARTBEAT_INTERVAL
    }
}

/// Marks every server as stopped. A database that has been copied needs this, since its servers use the original.
pub async fn dismiss_all(write: &mut Write) -> Result<()> {
    for server in running(write).await? {
        dismiss(write, &server, ServerState::Stopped).await?;
    }
    Ok(())
}

pub(super) async fn running(write: &mut Write) -> Result<Vec<Server>> {
    Ok(write.servers().await?.into_iter().filter(|server| server.state.is_running()).collect())
}

/// Ends a server's duty, and marks its agents as offline.
async fn dismiss(write: &mut Write, server: &Server, state: ServerState) -> Result<()> {
    write.server_set_state(server.id, state).await?;
    write.server_set_duty(server.id, false).await?;
    Ok(write.nodes_disconnect(server.id, None).await?)
}

fn should_be_on_duty(own: &Server, servers: &[Server]) -> bool {
    !is_draining(own, servers) && servers.iter().all(|server| !server.is_on_duty || server.id == own.id)
}
