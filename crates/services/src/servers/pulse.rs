//! This server's heartbeat, and the bulletins between it and the others. It never waits for the writer lock.

use std::convert::Infallible;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use thenward_model::core::server::ServerId;
use thenward_store::{ClusterConnection, ClusterMessage, Error};
use tokio::sync::Notify;
use tokio::time::{Instant, MissedTickBehavior, timeout};

use crate::{Services, lock};

pub(super) const BEAT: Duration = Duration::from_millis(500);
/// A server with no heartbeat for this long is given up.
pub(super) const LAPSE: Duration = Duration::from_secs(3);
/// For a heartbeat, or a new connection.
const PATIENCE: Duration = Duration::from_secs(3);
/// Sightings go out when they change, and this often for servers that are new.
const REPEAT: Duration = Duration::from_secs(5);
const MAX_WAITING: usize = 100_000;

#[derive(Default)]
pub struct Pulse {
    outgoing: Mutex<Vec<ClusterMessage>>,
    has_outgoing: Notify,
    lapsed: Mutex<Vec<ServerId>>,
    /// Whether some node that is connected here may have connected elsewhere since.
    has_doubts: AtomicBool,
    /// Rung when one of the last two calls for something.
    pub(super) stirred: Notify,
}

impl Pulse {
    pub(super) fn take_lapsed(&self) -> Vec<ServerId> {
        std::mem::take(&mut lock(&self.lapsed))
    }

    pub(super) fn take_doubts(&self) -> bool {
        self.has_doubts.swap(false, Relaxed)
    }

    pub(super) fn doubt(&self) {
        self.has_doubts.store(true, Relaxed);
    }
}

impl Services {
    /// For the other servers, outside any transaction.
    pub(crate) fn announce_aside(&self, message: ClusterMessage) {
        let mut outgoing = lock(&self.pulse.outgoing);
        if self.membership.has_company() && outgoing.len() < MAX_WAITING {
            outgoing.push(message);
            self.pulse.has_outgoing.notify_one();
        }
    }

    /// Ends only if this server must stop, with why.
    pub async fn keep_pulse(&self) -> Error {
        if !self.store.can_be_shared() {
            return std::future::pending().await;
        }
        let mut heard_at = Instant::now();
        let mut is_lost = false;
        loop {
            match timeout(PATIENCE, self.store.open_cluster_connection()).await.unwrap_or(Err(Error::Unreachable)) {
                Ok(mut line) => {
                    self.store.reconnect();
                    if std::mem::take(&mut is_lost) {
                        tracing::info!("The database is back");
                    }
                    self.pulse.doubt();
                    match self.beat_on(&mut line, &mut heard_at).await {
                        Err(why @ (Error::Newer | Error::Rewound)) => return why,
                        Err(why) => tracing::warn!("A heartbeat failed: {why}"),
                    }
                }
                Err(why) if !std::mem::replace(&mut is_lost, true) => {
                    tracing::error!("The database cannot be reached, so requests get 503 until it can: {why}");
                }
                Err(_) => {}
            }
            // Whatever broke this connection may have left the others hanging.
            self.store.cut_off();
            lock(&self.pulse.outgoing).clear();
            if heard_at.elapsed() > LAPSE && self.membership.has_company() {
                self.stand_down();
            }
            tokio::time::sleep(BEAT / 4).await;
        }
    }

    async fn beat_on(&self, line: &mut ClusterConnection, heard_at: &mut Instant) -> Result<Infallible, Error> {
        let mut beats = tokio::time::interval(BEAT);
        let mut steady_since = Instant::now();
        let mut shared = None;
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                _ = beats.tick() => {
                    promptly(line.beat(self.membership.id().unwrap_or(ServerId(0)))).await?;
                    // Whatever held us up may have held up the others too.
                    if std::mem::replace(heard_at, Instant::now()).elapsed() > LAPSE / 2 {
                        steady_since = Instant::now();
                    }
                    if steady_since.elapsed() > LAPSE && self.membership.has_company() {
                        self.note_lapsed(promptly(line.evict(LAPSE)).await?);
                    }
                    self.share_sightings(&mut shared);
                }
                () = self.pulse.has_outgoing.notified() => {
                    let messages = std::mem::take(&mut *lock(&self.pulse.outgoing));
                    promptly(line.send(&messages)).await?;
                }
                messages = line.receive() => messages?.into_iter().for_each(|message| self.heed(message)),
            }
        }
    }

    fn note_lapsed(&self, servers: Vec<ServerId>) {
        if !servers.is_empty() {
            *lock(&self.pulse.lapsed) = servers;
            self.pulse.stirred.notify_one();
        }
    }

    fn share_sightings(&self, shared: &mut Option<(Instant, serde_json::Value)>) {
        if self.membership.is_on_duty() && self.membership.has_company() {
            let seen = serde_json::json!(*lock(&self.sightings));
            if shared.as_ref().is_none_or(|(at, earlier)| at.elapsed() > REPEAT || *earlier != seen) {
                *shared = Some((Instant::now(), seen.clone()));
                self.announce_aside(ClusterMessage::Statuses(seen));
            }
        }
    }

    fn heed(&self, message: ClusterMessage) {
        match message {
            ClusterMessage::Events(last) => self.store.note_event(last),
            ClusterMessage::Orders(nodes) => self.links.wake(nodes),
            ClusterMessage::Moved(node) if self.links.of(node).is_some() => self.pulse.doubt(),
            ClusterMessage::Probe { node, name, check, interval } => {
                self.links.of(node).inspect(|link| self.vitals.ask(link, name, check, interval));
            }
            ClusterMessage::Probed { node, name, reading, fresh_for } => {
                self.vitals.record(node, name, reading, fresh_for)
            }
            ClusterMessage::Posted { group, metric, value, fresh_for } => {
                self.vitals.post(group, metric, value, fresh_for)
            }
            ClusterMessage::Statuses(seen) if !self.membership.is_on_duty() => {
                if let Ok(seen) = serde_json::from_value(seen) {
                    *lock(&self.sightings) = seen;
                }
            }
            ClusterMessage::Moved(_) | ClusterMessage::Statuses(_) => {}
        }
    }
}

async fn promptly<T>(question: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(PATIENCE, question).await.unwrap_or(Err(Error::Unreachable))
}
