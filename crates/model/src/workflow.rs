//! Workflows as the checker leaves them: every default filled in, ready to run.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::JsonObject;
use crate::execution::{ExecutionId, ExecutionState};

/// An execution stores its own copy of this, so the JSON form is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub name: String,
    pub description: Option<String>,
    /// In the file's order.
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    /// The positions, in `Workflow::steps`, of the steps that must succeed first.
    pub after: Vec<usize>,
    /// A selector, resolved when the step starts.
    pub nodes: String,
    pub allow_empty: bool,
    /// What each node does, in order. The readiness check is the last.
    pub actions: Vec<Action>,
    pub batch: Batch,
    pub tolerate: u32,
    /// For each node's whole sequence.
    pub timeout: Duration,
    /// How long an offline node has to come back for a job.
    pub start_within: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Batch {
    All,
    Count(u32),
    Percent(u32),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Converge(Converge),
    Task(TaskCall),
    /// Repeats a check until it passes.
    Ready(Check),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Converge {
    pub noop: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskCall {
    pub name: String,
    pub parameters: JsonObject,
}

/// A probe that the node's agent makes, so `localhost` is the node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Tcp { host: String, port: u16 },
    Http { url: String },
    Task(TaskCall),
}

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
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub workflow: Workflow,
    pub problems: Vec<Problem>,
}

/// The latest version of a workflow's file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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

impl Step {
    /// A step that does nothing yet, with every default.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            after: Vec::new(),
            nodes: String::new(),
            allow_empty: false,
            actions: Vec::new(),
            batch: Batch::All,
            tolerate: 0,
            timeout: Duration::from_secs(30 * 60),
            start_within: Duration::from_secs(60),
        }
    }
}

impl Batch {
    /// The size of a wave in a step of `nodes` nodes.
    pub fn size(self, nodes: u32) -> u32 {
        match self {
            Self::All => nodes,
            Self::Count(count) => count,
            Self::Percent(percent) => nodes.saturating_mul(percent).div_ceil(100),
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Converge(Converge { noop: false }) => write!(formatter, "converge"),
            Self::Converge(Converge { noop: true }) => write!(formatter, "converge (noop)"),
            Self::Task(call) => write!(formatter, "task {}", call.name),
            Self::Ready(check) => write!(formatter, "ready: {check}"),
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host == "localhost" => write!(formatter, "tcp {port}"),
            Self::Tcp { host, port } => write!(formatter, "tcp {host}:{port}"),
            // A query may hold a key, and this text reaches events and logs.
            Self::Http { url } => write!(formatter, "{}", url.split('?').next().unwrap_or(url)),
            Self::Task(call) => write!(formatter, "task {}", call.name),
        }
    }
}
