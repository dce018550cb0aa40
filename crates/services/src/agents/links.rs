//! How the rest of the server reaches the agents that are connected here.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use thenward_model::execution::JobId;
use thenward_model::node::NodeId;
use thenward_pki::Peer;
use tokio::sync::mpsc;

#[derive(Default)]
pub struct Links(Mutex<HashMap<NodeId, Arc<Link>>>);

/// One connection.
pub struct Link {
    pub peer: Peer,
    pub signals: mpsc::UnboundedSender<Signal>,
}

pub enum Signal {
    /// Read this node's jobs again. It carries no job, so a missed one is made good by the next.
    Orders(NodeId),
    Recorded(JobId),
    Close(&'static str),
}

impl Link {
    pub fn signal(&self, signal: Signal) {
        // A connection that has gone needs to hear nothing.
        self.signals.send(signal).ok();
    }
}

impl Links {
    /// The newest connection wins: the older is usually one whose end has not been noticed.
    pub fn attach(&self, node: NodeId, link: &Arc<Link>) {
        if let Some(older) = self.lock().insert(node, link.clone()).filter(|older| !Arc::ptr_eq(older, link)) {
            older.signal(Signal::Close("Another agent has connected with this node's certificate"));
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

    pub fn close(&self, node: NodeId, why: &'static str) {
        self.lock().get(&node).inspect(|link| link.signal(Signal::Close(why)));
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<NodeId, Arc<Link>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
