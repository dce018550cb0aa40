//! Connected agents.
//!
//! Each connection has an [`AgentSession`], which sends the agent its orders and puts what the agent says into the
//! [`Inbox`]. One task stores many messages from there in one transaction, so that they share one commit.

mod inbox;
mod masking;
mod messages;
mod orders;
mod registry;
mod session;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use thenward_ca::Verifier;
use thenward_core::{Core, Error, Result};
use thenward_fleet::{NodeIndex, NodeWriter};
use thenward_model::core::name::NameKind;
use thenward_pki::Peer;

pub(crate) use self::inbox::{Inbox, MessageWriter};
pub use self::registry::{AgentRegistry, Connection};
pub use self::session::{AgentSession, Prompt};
pub(crate) use self::upkeep::{CertificateReview, ConnectionUpkeep};
use crate::{Executor, ProbeListener};

/// How many agents are expected to reconnect in a second.
const RECONNECTS_PER_SECOND: u64 = 1000;
const MAX_TIME_TO_RECONNECT: Duration = Duration::from_secs(30);

/// What all sessions share.
pub(crate) struct AgentContext {
    pub core: Arc<Core>,
    pub index: Arc<NodeIndex>,
    pub node_writer: Arc<NodeWriter>,
    pub verifier: Arc<Verifier>,
    pub registry: Arc<AgentRegistry>,
    pub executor: Arc<Executor>,
    pub probes: Arc<dyn ProbeListener>,
    pub inbox: Inbox,
}

/// The use cases for an agent's connection.
pub struct Agents(Arc<AgentContext>);

impl Agents {
    pub(crate) fn new(context: Arc<AgentContext>) -> Arc<Self> {
        Arc::new(Self(context))
    }

    /// Admits the holder of a signed certificate as that certificate's node, or as a node that shares it.
    pub async fn admit_agent(&self, peer: Option<Peer>, name: &str) -> Result<AgentSession> {
        let AgentContext { core, verifier, .. } = &*self.0;
        let peer = peer.ok_or_else(|| Error::Forbidden("An agent needs a signed certificate".into()))?;
        if core.cluster().is_draining() {
            return Err(Error::Draining);
        }
        verifier.check_agent(&mut core.read(), &peer, name).await?;
        NameKind::Node.check(name)?;
        Ok(AgentSession::new(self.0.clone(), Some(peer), name))
    }

    /// The span over which agents should spread their reconnections, so that they do not all come at once.
    pub fn time_to_reconnect(&self) -> Duration {
        Duration::from_secs(self.0.registry.count() as u64 / RECONNECTS_PER_SECOND).min(MAX_TIME_TO_RECONNECT)
    }
}
