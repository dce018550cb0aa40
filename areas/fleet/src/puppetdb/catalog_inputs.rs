//! Searches `catalog_inputs`, with a row for each node, and `catalog_input_contents`, with a row for each input.

use serde_json::json;
use thenward_core::Result;
use thenward_query::Entity;

use super::search::{NODES_PER_READ, Search, by_id, describe_node, ids_of};

impl Search<'_> {
    pub(super) async fn catalog_inputs(&mut self) -> Result<()> {
        for nodes in std::mem::take(&mut self.nodes).chunks(NODES_PER_READ) {
            self.checkpoint()?;
            let nodes_by_id = by_id(nodes);
            let mut stored = self.db.catalog_inputs_of_each(&ids_of(nodes)).await?;
            stored.sort_by_key(|(id, _)| &nodes_by_id[id].node.name);
            for (id, list) in stored {
                describe_node(&mut self.row, nodes_by_id[&id], None);
                self.row.set_time("producer_timestamp", Some(list.produced_at));
                self.row.set_text("catalog_uuid", &list.catalog_uuid);
                if self.query.entity == Entity::CatalogInputs {
                    self.row.set("inputs", || json!(list.inputs));
                    self.offer()?;
                    continue;
                }
                for [kind, name] in &list.inputs {
                    self.row.set_text("type", kind);
                    self.row.set_text("name", name);
                    self.offer()?;
                }
            }
        }
        Ok(())
    }
}
