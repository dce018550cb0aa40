//! The table of nodes as CSV, with every row and with whole values.

use std::collections::HashMap;

use chrono::SecondsFormat;
use thenward_core::csv::Csv;
use thenward_core::{Actor, Error, Result};
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::inventory::View;
use thenward_model::fleet::node::{Node, NodeId};
use thenward_model::fleet::selector::{FactPath, Property};

use super::Nodes;
use super::table::Table;
use crate::Snapshot;
use crate::index::pick_shown;

const PROPERTIES: [Property; 6] =
    [Property::Name, Property::State, Property::Role, Property::Environment, Property::Presence, Property::CodeVersion];
const MAX_BYTES: usize = 128 << 20;
/// The number of nodes whose stored facts are read at once.
const BATCH_SIZE: usize = 200;

/// One node's row.
struct Line {
    node: NodeId,
    /// The cells before the facts.
    properties: Vec<String>,
    /// The cells of the facts, or `None` if the index holds only part of one.
    facts: Option<Vec<String>>,
}

impl Nodes {
    /// Gives every node that a view matches, as CSV.
    pub async fn nodes_csv(&self, actor: &Actor, view: &View) -> Result<Vec<u8>> {
        actor.require(Permission::ReadWithinLimit)?;
        let table = Table::parse(view)?;
        self.core.require_facts(actor, &table.filter_and_sort_paths())?;
        let mut headings = PROPERTIES.map(|property| <&str>::from(property).to_owned()).to_vec();
        headings.push("last_run".to_owned());
        headings.extend(table.columns.iter().map(|path| format!("facts.{path}")));
        let mut csv = Csv::new(headings)?;

        let paths = [table.filter_and_sort_paths(), table.columns.clone()].concat();
        let lines: Vec<_> = {
            let snapshot = self.index.snapshot_for(actor, &paths).await?;
            table.rows(&snapshot).into_iter().map(|node| Line::new(node, &table.columns, &snapshot)).collect()
        };
        for batch in lines.chunks(BATCH_SIZE) {
            let stored = self.missing_cells(actor, batch, &table.columns).await?;
            for line in batch {
                let mut facts = line.facts.as_ref().or(stored.get(&line.node)).cloned().unwrap_or_default();
                facts.resize(table.columns.len(), String::new());
                csv.row(line.properties.iter().cloned().chain(facts))?;
            }
            if csv.size() > MAX_BYTES {
                let advice = "Choose fewer nodes, or smaller facts as columns";
                return Err(Error::Invalid(format!("The file would be over {} MiB. {advice}", MAX_BYTES >> 20)));
            }
        }
        csv.finish()
    }

    /// Reads the cells of facts from the database, for those of the lines that lack them.
    async fn missing_cells(
        &self,
        actor: &Actor,
        lines: &[Line],
        columns: &[FactPath],
    ) -> Result<HashMap<NodeId, Vec<String>>> {
        let nodes: Vec<_> = lines.iter().filter(|line| line.facts.is_none()).map(|line| line.node).collect();
        let mut cells = HashMap::new();
        if nodes.is_empty() {
            return Ok(cells);
        }
        let names = self.core.hidden_from(actor);
        for (node, documents) in self.core.read().facts_of_each(&nodes).await? {
            let values: Vec<_> =
                documents.read(|facts| columns.iter().map(|path| pick_shown(path, facts, names)).collect())?;
            cells.insert(node, values.iter().map(|value| value.as_ref().map(as_text).unwrap_or_default()).collect());
        }
        Ok(cells)
    }
}

impl Line {
    fn new(node: &Node, columns: &[FactPath], snapshot: &Snapshot<'_>) -> Self {
        let mut properties = PROPERTIES.map(|property| property.of(node).unwrap_or_default().to_owned()).to_vec();
        properties.push(node.last_run_at.map(|at| at.to_rfc3339_opts(SecondsFormat::Secs, true)).unwrap_or_default());
        let is_whole = columns.iter().all(|path| !snapshot.is_truncated(path, node.id));
        let cell = |path| snapshot.column(path).get(&node.id).map(as_text).unwrap_or_default();
        Self { node: node.id, properties, facts: is_whole.then(|| columns.iter().map(cell).collect()) }
    }
}
