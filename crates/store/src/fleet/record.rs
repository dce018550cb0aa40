//! What is currently known about a node. It is one JSON column, which is read and written whole under the writer lock.

use std::collections::BTreeMap;

use chrono::serde::{ts_milliseconds, ts_milliseconds_option};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::departure::{MachineState, Tombstone};
use thenward_model::executions::execution::JobId;
use thenward_model::fleet::catalog::CatalogHeader;
use thenward_model::fleet::node::{Disabled, Refusal, Tool};
use thenward_model::fleet::role::{DEFAULT_ENVIRONMENT, Placement, RoleEvidence, RoleSource};
use thenward_model::fleet::run::RunState;
use thenward_model::fleet::silence::RecentRuns;
use thenward_model::fleet::updates::UpdateSummary;

/// The current state of one node. Its field names are stored, so renaming one needs `#[serde(rename)]`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub tool: Option<Tool>,
    pub agent_version: Option<String>,
    /// Whether the node's agent or SSH login allows commands.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allows_commands: bool,
    pub disabled: Option<Disabled>,
    /// The name in the certificate that the node last used, if that is not the node's own name.
    pub image: Option<String>,
    /// The roles and environments that were requested for the node, by a pin or in a certificate.
    pub evidence: RoleEvidence,
    /// The role and environment that the node was given, and why.
    pub placement: Placement,
    pub reported_environment: Option<String>,
    /// The last job that ran the node in another environment than its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<Box<Trial>>,
    /// Until this time, a collector's query in the node's name may come from an impact's compile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previewed_until: Option<DateTime<Utc>>,
    pub joined_at: Option<DateTime<Utc>>,
    #[serde(with = "ts_milliseconds_option")]
    pub deactivated_at: Option<DateTime<Utc>>,

    pub tombstone: Option<Box<Tombstone>>,
    /// Whether the event log last said that the node is online.
    pub is_told_online: bool,
    /// Whether the event log last said that the node is silent.
    pub is_told_silent: bool,
    /// The node's instance id at its cloud.
    pub instance: Option<String>,
    /// The state that the cloud last reported for the instance.
    pub machine_state: Option<MachineState>,
    pub machine_state_at: Option<DateTime<Utc>>,
    pub last_run: Option<RunRef>,
    pub last_good_run: Option<RunRef>,
    pub recent_runs: RecentRuns,
    /// The environment whose code the node last ran, or for Chef the policy and its group.
    pub code_scope: Option<String>,
    /// The code version of the node's last good run that was not a noop.
    pub code_version: Option<String>,
    /// The code version on which the node has failed since that good run, if it has.
    pub failed_code_version: Option<String>,
    pub trouble: Option<Box<FailureStreak>>,
    /// The resources that the node's last run changed, each with the number of runs in a row that changed it.
    pub streaks: BTreeMap<String, u32>,

    /// When and where the node's last facts were produced, for PuppetDB's API.
    pub facts: Option<Stamp>,
    pub catalog: Option<Stamp>,
    pub catalog_hash: Option<String>,
    pub catalog_header: CatalogHeader,
    pub report: Option<LatestReport>,
    pub packages: PackageSources,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updates: Option<Box<UpdateSummary>>,
    /// The digest of the node's stored list of updates, which nodes with equal lists share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updates_digest: Option<String>,
    /// What PuppetDB's command `configure_expiration` last said of the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiration: Option<Box<Expiration>>,
    /// Whether the node may have rows in the table `collections`.
    pub collects: bool,
    /// Whether everything that is known about the node came from an import.
    pub is_imported: bool,
    /// Whether the node's older runs have been imported.
    pub has_history: bool,

    /// Chef's id for the machine.
    pub machine: Option<String>,
    /// When the node's name was last taken over by a new machine.
    pub rebuilt_at: Option<DateTime<Utc>>,
    /// The last time that something which was sent for the node was refused, and why.
    pub refusal: Option<Box<Refusal>>,
}

/// A job that runs a node in another environment than its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub job: JobId,
    pub environment: String,
    pub is_noop: bool,
    /// Whether the node's role allows the environment, so that the classifier may give it.
    pub is_allowed: bool,
    /// Whether the node's latest facts came from the job's run. Those of a scheduled run ask for no such environment.
    pub is_asking: bool,
}

/// Whether a node may be expired when it has been away for long, and when that was said.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Expiration {
    pub is_allowed: bool,
    pub said_at: DateTime<Utc>,
}

/// What each source last said of a node's packages.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PackageSources {
    /// The digest of the list that Puppet or Chef last sent, unless that was empty.
    pub reported_digest: Option<String>,
    /// The digest that came with the agent's last list, unless Puppet or Chef has replaced that list since.
    pub agent_digest: Option<String>,
    /// Why the last try to list the packages failed, if it did.
    pub problem: Option<String>,
}

/// The id, state and times of one of a node's runs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RunRef {
    pub id: i64,
    pub state: RunState,
    /// When the run started, by the node's clock.
    #[serde(with = "ts_milliseconds")]
    pub started_at: DateTime<Utc>,
    /// When the run's report was produced, by the compiler's clock, or else by the server's.
    #[serde(with = "ts_milliseconds")]
    pub produced_at: DateTime<Utc>,
    /// When the node counts as last heard from. This is `produced_at`, unless that was in the future.
    #[serde(with = "ts_milliseconds")]
    pub heard_at: DateTime<Utc>,
}

/// Why a node's runs are failing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailureStreak {
    pub cause: String,
    pub message: String,
    /// The time of the first of the consecutive runs that failed with this cause.
    pub since: DateTime<Utc>,
    pub code_version: Option<String>,
    pub compiler: Option<String>,
}

/// When and where a node's facts, catalog or report were produced, as PuppetDB's API gives that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    #[serde(with = "ts_milliseconds")]
    pub produced_at: DateTime<Utc>,
    #[serde(with = "ts_milliseconds")]
    pub received_at: DateTime<Utc>,
    pub environment: Option<String>,
    /// The name of the compiler that sent the data.
    pub producer: Option<String>,
}

/// The fields of a node's latest report that PuppetDB's API gives with the node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LatestReport {
    pub id: i64,
    pub hash: String,
    pub stamp: Stamp,
    #[serde(with = "ts_milliseconds")]
    pub finished_at: DateTime<Utc>,
    pub status: Option<String>,
    pub noop: bool,
    pub noop_pending: Option<bool>,
    pub job_id: Option<String>,
    pub cached_catalog_status: Option<String>,
}

impl Record {
    /// The stamps of the node's facts, catalog and latest report, in that order, as far as it has them.
    pub fn stamps(&self) -> impl Iterator<Item = &Stamp> {
        self.facts.iter().chain(&self.catalog).chain(self.report.as_ref().map(|report| &report.stamp))
    }

    /// The environment that the node is in, if it has this placement.
    ///
    /// Chef asks no classifier, so what a Chef node reports counts for more than its role's environment.
    pub fn environment_under<'a>(&'a self, placement: &'a Placement) -> Option<&'a str> {
        let assigned = placement.environment.as_deref();
        let reported = self.reported_environment.as_deref();
        let is_from_role = placement.environment_source == Some(RoleSource::Rule);
        if is_from_role && self.tool == Some(Tool::Chef) { reported.or(assigned) } else { assigned.or(reported) }
    }

    /// The environment that the node is in, or would be in without an execution's pin.
    pub fn own_environment(&self) -> &str {
        let before_pin = self.evidence.execution_pin.as_ref().map(|pin| pin.own_environment.as_str());
        before_pin.or(self.environment_under(&self.placement)).unwrap_or(DEFAULT_ENVIRONMENT)
    }

    /// The code version that the node last ran outside a noop, whatever the result.
    pub fn last_code_version(&self) -> Option<&str> {
        self.failed_code_version.as_deref().or(self.code_version.as_deref())
    }

    pub fn may_expire(&self) -> bool {
        self.expiration.as_ref().is_none_or(|expiration| expiration.is_allowed)
    }

    /// Whether PuppetDB's API knows the node.
    pub fn is_in_puppetdb(&self) -> bool {
        self.stamps().next().is_some() || self.deactivated_at.is_some() || self.expiration.is_some()
    }
}
