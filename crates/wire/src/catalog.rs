//! A catalog, which stays text unless it differs from the one before.

use std::borrow::Cow;

use ring::digest::{Context, SHA256};
use serde::Deserialize;
use serde_json::value::RawValue;
use thenward_model::core::text::shorten;
use thenward_model::fleet::catalog::{CatalogHeader, MAX_TITLE_CHARS};

use crate::Malformed;
use crate::json::{self, SoundObject};

pub const MAX_RESOURCES: usize = 200_000;

#[derive(Debug)]
pub struct Catalog {
    pub header: CatalogHeader,
    /// The same for catalogs with the same resources and edges.
    pub hash: String,
    /// Missing where the sender knows that they are as before.
    pub graph: Option<Graph>,
}

/// Two JSON arrays.
#[derive(Debug)]
pub struct Graph {
    pub resources: String,
    pub edges: String,
}

/// One resource, as JSON that is known to parse.
#[derive(Debug)]
pub struct Part<'a> {
    pub kind: String,
    /// Cut, if it is long.
    pub title: String,
    pub exported: bool,
    pub json: &'a str,
}

#[derive(Deserialize)]
pub struct Edge<'a> {
    #[serde(borrow)]
    pub source: End<'a>,
    #[serde(borrow)]
    pub target: End<'a>,
    #[serde(borrow)]
    pub relationship: Cow<'a, str>,
}

#[derive(Deserialize)]
pub struct End<'a> {
    #[serde(borrow, rename = "type")]
    pub kind: Cow<'a, str>,
    #[serde(borrow)]
    pub title: Cow<'a, str>,
}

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
    parameters: Option<SoundObject>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Catalog {
    pub fn new(header: CatalogHeader, graph: Graph) -> Self {
        let mut digest = Context::new(&SHA256);
        digest.update(graph.resources.as_bytes());
        digest.update(graph.edges.as_bytes());
        Self { header, hash: hex::encode(&digest.finish().as_ref()[..20]), graph: Some(graph) }
    }
}

impl Graph {
    /// Checks the edges too.
    pub fn parts(&self) -> Result<Vec<Part<'_>>, Malformed> {
        json::read::<Vec<Edge<'_>>>(&self.edges, "edges")?;
        let texts: Vec<&RawValue> = json::read(&self.resources, "resources")?;
        if texts.len() > MAX_RESOURCES {
            return Err(Malformed(format!("In “resources”: a catalog may have at most {MAX_RESOURCES}")));
        }
        let mut parts = Vec::with_capacity(texts.len());
        for json in texts.into_iter().map(RawValue::get) {
            let RawResource { kind, title, exported, .. } =
                serde_json::from_str(json).or_else(|_| json::read(json, &format!("resources[{}]", parts.len())))?;
            let [kind, title] = [kind, title].map(|text| shorten(&text.0, MAX_TITLE_CHARS));
            parts.push(Part { kind, title, exported, json });
        }
        Ok(parts)
    }
}
