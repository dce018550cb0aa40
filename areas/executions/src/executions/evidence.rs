//! An execution's evidence, and the packages that it changed.
//!
//! The evidence is passed on to others, so it holds no output and no message that a task wrote.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use thenward_core::pool::{Chunks, Lane, Sink};
use thenward_core::{Actor, Error, Result};
use thenward_model::core::audit::Change;
use thenward_model::core::event::EventKind;
use thenward_model::core::list::{MAX_LIMIT, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::executions::evidence::{Evidence, NodeEvidence, PackageTally};
use thenward_model::executions::execution::{Execution, ExecutionId, StepNode};
use thenward_model::executions::workflow::ActionKind;

use super::Executions;

/// How the JSON of an [`Evidence`] ends, since `nodes` is its last field.
const END_OF_NODES: &[u8] = b"]}";

impl Executions {
    /// Writes an execution's [`Evidence`] as JSON, with a line for each node.
    pub async fn evidence(self: &Arc<Self>, actor: &Actor, id: ExecutionId) -> Result<Chunks> {
        let evidence = self.evidence_without_nodes(actor, id).await?;
        let this = self.clone();
        let actor = actor.clone();
        let export = |mut sink: Sink| async move {
            let head = to_json(&evidence)?;
            sink.write(head.strip_suffix(END_OF_NODES).ok_or_else(|| Error::internal("“nodes” is not last"))?)?;
            let mut separator: &[u8] = b"\n";
            for execution in std::iter::once(&evidence.execution).chain(&evidence.called) {
                let mut paging = Paging::first(MAX_LIMIT);
                loop {
                    let page = this.stored_step_nodes(&actor, execution.id, None, None, &paging).await?;
                    for node in page.items {
                        sink.write(std::mem::replace(&mut separator, b",\n"))?;
                        sink.write(&to_json(&this.node_evidence(execution.id, node).await?)?)?;
                    }
                    paging.cursor = page.next;
                    if paging.cursor.is_none() {
                        break;
                    }
                }
            }
            sink.write(END_OF_NODES)?;
            Ok(sink)
        };
        self.core.pool().stream(Lane::Export, export).await
    }

    /// Exempts an execution from retention, with its evidence and the executions that it ran.
    pub async fn keep_execution(&self, actor: &Actor, id: ExecutionId) -> Result<Execution> {
        let who = self.authorize(actor, Permission::Run, id).await?;
        self.set_kept(actor, id, Some(who)).await
    }

    /// Lets retention delete an execution again. This takes an admin, since an old one is then deleted at once.
    pub async fn release_execution(&self, actor: &Actor, id: ExecutionId) -> Result<Execution> {
        self.authorize(actor, Permission::Administer, id).await?;
        self.set_kept(actor, id, None).await
    }

    /// Sums up what an execution's own `patch` jobs changed, in order of name.
    pub async fn execution_packages(&self, actor: &Actor, id: ExecutionId) -> Result<Vec<PackageTally>> {
        self.stored_execution(actor, id).await?;
        let core = self.core.clone();
        let count = async move {
            let mut tally = BTreeMap::<_, u64>::new();
            for (record, nodes) in core.read().execution_patched(id).await? {
                for change in record.unpack()?.changes {
                    *tally.entry((change.name, change.before, change.after)).or_default() += nodes;
                }
            }
            let item = |((name, before, after), nodes)| PackageTally { name, before, after, nodes };
            Ok(tally.into_iter().map(item).collect())
        };
        self.core.pool().run(Lane::Page, count).await
    }

    async fn set_kept(&self, actor: &Actor, id: ExecutionId, who: Option<&str>) -> Result<Execution> {
        let mut write = self.core.write_for(actor).await?;
        let Execution { workflow, kept_by, .. } =
            write.execution(id).await?.ok_or_else(|| Error::no_such("execution", id))?;
        if kept_by.is_some() != who.is_some() {
            write.execution_keep(id, who).await?;
            let (action, predicate) =
                if who.is_some() { ("execution.kept", "is kept") } else { ("execution.released", "is no longer kept") };
            write
                .audit_append(action, &format!("{workflow} #{id} {predicate}"), &Change::new(id, kept_by, who))
                .await?;
        }
        write.commit().await?;
        self.execution(actor, id).await
    }

    async fn evidence_without_nodes(&self, actor: &Actor, id: ExecutionId) -> Result<Evidence> {
        let who = self.authorize(actor, Permission::ReadWithinLimit, id).await?;
        let mut ids = vec![id];
        let mut family = Vec::new();
        while let Some(&next) = ids.get(family.len()) {
            let mut execution = self.stored_execution(actor, next).await?;
            self.core.hide_in_execution(actor, &mut execution);
            ids.extend(self.core.read().execution_children(next).await?);
            family.push(execution);
        }
        let is_answer = |kind| matches!(kind, EventKind::ApprovalGiven | EventKind::ApprovalRefused);
        let events = self.core.read().evidence_events(&ids).await?;
        let (approvals, history) = events.into_iter().partition(|event| is_answer(event.what.kind));
        Ok(Evidence {
            exported_at: self.core.now(),
            exported_by: who.to_owned(),
            execution: family.remove(0),
            only: self.execution_start(actor, id).await?.and_then(|start| start.only),
            frozen: self.core.read().execution_frozen(id).await?,
            called: family,
            approvals,
            history,
            nodes: Vec::new(),
        })
    }

    async fn node_evidence(&self, execution: ExecutionId, turn: StepNode) -> Result<NodeEvidence> {
        let StepNode { node, step, wave, state, reason, note, jobs, .. } = turn;
        let mut packages = Vec::new();
        let mut kept_back = Vec::new();
        for job in jobs.iter().filter(|job| job.action.starts_with(ActionKind::Patch.name())) {
            if let Some(record) = self.core.read().job_patched(job.id).await? {
                packages.extend(record.changes);
                kept_back = record.kept_back;
            }
        }
        Ok(NodeEvidence { node, execution, step, wave, state, reason, note, jobs, packages, kept_back })
    }
}

fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(Error::internal)
}
