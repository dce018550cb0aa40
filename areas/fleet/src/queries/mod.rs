//! Queries in PuppetDB's language that people ask, answered within their rights.

mod saved;

use std::sync::Arc;

use serde_json::Value;
use thenward_core::csv::Csv;
use thenward_core::paging::sliced_page;
use thenward_core::pool::{self, Chunks, Lane};
use thenward_core::{Actor, Core, Error, Result};
use thenward_model::core::list::Paging;
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::query::QueryTable;
use thenward_query::{Query, completions, pql};

use crate::index::FactPaths;
use crate::puppetdb::{HeldRows, Purpose, QueryEngine, Reader, Total};
use crate::{NodeIndex, ReplyForm};

/// Nothing is completed in a longer text.
const MAX_COMPLETED_BYTES: usize = 64 << 10;
/// A parsed value takes about this many times the size of its JSON.
const PARSED_BYTES_PER_BYTE: usize = 8;

/// The use cases for asking and saving queries.
pub struct Queries {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    engine: Arc<QueryEngine>,
    fact_paths: Arc<FactPaths>,
}

impl Queries {
    pub(crate) fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        engine: Arc<QueryEngine>,
        fact_paths: Arc<FactPaths>,
    ) -> Arc<Self> {
        Arc::new(Self { core, index, engine, fact_paths })
    }

    /// Streams the answer as PuppetDB's JSON. `query` is PQL, or the JSON form, or that form as text.
    pub async fn answer(&self, actor: &Actor, query: Value) -> Result<Chunks> {
        let engine = self.engine.for_reader(self.reader(actor).await?);
        let write = |mut sink| async move {
            engine.write_reply(read(&query)?, ReplyForm::List, &mut sink, drop).await?;
            Ok(sink)
        };
        self.core.pool().stream(Lane::Query, write).await
    }

    /// Streams the answer as CSV.
    pub async fn answer_csv(&self, actor: &Actor, query: &str) -> Result<Chunks> {
        let reader = self.reader(actor).await?;
        let (engine, query) = (self.engine.clone(), Value::from(query));
        let write = |sink| async move {
            let (columns, HeldRows { rows, held: _held }) = find_rows(&engine, reader, read(&query)?).await?;
            let mut csv = Csv::new(sink, columns.clone())?;
            for row in rows.into_values() {
                let cells = cells_of(row, &columns);
                csv.row(cells.iter().map(|cell| if cell.is_null() { String::new() } else { as_text(cell) }))?;
            }
            csv.finish()
        };
        self.core.pool().stream(Lane::Export, write).await
    }

    /// Gives one page of the answer. The search stops at the end of that page.
    pub async fn table(&self, actor: &Actor, query: &str, paging: &Paging) -> Result<QueryTable> {
        let reader = self.reader(actor).await?;
        let (start, size) = sliced_page(paging)?;
        let size = size as usize;
        let (engine, query) = (self.engine.clone(), Value::from(query));
        let answer = async move {
            let mut query = read(&query)?;
            // One further row shows that there is another page.
            query.limit = Some(query.limit.map_or(usize::MAX, |limit| limit.saturating_sub(start)).min(size + 1));
            query.offset = query.offset.saturating_add(start);
            let (columns, HeldRows { rows, mut held }) = find_rows(&engine, reader, query).await?;
            let next = (rows.len() > size).then(|| (start + size).to_string());
            let mut table = QueryTable { columns, rows: Vec::new(), next };
            for json in rows.into_objects().take(size) {
                pool::checkpoint()?;
                held.grow(json.len() * PARSED_BYTES_PER_BYTE)?;
                table.rows.push(cells_of(serde_json::from_str(&json).map_err(Error::internal)?, &table.columns));
            }
            Ok(table)
        };
        self.core.pool().run(Lane::Query, answer).await
    }

    /// Says at which character a query in PQL has its mistake, if it has one at some place.
    pub async fn position_of_mistake(&self, actor: &Actor, query: &str) -> Result<Option<usize>> {
        actor.require(Permission::ReadWithinLimit)?;
        let query = query.to_owned();
        self.core.pool().run(Lane::Query, async move { Ok(pql::read(&query).err().and_then(|it| it.column)) }).await
    }

    /// Suggests ways to go on from the start of a query. Each suggestion includes what was typed before it.
    pub async fn complete(&self, actor: &Actor, typed: &str) -> Result<Vec<String>> {
        let paths = self.fact_paths.containing(actor, "").await?;
        Ok(if typed.len() > MAX_COMPLETED_BYTES { Vec::new() } else { completions(typed, &paths) })
    }

    async fn reader(&self, actor: &Actor) -> Result<Reader> {
        Reader::of(&self.core, &self.index, actor).await
    }
}

/// Reads a query, with the defaults that PuppetDB's root route gives it. That may be slow, so it belongs in the pool.
fn read(query: &Value) -> Result<Query> {
    let mut query = match query.as_str().map(|text| text.trim_start_matches('\u{feff}')) {
        Some(text) if text.trim_start().starts_with('[') => {
            Query::read(None, Some(&thenward_wire::json::read(text, "query")?))?
        }
        Some(text) => pql::read(text).map_err(|mistake| mistake.refusal)?,
        None => Query::read(None, Some(query))?,
    };
    query.default_to_active_nodes();
    query.default_to_order_of_names();
    Ok(query)
}

/// Gives the answer's columns and its rows.
async fn find_rows(engine: &QueryEngine, reader: Reader, mut query: Query) -> Result<(Vec<String>, HeldRows)> {
    reader.restrict(&mut query)?;
    let columns = query.columns();
    Ok((columns, engine.for_reader(reader).answer_for(query, Purpose::Rows(Total::NotNeeded)).await?))
}

/// A row's value for each column. A row of `fact_names` is its one value.
fn cells_of(row: Value, columns: &[String]) -> Vec<Value> {
    let Value::Object(fields) = row else { return vec![row; columns.len()] };
    columns.iter().map(|column| fields.get(column).cloned().unwrap_or_default()).collect()
}
