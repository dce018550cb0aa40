//! The one reader of the YAML that people write: workflows, roles, the signing policy, groups and health checks.
//!
//! `tree` parses the text into values that know their lines. The workflow checker walks that tree itself, so that it
//! can go on after a problem. Every other file is read into its type by [`read`], which stops at the first.
//!
//! [`update`] goes the other way, and changes a file to hold a value without losing its comments.

mod deserializer;
mod lines;
mod matching;
mod patch;
mod render;
#[cfg(test)]
mod tests;
mod tree;
#[cfg(test)]
mod update_tests;
mod wording;

use serde::de::DeserializeOwned;

pub(crate) use self::patch::patch_to_match;
pub(crate) use self::render::{Context, Conventions};
pub(crate) use self::tree::{Content, Entry, Limits, Place, Style, Yaml, parse};
use crate::executions::workflow::Problem;

const LIMITS: Limits = Limits { subject: "A file", bytes: 4 << 20, depth: 64 };

/// Why a file cannot be read as the type that was asked for.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("Line {}: {}", .0.line, .0)]
pub struct InvalidYaml(Problem);

/// Reads YAML, which includes JSON. An empty file is read as null.
///
/// Where the type leaves it open, an unquoted value is a number only if that would be written back the same. So `1.20`,
/// `0644` and `4217e56` are text, and so are `yes` and `off`.
pub fn read<T: DeserializeOwned>(text: &str) -> Result<T, InvalidYaml> {
    let root = parse(thenward_files::without_bom(text), LIMITS).map_err(InvalidYaml)?;
    let root = root.unwrap_or(Yaml::null(Place::TOP));
    T::deserialize(&root).map_err(|error| InvalidYaml(error.into_problem(root.place)))
}

/// Changes `source`, which may be empty, so that it reads as `wanted`. Its comments, order and layout are kept.
///
/// A new key goes last in its map. A comment goes only with the list item or the map that it is written on.
pub fn update(source: &str, wanted: &serde_json::Value) -> Result<String, InvalidYaml> {
    let text = thenward_files::without_bom(source).replace("\r\n", "\n");
    patch_to_match(text, wanted, Conventions::GENERAL, LIMITS).map_err(InvalidYaml)
}
