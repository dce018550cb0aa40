//! Runs a query: its subqueries first, and then the search for its own entity.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use thenward_core::{Core, Result};
use thenward_query::{Entity, Filter, Query, Rows};

use super::export_cache::ExportCache;
use super::search::Search;
use crate::NodeIndex;

/// Answers queries from what has been committed, for callers that have already been authorized.
pub(crate) struct QueryEngine {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    export_cache: ExportCache,
}

/// Whether the caller needs to know how many rows there are beyond the query's limit, which can be costly to count.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Total {
    Needed,
    NotNeeded,
}

impl QueryEngine {
    pub fn new(core: Arc<Core>, index: Arc<NodeIndex>) -> Arc<Self> {
        Arc::new(Self { core, index, export_cache: ExportCache::default() })
    }

    /// Gives a query's rows. The total that comes with them may be too low.
    pub async fn answer(&self, query: Query) -> Result<Rows> {
        self.answer_with(query, Total::NotNeeded).await
    }

    /// The future is boxed so that it is compiled in this crate, which a release optimizes for speed.
    pub(super) fn answer_with(&self, query: Query, total: Total) -> BoxFuture<'_, Result<Rows>> {
        Box::pin(self.search(query, total))
    }

    async fn search(&self, mut query: Query, total: Total) -> Result<Rows> {
        while let Some(unresolved) = query.filter.next_subquery() {
            if let Filter::Subquery(_, subquery) = unresolved {
                let rows = self.answer(Query::clone(subquery)).await?;
                unresolved.resolve(rows);
            }
        }
        let mut search = Search::begin(self.core.read(), &self.index, &self.export_cache, &query).await?;
        match query.entity {
            Entity::Nodes => search.nodes()?,
            Entity::Environments => search.environments()?,
            Entity::Inventory | Entity::Factsets | Entity::Facts | Entity::FactContents => search.facts().await?,
            Entity::FactNames => search.fact_names().await?,
            Entity::FactPaths => search.fact_paths().await?,
            Entity::Resources => search.resources().await?,
            Entity::Catalogs | Entity::Edges => search.catalogs().await?,
            Entity::Reports | Entity::Events => return search.reports(total).await,
        }
        Ok(search.answer.finish())
    }
}
