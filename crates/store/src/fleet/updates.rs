//! Each node's pending updates and held packages.

use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::updates::UpdateList;

use crate::database::db::on_conflict_update;
use crate::database::value::{Json, Row};
use crate::{Db, Packed, Result, Write};

impl Db {
    /// The lists of those of the nodes that have one which can be read.
    pub async fn updates_of_each(&mut self, nodes: &[NodeId]) -> Result<Vec<(NodeId, UpdateList)>> {
        let sql = format!("SELECT * FROM node_updates WHERE node_id IN {}", self.integer_list_sql("$1"));
        let read = |row: &Row| Ok((row.get("node_id")?, row.unpack("updates")?));
        self.all_readable(&sql, params![Json(nodes)], read).await
    }
}

impl Write {
    pub async fn updates_put(&mut self, node: NodeId, updates: &UpdateList) -> Result<()> {
        let row = params![node, Packed::new(updates)];
        let tail = on_conflict_update("node_id", "updates");
        self.insert_many("INSERT INTO node_updates (node_id, updates)", vec![row], &tail).await
    }
}
