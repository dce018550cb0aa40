//! Queries in PQL that people ask and save.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What is stored of a saved query.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct QueryText {
    /// The query, in PQL.
    pub query: String,
}

/// A query that has been saved under a name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SavedQuery {
    pub name: String,
    #[serde(flatten)]
    pub text: QueryText,
}

/// One page of a query's answer.
#[derive(Debug, Clone, PartialEq)]
pub struct QueryTable {
    pub columns: Vec<String>,
    /// Each row has a value for each column.
    pub rows: Vec<Vec<Value>>,
    /// The `cursor` with which to ask for the next page, if there is one.
    pub next: Option<String>,
}
