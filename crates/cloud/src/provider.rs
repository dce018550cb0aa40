//! A source of machines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// A caller records a mark before it asks for a machine. Whatever then becomes of the call, `list` finds the machine by it.
#[async_trait::async_trait]
pub trait Provider: Send + Sync {
    /// Ends once the provider has taken the order, which may be before the machine runs.
    async fn create(&self, order: &Order) -> Result<Instance, Failure>;
    /// Every machine that has a mark. A new one may be missing for a while.
    async fn list(&self) -> Result<Vec<Instance>, Failure>;
    /// One that is already gone is no failure.
    async fn destroy(&self, instance: &Instance) -> Result<(), Failure>;

    /// Whether a machine that stays out of the list is gone, and not merely out of reach.
    fn sees_all(&self) -> bool {
        true
    }
}

/// Not `Debug`, since the user-data holds a token.
#[derive(Clone, serde::Serialize)]
pub struct Order {
    pub mark: String,
    pub name: String,
    pub role: String,
    pub user_data: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, serde::Serialize)]
pub struct Instance {
    pub id: String,
    pub mark: String,
    pub address: Option<String>,
    /// Why it will never run.
    pub fault: Option<String>,
}

/// In the provider's own words. It holds no secret.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Failure {
    /// Nothing was done, and asking again would not help.
    #[error("{0}")]
    Refused(String),
    /// Nothing was done.
    #[error("{0}")]
    Throttled(String),
    /// It may have been done.
    #[error("{0}")]
    Unknown(String),
}

/// A provider's own settings for a machine, and each role's changes to them.
pub struct Templates<T> {
    default: T,
    roles: BTreeMap<String, T>,
}

impl<T: DeserializeOwned> Templates<T> {
    /// `table` has a template's keys, and `roles`.
    pub fn read(mut table: serde_json::Map<String, serde_json::Value>) -> Result<Self> {
        let roles: BTreeMap<String, serde_json::Map<_, _>> = table
            .remove("roles")
            .map_or(Ok(BTreeMap::new()), serde_json::from_value)
            .map_err(|error| Error(error.to_string()))?;
        let merged = |changes| serde_json::from_value(table.clone().into_iter().chain(changes).collect());
        let of_role = |(role, changes)| match merged(changes) {
            Ok(template) => Ok((role, template)),
            Err(error) => Err(Error(format!("for the role {role}: {error}"))),
        };
        let default = merged(serde_json::Map::new()).map_err(|error| Error(error.to_string()))?;
        Ok(Self { default, roles: roles.into_iter().map(of_role).collect::<Result<_>>()? })
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.roles.values().chain([&self.default])
    }

    pub fn of(&self, role: &str) -> &T {
        self.roles.get(role).unwrap_or(&self.default)
    }
}

/// A file of `KEY=VALUE` lines, such as an `openrc`, or else the environment. It is read each time, so that it may be rotated.
#[derive(Debug, Clone, Default)]
pub struct Secrets(pub Option<PathBuf>);

impl Secrets {
    pub fn find(&self, key: &str) -> Result<Option<String>> {
        let Some(path) = &self.0 else { return Ok(std::env::var(key).ok().filter(|value| !value.is_empty())) };
        let text = thenward_files::read_text(path)
            .map_err(|error| Error(format!("Cannot read {}: {error}", path.display())))?;
        let last = thenward_files::key_value::assignments(&text).rfind(|line| line.key.eq_ignore_ascii_case(key));
        Ok(last.map(|line| line.value.to_owned()))
    }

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
