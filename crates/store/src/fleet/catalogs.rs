//! Catalogs, and the exported resources in them. A catalog is a list of ids of resources, each of which is stored once.

use std::collections::HashSet;

use thenward_model::core::text::shorten;
use thenward_model::fleet::catalog::{MAX_TITLE_CHARS, Resource};
use thenward_model::fleet::node::NodeId;

use crate::database::db::{Filter, on_conflict_update};
use crate::database::value::{Json, Row};
use crate::{Cursor, Db, NodeSet, Packed, Result, Write};

/// One resource of a catalog that is to be stored.
pub struct NewResource {
    /// A keyed hash of the resource, so that equal resources get the same id.
    pub id: i64,
    /// The resource's type, such as `File`.
    pub kind: String,
    pub title: String,
    pub exported: bool,
    /// The whole resource, as JSON.
    pub json: Box<str>,
}

/// A node with the ids of the resources in its catalog.
pub struct StoredCatalog {
    pub node: NodeId,
    pub resources: Vec<i64>,
}

impl Db {
    pub async fn catalogs_of(&mut self, nodes: &[NodeId]) -> Result<Vec<StoredCatalog>> {
        let sql = format!("SELECT node_id, resources FROM catalogs WHERE node_id IN {}", self.integer_list_sql("$1"));
        self.all(sql, params![Json(nodes)], read_catalog).await
    }

    /// The next batch of catalogs that changed after `cursor`, each with the cursor to continue from.
    pub async fn catalogs_after(&mut self, cursor: Cursor) -> Result<Vec<(Cursor, StoredCatalog)>> {
        let sql = "SELECT node_id, changed, resources FROM catalogs WHERE (changed, node_id) > ($1, $2)
                   ORDER BY changed, node_id LIMIT 200";
        self.all(sql, params![cursor.changed, cursor.node], |row| {
            Ok((Cursor::at_row(row, "node_id")?, read_catalog(row)?))
        })
        .await
    }

    /// The edges of a node's catalog, as the JSON in which they were sent.
    pub async fn catalog_edges(&mut self, node: NodeId) -> Result<String> {
        let sql = "SELECT edges FROM catalogs WHERE node_id = $1";
        match self.optional(sql, params![node], |row| row.get::<Packed<()>>("edges")).await? {
            Some(edges) => edges.json(),
            None => Ok("[]".into()),
        }
    }

    pub async fn resources(&mut self, ids: &[i64]) -> Result<Vec<(i64, Packed<Resource>)>> {
        let sql = format!("SELECT id, body FROM resources WHERE id IN {}", self.integer_list_sql("$1"));
        self.all(sql, params![Json(ids)], |row| Ok((row.get("id")?, row.get("body")?))).await
    }

    /// The ids of the resources of a type, optionally only those with this title.
    ///
    /// Titles are stored shortened, so long titles that begin alike are not told apart.
    pub async fn resources_named(&mut self, kind: &str, title: Option<&str>) -> Result<Vec<i64>> {
        let kind = shorten(kind, MAX_TITLE_CHARS);
        let title = title.map(|title| shorten(title, MAX_TITLE_CHARS));
        let filter = Filter::default().and("type = ?", Some(kind)).and("title = ?", title);
        self.integers(&format!("SELECT id AS value FROM resources {}", filter.sql()), filter.params).await
    }

    /// The types of which any node exports a resource.
    pub async fn export_types(&mut self) -> Result<Vec<String>> {
        self.all("SELECT DISTINCT type FROM exports", params![], |row| row.get("type")).await
    }

    /// The ids of the resources that a node exports.
    pub async fn exports_of(&mut self, node: NodeId) -> Result<Vec<i64>> {
        let sql = "SELECT resource_id FROM exports WHERE node_id = $1";
        self.all(sql, params![node], |row| row.get("resource_id")).await
    }

    /// For each of `nodes` that exports anything, a catalog of only its exports, optionally of only one type.
    pub async fn exports(&mut self, kind: Option<&str>, nodes: &NodeSet) -> Result<Vec<StoredCatalog>> {
        let filter = Filter::default().and("type = ?", kind.map(|kind| shorten(kind, MAX_TITLE_CHARS)));
        let filter = self.filter_by_nodes(filter, "node_id", nodes);
        let select = format!(
            "SELECT CAST(node_id AS TEXT) || ',' || CAST(resource_id AS TEXT) AS value FROM exports {}",
            filter.sql()
        );
        let integers = self.integers(&select, filter.params).await?;
        let (pairs, _) = integers.as_chunks::<2>();
        let mut pairs = pairs.to_vec();
        pairs.sort_unstable();
        let of_node = |pairs: &[[i64; 2]]| StoredCatalog {
            node: NodeId(pairs[0][0]),
            resources: pairs.iter().map(|[_, id]| *id).collect(),
        };
        Ok(pairs.chunk_by(|one, next| one[0] == next[0]).map(of_node).collect())
    }
}

impl Write {
    /// Deletes a node's catalog, with the records of what it exports and collects.
    pub async fn catalog_delete(&mut self, node: NodeId) -> Result<()> {
        for table in ["catalogs", "exports", "collections"] {
            self.execute(format!("DELETE FROM {table} WHERE node_id = $1"), params![node]).await?;
        }
        Ok(())
    }

    /// Replaces a node's catalog and its exports. No two of `resources` may have the same id.
    pub async fn catalog_put(&mut self, node: NodeId, resources: &[NewResource], edges: &Packed<()>) -> Result<()> {
        let ids: Vec<_> = resources.iter().map(|resource| resource.id).collect();
        let select = format!("SELECT id AS value FROM resources WHERE id IN {}", self.integer_list_sql("$1"));
        let known: HashSet<_> = self.integers(&select, params![Json(&ids)]).await?.into_iter().collect();
        // Resources are compressed under the lock. Most are stored already, and only here is it certain which.
        let row = |new: &NewResource| params![new.id, new.kind, new.title, Packed::<Resource>::from_json(&new.json)];
        let rows = resources.iter().filter(|resource| !known.contains(&resource.id)).map(row).collect();
        self.insert_many("INSERT INTO resources (id, type, title, body)", rows, "").await?;

        let list: Vec<u8> = ids.into_iter().flat_map(i64::to_le_bytes).collect();
        let row = params![node, self.revision, list, edges];
        let tail = on_conflict_update("node_id", "changed, resources, edges");
        self.insert_many("INSERT INTO catalogs (node_id, changed, resources, edges)", vec![row], &tail).await?;

        self.execute("DELETE FROM exports WHERE node_id = $1", params![node]).await?;
        let exports =
            resources.iter().filter(|resource| resource.exported).map(|export| params![node, export.id, export.kind]);
        self.insert_many("INSERT INTO exports (node_id, resource_id, type)", exports.collect(), "").await
    }
}

/// Reads a catalog, whose resource ids are stored as eight little-endian bytes each.
fn read_catalog(row: &Row) -> Result<StoredCatalog> {
    let list: Vec<u8> = row.get("resources")?;
    Ok(StoredCatalog {
        node: row.get("node_id")?,
        resources: list.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect(),
    })
}
