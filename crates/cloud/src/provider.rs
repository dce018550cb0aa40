//! The interface to a source of machines, and the templates and secrets with which a provider is configured.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use thenward_files::key_value;

use crate::{Error, Result, files};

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

    /// Looks up a machine that is missing from `list` by its id, and answers whether it is known to be gone.
    ///
    /// It is called only if [`sees_all`](Self::sees_all) is false.
    async fn is_gone(&self, _id: &str) -> Result<bool, Failure> {
        Ok(false)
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
    /// Returns a key's value, unless it is unset or empty.
    ///
    /// In a file, the key's letter case is ignored and its last assignment counts. A value that only a shell could
    /// supply is an error.
    pub fn find(&self, key: &str) -> Result<Option<String>> {
        let Some(path) = &self.0 else { return Ok(std::env::var(key).ok().filter(|value| !value.is_empty())) };
        let text = files::read_text(path)?;
        let mut lines = text.split(['\r', '\n']).filter_map(|line| Some((line, key_value::assignment(line)?)));
        let last = lines.rfind(|(_, assignment)| assignment.key.eq_ignore_ascii_case(key));
        let Some((line, key_value::Assignment { value, .. })) = last else { return Ok(None) };
        let is_single_quoted = line.split_once('=').is_some_and(|(_, written)| written.trim_start().starts_with('\''));
        if !is_single_quoted && is_shell_expansion(value) {
            // The value is left out, because it may be a password that only looks like a variable.
            return Err(Error(format!(
                "{} sets {key} from a shell variable or command, but no shell runs the file. \
                 Write the value itself, in single quotes",
                path.display()
            )));
        }
        Ok((!value.is_empty()).then(|| value.to_owned()))
    }

    /// Returns the path that a key names, if it is set. In a file, a relative path starts from the file's folder.
    pub fn find_path(&self, key: &str) -> Result<Option<PathBuf>> {
        let folder = self.0.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        Ok(self.find(key)?.map(|path| folder.join(path)))
    }

    /// Returns a key's value, and fails if it is not set.
    pub fn need(&self, key: &str) -> Result<String> {
        let place = self.0.as_deref().unwrap_or(Path::new("The environment")).display();
        self.find(key)?.ok_or_else(|| Error(format!("{place} has no {key}")))
    }
}

/// Whether the whole of a value is `$NAME`, `${...}`, `$(...)` or a command in backquotes.
fn is_shell_expansion(value: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
    };
    let is_between = |(start, end)| value.strip_prefix(start).is_some_and(|rest: &str| rest.ends_with(end));
    value.strip_prefix('$').is_some_and(is_name) || [("${", '}'), ("$(", ')'), ("`", '`')].into_iter().any(is_between)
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

    fn password_written_as(written: &str) -> Result<Option<String>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("read -sr OS_PASSWORD_INPUT\nexport OS_PASSWORD={written}\n")).unwrap();
        Secrets(Some(file.path().into())).find("OS_PASSWORD")
    }

    #[test]
    fn a_value_that_needs_a_shell_is_refused_by_its_key() {
        for written in ["$OS_PASSWORD_INPUT", "\"$OS_PASSWORD_INPUT\"", "${hunter2}", "$(pass hunter2)", "`hunter2`"] {
            let why = password_written_as(written).unwrap_err().0;
            assert!(why.contains("sets OS_PASSWORD from a shell variable") && !why.contains("hunter2"), "{why}");
        }
    }

    #[test]
    fn other_values_are_literal_and_an_empty_one_is_unset() {
        for (written, value) in [("'$ecret'", Some("$ecret")), ("pa$$word", Some("pa$$word")), ("\"\"", None)] {
            assert_eq!(password_written_as(written).unwrap().as_deref(), value);
        }
    }
}
