//! Puppet's "disabled" lock file, with an owner and an expiry that Puppet itself ignores.

use std::path::{Path, PathBuf};
use std::{fs, io};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::node::Disabled;
use thenward_model::text::shorten;
use uuid::Uuid;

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
    pub fn read(&self) -> Option<Lock> {
        let lock: Lock = serde_json::from_slice(&fs::read(&self.0).ok()?).unwrap_or_default();
        let is_lifted = lock.until.is_some_and(|until| until <= Utc::now()) && self.lift().is_ok();
        (!is_lifted).then_some(lock)
    }

    pub fn set(&self, lock: &Lock) -> io::Result<()> {
        fs::create_dir_all(self.0.parent().unwrap_or(Path::new("/")))?;
        // Readable by all, as Puppet's own is: monitoring looks at it.
        fs::write(&self.0, serde_json::to_vec(lock)?)
    }

    pub fn lift(&self) -> io::Result<()> {
        fs::remove_file(&self.0)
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
