//! The driver's part in pausing an execution for its owner, and in letting it go on.

use thenward_core::Result;
use thenward_model::executions::execution::ExecutionId;
use thenward_store::Acting;

use super::Driver;
use crate::acting;

impl Driver<'_> {
    /// Says whether an execution may move, and parks it if its owner lacks the right. One that has ended is not asked.
    pub async fn owner_allows(&mut self, id: ExecutionId) -> Result<bool> {
        // No account changes during a driver's transaction, so one check is enough.
        if self.allowed_by_owner.contains(&id) {
            return Ok(true);
        }
        if self.write.execution_status(id).await?.is_none_or(|status| status.state.has_ended()) {
            return Ok(true);
        }
        let answer = acting::may_act(&mut self.write, &Acting::Execution(id)).await;
        let is_allowed = answer.inspect_err(|error| self.context.damaged.report(id, error))?;
        if is_allowed {
            self.allowed_by_owner.insert(id);
        }
        Ok(is_allowed)
    }

    /// Lets the relatives of an execution go on that are paused for their owner.
    pub(crate) async fn end_owner_pause(&mut self, id: ExecutionId) -> Result<()> {
        for relative in self.write.execution_relatives(id).await? {
            let acting = Acting::Execution(relative);
            let is_open = self.write.execution_status(relative).await?.is_some_and(|status| !status.state.has_ended());
            if is_open && self.write.actable(&acting).await?.is_some_and(|item| item.paused.is_some()) {
                self.write.actable_put_pause(&acting, None).await?;
                self.unpark(relative).await?;
            }
        }
        Ok(())
    }
}
