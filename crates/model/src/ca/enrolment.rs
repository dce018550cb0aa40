//! Enrolment tokens and image certificates, which let a machine get its certificate without an operator's approval.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::access::account::AccountId;
use crate::ca::certificate::Certificate;
use crate::core::list::List;
use crate::fleet::role::Choice;

/// The start of every enrolment token. It uses only characters that a challenge password may hold.
pub const TOKEN_PREFIX: &str = "thn-";
/// The key under which a machine's user-data holds its enrolment token.
pub const USER_DATA_KEY: &str = "thenward_token";
/// The folders in which Puppet's own packages, and Debian's, look for `csr_attributes.yaml`.
const PUPPET_FOLDERS: [&str; 2] = ["/etc/puppetlabs/puppet", "/etc/puppet"];

words! {
    /// Whether an enrolment token can still be used. After a restore it is `suspended` until an admin confirms it.
    pub enum TokenState { Active, Suspended, UsedUp, Expired, Revoked }
}

/// The settings for a new enrolment token.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct TokenRequest {
    /// The role to put into the certificates that the token obtains.
    pub role: Option<String>,
    /// The environment to put into the certificates that the token obtains.
    pub environment: Option<String>,
    /// A pattern that node names must match, such as `web*.example.com`. By default any name is allowed.
    pub names: Option<String>,
    /// How many times the token may be used. The default is 1.
    pub uses: Option<u32>,
    /// How long the token is valid, such as `1h`. The default is `24h`.
    pub expires_in: Option<String>,
}

/// An enrolment token, without its secret. A machine sends the secret with its certificate request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct EnrolmentToken {
    pub id: i64,
    pub state: TokenState,
    /// The role that goes into the certificates that the token obtains.
    pub role: Option<String>,
    /// The environment that goes into the certificates that the token obtains.
    pub environment: Option<String>,
    /// A pattern that node names must match. Without one, any name is allowed.
    pub names: Option<String>,
    /// How many times the token may be used in total.
    pub uses: u32,
    /// How many times the token has been used.
    pub used: u32,
    pub expires_at: DateTime<Utc>,
    /// The name of the user, service account or token that owns it. Null for the command line or the server itself.
    pub owner: Option<String>,
    #[serde(skip)]
    pub owner_id: Option<AccountId>,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
}

/// A newly created enrolment token. No later response includes its secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewToken {
    #[serde(flatten)]
    pub details: EnrolmentToken,
    /// The secret, for the agent's `--token` or a request's challenge password.
    pub token: String,
    /// The content of a `csr_attributes.yaml` that gives the token to Puppet.
    pub csr_attributes: String,
    /// A cloud-config that gives the token to Puppet and to Thenward's agent.
    pub user_data: String,
    /// A script for a bare machine's user-data. It installs the agent and Puppet, enrols the machine and runs Puppet.
    pub bootstrap: String,
    /// What is probably a mistake in the token's role or environment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

words! {
    /// How an image certificate is used: only to `enrol` nodes, which then get their own certificates, or `shared` by
    /// nodes that state their own names.
    pub enum ImageUse {
        /// A node uses the image certificate only to obtain its own certificate.
        Enrol,
        /// Nodes keep using the image certificate, and state their own names.
        Shared,
    }
}

/// The permitted uses of a certificate that is built into a machine image.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Image {
    #[serde(rename = "use")]
    pub usage: ImageUse,
    /// A pattern of the node names that may use the image certificate. By default any name is allowed.
    pub names: Option<String>,
    /// The role that goes into the certificates that the image certificate obtains.
    pub role: Option<String>,
    /// The environment that goes into the certificates that the image certificate obtains.
    pub environment: Option<String>,
}

/// An image certificate, and how nodes are using it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ImageStatus {
    /// The name in the image certificate.
    pub name: String,
    /// The permitted uses. Null if nobody has declared the image, and a compiler has only seen nodes share it.
    pub definition: Option<Image>,
    pub certificate: Option<Certificate>,
    /// The nodes that currently use the image certificate in place of their own.
    pub sharing: List<String>,
    /// The number of certificates that have been obtained with the image certificate.
    pub enrolled: u64,
    /// When a certificate was last obtained with the image certificate.
    pub last_enrolled_at: Option<DateTime<Utc>>,
}

impl TokenRequest {
    /// Returns the role and environment that would go into a certificate obtained with the token.
    pub fn grant(&self) -> Choice {
        Choice { role: self.role.clone(), environment: self.environment.clone() }
    }
}

impl TokenState {
    /// Says why a token in this state is no good, in words that follow "Its enrolment token".
    pub fn fault(self) -> Option<&'static str> {
        match self {
            Self::Active => None,
            Self::Suspended => Some("is suspended since a backup was restored"),
            Self::UsedUp => Some("is used up"),
            Self::Expired => Some("has expired"),
            Self::Revoked => Some("was revoked"),
        }
    }
}

impl EnrolmentToken {
    /// Returns the role and environment that go into a certificate obtained with this token.
    pub fn grant(&self) -> Choice {
        Choice { role: self.role.clone(), environment: self.environment.clone() }
    }
}

impl Image {
    /// Returns the role and environment that go into a certificate obtained with this image's certificate.
    pub fn grant(&self) -> Choice {
        Choice { role: self.role.clone(), environment: self.environment.clone() }
    }
}

impl NewToken {
    /// Adds to a token the files that deliver its secret to a machine.
    pub fn new(details: EnrolmentToken, token: String, bootstrap: String) -> Self {
        // This OID is PKCS #9's challengePassword.
        let password = format!("1.2.840.113549.1.9.7: {token}");
        let file_entry = |folder| {
            let lines = [
                format!("  - path: {folder}/csr_attributes.yaml\n"),
                "    permissions: \"0600\"\n".to_owned(),
                "    content: |\n".to_owned(),
                "      custom_attributes:\n".to_owned(),
                format!("        {password}\n"),
            ];
            lines.concat()
        };
        let files = PUPPET_FOLDERS.map(file_entry).concat();
        Self {
            details,
            bootstrap,
            csr_attributes: format!("custom_attributes:\n  {password}\n"),
            user_data: format!("#cloud-config\n# {USER_DATA_KEY}={token}\nwrite_files:\n{files}"),
            token,
            warnings: Vec::new(),
        }
    }
}
