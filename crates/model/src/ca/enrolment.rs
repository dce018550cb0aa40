//! What lets a machine join with nobody watching: enrolment tokens and image certificates.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::ca::certificate::Certificate;
use crate::core::list::List;
use crate::fleet::role::Choice;

/// Only of characters that a challenge password may hold.
pub const TOKEN_PREFIX: &str = "thn-";
/// What the token is called in user-data.
pub const USER_DATA_KEY: &str = "thenward_token";
/// Where Puppet's own packages, and Debian's, look for `csr_attributes.yaml`.
const PUPPET_FOLDERS: [&str; 2] = ["/etc/puppetlabs/puppet", "/etc/puppet"];

words! {
    pub enum TokenState { Active, UsedUp, Expired, Revoked }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct TokenRequest {
    pub role: Option<String>,
    pub environment: Option<String>,
    /// A pattern, such as `web*.example.com`. Any name by default.
    pub names: Option<String>,
    /// 1 by default.
    pub uses: Option<u32>,
    /// Such as `1h`. `24h` by default.
    pub expires_in: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct EnrolmentToken {
    pub id: i64,
    pub state: TokenState,
    pub role: Option<String>,
    pub environment: Option<String>,
    pub names: Option<String>,
    pub uses: u32,
    pub used: u32,
    pub expires_at: DateTime<Utc>,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
}

/// The only time that the token itself is given.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewToken {
    #[serde(flatten)]
    pub details: EnrolmentToken,
    /// For the agent's `--token`, or a request's challenge password.
    pub token: String,
    /// Puppet's `csr_attributes.yaml`.
    pub csr_attributes: String,
    /// A cloud-config that gives the token to Puppet and to Thenward's agent.
    pub user_data: String,
    /// A script for a bare machine's user-data, which installs the agent and Puppet, enrols and converges.
    pub bootstrap: String,
}

words! {
    pub enum ImageUse {
        /// It only obtains a node's own certificate.
        Enrol,
        /// Nodes work under it, and say their own names.
        Shared,
    }
}

/// What a certificate that is baked into a machine image is good for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Image {
    #[serde(rename = "use")]
    pub usage: ImageUse,
    /// A pattern of the node names that it may stand for. Any name by default.
    pub names: Option<String>,
    /// Goes into the certificates that it obtains.
    pub role: Option<String>,
    /// Goes into the certificates that it obtains.
    pub environment: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ImageStatus {
    /// The name in its certificate.
    pub name: String,
    /// None for one that a compiler has seen shared, and that nobody has declared.
    pub definition: Option<Image>,
    pub certificate: Option<Certificate>,
    /// The nodes that work under it now.
    pub sharing: List<String>,
    /// How many certificates it has obtained, and when the last.
    pub enrolled: u64,
    pub last_enrolled_at: Option<DateTime<Utc>>,
}

impl EnrolmentToken {
    pub fn grant(&self) -> Choice {
        Choice { role: self.role.clone(), environment: self.environment.clone() }
    }
}

impl Image {
    pub fn grant(&self) -> Choice {
        Choice { role: self.role.clone(), environment: self.environment.clone() }
    }
}

impl NewToken {
    pub fn new(details: EnrolmentToken, token: String, bootstrap: String) -> Self {
        let password = format!("1.2.840.113549.1.9.7: {token}");
        let file = |folder| {
            format!(
                "  - path: {folder}/csr_attributes.yaml\n    permissions: \"0600\"\n    content: |\n      custom_attributes:\n        {password}\n"
            )
        };
        let files = PUPPET_FOLDERS.map(file).concat();
        Self {
            details,
            bootstrap,
            csr_attributes: format!("custom_attributes:\n  {password}\n"),
            user_data: format!("#cloud-config\n# {USER_DATA_KEY}={token}\nwrite_files:\n{files}"),
            token,
        }
    }
}
