//! A node's earlier catalogs, and what code versions and executions did to resources.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::changes::difference::ResourceChange;
use crate::core::list::List;
use crate::fleet::facts::FactChanges;

/// One of a node's catalogs. A compile that gives the same resources as the previous compile adds no catalog.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CatalogVersion {
    pub id: i64,
    /// When these resources were first compiled. The environment and the version are that compile's.
    pub produced_at: DateTime<Utc>,
    /// Null for the node's present catalog.
    pub replaced_at: Option<DateTime<Utc>>,
    pub environment: Option<String>,
    /// The code version, which is the time of the compile unless the environment has a `config_version`.
    pub version: Option<String>,
}

/// What differs between two of a node's catalogs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CatalogDiff {
    /// Null if no earlier catalog is stored. There are then no `changes`.
    pub from: Option<CatalogVersion>,
    pub to: CatalogVersion,
    /// Classes come first, and then resources by name.
    pub changes: Vec<ResourceChange>,
    /// How many further changes there are.
    pub omitted_changes: u64,
    /// The changes to the node's facts between the two compiles, newest first.
    pub facts: Vec<FactChanges>,
}

/// What one code version did to the catalogs of the nodes that ran it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct VersionChanges {
    /// The nodes whose catalog it changed.
    pub nodes: Vec<String>,
    /// The resources, with the most nodes first.
    pub resources: List<VersionChange>,
}

/// One resource that a code version changed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct VersionChange {
    pub resource: String,
    /// The number of nodes that gained the resource.
    pub added: u64,
    pub removed: u64,
    pub changed: u64,
    /// One of those nodes.
    pub node: String,
    /// The id of that node's catalog, whose diff shows the change.
    pub catalog: i64,
}

/// One resource that the runs of an execution have events for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ResourceTally {
    pub resource: String,
    /// The number of nodes on which the resource changed, would have changed in a noop, or was not applied.
    pub nodes: u64,
    /// The number of nodes on which it did change.
    pub changed: u64,
}
