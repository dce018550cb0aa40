//! Where the fleet's data comes from.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::core::list::List;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Sources {
    pub compilers: Vec<String>,
    pub readers: Vec<String>,
    pub puppet_nodes: u64,
    pub chef_nodes: u64,
    pub following: Option<Following>,
    pub chef_tokens: Vec<ChefToken>,
    pub retention_days: u64,
    pub queues: Vec<QueueStatus>,
}

/// An SQS queue of Auto Scaling notices.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct QueueStatus {
    pub name: String,
    pub read_at: Option<DateTime<Utc>>,
    /// Why the last attempt failed.
    pub error: Option<String>,
}

/// The PuppetDB that this server imports from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Following {
    pub url: String,
    /// When every node was last up to date. Missing until the first import is through.
    pub synced_at: Option<DateTime<Utc>>,
    /// Why the last attempt failed.
    pub error: Option<String>,
    /// The nodes that PuppetDB has, those that are here, and those whose older runs are here too.
    pub nodes: u64,
    pub imported: u64,
    pub with_history: u64,
    pub last_check: Option<CutOverCheck>,
}

/// Our exports beside PuppetDB's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CutOverCheck {
    pub at: DateTime<Utc>,
    pub is_safe: bool,
    pub ours: u64,
    pub theirs: u64,
    /// The first 100.
    pub differences: List<ExportDifference>,
}

words! {
    pub enum Difference { Missing, Extra, Changed }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ExportDifference {
    pub node: String,
    pub resource: String,
    pub difference: Difference,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ChefToken {
    pub id: i64,
    /// The one node that it reports for. Without one, it is shared.
    pub node: Option<String>,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    /// Only in the answer that made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}
