//! Several servers on one PostgreSQL, and the Puppet Servers beside them.
//!
//! [`pulse`] keeps this server's heartbeat and hears the others. [`membership`] acts on what the database then says.

mod compilers;
mod discovery;
mod membership;
mod pulse;

use std::collections::HashSet;

use serde_json::json;
use thenward_model::core::event::{NewEvent, Subject};
use thenward_model::core::rights::Permission;
use thenward_model::core::server::{Server, ServerState};

pub use self::discovery::{DnsSettings, NameService};
pub use self::membership::{Membership, dismiss_all};
pub use self::pulse::Pulse;
use crate::{Actor, Error, Result, Services};

impl Services {
    /// By name. One that has stopped or is lost is there for a day, or until it is back.
    pub async fn servers(&self, actor: &Actor) -> Result<Vec<Server>> {
        actor.require(Permission::Read)?;
        let mut db = self.store.read();
        let mut servers = db.servers().await?;
        let agents = db.nodes_by_server().await?;
        let mut named = HashSet::new();
        servers.sort_by(|one, other| (&one.profile.name, other.id).cmp(&(&other.profile.name, one.id)));
        servers.retain(|server| named.insert(server.profile.name.clone()) || server.state.is_running());
        servers.retain(|server| {
            server.state.is_running() || thenward_store::now() - server.seen_at < membership::REMEMBERED
        });
        for server in &mut servers {
            server.agents = agents.get(&server.id).copied().unwrap_or(0);
            // A server that is alone on SQLite has no heartbeat.
            if server.state.is_running() && !self.store.can_be_shared() {
                server.seen_at = thenward_store::now();
            }
        }
        Ok(servers)
    }

    /// A draining server sends its agents to the others and gives up its duty, until it is resumed or restarted.
    pub async fn set_draining(&self, actor: &Actor, name: &str, is_draining: bool) -> Result<Server> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.write_for(actor).await?;
        let running = write.servers().await?.into_iter().filter(|server| server.state.is_running());
        let (meant, others): (Vec<_>, Vec<_>) = running.partition(|server| server.profile.name == name);
        let (state, what, words) = match is_draining {
            true => (ServerState::Draining, "draining", "is being drained"),
            false => (ServerState::Active, "resumed", "takes agents again"),
        };
        if meant.is_empty() {
            return Err(Error::no_such("running server", name));
        } else if is_draining && others.iter().all(|server| server.state != ServerState::Active) {
            return Err(Error::Conflict(format!("{name} is the only active server, so its agents have nowhere to go")));
        }
        for server in meant.iter().filter(|server| server.state != state) {
            write.server_set_state(server.id, state).await?;
            let change =
                event(what, server, words).changing(name, json!({ "state": server.state }), json!({ "state": state }));
            write.events_append(Some(who), [change]).await?;
        }
        write.commit().await?;
        let found = self.servers(actor).await?.into_iter().find(|server| server.profile.name == name);
        found.ok_or_else(|| Error::no_such("server", name))
    }
}

fn event(what: &str, server: &Server, predicate: &str) -> NewEvent {
    NewEvent::of(Subject::Server, what, format!("The server {} {predicate}", server.profile.name))
}
