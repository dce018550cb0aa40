//! What this area asks of an LDAP directory and of an OIDC provider. The protocols are the server's job.

use std::sync::Arc;
use std::time::Duration;

use thenward_model::core::rights::Rights;

/// Where users come from beside the Access page, and how often their groups are checked.
#[derive(Clone)]
pub struct SignInSettings {
    pub directory: Option<Arc<dyn Directory>>,
    pub provider: Option<Arc<dyn OidcProvider>>,
    /// The time between two checks of a user who may have a session.
    pub recheck: Duration,
    /// How long sessions go on after a check was due, while no check confirms the groups.
    pub grace: Duration,
}

/// Someone whom the directory or the provider has authenticated.
pub struct ExternalIdentity {
    /// The person's id, which outlasts a change of name. It starts with what tells its source from any other.
    pub subject: String,
    pub name: String,
    pub standing: Standing,
    /// The token with which an OIDC provider can be asked again.
    pub refresh_token: Option<String>,
}

/// What the directory or the provider says of one person. Each text is a sentence that gives the cause.
#[derive(Debug, Clone, PartialEq)]
pub enum Standing {
    /// The person's groups give these rights.
    Member(Rights),
    /// The person is gone, or is in no group that has access. The user is removed.
    NoAccess,
    /// The answer gives no access, but the cause may be a wrong setting. Sessions end, and the user stays.
    Doubtful(String),
    /// The provider no longer takes the refresh token, as after signing out there. Sessions end, and the user stays.
    SignedOut,
    /// There was no usable answer. Sessions go on for the grace period, and the user stays.
    Unknown(String),
}

/// Why the directory did not authenticate someone.
#[derive(Debug, Clone, PartialEq)]
pub enum DirectoryRefusal {
    /// The name is nobody's, or the password is wrong.
    Mismatch,
    /// The password is right, but must be changed first.
    PasswordExpired,
    /// The directory gave no usable answer, for the cause that the sentence gives.
    Unavailable(String),
}

#[async_trait::async_trait]
pub trait Directory: Send + Sync {
    /// Checks a name and a password, and reads that person's groups.
    async fn authenticate(&self, name: &str, password: &str) -> Result<ExternalIdentity, DirectoryRefusal>;

    /// Reads the groups of someone who has signed in before.
    async fn standing(&self, subject: &str) -> Standing;
}

#[async_trait::async_trait]
pub trait OidcProvider: Send + Sync {
    /// Reads the groups of someone who has signed in before. It replaces the token if the provider gives a new one.
    async fn standing(&self, subject: &str, refresh_token: &mut String) -> Standing;
}

impl Default for SignInSettings {
    fn default() -> Self {
        Self { directory: None, provider: None, recheck: Duration::from_secs(300), grace: Duration::from_secs(3600) }
    }
}
