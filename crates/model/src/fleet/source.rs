//! The sources of the fleet's data: Puppet Servers, Chef nodes, another PuppetDB, and queues of cloud notices.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::access::account::AccountId;
use crate::core::list::List;

/// The sources of the fleet's data, and their status.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Sources {
    /// The certificate names of the Puppet Servers that may submit data.
    pub compilers: Vec<String>,
    /// The certificate names of the programs that may only query.
    pub readers: Vec<String>,
    /// The number of nodes that Puppet manages.
    pub puppet_nodes: u64,
    /// The number of nodes that Chef manages.
    pub chef_nodes: u64,
    /// The PuppetDB that this server imports from, if there is one.
    pub following: Option<Following>,
    pub chef_tokens: Vec<ChefToken>,
    /// For how many days runs are kept.
    pub retention_days: u64,
    pub queues: Vec<QueueStatus>,
}

/// The status of an SQS queue of Auto Scaling notices.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct QueueStatus {
    pub name: String,
    /// When the queue was last read.
    pub read_at: Option<DateTime<Utc>>,
    /// Why the last attempt to read the queue failed.
    pub error: Option<String>,
}

/// The status of the import from another PuppetDB.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Following {
    pub url: String,
    /// When every node was last up to date. Null until the first import has finished.
    pub synced_at: Option<DateTime<Utc>>,
    /// Why the last attempt to import failed.
    pub error: Option<String>,
    /// The number of nodes that PuppetDB has.
    pub nodes: u64,
    /// The number of nodes that have been imported.
    pub imported: u64,
    /// The number of nodes whose older runs have been imported too.
    pub with_history: u64,
    pub last_check: Option<CutOverCheck>,
}

/// A comparison of Thenward's exported resources with PuppetDB's, made before switching over from PuppetDB.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CutOverCheck {
    pub at: DateTime<Utc>,
    /// Whether the two have the same exports.
    pub is_safe: bool,
    /// The number of exported resources in Thenward.
    pub ours: u64,
    /// The number of exported resources in PuppetDB.
    pub theirs: u64,
    /// The first 100 differences.
    pub differences: List<ExportDifference>,
}

words! {
    /// How an exported resource differs: it is `missing` from Thenward, `extra` in Thenward, or `changed`.
    pub enum Difference { Missing, Extra, Changed }
}

/// An exported resource that differs between Thenward and PuppetDB.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ExportDifference {
    pub node: String,
    pub resource: String,
    pub difference: Difference,
}

/// A token with which Chef nodes send their reports.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ChefToken {
    pub id: i64,
    /// The only node that may report with the token. Null if the token is shared between nodes.
    pub node: Option<String>,
    /// Whether the token is suspended after a restore, until an admin confirms it.
    #[serde(default)]
    pub suspended: bool,
    /// The name of the user, service account or token that owns it. Null for the command line or the server itself.
    pub owner: Option<String>,
    #[serde(skip)]
    pub owner_id: Option<AccountId>,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    /// The secret itself. Only the response that created the token includes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

/// What `thenward connect` needs in order to connect a Puppet Server. Only the answer that made it has the token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ConnectionToken {
    pub token: String,
    /// The digest of this server's CA.
    pub ca_digest: String,
    pub expires_at: DateTime<Utc>,
}

words! {
    /// What is wrong with a Puppet Server: it is `not_named` as a compiler, or shows a certificate that is `expiring`.
    pub enum CompilerFault { NotNamed, Expiring }
}

/// A problem with a Puppet Server that one of its requests has revealed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CompilerWarning {
    pub name: String,
    pub fault: CompilerFault,
    pub at: DateTime<Utc>,
}

impl std::fmt::Display for CompilerWarning {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let rest = match self.fault {
            CompilerFault::NotNamed => {
                "is refused, because it is not named as a compiler. If it is your Puppet Server, its compiles may be \
                 failing: run `thenward connect` on it, or add it to “compilers” in the config file."
            }
            CompilerFault::Expiring => {
                "shows a certificate that expires within three weeks. Renew it if need be, and then restart Puppet \
                 Server, which keeps the old one until then."
            }
        };
        write!(formatter, "{} {rest}", self.name)
    }
}
