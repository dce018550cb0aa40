//! A node's catalog. Its resources and edges are kept as JSON text, and are parsed only if their hash has changed.

use std::borrow::Cow;

use ring::digest::{Context, SHA256};
use serde::Deserialize;
use serde_json::value::RawValue;
use thenward_model::core::text::shorten;
use thenward_model::fleet::catalog::{CatalogHeader, MAX_TITLE_CHARS};

use crate::Malformed;
use crate::json::{self, ValidObject};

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

/// A catalog's resources and edges, each as the text of a JSON array. [`Graph::parts`] checks them.
#[derive(Debug)]
pub struct Graph {
    pub resources: String,
    pub edges: String,
}

/// One resource of a catalog.
#[derive(Debug)]
pub struct Part<'a> {
    /// The resource's type, such as `File`.
    pub kind: String,
    /// The resource's title, shortened to [`MAX_TITLE_CHARS`].
    pub title: String,
    pub exported: bool,
    /// The whole resource, as JSON that is known to parse.
    pub json: &'a str,
}

/// A relationship between two resources, such as `contains` or `notifies`.
#[derive(Deserialize)]
pub struct Edge<'a> {
    #[serde(borrow)]
    pub source: End<'a>,
    #[serde(borrow)]
    pub target: End<'a>,
    #[serde(borrow)]
    pub relationship: Cow<'a, str>,
}

/// The resource at one end of an [`Edge`].
#[derive(Deserialize)]
pub struct End<'a> {
    #[serde(borrow, rename = "type")]
    pub kind: Cow<'a, str>,
    #[serde(borrow)]
    pub title: Cow<'a, str>,
}

/// A resource as PuppetDB's wire format has it.
#[derive(Deserialize)]
#[expect(dead_code, reason = "some fields are only checked")]
struct RawResource<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    title: Text<'a>,
    #[serde(default)]
    exported: bool,
    #[serde(default)]
    tags: Vec<Text<'a>>,
    file: Option<Text<'a>>,
    line: Option<i64>,
    parameters: Option<ValidObject>,
}

/// A string that borrows from the input if it can. Serde does not borrow a `Cow` inside a `Vec` or an `Option`.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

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
    /// Returns the resources, after checking that every resource and every edge is well formed.
    pub fn parts(&self) -> Result<Vec<Part<'_>>, Malformed> {
        json::read::<Vec<Edge<'_>>>(&self.edges, "edges")?;
        let texts: Vec<&RawValue> = json::read(&self.resources, "resources")?;
        if texts.len() > MAX_RESOURCES {
            return Err(Malformed(format!("In “resources”: a catalog may have at most {MAX_RESOURCES}")));
        }
        let mut parts = Vec::with_capacity(texts.len());
        for json in texts.into_iter().map(RawValue::get) {
            // The resource's position is formatted only if there is an error to report.
            let resource: RawResource<'_> =
                serde_json::from_str(json).or_else(|_| json::read(json, &format!("resources[{}]", parts.len())))?;
            let kind = shorten(&resource.kind.0, MAX_TITLE_CHARS);
            let title = shorten(&resource.title.0, MAX_TITLE_CHARS);
            parts.push(Part { kind, title, exported: resource.exported, json });
        }
        Ok(parts)
    }
}
