//! The connection on which servers that share a PostgreSQL database send heartbeats and exchange messages.
//!
//! One connection carries both, so a heartbeat that succeeds proves that no message has been missed.

use std::time::Duration;

use chrono::Utc;
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgListener;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection};
use thenward_model::core::server::ServerId;
use thenward_model::executions::workflow::Check;
use thenward_model::fleet::node::NodeId;
use thenward_model::machines::health::Reading;

use crate::core::servers::RUNNING;
use crate::database::clock;
use crate::database::value::to_json;
use crate::{Error, Result, Store};

const CHANNEL: &str = "thenward";
/// A statement that sends a notification for each of the payloads that [`notification_payloads`] returns.
pub(crate) const NOTIFY: &str = "SELECT pg_notify('thenward', part) FROM json_array_elements_text($1::json) AS part";
/// How much of the messages' text goes into one notification. PostgreSQL allows 8,000 bytes, including our header.
const MAX_PIECE_BYTES: usize = 7800;

/// A message to the other servers. Messages are not stored, and missing one causes nothing worse than a delay.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClusterMessage {
    /// The event log now goes up to this id.
    Events(i64),
    /// These nodes' jobs have changed.
    Orders(Vec<NodeId>),
    /// A node that seemed to be online has connected again, perhaps to another server.
    Moved(NodeId),
    /// Asks the server that the node is connected to for a reading. The reading is valid for three times `interval`.
    Probe { node: NodeId, name: String, check: Option<Check>, interval: Duration },
    /// The reading that a probe produced.
    Probed { node: String, name: String, reading: Reading, fresh_for: Duration },
    /// A value that was posted for a group's metric.
    Posted { group: String, metric: String, value: f64, fresh_for: Duration },
    /// What the server on duty has last learned about external systems.
    Statuses(serde_json::Value),
}

/// A server's own connection to PostgreSQL for heartbeats and messages, outside the pools and the writer lock.
pub struct ClusterConnection {
    store: Store,
    listener: PgListener,
    /// The pieces of a list of messages that have arrived so far. The pieces of one transaction arrive together.
    partial: String,
}

impl Store {
    pub async fn open_cluster_connection(&self) -> Result<ClusterConnection> {
        let options = self.postgres.as_deref().ok_or(Error::Unreachable)?.clone();
        // A direct connection is tried first. A pool would retry until its timeout, and then report only the timeout.
        options.connect().await?.close().await?;
        // A heartbeat need not survive a crash, so its commit does not wait for the disk.
        let settings = "SET idle_in_transaction_session_timeout = '5s'; SET synchronous_commit = off";
        let pool = crate::database::open::pool_with(settings).max_connections(1).connect_lazy_with(options);
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.eager_reconnect(false);
        listener.listen(CHANNEL).await?;
        Ok(ClusterConnection { store: self.clone(), listener, partial: String::new() })
    }
}

impl ClusterConnection {
    /// Sends a heartbeat for `server`, without waiting for the writer lock.
    ///
    /// It fails if a newer release has migrated the database, or if the database has lost writes that it had confirmed.
    pub async fn beat(&mut self, server: ServerId) -> Result<()> {
        let time = clock::POSTGRES;
        let asked_at = Utc::now();
        let known_revision = self.store.note_revision(0);
        let sql = format!(
            "WITH beat AS (UPDATE servers SET seen_at = {time} / 1000 WHERE id = $1 AND {RUNNING})
             SELECT {time}, revision, last_event, (SELECT max(version) FROM _sqlx_migrations) FROM writer"
        );
        let (reading, revision, last_event, schema): (i64, i64, i64, i64) =
            sqlx::query_as(AssertSqlSafe(sql)).bind(server.0).fetch_one(&mut self.listener).await?;
        self.store.clock().synchronize(asked_at, reading);
        self.store.note_event(last_event);
        self.store.note_revision(revision);
        if schema > Store::schema() {
            return Err(Error::Newer);
        }
        if revision < known_revision {
            return Err(Error::LostWrites);
        }
        Ok(())
    }

    /// Returns the servers that have sent no heartbeat for `timeout`.
    ///
    /// It also ends their connections to PostgreSQL, because one of those may hold the writer lock.
    pub async fn evict(&mut self, timeout: Duration) -> Result<Vec<ServerId>> {
        let sql =
            format!("SELECT id, session FROM servers WHERE {RUNNING} AND seen_at < {} / 1000 - $1", clock::POSTGRES);
        let unresponsive: Vec<(i64, String)> =
            sqlx::query_as(AssertSqlSafe(sql)).bind(timeout.as_millis() as i64).fetch_all(&mut self.listener).await?;
        for (_, application_name) in &unresponsive {
            if application_name.is_empty() || *application_name == *self.store.application_name {
                continue;
            }
            let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                       WHERE application_name = $1 AND datname = current_database() AND usename = current_user";
            sqlx::query(sql).bind(application_name).execute(&mut self.listener).await?;
        }
        Ok(unresponsive.into_iter().map(|(id, _)| ServerId(id)).collect())
    }

    /// Sends messages to the other servers at once, outside any transaction.
    pub async fn send(&mut self, messages: &[ClusterMessage]) -> Result<()> {
        sqlx::query(NOTIFY)
            .bind(notification_payloads(&self.store.application_name, messages))
            .execute(&mut self.listener)
            .await?;
        Ok(())
    }

    /// Waits for the next messages from another process. The future can safely be dropped, as in a `select!`.
    pub async fn receive(&mut self) -> Result<Vec<ClusterMessage>> {
        loop {
            let notification = self.listener.try_recv().await?.ok_or(Error::Unreachable)?;
            let mut fields = notification.payload().splitn(3, ' ');
            let (Some(sender), Some(remaining), Some(text)) = (fields.next(), fields.next(), fields.next()) else {
                continue;
            };
            if sender == &*self.store.application_name {
                continue;
            }
            self.partial.push_str(text);
            if remaining == "0" {
                // Each message is parsed separately, since a newer release may send kinds that this one does not know.
                let all: Vec<serde_json::Value> =
                    serde_json::from_str(&std::mem::take(&mut self.partial)).unwrap_or_default();
                return Ok(all.into_iter().filter_map(|one| serde_json::from_value(one).ok()).collect());
            }
        }
    }
}

/// Splits messages into the payloads of notifications, and returns those as a JSON array.
///
/// A payload is "SENDER REMAINING PIECE", where `REMAINING` is the number of payloads that follow it.
pub(crate) fn notification_payloads(sender: &str, messages: &[ClusterMessage]) -> String {
    let text = to_json(&messages);
    let mut rest = text.as_str();
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(MAX_PIECE_BYTES));
        pieces.push(piece);
        rest = after;
    }
    let numbered =
        (0..pieces.len()).rev().zip(pieces).map(|(remaining, piece)| format!("{sender} {remaining} {piece}"));
    to_json(&numbered.collect::<Vec<_>>())
}

#[cfg(all(test, feature = "lab"))]
mod tests {
    use super::*;
    use crate::Location;

    /// Two stores on one new database, as two servers would have.
    async fn two_stores() -> (Store, Store) {
        let location =
            Location::from_url(&crate::testing::new_postgres_database().await).expect("PostgreSQL is running");
        (
            Store::open(&location).await.expect("PostgreSQL is running"),
            Store::open(&location).await.expect("PostgreSQL is running"),
        )
    }

    #[tokio::test]
    async fn a_message_of_any_size_reaches_other_servers_only_if_it_commits() {
        let (one, other) = two_stores().await;
        let mut connection = other.open_cluster_connection().await.unwrap();
        let large = ClusterMessage::Statuses("é\0".repeat(20_000).into());
        connection.send(&[ClusterMessage::Events(1)]).await.unwrap();
        one.write().await.unwrap().broadcast(ClusterMessage::Events(2));
        let mut write = one.write().await.unwrap();
        write.broadcast(large.clone());
        write.commit().await.unwrap();
        assert_eq!(connection.receive().await.unwrap(), [large]);
    }

    #[tokio::test]
    async fn a_server_without_heartbeats_loses_the_lock_and_then_its_duty() {
        let (frozen, other) = two_stores().await;
        let mut write = frozen.write().await.unwrap();
        let id = write.server_add(&Default::default()).await.unwrap().id;
        write.server_set_duty(id, true).await.unwrap();
        write.execute("UPDATE servers SET seen_at = 0", params![]).await.unwrap();
        write.commit().await.unwrap();

        let mut held = crate::while_on_duty(id, frozen.write()).await.unwrap();
        held.execute("SET LOCAL idle_in_transaction_session_timeout = 0", params![]).await.unwrap();
        assert_eq!(other.open_cluster_connection().await.unwrap().evict(Duration::from_secs(3)).await.unwrap(), [id]);
        let mut write = other.write().await.unwrap();
        write.server_set_duty(id, false).await.unwrap();
        write.commit().await.unwrap();
        assert!(held.commit().await.is_err());
        assert!(matches!(crate::while_on_duty(id, frozen.write()).await, Err(Error::OffDuty)));
    }
}
