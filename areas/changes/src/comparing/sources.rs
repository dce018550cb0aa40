//! A file with a `source` has no content in the catalog, so its checksum is compared in place of that.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use thenward_core::lock;

use crate::Compiler;
use crate::catalog::{Catalog, parameters, strings};

/// The parameter that is added to a resource whose `source` is on Puppet Server.
const CHECKSUM_PARAMETER: &str = "source (checksum)";
const NO_FILE: &str = "no such file";

/// An environment, a path in it, and whether all files under that path count.
type Source = (String, String, bool);

/// Asks for each file's checksum once.
pub(super) struct Checksums {
    compiler: Arc<dyn Compiler>,
    known: Mutex<HashMap<Source, Option<String>>>,
}

impl Checksums {
    pub fn new(compiler: Arc<dyn Compiler>) -> Self {
        Self { compiler, known: Mutex::default() }
    }

    pub async fn add_to(&self, catalog: &mut Catalog) -> Result<(), String> {
        // A class or a defined type only passes its `source` on.
        let is_file = |kind: &str| matches!(kind, "File" | "Concat_fragment");
        for resource in catalog.resources.values_mut().filter(|resource| is_file(&resource.kind)) {
            let paths: Vec<_> = strings(resource, "source").into_iter().filter_map(path_on_server).collect();
            if paths.is_empty() {
                continue;
            }
            let given = parameters(resource);
            let recurse = given.get("recurse").is_some_and(|recurse| recurse != false && recurse != "false");
            let takes_all = given.get("sourceselect").is_some_and(|select| select == "all");
            let mut found = Vec::new();
            for path in paths {
                found.extend(self.checksum((catalog.environment.clone(), path.to_owned(), recurse)).await?);
                if !found.is_empty() && !takes_all {
                    break;
                }
            }
            let checksum = if found.is_empty() { NO_FILE.to_owned() } else { found.join(" ") };
            resource.parameters.get_or_insert_default().insert(CHECKSUM_PARAMETER.into(), checksum.into());
        }
        Ok(())
    }

    async fn checksum(&self, source: Source) -> Result<Option<String>, String> {
        if let Some(known) = lock(&self.known).get(&source) {
            return Ok(known.clone());
        }
        let (environment, path, recurse) = &source;
        let checksum = self.compiler.checksum(environment, path, *recurse).await?;
        lock(&self.known).insert(source, checksum.clone());
        Ok(checksum)
    }
}

/// Whether a resource needs a file from Puppet Server, and none of its sources exists.
pub(crate) fn lacks_source(catalog: &Catalog, name: &str) -> bool {
    catalog.resources.get(name).is_some_and(|resource| {
        let has_other_source = strings(resource, "source").into_iter().any(|source| path_on_server(source).is_none());
        strings(resource, CHECKSUM_PARAMETER) == [NO_FILE]
            && !has_other_source
            && strings(resource, "ensure") != ["absent"]
    })
}

/// The path in a source such as `puppet:///modules/nginx/mime.types`. Other mounts are the same in all environments.
fn path_on_server(source: &str) -> Option<&str> {
    let (_host, path) = source.strip_prefix("puppet://")?.split_once('/')?;
    ["modules/", "scripts/", "tasks/"].iter().any(|mount| path.starts_with(mount)).then_some(path)
}
