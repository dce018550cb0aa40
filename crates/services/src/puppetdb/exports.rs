//! Exported resources, kept parsed, since each compile collects much the same ones.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::json;
use thenward_model::fleet::catalog::Resource;
use thenward_query::Row;
use thenward_store::Db;
use thenward_wire::puppetdb_hash;

use crate::{Error, Result, lock};

/// As JSON. Past this it starts again.
const MAX_BYTES: usize = 8 << 20;

/// By id, which is a hash of the resource, so none is ever out of date.
#[derive(Default)]
pub struct ExportCache(Mutex<(HashMap<i64, Arc<Parsed>>, usize)>);

pub struct Parsed {
    resource: Resource,
    hash: OnceLock<String>,
}

impl ExportCache {
    /// Those that exist. Any that is not exported is read and not kept.
    pub async fn read(&self, db: &mut Db, mut ids: Vec<i64>) -> Result<Vec<(i64, Arc<Parsed>)>> {
        let mut found = Vec::new();
        {
            let (kept, _) = &*lock(&self.0);
            ids.retain(|id| kept.get(id).map(|parsed| found.push((*id, parsed.clone()))).is_none());
        }
        for (id, packed) in if ids.is_empty() { Vec::new() } else { db.resources(&ids).await? } {
            let json = packed.json()?;
            let parsed = Arc::new(Parsed::new(serde_json::from_str(&json).map_err(Error::internal)?));
            if parsed.resource.exported && json.len() < MAX_BYTES {
                self.keep(id, parsed.clone(), json.len());
            }
            found.push((id, parsed));
        }
        Ok(found)
    }

    fn keep(&self, id: i64, parsed: Arc<Parsed>, size: usize) {
        let (kept, bytes) = &mut *lock(&self.0);
        if *bytes + size > MAX_BYTES {
            (*kept, *bytes) = Default::default();
        }
        kept.insert(id, parsed);
        *bytes += size;
    }
}

impl Parsed {
    fn new(resource: Resource) -> Self {
        Self { resource, hash: OnceLock::new() }
    }

    pub fn describe(&self, row: &mut Row) {
        describe_with(row, &self.resource, || self.hash.get_or_init(|| hash(&self.resource)).clone());
    }
}

pub fn describe_resource(row: &mut Row, resource: &Resource) {
    describe_with(row, resource, || hash(resource));
}

fn describe_with(row: &mut Row, resource: &Resource, hash: impl FnOnce() -> String) {
    row.set("type", || resource.kind.as_str());
    row.set("title", || resource.title.as_str());
    row.set("exported", || resource.exported);
    row.set("file", || resource.file.as_deref());
    row.set("line", || resource.line);
    row.set("tags", || resource.tags.as_slice());
    row.set("parameters", || resource.parameters.clone().unwrap_or_default());
    row.set("resource", hash);
}

pub fn hash(resource: &Resource) -> String {
    puppetdb_hash(&json!([resource.kind, resource.title, resource.parameters.clone().unwrap_or_default()]))
}
