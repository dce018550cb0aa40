//! What monitoring is told about this server.

use std::collections::BTreeMap;
use std::sync::Mutex;

use chrono::{DateTime, Utc};
use strum::VariantArray;
use thenward_model::automation::trigger::TriggerState;
use thenward_model::ca::expiry::{ExpiryKind, Renewal};
use thenward_model::core::rights::Permission;
use thenward_model::core::server::ServerState;
use thenward_model::executions::execution::{ExecutionState, JobState};
use thenward_model::fleet::node::{NodeState, Presence};

use crate::{Actor, Result, Services, lock};

/// One name, with at most one label.
pub struct Metric {
    /// One that ends in `_total` only grows while the process lives.
    pub name: &'static str,
    pub help: &'static str,
    pub label: Option<&'static str>,
    pub samples: Vec<(String, f64)>,
}

#[derive(Default)]
pub struct Counters(Mutex<IngestCounts>);

#[derive(Default, Clone, Copy)]
struct IngestCounts {
    stored: u64,
    refused: u64,
    failed: u64,
    seconds: f64,
}

impl Counters {
    pub fn count_input(&self, is_refusal: bool, is_stored: bool, waited: std::time::Duration) {
        let counts = &mut *lock(&self.0);
        counts.seconds += waited.as_secs_f64();
        *match (is_refusal, is_stored) {
            (true, _) => &mut counts.refused,
            (false, true) => &mut counts.stored,
            (false, false) => &mut counts.failed,
        } += 1;
    }
}

impl Services {
    pub async fn metrics(&self, actor: &Actor) -> Result<Vec<Metric>> {
        actor.require(Permission::Read)?;
        let servers = self.servers(actor).await?.into_iter().map(|server| (server.state, 1));
        let groups = [
            vec![counted("servers", "Servers on this database, by state.", "state", ServerState::VARIANTS, servers)],
            self.node_metrics().await?,
            self.ingest_metrics(),
            self.work_metrics(actor).await?,
            self.expiry_metrics().await?,
        ];
        Ok(groups.into_iter().flatten().collect())
    }

    async fn node_metrics(&self) -> Result<Vec<Metric>> {
        let fleet = self.fleet(&[]).await?;
        let states = fleet.active().map(|row| (row.node.state, 1));
        let presences = fleet.active().map(|row| (row.node.presence, 1));
        let last_run = fleet.active().filter_map(|row| row.node.last_run_at).max();
        Ok(vec![
            counted("nodes", "Nodes, by state.", "state", NodeState::VARIANTS, states),
            counted("agents", "Nodes, by whether their agent is connected.", "presence", Presence::VARIANTS, presences),
            single(
                "last_run_timestamp_seconds",
                "When the newest run of any node was heard of.",
                last_run.map(seconds),
            ),
        ])
    }

    fn ingest_metrics(&self) -> Vec<Metric> {
        let IngestCounts { stored, refused, failed, seconds } = *lock(&self.counters.0);
        let outcomes = [("stored", stored), ("refused", refused), ("failed", failed)];
        vec![
            counted(
                "ingest_inputs_total",
                "Facts, catalogs and reports, by what became of them.",
                "outcome",
                &[],
                outcomes,
            ),
            single("ingest_seconds_total", "The time that they have waited to be stored.", Some(seconds)),
            single("ingest_waiting", "Those that are waiting now.", Some(self.intake.waiting() as f64)),
        ]
    }

    async fn work_metrics(&self, actor: &Actor) -> Result<Vec<Metric>> {
        let mut db = self.store.read();
        let automation = self.automation(actor).await?;
        let executions = db.executions_open().await?.into_iter().map(|(_, state)| (state, 1));
        let triggers = self.triggers(actor).await?.into_iter().map(|trigger| (trigger.state, 1));
        let failing = db.deliveries_next().await?.into_iter().filter(|next| next.outcome.is_some()).count();
        let types: Vec<_> = thenward_model::core::event::EventKind::logged().collect();
        let open_jobs = [JobState::Queued, JobState::Running];
        let open = [ExecutionState::Running, ExecutionState::Paused];
        Ok(vec![
            counted("jobs", "Jobs that have not ended.", "state", &open_jobs, db.jobs_open_by_state().await?),
            counted("executions", "Executions that have not ended.", "state", &open, executions),
            counted("triggers", "Triggers and subscriptions, by state.", "state", TriggerState::VARIANTS, triggers),
            counted(
                "events_total",
                "Events that this server has recorded.",
                "type",
                &types,
                self.store.events_committed(),
            ),
            single("automation_paused", "1 while all automation is paused.", Some(automation.paused.is_some().into())),
            single(
                "partition_suspected",
                "1 while a partition is suspected.",
                Some(automation.partition.is_some().into()),
            ),
            single("deliveries_failing", "Webhooks and HTTP steps that are being tried again.", Some(failing as f64)),
        ])
    }

    async fn expiry_metrics(&self) -> Result<Vec<Metric>> {
        let mut db = self.store.read();
        let mut soonest = BTreeMap::<ExpiryKind, _>::new();
        let alarms = self.alarms().await?;
        for expiry in self.infrastructure().await?.iter().chain(&alarms).filter(|it| it.renewal != Renewal::Automatic) {
            let Some(at) = expiry.expires_at else { continue };
            soonest.entry(expiry.kind).and_modify(|first| *first = at.min(*first)).or_insert(at);
        }
        Ok(vec![
            Metric {
                name: "expiry_timestamp_seconds",
                help: "The first expiry that needs a person. A certificate is there from 90 days before.",
                label: Some("kind"),
                samples: soonest.into_iter().map(|(kind, at)| (kind.to_string(), seconds(at))).collect(),
            },
            single(
                "token_expiry_timestamp_seconds",
                "When the next token that is in use expires.",
                db.tokens_next_expiry(thenward_store::now()).await?.map(seconds),
            ),
            single(
                "certificate_requests",
                "Requests that wait for a person.",
                Some(db.requests_count(None).await?.0 as f64),
            ),
            single(
                "last_backup_timestamp_seconds",
                "When the last backup was made, or 0.",
                Some(self.last_backup().await?.map_or(0.0, seconds)),
            ),
        ])
    }
}

pub fn single(name: &'static str, help: &'static str, value: Option<f64>) -> Metric {
    Metric { name, help, label: None, samples: value.map(|value| (String::new(), value)).into_iter().collect() }
}

/// Each of `always` is there even at 0, since a rate needs something to start from.
fn counted<K: ToString>(
    name: &'static str,
    help: &'static str,
    label: &'static str,
    always: &[K],
    counts: impl IntoIterator<Item = (K, u64)>,
) -> Metric {
    let mut sums: BTreeMap<_, _> = always.iter().map(|key| (key.to_string(), 0.0)).collect();
    counts.into_iter().for_each(|(key, count)| *sums.entry(key.to_string()).or_default() += count as f64);
    Metric { name, help, label: Some(label), samples: sums.into_iter().collect() }
}

fn seconds(at: DateTime<Utc>) -> f64 {
    at.timestamp() as f64
}
