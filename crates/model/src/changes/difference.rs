//! The differences between two catalogs.

use serde::{Deserialize, Serialize};

words! {
    /// What has happened to a resource or a class.
    pub enum ChangeKind { Added, Removed, Changed }
}

words! {
    /// Why a difference is not caused by the code. An `unstable` resource differs between two compiles of the same
    /// code, and with `environment_name` only the name of the environment differs.
    pub enum Noise { Unstable, EnvironmentName }
}

/// A resource or a class that differs between two catalogs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ResourceChange {
    /// The resource as `Type[title]`. An exported one has `@@` before that.
    pub resource: String,
    pub change: ChangeKind,
    /// The parameters that differ. The list is empty for someone who may not read them.
    pub parameters: Vec<ParameterChange>,
    pub noise: Option<Noise>,
}

/// A parameter that differs. A long text has a `diff` in place of its values, and a sensitive one has neither.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ParameterChange {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// A unified diff.
    pub diff: Option<String>,
    /// Whether the value is `Sensitive` on either side, or is the content of a file with `show_diff => false`.
    pub sensitive: bool,
}

impl ParameterChange {
    /// The lines that are only in the first value, and those that are only in the second.
    pub fn changed_lines(&self) -> [Vec<&str>; 2] {
        match &self.diff {
            Some(diff) => ['-', '+'].map(|sign| diff.lines().filter_map(|line| line.strip_prefix(sign)).collect()),
            None => [&self.before, &self.after].map(|value| Vec::from_iter(value.as_deref())),
        }
    }
}

impl Noise {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unstable => "it differs between two compiles of the same code",
            Self::EnvironmentName => "only the name of the environment differs",
        }
    }
}
