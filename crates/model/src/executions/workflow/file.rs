//! Workflow files: their saved versions, the problems found in them, and the edits that the graph editor makes.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Workflow;
use crate::executions::execution::{ExecutionId, ExecutionState, Mode};

/// One problem in a workflow file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Problem {
    /// The line of the problem, starting at 1.
    pub line: usize,
    /// The column of the problem, starting at 1.
    pub column: usize,
    /// The name of the step that has the problem.
    pub step: Option<String>,
    pub message: String,
    /// A sentence that says how to fix the problem.
    pub suggestion: Option<String>,
}

/// The result of checking a file: as much of the workflow as could be read, and every problem that was found.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub workflow: Workflow,
    pub problems: Vec<Problem>,
    /// What is doubtful about the file, and does not keep it from being saved. Only the server can find these.
    #[serde(default)]
    pub warnings: Vec<Problem>,
    /// The file as JSON, merged with the file that it extends. Null if the file is not valid YAML.
    pub document: Value,
    /// The first and last line of each step that is written in the file itself, by the step's name.
    pub lines: BTreeMap<String, (usize, usize)>,
}

/// One saved version of a workflow's file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct WorkflowFile {
    pub name: String,
    pub version: u32,
    /// The text of the file.
    pub source: String,
    pub saved_by: String,
    pub saved_at: DateTime<Utc>,
}

/// A workflow as it appears in a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct WorkflowSummary {
    pub name: String,
    pub description: Option<String>,
    pub version: u32,
    /// The number of steps.
    pub steps: u32,
    pub saved_by: String,
    pub saved_at: DateTime<Utc>,
    pub last_execution: Option<ExecutionId>,
    /// The state of the workflow's last execution.
    pub last_state: Option<ExecutionState>,
    /// The number of nodes that failed in the last execution, even if that succeeded.
    #[serde(default)]
    pub last_failed_nodes: u32,
    /// Whether the last execution was a noop, or ran in reverse.
    #[serde(default)]
    pub last_mode: Mode,
}

/// Who saved one version of a workflow, and when.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Version {
    pub version: u32,
    pub saved_by: String,
    pub saved_at: DateTime<Utc>,
}

/// A change made in the graph editor, which the server applies to the workflow's text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "edit", rename_all = "snake_case")]
pub enum Edit {
    /// Sets the value at a path of keys. Null removes the value.
    Set { path: Vec<String>, value: Value },
    /// Renames a step, and updates the references to it.
    Rename { step: String, to: String },
    /// Removes steps, and takes them out of other steps' `after`.
    Remove { steps: Vec<String> },
    /// Makes the step `later` wait for the step `earlier`.
    Connect { earlier: String, later: String },
    /// Stops the step `later` from waiting for the step `earlier`.
    Disconnect { earlier: String, later: String },
}

impl std::fmt::Display for Problem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}.", self.message)?;
        if let Some(suggestion) = &self.suggestion {
            write!(formatter, " {suggestion}")?;
        }
        Ok(())
    }
}

/// Sets the value at `path`, or removes it if `value` is null. Anything on the way that is not a map becomes one.
pub fn set_at(document: &mut Value, path: &[String], value: Value) {
    let Some((key, rest)) = path.split_first() else {
        *document = value;
        return;
    };
    if !document.is_object() {
        *document = Value::Object(Default::default());
    }
    match document.as_object_mut() {
        Some(map) if rest.is_empty() && value.is_null() => {
            map.remove(key);
        }
        _ => set_at(&mut document[key], rest, value),
    }
}
