//! Tables of nodes, saved views, the distribution of a fact's values, and targets for Prometheus.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::core::list::List;
use crate::fleet::node::Node;

/// A table of nodes: which nodes it lists, which facts it shows, and how it is sorted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct View {
    /// A selector for the nodes to list, such as `role = "web"`, or a bare word to find in their names.
    pub q: Option<String>,
    /// The facts to show, separated by commas, such as `os.family,kernelrelease`.
    pub columns: Option<String>,
    /// The field to sort by, as a selector names it, or `last_run`. A leading `-` reverses the order.
    pub sort: Option<String>,
}

/// A table of nodes that has been saved under a name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SavedView {
    pub name: String,
    #[serde(flatten)]
    pub view: View,
}

/// One row in a table of nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ListedNode {
    #[serde(flatten)]
    pub node: Node,
    /// The facts that the request's `columns` asked for. A long text, list or map is cut, and ends in `…`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, Value>,
}

/// One page of a table of nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeList {
    #[serde(flatten)]
    pub nodes: List<ListedNode>,
    /// A sentence for each part of the selector that is probably a mistake, such as a fact that no node has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// The values that one fact has across a set of nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Distribution {
    /// The fact's path.
    pub path: String,
    /// The number of nodes that were examined.
    pub nodes: u64,
    /// The number of nodes that lack the fact.
    pub missing: u64,
    /// The number of different values.
    pub distinct: u64,
    /// The 100 most common values. A node whose fact is a list counts under each of its elements.
    pub values: Vec<ValueCount>,
}

/// One value of a fact, and the number of nodes that have it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ValueCount {
    pub value: Value,
    pub nodes: u64,
    /// A selector for the nodes that have this value, if one can be written.
    pub selector: Option<String>,
}

impl View {
    /// Splits `columns` at the commas that are outside quotes, and removes any `facts.` prefix from each path.
    pub fn column_paths(&self) -> Vec<&str> {
        let mut open_quote = None;
        let mut is_escaped = false;
        let is_boundary = |character| {
            match open_quote {
                None if matches!(character, '"' | '\'') => open_quote = Some(character),
                Some(quote) if character == quote && !is_escaped => open_quote = None,
                _ => {}
            }
            is_escaped = character == '\\' && !is_escaped;
            character == ',' && open_quote.is_none()
        };
        let paths = self.columns.as_deref().unwrap_or_default().split(is_boundary).map(str::trim);
        paths.map(|path| path.strip_prefix("facts.").unwrap_or(path)).filter(|path| !path.is_empty()).collect()
    }
}

/// The options for listing nodes as targets for Prometheus.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct Discovery {
    /// A selector for the nodes to list.
    pub q: Option<String>,
    /// The port to scrape on each node. The default is 9100.
    pub port: Option<u16>,
    /// The fact that holds a node's address, such as `networking.ip`. By default the node's name is used.
    pub address: Option<String>,
}

/// A group of targets, in the format of Prometheus's HTTP service discovery.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TargetGroup {
    pub targets: Vec<String>,
    pub labels: BTreeMap<String, String>,
}
