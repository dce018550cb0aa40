//! The background task that keeps the index current.

use std::sync::Arc;
use std::time::Duration;

use thenward_core::Result;
use thenward_core::tasks::Task;

use super::{FactPaths, NodeIndex};
use crate::catalogs::CatalogIndex;

const REFRESH_INTERVAL: Duration = Duration::from_secs(3);

/// Reads what has changed into the index, so that a request has little catching up left to do.
pub(crate) struct IndexTask {
    index: Arc<NodeIndex>,
    catalogs: Arc<CatalogIndex>,
    fact_paths: Arc<FactPaths>,
}

impl IndexTask {
    pub fn new(index: Arc<NodeIndex>, catalogs: Arc<CatalogIndex>, fact_paths: Arc<FactPaths>) -> Self {
        Self { index, catalogs, fact_paths }
    }
}

#[async_trait::async_trait]
impl Task for IndexTask {
    fn name(&self) -> String {
        "index".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        self.index.refresh().await?;
        self.catalogs.refresh().await?;
        self.index.packages.current().await?;
        self.fact_paths.refresh().await?;
        Ok(REFRESH_INTERVAL)
    }
}
