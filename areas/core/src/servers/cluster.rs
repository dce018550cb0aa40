//! What this server knows of itself and the others, and how it sends them messages.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use thenward_model::core::server::{Server, ServerId, ServerState};
use thenward_store::ClusterMessage;
use tokio::sync::{Notify, watch};

use crate::lock;

/// Messages beyond this many are dropped, which only delays the other servers.
const MAX_OUTGOING: usize = 100_000;

/// Lets a higher area react to the other servers. Each method must return at once.
pub trait ClusterListener: Send + Sync {
    /// Another server has sent a message.
    fn on_message(&self, message: &ClusterMessage);

    /// The connection for messages is new, so some may have been missed.
    fn on_connect(&self) {}

    /// The other servers have given up on this one, or soon will.
    fn on_isolation(&self) {}
}

#[derive(Default)]
pub struct Cluster {
    position: watch::Sender<Position>,
    outgoing: Mutex<Vec<ClusterMessage>>,
    pub(super) has_outgoing: Notify,
    /// The servers whose heartbeats have stopped, until the membership task has dismissed them.
    lapsed: Mutex<Vec<ServerId>>,
    pub(super) has_lapsed: Notify,
    statuses: Mutex<BTreeMap<&'static str, Arc<dyn JsonCell>>>,
}

/// This server's position among the others, as the database last showed it.
#[derive(Default, Clone, PartialEq)]
struct Position {
    /// The id is `None` until this server has joined.
    id: Option<ServerId>,
    is_on_duty: bool,
    is_draining: bool,
    has_peers: bool,
    /// The names in the other servers' certificates.
    peer_names: HashSet<String>,
}

impl Cluster {
    /// This server's id, once it has joined.
    pub fn id(&self) -> Option<ServerId> {
        self.position.borrow().id
    }

    /// Whether this is the one server that runs the tasks which must not run twice.
    pub fn is_on_duty(&self) -> bool {
        self.position.borrow().is_on_duty
    }

    pub fn is_draining(&self) -> bool {
        self.position.borrow().is_draining
    }

    /// Whether any other server is running on this database.
    pub fn has_peers(&self) -> bool {
        self.position.borrow().has_peers
    }

    /// Sends a message to the other servers, outside any transaction. It may be lost.
    pub fn broadcast(&self, message: ClusterMessage) {
        let mut outgoing = lock(&self.outgoing);
        if self.has_peers() && outgoing.len() < MAX_OUTGOING {
            outgoing.push(message);
            self.has_outgoing.notify_one();
        }
    }

    /// A value in memory that the server on duty updates, and that is copied to the others under `name`.
    ///
    /// An area keeps in one what it last saw of another system, so that any server's pages can show that.
    pub fn shared_status<T>(&self, name: &'static str) -> Arc<Mutex<T>>
    where
        T: Default + Serialize + DeserializeOwned + Send + 'static,
    {
        let status = Arc::new(Mutex::new(T::default()));
        lock(&self.statuses).insert(name, status.clone());
        status
    }

    pub(crate) fn knows_name(&self, name: &str) -> bool {
        self.position.borrow().peer_names.contains(name)
    }

    pub(crate) async fn wait_for_duty(&self) -> ServerId {
        let mut changes = self.position.subscribe();
        let id = changes.wait_for(|position| position.is_on_duty).await.ok().and_then(|position| position.id);
        id.expect("the cluster holds the sender, and a server on duty has joined")
    }

    pub(crate) async fn wait_for_end_of_duty(&self, server: ServerId) {
        let mut changes = self.position.subscribe();
        changes.wait_for(|position| !position.is_on_duty || position.id != Some(server)).await.ok();
    }

    pub(super) fn update(&self, own: &Server, servers: &[Server]) {
        let others = || servers.iter().filter(|server| server.id != own.id);
        let position = Position {
            id: Some(own.id),
            is_on_duty: own.is_on_duty,
            is_draining: is_draining(own, servers),
            has_peers: others().any(|server| server.state.is_running()),
            peer_names: others().flat_map(|server| server.profile.names.clone()).collect(),
        };
        self.position.send_if_modified(|known| std::mem::replace(known, position) != *known);
    }

    /// Gives up the duty, because the other servers have given up on this one or soon will.
    pub(super) fn isolate(&self, listeners: &[Arc<dyn ClusterListener>]) {
        self.position.send_if_modified(|position| std::mem::take(&mut position.is_on_duty));
        listeners.iter().for_each(|listener| listener.on_isolation());
    }

    pub(super) fn take_outgoing(&self) -> Vec<ClusterMessage> {
        std::mem::take(&mut lock(&self.outgoing))
    }

    pub(super) fn report_lapsed(&self, servers: Vec<ServerId>) {
        if !servers.is_empty() {
            *lock(&self.lapsed) = servers;
            self.has_lapsed.notify_one();
        }
    }

    pub(super) fn take_lapsed(&self) -> Vec<ServerId> {
        std::mem::take(&mut lock(&self.lapsed))
    }

    pub(super) fn export_statuses(&self) -> Value {
        lock(&self.statuses).iter().map(|(name, status)| (*name, status.to_json())).collect()
    }

    pub(super) fn import_statuses(&self, all: &Value) {
        lock(&self.statuses).iter().for_each(|(name, status)| status.replace(&all[name]));
    }
}

/// A draining server goes on working if no other is active.
pub(super) fn is_draining(own: &Server, servers: &[Server]) -> bool {
    own.state == ServerState::Draining && servers.iter().any(|server| server.state == ServerState::Active)
}

/// A shared status, whatever its type.
trait JsonCell: Send + Sync {
    fn to_json(&self) -> Value;
    /// Keeps the present value if `json` cannot be read, as may happen when it is from another release.
    fn replace(&self, json: &Value);
}

impl<T: Serialize + DeserializeOwned + Send> JsonCell for Mutex<T> {
    fn to_json(&self) -> Value {
        serde_json::json!(*lock(self))
    }

    fn replace(&self, json: &Value) {
        if let Ok(value) = T::deserialize(json) {
            *lock(self) = value;
        }
    }
}
