//! Catalogs, which are lists of shared resources, and the exports among them.

use std::collections::HashSet;

use thenward_model::core::text::shorten;
use thenward_model::fleet::catalog::{MAX_TITLE_CHARS, Resource};
use thenward_model::fleet::node::NodeId;

use crate::database::db::{Filter, or_update};
use crate::database::value::{Json, Row};
use crate::{Cursor, Db, NodeSet, Packed, Result, Write};

pub struct NewResource {
    pub id: i64,
    pub kind: String,
    pub title: String,
    pub exported: bool,
    pub json: Box<str>,
}

pub struct StoredCatalog {
    pub node: NodeId,
    pub resources: Vec<i64>,
}

impl Db {
    pub async fn catalogs_of(&mut self, nodes: &[NodeId]) -> Result<Vec<StoredCatalog>> {
        let sql = format!("SELECT node_id, resources FROM catalogs WHERE node_id IN {}", self.integers_in("$1"));
        self.all(sql, params![Json(nodes)], read).await
    }

    /// The next few to have changed.
    pub async fn catalogs_after(&mut self, cursor: Cursor) -> Result<Vec<(Cursor, StoredCatalog)>> {
        let sql = "SELECT node_id, changed, resources FROM catalogs WHERE (changed, node_id) > ($1, $2) ORDER BY changed, node_id LIMIT 200";
        self.all(sql, params![cursor.changed, cursor.node], |row| Ok((Cursor::of(row, "node_id")?, read(row)?))).await
    }

    /// As JSON, in the form that they were sent in.
    pub async fn catalog_edges(&mut self, node: NodeId) -> Result<String> {
        let edges = self.optional("SELECT edges FROM catalogs WHERE node_id = $1", params![node], |row| {
            row.get::<Packed<()>>("edges")
        });
        edges.await?.map_or_else(|| Ok("[]".into()), |edges| edges.json())
    }

    pub async fn resources(&mut self, ids: &[i64]) -> Result<Vec<(i64, Packed<Resource>)>> {
        let sql = format!("SELECT id, body FROM resources WHERE id IN {}", self.integers_in("$1"));
        self.all(sql, params![Json(ids)], |row| Ok((row.get("id")?, row.get("body")?))).await
    }

    /// Long titles that start alike are not told apart.
    pub async fn resources_named(&mut self, kind: &str, title: Option<&str>) -> Result<Vec<i64>> {
        let [kind, title] = [Some(kind), title].map(|text| text.map(|text| shorten(text, MAX_TITLE_CHARS)));
        let filter = Filter::default().and("type = ?", kind).and("title = ?", title);
        self.integers(&format!("SELECT id AS value FROM resources {}", filter.sql()), filter.params).await
    }

    pub async fn export_types(&mut self) -> Result<Vec<String>> {
        self.all("SELECT DISTINCT type FROM exports", params![], |row| row.get("type")).await
    }

    pub async fn exports_of(&mut self, node: NodeId) -> Result<Vec<i64>> {
        self.all("SELECT resource_id FROM exports WHERE node_id = $1", params![node], |row| row.get("resource_id"))
            .await
    }

    /// Only the exports of each node that has some.
    pub async fn exports(&mut self, kind: Option<&str>, nodes: &NodeSet) -> Result<Vec<StoredCatalog>> {
        let filter = Filter::default().and("type = ?", kind.map(|kind| shorten(kind, MAX_TITLE_CHARS)));
        let filter = self.on_nodes(filter, "node_id", nodes);
        let pairs = format!(
            "SELECT CAST(node_id AS TEXT) || ',' || CAST(resource_id AS TEXT) AS value FROM exports {}",
            filter.sql()
        );
        let mut pairs = self.integers(&pairs, filter.params).await?.as_chunks::<2>().0.to_vec();
        pairs.sort_unstable();
        let of_node = |pairs: &[[i64; 2]]| StoredCatalog {
            node: NodeId(pairs[0][0]),
            resources: pairs.iter().map(|[_, id]| *id).collect(),
        };
        Ok(pairs.chunk_by(|one, next| one[0] == next[0]).map(of_node).collect())
    }
}

impl Write {
    /// With what it exports and collects.
    pub async fn catalog_delete(&mut self, node: NodeId) -> Result<()> {
        for table in ["catalogs", "exports", "collections"] {
            self.execute(format!("DELETE FROM {table} WHERE node_id = $1"), params![node]).await?;
        }
        Ok(())
    }

    /// No two of `resources` may have the same id.
    pub async fn catalog_put(&mut self, node: NodeId, resources: &[NewResource], edges: &Packed<()>) -> Result<()> {
        let ids: Vec<_> = resources.iter().map(|resource| resource.id).collect();
        let known = format!("SELECT id AS value FROM resources WHERE id IN {}", self.integers_in("$1"));
        let known: HashSet<_> = self.integers(&known, params![Json(&ids)]).await?.into_iter().collect();
        // Most are shared, and which are new is certain only under the lock.
        let row = |new: &NewResource| params![new.id, new.kind, new.title, Packed::<Resource>::from_json(&new.json)];
        let rows = resources.iter().filter(|resource| !known.contains(&resource.id)).map(row).collect();
        self.insert_many("INSERT INTO resources (id, type, title, body)", rows, "").await?;

        let list: Vec<u8> = ids.into_iter().flat_map(i64::to_le_bytes).collect();
        let row = params![node, self.revision, list, edges];
        let tail = or_update("node_id", "changed, resources, edges");
        self.insert_many("INSERT INTO catalogs (node_id, changed, resources, edges)", vec![row], &tail).await?;

        self.execute("DELETE FROM exports WHERE node_id = $1", params![node]).await?;
        let exports =
            resources.iter().filter(|resource| resource.exported).map(|export| params![node, export.id, export.kind]);
        self.insert_many("INSERT INTO exports (node_id, resource_id, type)", exports.collect(), "").await
    }
}

fn read(row: &Row) -> Result<StoredCatalog> {
    let list: Vec<u8> = row.get("resources")?;
    Ok(StoredCatalog {
        node: row.get("node_id")?,
        resources: list.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect(),
    })
}
