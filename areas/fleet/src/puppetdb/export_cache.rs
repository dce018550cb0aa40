//! Keeps exported resources parsed, since each compile collects much the same ones.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::json;
use thenward_core::{Error, Result, lock};
use thenward_model::fleet::catalog::Resource;
use thenward_query::Row;
use thenward_store::Db;
use thenward_wire::puppetdb_hash;

/// The cache is emptied when the JSON of its resources would pass this size.
const MAX_CACHED_BYTES: usize = 8 << 20;

/// Exported resources by their ids. An id is a hash of its resource, so no entry is ever out of date.
#[derive(Default)]
pub(super) struct ExportCache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    resources: HashMap<i64, Arc<ParsedResource>>,
    json_bytes: usize,
}

/// A resource, with its PuppetDB hash once some query has needed that.
pub(super) struct ParsedResource {
    resource: Resource,
    hash: OnceLock<String>,
}

impl ExportCache {
    /// Reads those of the resources that exist. A resource that is not exported is read, but not cached.
    pub async fn read(&self, db: &mut Db, ids: &[i64]) -> Result<Vec<(i64, Arc<ParsedResource>)>> {
        let mut found = Vec::new();
        let mut uncached = Vec::new();
        {
            let entries = lock(&self.0);
            for &id in ids {
                match entries.resources.get(&id) {
                    Some(parsed) => found.push((id, parsed.clone())),
                    None => uncached.push(id),
                }
            }
        }
        if uncached.is_empty() {
            return Ok(found);
        }
        for (id, packed) in db.resources(&uncached).await? {
            let json = packed.json()?;
            let resource = serde_json::from_str(&json).map_err(Error::internal)?;
            let parsed = Arc::new(ParsedResource { resource, hash: OnceLock::new() });
            if parsed.resource.exported && json.len() < MAX_CACHED_BYTES {
                self.insert(id, parsed.clone(), json.len());
            }
            found.push((id, parsed));
        }
        Ok(found)
    }

    fn insert(&self, id: i64, parsed: Arc<ParsedResource>, json_bytes: usize) {
        let mut entries = lock(&self.0);
        if entries.json_bytes + json_bytes > MAX_CACHED_BYTES {
            *entries = Entries::default();
        }
        entries.resources.insert(id, parsed);
        entries.json_bytes += json_bytes;
    }
}

impl ParsedResource {
    /// Sets the fields of a row that come from the resource.
    pub fn describe(&self, row: &mut Row) {
        describe_all_but_hash(row, &self.resource);
        row.set("resource", || self.hash.get_or_init(|| resource_hash(&self.resource)).clone());
    }
}

/// Sets the fields of a row that come from a resource.
pub(crate) fn describe_resource(row: &mut Row, resource: &Resource) {
    describe_all_but_hash(row, resource);
    row.set("resource", || resource_hash(resource));
}

/// The hash that PuppetDB's API gives as a resource's `resource` field.
pub(super) fn resource_hash(resource: &Resource) -> String {
    puppetdb_hash(&json!([resource.kind, resource.title, resource.parameters.clone().unwrap_or_default()]))
}

fn describe_all_but_hash(row: &mut Row, resource: &Resource) {
    row.set("type", || resource.kind.as_str());
    row.set("title", || resource.title.as_str());
    row.set("exported", || resource.exported);
    row.set("file", || resource.file.as_deref());
    row.set("line", || resource.line);
    row.set("tags", || resource.tags.as_slice());
    row.set("parameters", || resource.parameters.clone().unwrap_or_default());
}
