//! A node's catalog. Its resources and edges are kept as JSON text, and are parsed only if their hash has changed.

use std::borrow::Cow;

use ring::digest::{Context, SHA256};
use serde::Deserialize;
use serde_json::value::RawValue;
use thenward_model::JsonObject;
use thenward_model::fleet::catalog::CatalogHeader;

use crate::{Malformed, json};

pub const MAX_RESOURCES: usize = 200_000;

/// The catalog that was compiled for a node.
#[derive(Debug)]
pub struct Catalog {
    pub header: CatalogHeader,
    /// The hash of the resources and edges. The header does not affect it.
    pub hash: String,
    /// The resources and edges, or `None` if the sender knows that they have not changed.
    pub graph: Option<Graph>,
}

/// A catalog's resources and edges, each as the text of a JSON array that has not been checked.
#[derive(Debug)]
pub struct Graph {
    pub resources: String,
    pub edges: String,
}

/// A resource as PuppetDB's wire format has it.
#[derive(Deserialize)]
pub struct SentResource<'a> {
    /// The resource's type, such as `File`.
    #[serde(borrow, rename = "type")]
    pub kind: Text<'a>,
    pub title: Text<'a>,
    #[serde(default)]
    pub exported: bool,
    #[serde(default)]
    pub tags: Vec<Text<'a>>,
    pub file: Option<Text<'a>>,
    pub line: Option<i64>,
    /// Most resources are stored already, so their parameters need not be parsed.
    parameters: Option<&'a RawValue>,
}

/// A relationship between two resources, such as `contains` or `notifies`.
#[derive(Deserialize)]
pub struct Edge<'a> {
    #[serde(borrow)]
    pub source: End<'a>,
    pub target: End<'a>,
    pub relationship: Text<'a>,
}

/// The resource at one end of an [`Edge`].
#[derive(Deserialize)]
pub struct End<'a> {
    #[serde(borrow, rename = "type")]
    pub kind: Text<'a>,
    pub title: Text<'a>,
}

/// A string that borrows from the input if it can. Serde does not borrow a `Cow` inside a `Vec` or an `Option`.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Catalog {
    /// Makes a catalog, and computes its hash from the text of the graph.
    pub fn new(header: CatalogHeader, graph: Graph) -> Self {
        let mut digest = Context::new(&SHA256);
        digest.update(graph.resources.as_bytes());
        digest.update(graph.edges.as_bytes());
        let hash = hex::encode(&digest.finish().as_ref()[..20]);
        Self { header, hash, graph: Some(graph) }
    }
}

impl Graph {
    pub fn read_resources(&self) -> Result<Vec<SentResource<'_>>, Malformed> {
        let resources: Vec<_> = json::read(&self.resources, "resources")?;
        if resources.len() > MAX_RESOURCES {
            return Err(Malformed(format!("In “resources”: a catalog may have at most {MAX_RESOURCES} resources")));
        }
        Ok(resources)
    }

    pub fn read_edges(&self) -> Result<Vec<Edge<'_>>, Malformed> {
        json::read(&self.edges, "edges")
    }
}

impl SentResource<'_> {
    /// The parameters as they were sent, which may be JSON of any type.
    pub fn parameters_json(&self) -> &str {
        self.parameters.map_or("{}", RawValue::get)
    }

    /// Parses the parameters. `position` is that of the resource in its catalog, for an error.
    pub fn read_parameters(&self, position: usize) -> Result<JsonObject, Malformed> {
        json::read(self.parameters_json(), &format!("resources[{position}].parameters"))
    }
}

impl Text<'_> {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}
