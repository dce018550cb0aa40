//! The rule that an approval by a second person cannot come from whoever started the execution.
//!
//! The engine compares the two names. This file also follows each token to its owner and to its maker.

use thenward_core::{Actor, Result};
use thenward_engine::Refusal;
use thenward_model::core::audit::RefusalKind;
use thenward_model::core::rights::Permission;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::Work;

use super::Executions;

impl Executions {
    /// Whether the same person is behind the actor and behind whoever started the execution.
    pub async fn is_starter(&self, actor: &Actor, id: ExecutionId) -> Result<bool> {
        let who = self.authorize(actor, Permission::ReadWithinLimit, id).await?;
        let mut db = self.core.read();
        let starters = db.execution_starters(self.outermost_caller(id).await?).await?;
        let mut names = vec![who.to_owned()];
        if let Some(account) = actor.as_owner() {
            names.extend(db.person_behind(account).await?);
            names.extend(db.maker_of(account).await?);
        }
        Ok(names.iter().any(|name| starters.iter().any(|starter| starter.eq_ignore_ascii_case(name))))
    }

    /// Fails, and records the refusal, if the step needs a second person and the actor is the first.
    pub(super) async fn refuse_own_approval(&self, actor: &Actor, id: ExecutionId, position: usize) -> Result<()> {
        let workflow = self.execution_workflow(actor, id).await?;
        let needs_second_person = |work: &Work| matches!(work, Work::Approval(prompt) if prompt.second_person);
        let Some(step) = workflow.steps.get(position).filter(|step| needs_second_person(&step.work)) else {
            return Ok(());
        };
        if !self.is_starter(actor, id).await? {
            return Ok(());
        }
        let target = format!("“{}” in {} #{id}", step.name, workflow.name);
        self.core.note_refusal_of(actor, RefusalKind::Change, &target, &Refusal::SamePerson.to_string());
        Err(Refusal::SamePerson.into())
    }
}
