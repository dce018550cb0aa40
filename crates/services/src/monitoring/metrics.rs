//! Collects the metrics from every area.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use strum::VariantArray;
use thenward_core::pool::LaneStatus;
use thenward_core::{Actor, Result};
use thenward_model::automation::trigger::TriggerState;
use thenward_model::ca::expiry::Renewal;
use thenward_model::core::event::EventKind;
use thenward_model::core::rights::Permission;
use thenward_model::core::server::ServerState;
use thenward_model::executions::execution::{ExecutionState, JobState};
use thenward_model::fleet::node::{NodeState, Presence};

use super::{Metric, Monitoring};
use crate::backups;

impl Monitoring {
    /// Gives every metric. Counters and tasks are this process's own, and the rest describe the whole site.
    ///
    /// A group that cannot be read because of a damaged row is left out and flagged. The other groups are still
    /// given, since they are what tells an operator about the damage.
    pub async fn metrics(&self, actor: &Actor) -> Result<Vec<Metric>> {
        actor.require(Permission::Read)?;
        let groups = [
            ("servers", self.server_metrics(actor).await),
            ("nodes", self.node_metrics().await),
            ("ingest", self.ingest_metrics(actor)),
            ("executions", self.execution_metrics().await),
            ("automation", self.automation_metrics(actor).await),
            ("maintenance", self.maintenance_metrics().await),
        ];
        let mut metrics = self.task_metrics();
        metrics.extend(self.pool_metrics());
        let mut unreadable = Vec::new();
        for (name, group) in groups {
            unreadable.push((name, f64::from(group.is_err())));
            match group {
                Ok(group) => metrics.extend(group),
                Err(error) if error.is_permanent_fault() => error.log(),
                Err(error) => return Err(error),
            }
        }
        let help = "1 if a group of metrics is left out, because a record cannot be read.";
        metrics.push(Metric::new("metrics_unreadable", help).values_by("group", unreadable));
        Ok(metrics)
    }

    fn task_metrics(&self) -> Vec<Metric> {
        let tasks = self.core.task_health().all();
        let failing = tasks.iter().map(|(name, status)| (name, f64::from(status.is_failing)));
        let last_successes = tasks.iter().filter_map(|(name, status)| Some((name, timestamp(status.last_success?))));
        vec![
            Metric::new("task_failing", "1 while a background task of this server keeps failing.")
                .values_by("task", failing),
            Metric::new("task_last_success_timestamp_seconds", "When a background task last finished a round.")
                .values_by("task", last_successes),
        ]
    }

    fn pool_metrics(&self) -> Vec<Metric> {
        let pool = self.core.pool();
        let lanes = pool.status();
        let by_lane = |name, help, value: fn(&LaneStatus) -> f64| {
            let values = lanes.iter().map(|status| (<&str>::from(status.lane), value(status)));
            Metric::new(name, help).values_by("lane", values)
        };
        vec![
            by_lane("pool_running", "Slow reads that are running in the worker pool.", |lane| lane.running as f64),
            by_lane("pool_waiting", "Slow reads that are waiting for a thread in the worker pool.", |lane| {
                lane.waiting as f64
            }),
            by_lane("pool_started_total", "Slow reads that the worker pool has started.", |lane| lane.started as f64),
            by_lane(
                "pool_refused_total",
                "Slow reads that were refused because their lane of the worker pool was full.",
                |lane| lane.refused as f64,
            ),
            by_lane("pool_stopped_total", "Slow reads that were stopped because they exceeded a limit.", |lane| {
                lane.stopped as f64
            }),
            Metric::new("pool_held_bytes", "Bytes of the worker pool's memory budget that are in use.")
                .value(pool.held_bytes() as f64),
        ]
    }

    async fn server_metrics(&self, actor: &Actor) -> Result<Vec<Metric>> {
        let states = self.servers.servers(actor).await?.into_iter().map(|server| (server.state, 1));
        let servers = Metric::new("servers", "Servers on this database, by state.");
        Ok(vec![servers.sums_by("state", ServerState::VARIANTS, states)])
    }

    async fn node_metrics(&self) -> Result<Vec<Metric>> {
        let snapshot = self.index.snapshot().await?;
        let states = snapshot.active().map(|row| (row.node.state, 1));
        let presences = snapshot.active().map(|row| (row.node.presence, 1));
        let last_run = snapshot.active().filter_map(|row| row.node.last_run_at).max();
        Ok(vec![
            Metric::new("nodes", "Nodes, by state.").sums_by("state", NodeState::VARIANTS, states),
            Metric::new("agents", "Nodes, by whether their agent is connected.").sums_by(
                "presence",
                Presence::VARIANTS,
                presences,
            ),
            Metric::new("last_run_timestamp_seconds", "The time of the newest run of any node.")
                .value(last_run.map(timestamp)),
        ])
    }

    fn ingest_metrics(&self, actor: &Actor) -> Result<Vec<Metric>> {
        let ingest = self.ingest.metrics(actor)?;
        let outcomes = [("stored", ingest.stored), ("refused", ingest.refused), ("failed", ingest.failed)];
        Ok(vec![
            Metric::new("ingest_inputs_total", "Facts, catalogs and reports received, by outcome.").sums_by(
                "outcome",
                &[],
                outcomes,
            ),
            Metric::new(
                "ingest_seconds_total",
                "Total time that facts, catalogs and reports have waited to be stored.",
            )
            .value(ingest.seconds),
            Metric::new("ingest_waiting", "Facts, catalogs and reports that are waiting to be stored.")
                .value(ingest.waiting as f64),
        ])
    }

    async fn execution_metrics(&self) -> Result<Vec<Metric>> {
        let mut db = self.core.read();
        let jobs = db.jobs_open_by_state().await?;
        let executions = db.executions_open().await?.into_iter().map(|(_, state)| (state, 1));
        let parked = db.executions_parked().await?.len();
        let open_job_states = [JobState::Queued, JobState::Running];
        let open_states = [ExecutionState::Running, ExecutionState::Paused];
        Ok(vec![
            Metric::new("jobs", "Jobs that have not ended.").sums_by("state", &open_job_states, jobs),
            Metric::new("executions", "Executions that have not ended.").sums_by("state", &open_states, executions),
            Metric::new(
                "executions_parked",
                "Executions that cannot continue until an operator repairs or cancels them.",
            )
            .value(parked as f64),
        ])
    }

    async fn automation_metrics(&self, actor: &Actor) -> Result<Vec<Metric>> {
        let automation = self.triggers.automation(actor).await?;
        let triggers = self.triggers.triggers(actor).await?.into_iter().map(|trigger| (trigger.state, 1));
        // A waiting delivery has an outcome only if an attempt has failed.
        let deliveries = self.core.read().deliveries_first_in_lanes().await?;
        let failing = deliveries.iter().filter(|delivery| delivery.outcome.is_some()).count();
        let kinds: Vec<_> = EventKind::logged().collect();
        let events = self.core.store().events_committed();
        Ok(vec![
            Metric::new("triggers", "Triggers and subscriptions, by state.").sums_by(
                "state",
                TriggerState::VARIANTS,
                triggers,
            ),
            Metric::new("events_total", "Events that this server has recorded.").sums_by("type", &kinds, events),
            Metric::new("automation_paused", "1 while all automation is paused.")
                .value(f64::from(automation.paused.is_some())),
            Metric::new("partition_suspected", "1 while a network partition is suspected.")
                .value(f64::from(automation.partition.is_some())),
            Metric::new("deliveries_failing", "Webhooks and HTTP steps that are being tried again.")
                .value(failing as f64),
        ])
    }

    /// Gives the metrics for what needs a person sooner or later: expiries, certificate requests and backups.
    async fn maintenance_metrics(&self) -> Result<Vec<Metric>> {
        let alarms = self.expiries.alarms().await?;
        let infrastructure = self.expiries.infrastructure().await?;
        let mut first_by_kind = BTreeMap::new();
        for expiry in infrastructure.iter().chain(&alarms).filter(|expiry| expiry.renewal != Renewal::Automatic) {
            let Some(expires_at) = expiry.expires_at else { continue };
            let first = first_by_kind.entry(expiry.kind).or_insert(expires_at);
            *first = expires_at.min(*first);
        }
        let expiries = first_by_kind.into_iter().map(|(kind, at)| (kind, timestamp(at)));
        let expiry_help =
            "The earliest expiry that needs manual renewal. A certificate is included from 90 days before it expires.";

        let mut db = self.core.read();
        let token_expiry = db.tokens_next_expiry(self.core.now()).await?;
        let (requests, _) = db.requests_count(None).await?;
        let last_backup = backups::last_backup(&mut db).await?;
        Ok(vec![
            Metric::new("expiry_timestamp_seconds", expiry_help).values_by("kind", expiries),
            Metric::new("token_expiry_timestamp_seconds", "When the next token that is in use expires.")
                .value(token_expiry.map(timestamp)),
            Metric::new("certificate_requests", "Certificate requests that are waiting to be signed or rejected.")
                .value(requests as f64),
            Metric::new("last_backup_timestamp_seconds", "When the last backup was made, or 0.")
                .value(last_backup.map_or(0.0, timestamp)),
        ])
    }
}

/// Converts a time to whole seconds since the Unix epoch.
fn timestamp(at: DateTime<Utc>) -> f64 {
    at.timestamp() as f64
}
