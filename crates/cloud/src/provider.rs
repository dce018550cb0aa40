//! The interface to a source of machines, and the templates and secrets with which a provider is configured.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// A source of machines, such as a cloud.
///
/// The caller records a unique [mark](Order::mark) before it asks for a machine. Even if the call's outcome is lost,
/// `list` then finds the machine by that mark.
#[async_trait::async_trait]
pub trait Provider: Send + Sync {
    /// Asks for a machine. Returns once the provider has accepted the order, which may be before the machine runs.
    async fn create(&self, order: &Order) -> Result<Instance, Failure>;
    /// Lists every machine that has a mark. A new machine may be missing for a while.
    async fn list(&self) -> Result<Vec<Instance>, Failure>;
    /// Destroys a machine. This succeeds if the machine is already gone.
    async fn destroy(&self, instance: &Instance) -> Result<(), Failure>;

    /// Whether a machine that stays missing from `list` is gone, and not merely unreachable.
    fn sees_all(&self) -> bool {
        true
    }
}

/// A request for one machine. The type is not `Debug`, since the user-data holds an enrolment token.
#[derive(Clone, serde::Serialize)]
pub struct Order {
    /// A unique label, which the provider stores with the machine so that `list` can identify it.
    pub mark: String,
    pub name: String,
    /// The machine's role, which selects its template.
    pub role: String,
    pub user_data: String,
}

/// A machine as its provider reports it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, serde::Serialize)]
pub struct Instance {
    /// The provider's own id for the machine.
    pub id: String,
    /// The mark of the [`Order`] that created the machine.
    pub mark: String,
    pub address: Option<String>,
    /// Why the machine will never run, if the provider failed to start it.
    pub fault: Option<String>,
}

/// Why a call to a provider failed. The message is in the provider's own words, and holds no secret.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Failure {
    /// Nothing was done, and asking again would not help.
    #[error("{0}")]
    Refused(String),
    /// Nothing was done, because the provider is being asked too often.
    #[error("{0}")]
    Throttled(String),
    /// The request may or may not have taken effect.
    #[error("{0}")]
    Unknown(String),
}

/// A provider's settings for new machines: a default template, and a template for each role that overrides part of it.
pub struct Templates<T> {
    default: T,
    roles: BTreeMap<String, T>,
}

impl<T: DeserializeOwned> Templates<T> {
    /// Reads the templates from a table of the config file. The table has the default template's keys, and under
    /// `roles` the keys that each role overrides.
    pub fn read(mut table: serde_json::Map<String, serde_json::Value>) -> Result<Self> {
        let invalid = |error: serde_json::Error| Error(error.to_string());
        let overrides_by_role: BTreeMap<String, serde_json::Map<_, _>> = match table.remove("roles") {
            Some(roles) => serde_json::from_value(roles).map_err(invalid)?,
            None => BTreeMap::new(),
        };
        let merged = |overrides| serde_json::from_value(table.clone().into_iter().chain(overrides).collect());
        let default = merged(serde_json::Map::new()).map_err(invalid)?;
        let mut roles = BTreeMap::new();
        for (role, overrides) in overrides_by_role {
            let template = merged(overrides).map_err(|error| Error(format!("for the role {role}: {error}")))?;
            roles.insert(role, template);
        }
        Ok(Self { default, roles })
    }

    /// Returns each role's template, and the default one.
    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.roles.values().chain([&self.default])
    }

    /// Returns a role's template, or the default one if the role has none.
    pub fn of(&self, role: &str) -> &T {
        self.roles.get(role).unwrap_or(&self.default)
    }
}

/// Where a provider's credentials are: in a file of `KEY=VALUE` lines such as an `openrc`, or else in the environment.
///
/// The file is read at each use, so that the credentials can be rotated without a restart.
#[derive(Debug, Clone, Default)]
pub struct Secrets(pub Option<PathBuf>);

impl Secrets {
    /// Returns a key's value, if it is set. In a file, the key's letter case is ignored and its last assignment counts.
    pub fn find(&self, key: &str) -> Result<Option<String>> {
        let Some(path) = &self.0 else { return Ok(std::env::var(key).ok().filter(|value| !value.is_empty())) };
        let text = thenward_files::read_text(path)
            .map_err(|error| Error(format!("Cannot read {}: {error}", path.display())))?;
        let last = thenward_files::key_value::assignments(&text).rfind(|line| line.key.eq_ignore_ascii_case(key));
        Ok(last.map(|line| line.value.to_owned()))
    }

    /// Returns a key's value, and fails if it is not set.
    pub fn need(&self, key: &str) -> Result<String> {
        let place = self.0.as_deref().unwrap_or(Path::new("The environment")).display();
        self.find(key)?.ok_or_else(|| Error(format!("{place} has no {key}")))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Unknown(error.0)
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Error::from(error).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_read_as_people_save_them() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &file,
            "\u{feff}export OS_USERNAME=ops\r\n\r\n# OS_PASSWORD=old\r\nos_password = \"a=b c\" \r\n",
        )
        .unwrap();
        let secrets = Secrets(Some(file.path().into()));
        assert_eq!(["OS_USERNAME", "OS_PASSWORD"].map(|key| secrets.need(key).unwrap()), ["ops", "a=b c"]);
        assert!(secrets.need("OS_PROJECT_NAME").unwrap_err().0.ends_with("has no OS_PROJECT_NAME"));
    }
}
