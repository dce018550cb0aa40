//! Workflow files: their versions, their problems, and changes to them.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Workflow;
use crate::executions::execution::{ExecutionId, ExecutionState};

/// One fault in a workflow file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Problem {
    /// From 1.
    pub line: usize,
    /// From 1.
    pub column: usize,
    pub step: Option<String>,
    pub message: String,
    pub suggestion: Option<String>,
}

/// As much of a workflow as could be read, with every fault found on the way.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub workflow: Workflow,
    pub problems: Vec<Problem>,
    /// The file as JSON, with what it extends merged in. Null if it is not YAML.
    pub document: Value,
    /// The first and last line of each step that the file itself writes.
    pub lines: BTreeMap<String, (usize, usize)>,
}

/// One version of a workflow's file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct WorkflowFile {
    pub name: String,
    pub version: u32,
    pub source: String,
    pub saved_by: String,
    pub saved_at: DateTime<Utc>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct WorkflowSummary {
    pub name: String,
    pub description: Option<String>,
    pub version: u32,
    pub steps: u32,
    pub saved_by: String,
    pub saved_at: DateTime<Utc>,
    pub last_execution: Option<ExecutionId>,
    pub last_state: Option<ExecutionState>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Version {
    pub version: u32,
    pub saved_by: String,
    pub saved_at: DateTime<Utc>,
}

/// Where each step's box is. It is kept beside the file, so that moving a box changes no line. Empty means tidy.
pub type Layout = BTreeMap<String, Point>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Point {
    pub x: i32,
    pub y: i32,
}

/// A change made in the graph, which becomes a patch to the text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "edit", rename_all = "snake_case")]
pub enum Edit {
    /// Sets the value at a path of keys, or removes it with null.
    Set {
        path: Vec<String>,
        value: Value,
    },
    Rename {
        step: String,
        to: String,
    },
    Remove {
        steps: Vec<String>,
    },
    Connect {
        earlier: String,
        later: String,
    },
    Disconnect {
        earlier: String,
        later: String,
    },
}

impl std::fmt::Display for Problem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}.", self.message)?;
        self.suggestion.iter().try_for_each(|suggestion| write!(formatter, " {suggestion}"))
    }
}

/// Sets or, with null, removes the value at `path`, making maps on the way.
pub fn set_at(document: &mut Value, path: &[String], value: Value) {
    let Some((key, rest)) = path.split_first() else { return *document = value };
    if !document.is_object() {
        *document = Value::Object(Default::default());
    }
    match document.as_object_mut() {
        Some(map) if rest.is_empty() && value.is_null() => drop(map.remove(key)),
        _ => set_at(&mut document[key], rest, value),
    }
}
