//! The Hiera keys and other inputs that each node's latest compile used.

use thenward_model::fleet::catalog::CatalogInputs;
use thenward_model::fleet::node::NodeId;

use crate::database::db::on_conflict_update;
use crate::database::value::{Json, Row};
use crate::{Db, Packed, Result, Write};

impl Db {
    /// The inputs of those of the nodes that have any which can be read.
    pub async fn catalog_inputs_of_each(&mut self, nodes: &[NodeId]) -> Result<Vec<(NodeId, CatalogInputs)>> {
        let sql = format!("SELECT * FROM catalog_inputs WHERE node_id IN {}", self.integer_list_sql("$1"));
        let read = |row: &Row| Ok((row.get("node_id")?, row.unpack("inputs")?));
        self.all_readable(&sql, params![Json(nodes)], read).await
    }
}

impl Write {
    /// Stores a node's inputs, unless it has later ones.
    pub async fn catalog_inputs_put(&mut self, node: NodeId, inputs: &CatalogInputs) -> Result<()> {
        let row = params![node, inputs.produced_at, Packed::new(inputs)];
        let update = on_conflict_update("node_id", "produced_at, inputs");
        let tail = format!("{update} WHERE catalog_inputs.produced_at <= excluded.produced_at");
        self.insert_many("INSERT INTO catalog_inputs (node_id, produced_at, inputs)", vec![row], &tail).await
    }
}
