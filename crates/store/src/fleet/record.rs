//! What is known of a node now. It is one JSON column, read and written whole under the writer lock.

use std::collections::BTreeMap;

use chrono::serde::{ts_milliseconds, ts_milliseconds_option};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::departure::{MachineState, Tombstone};
use thenward_model::fleet::catalog::CatalogHeader;
use thenward_model::fleet::node::{Disabled, Refusal, Tool};
use thenward_model::fleet::role::{Evidence, Placement};
use thenward_model::fleet::run::RunState;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub tool: Option<Tool>,
    pub agent_version: Option<String>,
    pub disabled: Option<Disabled>,
    /// The name in the certificate that it last used, where that is not its own.
    pub image: Option<String>,
    pub evidence: Evidence,
    pub placement: Placement,
    pub reported_environment: Option<String>,
    pub joined_at: Option<DateTime<Utc>>,
    #[serde(with = "ts_milliseconds_option")]
    pub deactivated_at: Option<DateTime<Utc>>,

    pub tombstone: Option<Box<Tombstone>>,
    /// Whether the last word in the event log is that it is online, and that it is silent.
    pub is_told_online: bool,
    pub is_told_silent: bool,
    /// Its id at its cloud, and what that cloud last said of it.
    pub instance: Option<String>,
    pub machine_state: Option<MachineState>,
    pub machine_state_at: Option<DateTime<Utc>>,
    pub last_run: Option<RunMark>,
    pub last_good_run: Option<RunMark>,
    /// The environment whose code it last ran, or for Chef the policy and its group.
    pub code_scope: Option<String>,
    /// Of its last good run that enforced anything.
    pub code_version: Option<String>,
    pub trouble: Option<Box<Trouble>>,
    /// The resources that its last run changed, and in how many runs in a row.
    pub streaks: BTreeMap<String, u32>,

    /// As PuppetDB's API knows them.
    pub facts: Option<Stamp>,
    pub catalog: Option<Stamp>,
    pub catalog_hash: Option<String>,
    pub catalog_header: CatalogHeader,
    pub report: Option<LatestReport>,
    /// Whether it may have rows in `collections`.
    pub collects: bool,
    /// Whether nothing has ever come for it but through an import.
    pub is_imported: bool,
    /// Whether its older runs have been imported.
    pub has_history: bool,

    /// Chef's id for the machine.
    pub machine: Option<String>,
    pub rebuilt_at: Option<DateTime<Utc>>,
    pub refusal: Option<Box<Refusal>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RunMark {
    pub id: i64,
    pub state: RunState,
    /// By the node's clock.
    #[serde(with = "ts_milliseconds")]
    pub started_at: DateTime<Utc>,
    /// By the compiler's, or ours.
    #[serde(with = "ts_milliseconds")]
    pub produced_at: DateTime<Utc>,
    /// The same, unless that was in the future.
    #[serde(with = "ts_milliseconds")]
    pub heard_at: DateTime<Utc>,
}

/// Why its runs are failing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub cause: String,
    pub message: String,
    /// Of the first run in a row with this cause.
    pub since: DateTime<Utc>,
    pub code_version: Option<String>,
    pub compiler: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    #[serde(with = "ts_milliseconds")]
    pub produced_at: DateTime<Utc>,
    #[serde(with = "ts_milliseconds")]
    pub received_at: DateTime<Utc>,
    pub environment: Option<String>,
    pub producer: Option<String>,
}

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
    pub fn stamps(&self) -> impl Iterator<Item = &Stamp> {
        self.facts.iter().chain(&self.catalog).chain(self.report.as_ref().map(|report| &report.stamp))
    }

    pub fn is_in_puppetdb(&self) -> bool {
        self.stamps().next().is_some() || self.deactivated_at.is_some()
    }
}
