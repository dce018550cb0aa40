//! Reads and deletes catalogs in the form of schema 8 and earlier, which had a row for each resource.

use serde::de::IgnoredAny;
use thenward_model::fleet::node::NodeId;

use crate::database::value::{Json, Row};
use crate::{Db, Packed, Result, Write};

/// A catalog's resources and edges, each as the text of a JSON array.
pub struct UnconvertedCatalog {
    pub resources: String,
    pub edges: String,
    /// Whether anything has been left out because it cannot be read.
    pub is_damaged: bool,
}

impl Db {
    /// The names of the nodes whose catalogs are still to be converted, or `None` if both old tables are empty.
    pub async fn unconverted_nodes(&mut self) -> Result<Option<Vec<String>>> {
        let sql = "SELECT name FROM nodes WHERE id IN (SELECT node_id FROM unconverted_catalogs) ORDER BY id";
        let names = self.all(sql, params![], |row| row.get("name")).await?;
        let sql = "SELECT count(*) AS value FROM (SELECT 1 FROM unconverted_resources LIMIT 1) AS first";
        let has_resources = self.value(sql, params![]).await?;
        Ok((has_resources || !names.is_empty()).then_some(names))
    }

    /// A node's catalog, unless it has been converted.
    pub async fn unconverted_catalog(&mut self, node: &str) -> Result<Option<UnconvertedCatalog>> {
        let sql = "SELECT resources, edges FROM unconverted_catalogs
                   WHERE node_id = (SELECT id FROM nodes WHERE name = $1)";
        let read = |row: &Row| Ok((row.get::<Vec<u8>>("resources")?, row.get::<Packed<()>>("edges")?));
        let Some((id_bytes, edges)) = self.optional(sql, params![node], read).await? else { return Ok(None) };

        let ids: Vec<_> = id_bytes.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect();
        let sql = format!("SELECT body FROM unconverted_resources WHERE id IN {}", self.integer_list_sql("$1"));
        let packed = self.all(sql, params![Json(&ids)], |row| row.get::<Packed<()>>("body")).await?;
        let bodies: Vec<_> = packed.iter().filter_map(readable_json).collect();
        let edges = readable_json(&edges);
        Ok(Some(UnconvertedCatalog {
            is_damaged: bodies.len() < ids.len() || edges.is_none(),
            resources: format!("[{}]", bodies.join(",")),
            edges: edges.unwrap_or_else(|| "[]".into()),
        }))
    }
}

impl Write {
    /// Deletes a node's catalog in the old form. The answer is false if another process has converted it already.
    pub async fn unconverted_catalog_delete(&mut self, node: NodeId) -> Result<bool> {
        Ok(self.execute("DELETE FROM unconverted_catalogs WHERE node_id = $1", params![node]).await? > 0)
    }

    /// Deletes every resource in the old form. Every catalog must have been converted.
    pub async fn unconverted_resources_delete(&mut self) -> Result<()> {
        // TRUNCATE would hide the rows from a backup that has already begun.
        self.execute("DELETE FROM unconverted_resources", params![]).await?;
        Ok(())
    }
}

fn readable_json(packed: &Packed<()>) -> Option<String> {
    packed.json().ok().filter(|json| serde_json::from_str::<IgnoredAny>(json).is_ok())
}
