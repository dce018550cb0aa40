//! The results of an execution's nodes, grouped where they are the same.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::JsonObject;
use crate::core::list::List;
use crate::executions::execution::{ExecutionId, JobId, TurnState};

/// The nodes of one step that have the same state, exit code and output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct OutcomeGroup {
    /// The step's name. A step of a workflow that a step runs is named `STEP/ITS_STEP`.
    pub step: String,
    pub state: TurnState,
    /// Why the nodes are in this state.
    pub reason: Option<String>,
    /// The exit code of the step's last task, command or service action.
    pub exit_code: Option<i32>,
    /// What the step's actions printed, without terminal escapes. It is empty until a node has finished.
    pub output: String,
    /// Whether `output` is truncated. The outputs of `jobs` are complete.
    pub is_cut: bool,
    /// The JSON object that the step's last task or command returned.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub result: Option<JsonObject>,
    /// The names of the nodes, in the step's order.
    pub nodes: Vec<String>,
    /// The execution that has the step.
    pub execution: ExecutionId,
    /// The jobs of the first node.
    pub jobs: Vec<JobId>,
}

/// The JSON results of an execution, with a row for each node of each step that has one.
#[derive(Debug, Clone, PartialEq)]
pub struct ResultTable {
    /// The results' keys. A nested value's key is its path, with dots.
    pub columns: Vec<String>,
    /// How many keys did not fit.
    pub columns_left_out: usize,
    pub rows: List<ResultRow>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ResultRow {
    pub step: String,
    pub node: String,
    pub state: TurnState,
    /// The value in each of the table's columns, or null.
    pub cells: Vec<Value>,
}

/// The column that a [`ResultTable`] is sorted by.
#[derive(Debug, Clone, Copy, Default)]
pub struct ResultOrder<'a> {
    /// Without a column, rows are sorted by node.
    pub column: Option<&'a str>,
    pub descending: bool,
}
