//! Sums up an execution's runs by resource.

use thenward_core::{Actor, Result};
use thenward_model::changes::history::ResourceTally;
use thenward_model::core::list::MAX_LIMIT;
use thenward_model::executions::execution::ExecutionId;

use super::Executions;

impl Executions {
    /// Lists the resources that the execution's runs changed or would change, those on the most nodes first.
    pub async fn execution_resources(&self, actor: &Actor, id: ExecutionId) -> Result<Vec<ResourceTally>> {
        self.execution(actor, id).await?;
        Ok(self.core.read().execution_resources(id, MAX_LIMIT).await?)
    }
}
