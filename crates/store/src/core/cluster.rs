//! How the servers of one PostgreSQL hear of each other: a connection for heartbeats and for `NOTIFY`.
//!
//! It is the same one for both, so a heartbeat that is answered proves that no bulletin has been missed.

use std::time::Duration;

use chrono::Utc;
use serde::{Deserialize, Serialize};
use sqlx::postgres::{PgListener, PgPoolOptions};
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
/// Takes what [`parts`] gives.
pub(crate) const NOTIFY: &str = "SELECT pg_notify('thenward', part) FROM json_array_elements_text($1::json) AS part";
/// A notification has room for 8,000.
const PART_BYTES: usize = 7800;

/// Word for the other servers. None is stored, and each can be missed with no harm but delay.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClusterMessage {
    /// The log goes up to this one.
    Events(i64),
    /// These nodes' jobs have changed.
    Orders(Vec<NodeId>),
    /// A node that seemed to be online has connected again.
    Moved(NodeId),
    /// For whichever server has the node. The reading is good for three times `interval`.
    Probe {
        node: NodeId,
        name: String,
        check: Option<Check>,
        interval: Duration,
    },
    Probed {
        node: String,
        name: String,
        reading: Reading,
        fresh_for: Duration,
    },
    /// A group's metric.
    Posted {
        group: String,
        metric: String,
        value: f64,
        fresh_for: Duration,
    },
    /// What the server on duty has last seen of other systems.
    Statuses(serde_json::Value),
}

pub struct ClusterConnection {
    store: Store,
    listener: PgListener,
    /// The parts of a message so far. Those of one transaction come together.
    partial: String,
}

impl Store {
    pub async fn open_cluster_connection(&self) -> Result<ClusterConnection> {
        // A heartbeat is worth no trip to the disk.
        let options =
            self.postgres.as_deref().ok_or(Error::Unreachable)?.clone().options([("synchronous_commit", "off")]);
        // Not through a pool, which would try again until its timeout and then report only that.
        options.connect().await?.close().await?;
        let pool = PgPoolOptions::new().max_connections(1).connect_lazy_with(options);
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.eager_reconnect(false);
        listener.listen(CHANNEL).await?;
        Ok(ClusterConnection { store: self.clone(), listener, partial: String::new() })
    }
}

impl ClusterConnection {
    /// Says that `server` is alive, with no wait for the writer lock. Fails if the database is no longer the one that we know.
    pub async fn beat(&mut self, server: ServerId) -> Result<()> {
        let time = clock::POSTGRES;
        let asked_at = Utc::now();
        let known = self.store.note_revision(0);
        let sql = format!(
            "WITH beat AS (UPDATE servers SET seen_at = {time} / 1000 WHERE id = $1 AND {RUNNING})
             SELECT {time}, revision, last_event, (SELECT max(version) FROM _sqlx_migrations) FROM writer"
        );
        let (reading, revision, last_event, schema): (i64, i64, i64, i64) =
            sqlx::query_as(AssertSqlSafe(sql)).bind(server.0).fetch_one(&mut self.listener).await?;
        self.store.clock().synchronize(asked_at, reading);
        self.store.note_event(last_event);
        self.store.note_revision(revision);
        match () {
            () if schema > Store::schema() => Err(Error::Newer),
            () if revision < known => Err(Error::Rewound),
            () => Ok(()),
        }
    }

    /// Gives the servers that have had no heartbeat for `lapse`, and ends their sessions, one of which may hold the writer lock.
    pub async fn evict(&mut self, lapse: Duration) -> Result<Vec<ServerId>> {
        let sql =
            format!("SELECT id, session FROM servers WHERE {RUNNING} AND seen_at < {} / 1000 - $1", clock::POSTGRES);
        let lapsed: Vec<(i64, String)> =
            sqlx::query_as(AssertSqlSafe(sql)).bind(lapse.as_millis() as i64).fetch_all(&mut self.listener).await?;
        for (_, session) in lapsed.iter().filter(|(_, session)| !session.is_empty() && *session != *self.store.session)
        {
            let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                       WHERE application_name = $1 AND datname = current_database() AND usename = current_user";
            sqlx::query(sql).bind(session).execute(&mut self.listener).await?;
        }
        Ok(lapsed.into_iter().map(|(id, _)| ServerId(id)).collect())
    }

    pub async fn send(&mut self, messages: &[ClusterMessage]) -> Result<()> {
        sqlx::query(NOTIFY).bind(parts(&self.store.session, messages)).execute(&mut self.listener).await?;
        Ok(())
    }

    /// The next from another process. Safe to drop before it ends, as in a `select!`.
    pub async fn receive(&mut self) -> Result<Vec<ClusterMessage>> {
        loop {
            let notification = self.listener.try_recv().await?.ok_or(Error::Unreachable)?;
            let mut fields = notification.payload().splitn(3, ' ');
            let (Some(sender), Some(left), Some(text)) = (fields.next(), fields.next(), fields.next()) else {
                continue;
            };
            if sender == &*self.store.session {
                continue;
            }
            self.partial.push_str(text);
            if left == "0" {
                // Each by itself, since a newer release may have kinds that we do not know.
                let all: Vec<serde_json::Value> =
                    serde_json::from_str(&std::mem::take(&mut self.partial)).unwrap_or_default();
                return Ok(all.into_iter().filter_map(|one| serde_json::from_value(one).ok()).collect());
            }
        }
    }
}

/// A JSON list of payloads. Each has its sender, how many follow it, and its piece of the text.
pub(crate) fn parts(sender: &str, messages: &[ClusterMessage]) -> String {
    let text = to_json(&messages);
    let mut rest = text.as_str();
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(PART_BYTES));
        pieces.push(piece);
        rest = after;
    }
    let numbered = (0..pieces.len()).rev().zip(pieces).map(|(left, piece)| format!("{sender} {left} {piece}"));
    to_json(&numbered.collect::<Vec<_>>())
}

#[cfg(all(test, feature = "lab"))]
mod tests {
    use super::*;
    use crate::Location;

    async fn pair() -> (Store, Store) {
        let location =
            Location::from_url(&crate::testing::new_postgres_database().await).expect("PostgreSQL is running");
        (
            Store::open(&location).await.expect("PostgreSQL is running"),
            Store::open(&location).await.expect("PostgreSQL is running"),
        )
    }

    #[tokio::test]
    async fn a_bulletin_of_any_size_is_heard_by_others_and_only_if_it_commits() {
        let (one, other) = pair().await;
        let mut line = other.open_cluster_connection().await.unwrap();
        let large = ClusterMessage::Statuses("é\0".repeat(20_000).into());
        line.send(&[ClusterMessage::Events(1)]).await.unwrap();
        one.write().await.unwrap().broadcast(ClusterMessage::Events(2));
        let mut write = one.write().await.unwrap();
        write.broadcast(large.clone());
        write.commit().await.unwrap();
        assert_eq!(line.receive().await.unwrap(), [large]);
    }

    #[tokio::test]
    async fn a_server_that_has_lapsed_loses_the_lock_and_then_its_duty() {
        let (frozen, other) = pair().await;
        let mut write = frozen.write().await.unwrap();
        let id = write.server_add(&Default::default()).await.unwrap().id;
        write.server_set_duty(id, true).await.unwrap();
        write.execute("UPDATE servers SET seen_at = 0", params![]).await.unwrap();
        write.commit().await.unwrap();

        let mut held = frozen.on_duty(id).write().await.unwrap();
        held.execute("SET LOCAL idle_in_transaction_session_timeout = 0", params![]).await.unwrap();
        assert_eq!(other.open_cluster_connection().await.unwrap().evict(Duration::from_secs(3)).await.unwrap(), [id]);
        let mut write = other.write().await.unwrap();
        write.server_set_duty(id, false).await.unwrap();
        write.commit().await.unwrap();
        assert!(held.commit().await.is_err());
        assert!(matches!(frozen.on_duty(id).write().await, Err(Error::OffDuty)));
    }
}
