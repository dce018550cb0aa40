//! Puppet's "disabled" lock file, with an owner and an expiry that Puppet itself ignores.

use std::io;
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::core::text::shorten;
use thenward_model::fleet::node::Disabled;
use uuid::Uuid;

use crate::actions::Host;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Switch(pub PathBuf);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lock {
    pub disabled_message: Option<String>,
    pub owner: Option<String>,
    pub until: Option<DateTime<Utc>>,
    pub execution: Option<Uuid>,
}

impl Switch {
    /// Lifts a lock whose time is up.
    pub async fn read(&self, host: &dyn Host) -> Option<Lock> {
        let lock: Lock = serde_json::from_slice(&host.read(&self.0).await.ok()?).unwrap_or_default();
        let is_lifted = lock.until.is_some_and(|until| until <= Utc::now()) && host.remove(&self.0).await.is_ok();
        (!is_lifted).then_some(lock)
    }

    pub async fn set(&self, host: &dyn Host, lock: &Lock) -> io::Result<()> {
        host.write(&self.0, &serde_json::to_vec(lock)?).await
    }
}

impl From<Lock> for Disabled {
    fn from(lock: Lock) -> Self {
        Self {
            reason: shorten(lock.disabled_message.as_deref().unwrap_or("no reason was given"), 500),
            owner: lock.owner,
            until: lock.until,
        }
    }
}
