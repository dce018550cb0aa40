//! How the rest of the server reaches the agents that are connected here.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use thenward_model::executions::execution::JobId;
use thenward_model::executions::workflow::Check;
use thenward_model::fleet::node::NodeId;
use thenward_pki::Peer;
use tokio::sync::mpsc;

#[derive(Default)]
pub struct Links(Mutex<HashMap<NodeId, Arc<Link>>>);

/// One connection.
pub struct Link {
    /// None for a host that is reached by SSH.
    pub peer: Option<Peer>,
    /// The name in the certificate, unless that is a shared one.
    pub node: String,
    pub signals: mpsc::UnboundedSender<Signal>,
}

pub enum Signal {
    /// Read this node's jobs again. It carries no job, so a missed one is made good by the next.
    Orders(NodeId),
    Recorded(JobId),
    Probe(String, Option<Check>),
    Close(String),
}

impl Link {
    pub fn signal(&self, signal: Signal) {
        // A connection that has gone needs to hear nothing.
        self.signals.send(signal).ok();
    }

    pub fn close(&self, why: impl Into<String>) {
        self.signal(Signal::Close(why.into()));
    }
}

impl Links {
    /// The newest connection wins: the older is usually one whose end has not been noticed.
    pub fn attach(&self, node: NodeId, link: &Arc<Link>) {
        if let Some(older) = self.lock().insert(node, link.clone()).filter(|older| !Arc::ptr_eq(older, link)) {
            older.close("Another agent has connected as this node");
        }
    }

    /// Answers false if a newer connection has taken this one's place.
    pub fn detach(&self, node: NodeId, link: &Arc<Link>) -> bool {
        let mut links = self.lock();
        if links.get(&node).is_some_and(|current| Arc::ptr_eq(current, link)) {
            links.remove(&node);
        }
        !links.contains_key(&node)
    }

    pub fn wake(&self, nodes: impl IntoIterator<Item = NodeId>) {
        let links = self.lock();
        for node in nodes {
            links.get(&node).inspect(|link| link.signal(Signal::Orders(node)));
        }
    }

    pub fn of(&self, node: NodeId) -> Option<Arc<Link>> {
        self.lock().get(&node).cloned()
    }

    pub fn count(&self) -> usize {
        self.lock().len()
    }

    pub fn close_all_but(&self, kept: &HashSet<NodeId>, why: &str) {
        self.lock().iter().filter(|(node, _)| !kept.contains(node)).for_each(|(_, link)| link.close(why));
    }

    pub fn matching(&self, is_wanted: impl Fn(&Link) -> bool) -> Vec<Arc<Link>> {
        self.lock().values().filter(|link| is_wanted(link)).cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<NodeId, Arc<Link>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
