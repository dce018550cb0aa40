//! Looking through the nodes: tables of them, saved views, and how a fact is spread.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fleet::node::Node;

/// Which nodes, with which facts, in which order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct View {
    /// A selector, such as `role = "web"`.
    pub q: Option<String>,
    /// Facts to show, such as `os.family,kernelrelease`.
    pub columns: Option<String>,
    /// A field as a selector names it, or `last_run`. A leading `-` turns the order round.
    pub sort: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SavedView {
    pub name: String,
    #[serde(flatten)]
    pub view: View,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ListedNode {
    #[serde(flatten)]
    pub node: Node,
    /// The facts that `columns` asked for. A long one is cut, and ends in `…`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, Value>,
}

/// The values that one fact has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Distribution {
    pub path: String,
    pub nodes: u64,
    /// How many of the nodes lack it.
    pub missing: u64,
    pub distinct: u64,
    /// The 100 commonest.
    pub values: Vec<ValueCount>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ValueCount {
    pub value: Value,
    pub nodes: u64,
    /// Matches those nodes, if a selector can.
    pub selector: Option<String>,
}

impl View {
    /// `columns`, split at the commas that are outside quotes.
    pub fn column_paths(&self) -> Vec<&str> {
        let mut is_quoted = false;
        let mut is_escaped = false;
        let is_boundary = |character| {
            is_quoted ^= character == '"' && !is_escaped;
            is_escaped = character == '\\' && !is_escaped;
            character == ',' && !is_quoted
        };
        let paths = self.columns.as_deref().unwrap_or_default().split(is_boundary).map(str::trim);
        paths.map(|path| path.strip_prefix("facts.").unwrap_or(path)).filter(|path| !path.is_empty()).collect()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct Discovery {
    /// A selector.
    pub q: Option<String>,
    /// 9100 by default.
    pub port: Option<u16>,
    /// The fact that holds a node's address, such as `networking.ip`. Its name by default.
    pub address: Option<String>,
}

/// As Prometheus's HTTP service discovery has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TargetGroup {
    pub targets: Vec<String>,
    pub labels: std::collections::BTreeMap<String, String>,
}
