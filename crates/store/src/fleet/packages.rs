//! Each node's packages, and the history of changes to them.

use chrono::{DateTime, Utc};
use thenward_model::core::list::List;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::package::{Package, PackageChange, PackageChanges};

use crate::database::db::{Filter, on_conflict_update};
use crate::database::value::Row;
use crate::{Cursor, Db, Packed, Result, Write};

/// How many nodes' lists are read at once.
const LISTS_PER_BATCH: u32 = 20;
const CHANGES_PER_BATCH: u32 = 200;

/// A node's packages, still compressed. Each is stored as its name, its version and its provider.
#[derive(Debug, Clone)]
pub struct PackedPackages(Packed<Vec<[String; 3]>>);

impl PackedPackages {
    pub fn new(packages: &[Package]) -> Self {
        let fields = packages.iter().map(|it| [it.name.clone(), it.version.clone(), it.provider.clone()]);
        Self(Packed::new(&fields.collect()))
    }

    pub fn unpack(&self) -> Result<Vec<Package>> {
        Ok(self.0.unpack()?.into_iter().map(|[name, version, provider]| Package { name, version, provider }).collect())
    }
}

impl Db {
    /// A node's packages, in order of name. A damaged list counts as empty, so that it can be replaced.
    pub async fn packages_of(&mut self, node: NodeId) -> Result<Vec<Package>> {
        let sql = "SELECT packages FROM node_packages WHERE node_id = $1";
        let lists = self.all_readable(sql, params![node], |row| PackedPackages(row.get("packages")?).unpack());
        Ok(lists.await?.pop().unwrap_or_default())
    }

    /// The next batch of nodes whose packages changed after `cursor`, each with the cursor to continue from.
    pub async fn packages_after(&mut self, cursor: Cursor) -> Result<Vec<(Cursor, NodeId, PackedPackages)>> {
        let sql = "SELECT * FROM node_packages WHERE (changed, node_id) > ($1, $2) ORDER BY changed, node_id LIMIT $3";
        let read = |row: &Row| {
            Ok((Cursor::at_row(row, "node_id")?, row.get("node_id")?, PackedPackages(row.get("packages")?)))
        };
        self.all(sql, params![cursor.changed, cursor.node, LISTS_PER_BATCH], read).await
    }

    /// One page of the changes to a node's packages, newest first.
    pub async fn package_changes(
        &mut self,
        node: NodeId,
        (before, size): (Option<i64>, u32),
    ) -> Result<List<PackageChanges>> {
        let sql = "SELECT count(*) AS value FROM package_changes WHERE node_id = $1";
        let total = self.value(sql, params![node]).await?;
        let (page, params) =
            Filter::default().and("node_id = ?", Some(node)).and("id < ?", before).page("id DESC", size);
        let read = |row: &Row| {
            Ok((row.get::<i64>("id")?, PackageChanges { at: row.get("at")?, changes: row.unpack("changes")? }))
        };
        let items = self.all(format!("SELECT * FROM package_changes {page}"), params, read).await?;
        Ok(List::page(items, size, total, |(id, _)| id.to_string()).map(|(_, changes)| changes))
    }
}

impl Write {
    pub async fn packages_put(&mut self, node: NodeId, packages: &PackedPackages) -> Result<()> {
        let row = params![node, self.revision, packages.0];
        let tail = on_conflict_update("node_id", "changed, packages");
        self.insert_many("INSERT INTO node_packages (node_id, changed, packages)", vec![row], &tail).await
    }

    pub async fn package_changes_add(&mut self, node: NodeId, changes: Vec<PackageChange>) -> Result<()> {
        let row = params![node, self.now(), Packed::new(&changes)];
        self.insert_many("INSERT INTO package_changes (node_id, at, changes)", vec![row], "").await
    }

    /// Deletes a batch of the changes from before `before`, and returns how many it deleted.
    pub async fn package_changes_forget(&mut self, before: DateTime<Utc>) -> Result<u64> {
        let sql = "DELETE FROM package_changes WHERE id IN (SELECT id FROM package_changes WHERE at < $1 LIMIT $2)";
        self.execute(sql, params![before, CHANGES_PER_BATCH]).await
    }
}
