//! Answers PuppetDB's queries from our own data.
//!
//! The [`QueryEngine`] starts a `Search` for each query. A search first rules out nodes by what is in memory, and only
//! then reads what the query needs. Each group of entities has a file of its own.

mod catalogs;
mod engine;
mod export_cache;
mod facts;
mod nodes;
mod reports;
mod resources;
mod search;

use std::sync::Arc;

use serde_json::Value;
use thenward_core::{Actor, Core, Error, Result};
use thenward_model::core::rights::Permission;
use thenward_query::{Collector, Query, Rows};

pub(crate) use self::engine::QueryEngine;
use self::engine::Total;
pub(crate) use self::export_cache::describe_resource;
use crate::ingest::Intake;

/// What must exist for a route such as `nodes/NAME/facts` to be found.
#[derive(Debug, Clone, Copy)]
pub enum Parent {
    Node,
    Factset,
    Catalog,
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

    /// Answers a query. The answer's total is right only if `with_total` asks for it.
    pub async fn query_puppetdb(&self, actor: &Actor, query: Query, with_total: bool) -> Result<Rows> {
        actor.require(Permission::Query)?;
        let total = if with_total { Total::Needed } else { Total::NotNeeded };
        match self.engine.answer_with(query.clone(), total).await {
            // A catalog was replaced while it was being read. Puppet's terminus never asks twice, so we try again.
            Err(Error::Conflict(_)) => self.engine.answer_with(query, total).await,
            answered => answered,
        }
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
