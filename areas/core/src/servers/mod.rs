//! Several servers on one PostgreSQL.
//!
//! The [`Heartbeat`] shows that this server is alive, and carries messages. [`Membership`] acts on what the database
//! then says. Both record what they learn in the [`Cluster`], which the areas read.

mod cluster;
mod heartbeat;
mod membership;
mod names;

use std::collections::HashSet;
use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::json;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::core::server::{Server, ServerState};

pub use self::cluster::{Cluster, ClusterListener};
pub use self::heartbeat::Heartbeat;
pub use self::membership::{Membership, dismiss_all};
pub use self::names::ServerNames;
use crate::{Actor, Core, Error, Result};

/// How long a server that has stopped, or is lost, stays on the list.
const STOPPED_SERVER_RETENTION: TimeDelta = TimeDelta::days(1);

/// The use cases for Thenward's own servers.
pub struct Servers {
    core: Arc<Core>,
}

impl Servers {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new(Self { core })
    }

    /// Lists the servers by name. One that has stopped or is lost is listed for a day, or until it is back.
    pub async fn servers(&self, actor: &Actor) -> Result<Vec<Server>> {
        actor.require(Permission::Read)?;
        let mut db = self.core.read();
        let mut servers = db.servers().await?;
        let agents = db.nodes_by_server().await?;
        let now = self.core.now();

        // Each start of a server adds a row, so the newest row of each name comes first.
        servers.sort_by(|one, other| (&one.profile.name, other.id).cmp(&(&other.profile.name, one.id)));
        let mut listed = HashSet::new();
        servers.retain(|server| listed.insert(server.profile.name.clone()) || server.state.is_running());
        servers.retain(|server| server.state.is_running() || now - server.seen_at < STOPPED_SERVER_RETENTION);
        for server in &mut servers {
            server.agents = agents.get(&server.id).copied().unwrap_or(0);
            // A server that is alone on SQLite has no heartbeat.
            if server.state.is_running() && !self.core.store().can_be_shared() {
                server.seen_at = now;
            }
        }
        Ok(servers)
    }

    /// Sends a server's agents to the others and ends its duty, until it is resumed or restarted.
    pub async fn drain(&self, actor: &Actor, name: &str) -> Result<Server> {
        self.set_state(actor, name, ServerState::Draining, EventKind::ServerDraining, "is being drained").await
    }

    /// Lets a draining server take agents again.
    pub async fn resume(&self, actor: &Actor, name: &str) -> Result<Server> {
        self.set_state(actor, name, ServerState::Active, EventKind::ServerResumed, "accepts agents again").await
    }

    async fn set_state(
        &self,
        actor: &Actor,
        name: &str,
        state: ServerState,
        kind: EventKind,
        predicate: &str,
    ) -> Result<Server> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let running = membership::running(&mut write).await?;
        let (named, others): (Vec<_>, Vec<_>) = running.into_iter().partition(|server| server.profile.name == name);
        if named.is_empty() {
            return Err(Error::no_such("running server", name));
        }
        if state == ServerState::Draining && others.iter().all(|server| server.state != ServerState::Active) {
            return Err(Error::Conflict(format!("{name} is the only active server, so its agents have nowhere to go")));
        }
        for server in named.iter().filter(|server| server.state != state) {
            write.server_set_state(server.id, state).await?;
            let before = json!({ "state": server.state });
            let change = event(kind, server, predicate).changing(name, before, json!({ "state": state }));
            write.events_append(Some(who), [change]).await?;
        }
        write.commit().await?;
        let found = self.servers(actor).await?.into_iter().find(|server| server.profile.name == name);
        found.ok_or_else(|| Error::no_such("server", name))
    }
}

fn event(kind: EventKind, server: &Server, predicate: &str) -> NewEvent {
    NewEvent::new(kind, format!("The server {} {predicate}", server.profile.name))
}
