//! Runs a query: its subqueries first, and then the search for its own entity.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use thenward_core::pool::{self, Held, Lane, Sink};
use thenward_core::{Core, Error, Result};
use thenward_query::{Answer, Entity, Filter, Query, Rows};

use super::Reader;
use super::search::{Destination, Search};
use crate::NodeIndex;
use crate::catalogs::CatalogIndex;

/// Answers queries from what has been committed, for callers that have already been authorized.
pub(crate) struct QueryEngine {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    catalogs: Arc<CatalogIndex>,
    reader: Reader,
}

/// Whether the caller needs to know how many rows there are beyond the query's limit, which can be costly to count.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Total {
    Needed,
    NotNeeded,
}

/// What an answer is for, which decides how its rows are collected.
pub(crate) enum Purpose<'a> {
    /// The rows are kept, and returned.
    Rows(Total),
    /// The rows go to the sink as they are found, if the query allows that. The rest are returned.
    Stream(&'a mut Sink),
    Subquery,
}

/// A finished answer, with its share of the memory budget.
pub(crate) struct HeldRows {
    pub rows: Rows,
    pub held: Held,
}

impl QueryEngine {
    pub fn new(core: Arc<Core>, index: Arc<NodeIndex>, catalogs: Arc<CatalogIndex>) -> Arc<Self> {
        Arc::new(Self { core, index, catalogs, reader: Reader::default() })
    }

    /// An engine whose answers hold only what the reader may read.
    pub fn for_reader(&self, reader: Reader) -> Self {
        Self { core: self.core.clone(), index: self.index.clone(), catalogs: self.catalogs.clone(), reader }
    }

    /// Gives the rows for a query that the server asks itself. The total that comes with them may be too low.
    pub async fn answer(self: &Arc<Self>, query: Query) -> Result<Rows> {
        let engine = self.clone();
        let answer = async move { Ok(engine.answer_for(query, Purpose::Rows(Total::NotNeeded)).await?.rows) };
        self.core.pool().run(Lane::Page, answer).await
    }

    /// Answers a query on the calling thread, which must be one of the pool's.
    ///
    /// The future is boxed so that it is compiled in this crate, which a release optimizes for speed.
    pub fn answer_for<'a>(&'a self, mut query: Query, mut purpose: Purpose<'a>) -> BoxFuture<'a, Result<HeldRows>> {
        Box::pin(async move {
            self.reader.restrict(&mut query)?;
            let _members = self.resolve_subqueries(&mut query).await?;
            match self.search(&query, &mut purpose).await {
                // A catalog was replaced while it was being read. Puppet's terminus never asks twice, so we try again.
                Err(Error::Conflict(_)) if purpose.rewind() => self.search(&query, &mut purpose).await,
                answered => answered,
            }
        })
    }

    /// Replaces each subquery with the set of its rows, and returns the sets' share of the memory budget.
    async fn resolve_subqueries(&self, query: &mut Query) -> Result<Held> {
        let mut members = self.core.pool().hold(0)?;
        while let Some(unresolved) = query.filter.next_subquery() {
            if let Filter::Subquery(_, subquery) = unresolved {
                let HeldRows { rows, held: _held } = self.answer_for(Query::clone(subquery), Purpose::Subquery).await?;
                unresolved.resolve(rows, |bytes| members.grow(bytes))?;
            }
        }
        Ok(members)
    }

    async fn search(&self, query: &Query, purpose: &mut Purpose<'_>) -> Result<HeldRows> {
        let mut held = self.core.pool().hold(0)?;
        let (answer, total, sink) = match purpose {
            Purpose::Rows(total) => (Answer::new(query), *total, None),
            Purpose::Stream(sink) => (Answer::streamed(query), Total::NotNeeded, Some(&mut **sink)),
            Purpose::Subquery => (Answer::for_subquery(query), Total::NotNeeded, None),
        };
        let goes_node_by_node = !matches!(query.entity, Entity::Reports | Entity::Events);
        let answer = if goes_node_by_node { answer.with_nodes_in_order() } else { answer };
        let destination = Destination { answer, total, held: &mut held, sink };
        let search = Search::begin(&self.core, &self.index, &self.catalogs, &self.reader, query, destination).await?;
        let rows = search_entity(search, total).await?;
        pool::checkpoint()?;
        Ok(HeldRows { rows, held })
    }
}

async fn search_entity(mut search: Search<'_>, total: Total) -> Result<Rows> {
    match search.query.entity {
        Entity::Nodes => search.nodes()?,
        Entity::Environments => search.names_in_stamps(|stamp| &stamp.environment)?,
        Entity::Producers => search.names_in_stamps(|stamp| &stamp.producer)?,
        Entity::CatalogInputs | Entity::CatalogInputContents => search.catalog_inputs().await?,
        Entity::Inventory | Entity::Factsets | Entity::Facts | Entity::FactContents => search.facts().await?,
        Entity::FactNames => search.fact_names().await?,
        Entity::FactPaths => search.fact_paths().await?,
        Entity::Resources => search.resources().await?,
        Entity::Catalogs | Entity::Edges => search.catalogs().await?,
        Entity::Packages => search.packages().await?,
        Entity::PackageInventory => search.package_inventory().await?,
        Entity::Reports | Entity::Events => return search.reports(total).await,
    }
    Ok(search.answer.finish())
}

impl Purpose<'_> {
    /// Prepares for another try. It returns false if the client already has a part of this one.
    fn rewind(&mut self) -> bool {
        if let Self::Stream(sink) = self { sink.rewind() } else { true }
    }
}
