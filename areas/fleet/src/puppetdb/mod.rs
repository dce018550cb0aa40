//! Answers PuppetDB's queries from our own data.
//!
//! The [`QueryEngine`] starts a `Search` for each query. A search first rules out nodes by what is in memory, and only
//! then reads what the query needs. Each group of entities has a file of its own.

mod archive;
mod catalog_inputs;
mod catalogs;
mod engine;
mod fact_names;
mod facts;
mod matcher;
mod nodes;
mod packages;
mod read_bodies;
mod reader;
mod replies;
mod report_rows;
mod reports;
mod resources;
mod search;

use std::sync::{Arc, OnceLock};

use serde_json::Value;
use thenward_core::pool::{Chunks, Lane};
use thenward_core::{Actor, Core, Result};
use thenward_model::core::rights::Permission;
use thenward_query::{Collector, Query};

pub(crate) use self::engine::{HeldRows, Purpose, QueryEngine, Total};
pub(crate) use self::reader::Reader;
pub use self::replies::{EventCountsRequest, ReplyForm};
use crate::ingest::Intake;

/// What must exist for a route such as `nodes/NAME/facts` to be found.
#[derive(Debug, Clone, Copy)]
pub enum Parent {
    Node,
    Factset,
    Catalog,
}

/// The answer to a query, as JSON text. The query stops when this is dropped.
pub struct Reply {
    /// The number of rows before `limit` and `offset`, if it was counted.
    pub total: Option<usize>,
    pub chunks: Chunks,
}

/// The use cases behind PuppetDB's query API.
pub struct PuppetDb {
    core: Arc<Core>,
    engine: Arc<QueryEngine>,
    intake: Arc<Intake>,
}

impl PuppetDb {
    pub(crate) fn new(core: Arc<Core>, engine: Arc<QueryEngine>, intake: Arc<Intake>) -> Arc<Self> {
        Arc::new(Self { core, engine, intake })
    }

    /// Runs `read`, which parses a costly query, in the lane for queries.
    pub async fn read_costly_query<T: Send + 'static>(
        &self,
        actor: &Actor,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        actor.require(Permission::Query)?;
        self.core.pool().run(Lane::Query, async { Ok(read()) }).await
    }

    /// Answers a query. A compile's queries have a lane of their own, so that they never wait behind others.
    pub async fn query_puppetdb(&self, actor: &Actor, query: Query, form: ReplyForm) -> Result<Reply> {
        actor.require(Permission::Query)?;
        let is_from_compile = actor.may(Permission::Submit) && form == ReplyForm::List && query.is_for_compile();
        let lane = if is_from_compile { Lane::Compile } else { Lane::Query };
        let engine = self.engine.clone();
        let total = Arc::new(OnceLock::new());
        let note_total = noter(&total);
        let write = |mut sink| async move {
            engine.write_reply(query, form, &mut sink, note_total).await?;
            Ok(sink)
        };
        let chunks = self.core.pool().stream(lane, write).await?;
        Ok(Reply { total: total.get().copied(), chunks })
    }

    /// Counts events by their status.
    pub async fn count_puppetdb_events(&self, actor: &Actor, request: EventCountsRequest) -> Result<Reply> {
        actor.require(Permission::Query)?;
        let engine = self.engine.clone();
        let total = Arc::new(OnceLock::new());
        let note_total = noter(&total);
        let write = |mut sink| async move {
            engine.write_event_counts(request, &mut sink, note_total).await?;
            Ok(sink)
        };
        let chunks = self.core.pool().stream(Lane::Query, write).await?;
        Ok(Reply { total: total.get().copied(), chunks })
    }

    /// Remembers the query if it comes from a compile that is collecting exports.
    pub async fn note_query(&self, actor: &Actor, ast: &Value) -> Result<()> {
        match Collector::recognise(ast) {
            Some(collector) if actor.may(Permission::Submit) => self.intake.store_collector(collector).await,
            _ => Ok(()),
        }
    }

    /// Whether PuppetDB's API knows the node, its factset or its catalog.
    pub async fn puppetdb_has(&self, actor: &Actor, parent: Parent, node: &str) -> Result<bool> {
        actor.require(Permission::Query)?;
        let Some(row) = self.core.read().node_named(node).await? else { return Ok(false) };
        Ok(match parent {
            Parent::Node => row.record.is_in_puppetdb(),
            Parent::Factset => row.record.facts.is_some(),
            Parent::Catalog => row.record.catalog.is_some(),
        })
    }
}

/// Returns a function by which work in the pool stores its total.
fn noter(total: &Arc<OnceLock<usize>>) -> impl FnOnce(usize) + use<> {
    let total = total.clone();
    move |rows| _ = total.set(rows)
}
