//! The table of nodes as CSV, with every row and with whole values.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::SecondsFormat;
use thenward_core::csv::Csv;
use thenward_core::pool::{Chunks, Lane};
use thenward_core::{Actor, Core, Result};
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::inventory::View;
use thenward_model::fleet::node::Node;
use thenward_model::fleet::selector::{FactPath, Property};
use thenward_store::NodeRow;

use super::Nodes;
use super::table::Table;
use crate::index::pick_shown;

const PROPERTIES: [Property; 6] =
    [Property::Name, Property::State, Property::Role, Property::Environment, Property::Presence, Property::CodeVersion];
/// The number of nodes whose stored facts are read at once.
const BATCH_SIZE: usize = 100;

impl Nodes {
    /// Streams every node that a view matches, as CSV.
    pub async fn nodes_csv(&self, actor: &Actor, view: &View) -> Result<Chunks> {
        actor.require(Permission::ReadWithinLimit)?;
        let table = Table::parse(view)?;
        let columns = table.columns.clone();
        let mut headings = PROPERTIES.map(|property| <&str>::from(property).to_owned()).to_vec();
        headings.push("last_run".to_owned());
        headings.extend(columns.iter().map(|path| format!("facts.{path}")));
        let rows = self.matching_rows(actor, table).await?;

        let core = self.core.clone();
        let actor = actor.clone();
        let export = |sink| async move {
            let mut csv = Csv::new(sink, headings)?;
            for batch in rows.chunks(BATCH_SIZE) {
                write_batch(&core, &actor, batch, &columns, &mut csv).await?;
            }
            csv.finish()
        };
        self.core.pool().stream(Lane::Export, export).await
    }

    /// Finds the table's rows. That takes the index's lock, which a thread of low priority must not hold.
    async fn matching_rows(&self, actor: &Actor, table: Table) -> Result<Vec<Arc<NodeRow>>> {
        let index = self.index.clone();
        let actor = actor.clone();
        let find = async move {
            let snapshot = index.snapshot_asked_by(&actor, table.needs()).await?;
            Ok(table.rows(&snapshot).into_iter().cloned().collect())
        };
        self.core.pool().run(Lane::Page, find).await
    }
}

/// Writes some nodes' rows. Their facts come from the database, so an export adds no column to the index.
async fn write_batch(
    core: &Core,
    actor: &Actor,
    rows: &[Arc<NodeRow>],
    columns: &[FactPath],
    csv: &mut Csv,
) -> Result<()> {
    let mut documents = HashMap::new();
    if !columns.is_empty() {
        let ids: Vec<_> = rows.iter().map(|row| row.node.id).collect();
        documents.extend(core.read().facts_of_each(&ids).await?);
    }
    let names = core.hidden_from(actor);
    for row in rows {
        let values = match documents.remove(&row.node.id) {
            Some(stored) => stored.read(|facts| columns.iter().map(|path| pick_shown(path, facts, names)).collect())?,
            None => vec![None; columns.len()],
        };
        let facts = values.iter().map(|value| value.as_ref().map(as_text).unwrap_or_default());
        csv.row(property_cells(&row.node).chain(facts))?;
    }
    Ok(())
}

/// The cells before the facts.
fn property_cells(node: &Node) -> impl Iterator<Item = String> {
    let last_run = node.last_run_at.map(|at| at.to_rfc3339_opts(SecondsFormat::Secs, true)).unwrap_or_default();
    PROPERTIES.map(|property| property.of(node).unwrap_or_default().into_owned()).into_iter().chain([last_run])
}
