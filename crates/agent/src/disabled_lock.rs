//! Puppet's "disabled" lock file, with an owner and an expiry that Puppet itself ignores.

use std::io;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::core::text::shorten;
use thenward_model::fleet::node::Disabled;
use uuid::Uuid;

use crate::actions::{Converger, Host};

/// The file whose presence disables a node's runs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DisabledLockFile {
    pub path: PathBuf,
}

/// The content of the lock file. Puppet itself writes and reads only `disabled_message`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DisabledLock {
    pub disabled_message: Option<String>,
    pub owner: Option<String>,
    pub until: Option<DateTime<Utc>>,
    /// The execution that set the lock.
    pub execution: Option<Uuid>,
}

impl DisabledLockFile {
    /// Returns Puppet's own lock file, or one in the `data` folder for a node that converges with something else.
    pub fn of(converger: Option<&Converger>, data: &Path) -> Self {
        let path = match converger {
            Some(Converger::Puppet(puppet)) => puppet.disabled_lock.clone(),
            Some(Converger::Chef(_) | Converger::Command(_)) | None => data.join("disabled.lock"),
        };
        Self { path }
    }

    /// Returns the lock, if there is one. A lock that has expired is removed instead.
    pub async fn read(&self, host: &dyn Host) -> Option<DisabledLock> {
        let json = host.read(&self.path).await.ok()?;
        let lock: DisabledLock = serde_json::from_slice(&json).unwrap_or_default();
        let has_expired = lock.until.is_some_and(|until| until <= Utc::now());
        if has_expired && host.remove(&self.path).await.is_ok() {
            return None;
        }
        Some(lock)
    }

    pub async fn write(&self, host: &dyn Host, lock: &DisabledLock) -> io::Result<()> {
        host.write(&self.path, &serde_json::to_vec(lock)?).await
    }
}

impl From<DisabledLock> for Disabled {
    fn from(lock: DisabledLock) -> Self {
        Self {
            reason: shorten(lock.disabled_message.as_deref().unwrap_or("no reason was given"), 500),
            owner: lock.owner,
            until: lock.until,
        }
    }
}
