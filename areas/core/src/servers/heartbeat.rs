//! This server's heartbeat, and the messages between it and the others. Neither waits for the writer lock.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use thenward_model::core::server::ServerId;
use thenward_store::{ClusterConnection, ClusterMessage, Error};
use tokio::time::{Instant, MissedTickBehavior, timeout};

use super::ClusterListener;
use crate::Core;

pub(super) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
/// The others give up on a server that has had no heartbeat for this long.
pub(super) const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long the database has to accept a connection, or to answer on it.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(3);
/// Shared statuses are sent when they change, and also this often, for the sake of servers that are new.
const STATUS_INTERVAL: Duration = Duration::from_secs(5);

pub struct Heartbeat {
    core: Arc<Core>,
    listeners: Vec<Arc<dyn ClusterListener>>,
    /// When the database last answered a heartbeat.
    answered_at: Instant,
    /// When the shared statuses were last sent, and what they were.
    sent_statuses: Option<(Instant, Value)>,
}

impl Heartbeat {
    pub fn new(core: Arc<Core>, listeners: Vec<Arc<dyn ClusterListener>>) -> Self {
        Self { core, listeners, answered_at: Instant::now(), sent_statuses: None }
    }

    /// Keeps a connection to PostgreSQL, and opens a new one after each failure. On SQLite it does nothing.
    ///
    /// It ends only if this server must stop, and then says why.
    pub async fn run(mut self) -> String {
        let store = self.core.store().clone();
        if !store.can_be_shared() {
            return std::future::pending().await;
        }
        let mut is_unreachable = false;
        loop {
            match within_timeout(store.open_cluster_connection()).await {
                Ok(mut connection) => {
                    store.reconnect();
                    if std::mem::take(&mut is_unreachable) {
                        tracing::info!("The database is reachable again");
                    }
                    self.listeners.iter().for_each(|listener| listener.on_connect());
                    match self.serve(&mut connection).await {
                        Err(why @ (Error::Newer | Error::LostWrites)) => {
                            return format!("Cannot continue with this database: {why}");
                        }
                        Err(why) => tracing::warn!("A heartbeat failed: {why}"),
                    }
                }
                Err(why) if !is_unreachable => {
                    is_unreachable = true;
                    tracing::error!("The database cannot be reached, so requests get 503 until it can: {why}");
                }
                Err(_) => {}
            }
            // Whatever broke this connection may have left the pools' connections hanging.
            store.disconnect_database();
            let cluster = self.core.cluster();
            cluster.take_outgoing();
            if self.answered_at.elapsed() > HEARTBEAT_TIMEOUT && cluster.has_peers() {
                cluster.isolate(&self.listeners);
            }
            tokio::time::sleep(HEARTBEAT_INTERVAL / 4).await;
        }
    }

    /// Beats, sends and receives on one connection until it fails.
    async fn serve(&mut self, connection: &mut ClusterConnection) -> Result<Infallible, Error> {
        let core = self.core.clone();
        let cluster = core.cluster();
        let mut beats = tokio::time::interval(HEARTBEAT_INTERVAL);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut steady_since = Instant::now();
        self.sent_statuses = None;
        loop {
            tokio::select! {
                biased;
                _ = beats.tick() => self.beat(connection, &mut steady_since).await?,
                () = cluster.has_outgoing.notified() => {
                    within_timeout(connection.send(&cluster.take_outgoing())).await?;
                }
                messages = connection.receive() => messages?.iter().for_each(|message| self.deliver(message)),
            }
        }
    }

    async fn beat(&mut self, connection: &mut ClusterConnection, steady_since: &mut Instant) -> Result<(), Error> {
        let cluster = self.core.cluster();
        within_timeout(connection.beat(cluster.id().unwrap_or(ServerId(0)))).await?;
        // Whatever delayed this server may have delayed the others too, so it judges them only after a steady spell.
        if self.answered_at.elapsed() > HEARTBEAT_TIMEOUT / 2 {
            *steady_since = Instant::now();
        }
        self.answered_at = Instant::now();
        if steady_since.elapsed() > HEARTBEAT_TIMEOUT && cluster.has_peers() {
            cluster.report_lapsed(within_timeout(connection.evict(HEARTBEAT_TIMEOUT)).await?);
        }
        self.share_statuses();
        Ok(())
    }

    fn share_statuses(&mut self) {
        let cluster = self.core.cluster();
        if !cluster.is_on_duty() || !cluster.has_peers() {
            return;
        }
        let statuses = cluster.export_statuses();
        if self.sent_statuses.as_ref().is_none_or(|(at, sent)| at.elapsed() > STATUS_INTERVAL || *sent != statuses) {
            self.sent_statuses = Some((Instant::now(), statuses.clone()));
            cluster.broadcast(ClusterMessage::Statuses(statuses));
        }
    }

    fn deliver(&self, message: &ClusterMessage) {
        let cluster = self.core.cluster();
        match message {
            ClusterMessage::Events(last) => self.core.store().note_event(*last),
            ClusterMessage::Statuses(_) if cluster.is_on_duty() => {}
            ClusterMessage::Statuses(statuses) => cluster.import_statuses(statuses),
            other => self.listeners.iter().for_each(|listener| listener.on_message(other)),
        }
    }
}

async fn within_timeout<T>(query: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(DATABASE_TIMEOUT, query).await.unwrap_or(Err(Error::Unreachable))
}
