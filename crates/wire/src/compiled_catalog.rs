//! A catalog as Puppet Server's `/puppet/v4/catalog` gives it. That is Puppet's own form, and not PuppetDB's.

use serde::Deserialize;
use thenward_model::JsonObject;

use crate::catalog::MAX_RESOURCES;
use crate::{Malformed, json};

#[derive(Deserialize)]
struct Answer {
    catalog: CompiledCatalog,
}

#[derive(Deserialize)]
pub struct CompiledCatalog {
    pub environment: String,
    pub resources: Vec<CompiledResource>,
    #[serde(default)]
    pub edges: Vec<Containment>,
}

/// A resource, with the values of its `Sensitive` parameters in the clear.
#[derive(Deserialize)]
pub struct CompiledResource {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    #[serde(default)]
    pub exported: bool,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default)]
    pub parameters: JsonObject,
    #[serde(default)]
    pub sensitive_parameters: Vec<String>,
}

/// Says that `source` contains `target`, each as `Type[title]`. Other relationships are parameters of resources.
#[derive(Deserialize)]
pub struct Containment {
    pub source: String,
    pub target: String,
}

impl CompiledCatalog {
    pub fn read(answer: &str) -> Result<Self, Malformed> {
        let Answer { catalog } = json::read(answer, "the answer")?;
        if catalog.resources.len() > MAX_RESOURCES {
            return Err(Malformed(format!("A catalog may have at most {MAX_RESOURCES} resources")));
        }
        Ok(catalog)
    }
}
