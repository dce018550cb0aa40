//! The agents that are connected to this server, and how the rest of the server reaches them.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use thenward_ca::{RevocationListener, Verifier};
use thenward_core::servers::ClusterListener;
use thenward_core::{Core, Error, Result, lock};
use thenward_model::executions::execution::JobId;
use thenward_model::executions::workflow::Check;
use thenward_model::fleet::node::NodeId;
use thenward_pki::Peer;
use thenward_store::{ClusterMessage, Db};
use tokio::sync::mpsc;

pub(super) const ISOLATED: &str = "This server has lost contact with the other servers";

pub struct AgentRegistry {
    core: Arc<Core>,
    verifier: Arc<Verifier>,
    connections: Mutex<HashMap<NodeId, Arc<Connection>>>,
    /// Whether a node that is registered here may have connected to another server since.
    may_be_outdated: AtomicBool,
}

/// The connection of one agent or SSH host.
pub struct Connection {
    /// The node's name. It is the name in the certificate, unless the certificate is a shared one.
    pub node: String,
    /// The agent's certificate. A host that is reached by SSH has none.
    pub(super) peer: Option<Peer>,
    pub(super) signals: mpsc::UnboundedSender<Signal>,
}

/// What the server asks of a session.
pub(super) enum Signal {
    /// Read the node's open jobs again. The signal carries no job, so the next one makes up for a missed one.
    Orders(NodeId),
    /// Tell the agent that the job's outcome is stored.
    Recorded(JobId),
    Probe(String, Option<Check>),
    /// Ask the agent for its packages.
    ListPackages,
    /// Hang up, for this reason.
    Close(String),
}

impl Connection {
    /// Asks the node to make a check once, or with no check to report its load.
    pub fn send_probe(&self, name: String, check: Option<Check>) {
        self.signal(Signal::Probe(name, check));
    }

    pub(super) fn signal(&self, signal: Signal) {
        // Sending fails only if the session has ended, and then there is no one to tell.
        self.signals.send(signal).ok();
    }

    pub(super) fn close(&self, why: impl Into<String>) {
        self.signal(Signal::Close(why.into()));
    }
}

impl AgentRegistry {
    pub fn new(core: Arc<Core>, verifier: Arc<Verifier>) -> Arc<Self> {
        Arc::new(Self { core, verifier, connections: Mutex::default(), may_be_outdated: AtomicBool::new(false) })
    }

    /// The node's connection, if it is connected to this server.
    pub fn connection(&self, node: NodeId) -> Option<Arc<Connection>> {
        lock(&self.connections).get(&node).cloned()
    }

    /// Has each of these nodes that is connected here read its open jobs again.
    pub(crate) fn wake(&self, nodes: impl IntoIterator<Item = NodeId>) {
        let connections = lock(&self.connections);
        for node in nodes {
            if let Some(connection) = connections.get(&node) {
                connection.signal(Signal::Orders(node));
            }
        }
    }

    /// Registers a node's connection, and closes any older one, which has usually ended without anyone noticing.
    pub(super) fn register(&self, node: NodeId, connection: &Arc<Connection>) {
        let older = lock(&self.connections).insert(node, connection.clone());
        if let Some(older) = older.filter(|older| !Arc::ptr_eq(older, connection)) {
            older.close("Another agent has connected as this node");
        }
    }

    /// Removes a connection that has ended. The answer is false if the node has a newer one.
    pub(super) fn unregister(&self, node: NodeId, connection: &Arc<Connection>) -> bool {
        let mut connections = lock(&self.connections);
        if connections.get(&node).is_some_and(|current| Arc::ptr_eq(current, connection)) {
            connections.remove(&node);
        }
        !connections.contains_key(&node)
    }

    pub(super) fn count(&self) -> usize {
        lock(&self.connections).len()
    }

    pub(super) fn matching(&self, is_wanted: impl Fn(&Connection) -> bool) -> Vec<Arc<Connection>> {
        lock(&self.connections).values().filter(|connection| is_wanted(connection)).cloned().collect()
    }

    pub(super) fn close_all_except(&self, kept: &HashSet<NodeId>, why: &str) {
        for (_, connection) in lock(&self.connections).iter().filter(|(node, _)| !kept.contains(node)) {
            connection.close(why);
        }
    }

    pub(super) fn mark_outdated(&self) {
        self.may_be_outdated.store(true, Relaxed);
    }

    /// Clears the mark of [`Self::mark_outdated`], and says whether it was set.
    pub(super) fn take_outdated(&self) -> bool {
        self.may_be_outdated.swap(false, Relaxed)
    }

    /// Fails unless the connection may stand for its node. The answer is its certificate's name, if that is shared.
    pub(super) async fn check(&self, db: &mut Db, connection: &Connection) -> Result<Option<String>> {
        match &connection.peer {
            Some(peer) => self.verifier.check_agent(db, peer, &connection.node).await,
            None if db.host(&connection.node).await?.is_some() => Ok(None),
            None => Err(Error::Forbidden("This node is no longer an SSH host".into())),
        }
    }

    /// Closes each connection that `needs_review` picks, and that may no longer stand for its node.
    pub(super) async fn review(&self, needs_review: impl Fn(&Connection) -> bool) -> Result<()> {
        for connection in self.matching(needs_review) {
            match self.check(&mut self.core.read(), &connection).await {
                Ok(_) => {}
                Err(Error::Forbidden(why)) => connection.close(why),
                Err(other) => return Err(other),
            }
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl RevocationListener for AgentRegistry {
    async fn review_connections(&self, names: &[String]) -> Result<()> {
        let is_named = |connection: &Connection| {
            names.contains(&connection.node) || connection.peer.as_ref().is_some_and(|peer| names.contains(&peer.name))
        };
        self.review(is_named).await
    }

    fn on_site_revocations(&self) {
        let is_revoked = |peer: &Peer| self.verifier.is_revoked_by_site(peer);
        for connection in self.matching(|connection| connection.peer.as_ref().is_some_and(is_revoked)) {
            connection.close("This node's certificate was revoked");
        }
    }
}

impl ClusterListener for AgentRegistry {
    fn on_message(&self, message: &ClusterMessage) {
        match message {
            ClusterMessage::Orders(nodes) => self.wake(nodes.iter().copied()),
            ClusterMessage::Moved(node) if self.connection(*node).is_some() => self.mark_outdated(),
            _ => {}
        }
    }

    fn on_connect(&self) {
        self.mark_outdated();
    }

    fn on_isolation(&self) {
        self.close_all_except(&HashSet::new(), ISOLATED);
    }
}
