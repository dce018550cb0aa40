//! Describes one node.

use thenward_core::{Actor, Result};
use thenward_model::JsonObject;
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::node::{NodeDetail, NodeSummary};
use thenward_store::NodeRow;

use super::Nodes;

const MAX_CLONES_SHOWN: usize = 10;

impl Nodes {
    /// Describes one node, with all of its facts. Secret ones are hidden from an actor who may not read output.
    pub async fn node(&self, actor: &Actor, name: &str) -> Result<NodeDetail> {
        let row = self.index.find_node(actor, name).await?;
        self.describe(actor, row, |facts| facts.to_object()).await
    }

    /// Describes one node, with its last good run and its classification. Most of its facts are never parsed.
    pub async fn node_summary(&self, actor: &Actor, name: &str) -> Result<NodeSummary> {
        let row = self.index.find_node(actor, name).await?;
        let detail = self.describe(actor, row, |_| JsonObject::new()).await?;
        let last_good_run = match detail.last_good_run {
            Some(id) => self.core.read().run(id).await?.map(|run| run.into_run(&detail.node.name)),
            None => None,
        };
        let rules = self.node_writer.role_rules().await?;
        let mut settings = rules.settings_for(&detail.placement);
        if let (Some(names), Ok(settings)) = (self.core.hidden_from(actor), &mut settings) {
            names.hide_in_settings(settings);
        }
        Ok(NodeSummary {
            // A record from an earlier release may name a noop.
            last_good_run: last_good_run.filter(|run| !run.report.noop),
            settings,
            has_undefined_role: detail.node.role.as_ref().is_some_and(|role| !rules.roles().contains_key(role)),
            detail,
        })
    }

    /// Describes the node in `row`, with the facts that `wanted_facts` picks.
    async fn describe(
        &self,
        actor: &Actor,
        row: NodeRow,
        wanted_facts: fn(&Facts<'_>) -> JsonObject,
    ) -> Result<NodeDetail> {
        let clones = self.clones_of(actor, &row).await?;
        let NodeRow { node, record } = row;
        let mut db = self.core.read();
        let documents = db.facts_of(node.id).await?;
        let (mut facts, operating_system, address) =
            documents.read(|facts| (wanted_facts(facts), facts.operating_system(), facts.address()))?;
        self.core.hide_from(actor, &mut facts);
        let tasks = db.tasks_of(node.id).await?.into_iter().map(|task| task.name).collect();
        Ok(NodeDetail {
            facts,
            operating_system,
            address,
            tasks,
            node,
            placement: record.placement,
            pin: record.evidence.pin,
            execution_pin: record.evidence.execution_pin.map(|pin| *pin),
            reported_environment: record.reported_environment,
            last_good_run: record.last_good_run.map(|run| run.id),
            deactivated_at: record.deactivated_at,
            tombstone: record.tombstone.map(|tombstone| *tombstone),
            instance: record.instance,
            machine_state: record.machine_state,
            rebuilt_at: record.rebuilt_at,
            clones,
            refusal: record.refusal.map(|refusal| *refusal),
        })
    }

    /// Names a few other active nodes that report the same Chef id for their machine, as clones of one image do.
    async fn clones_of(&self, actor: &Actor, row: &NodeRow) -> Result<Vec<String>> {
        if row.record.machine.is_none() {
            return Ok(Vec::new());
        }
        let snapshot = self.index.snapshot_for(actor).await?;
        let clones = snapshot
            .active()
            .filter(|other| other.record.machine == row.record.machine && other.node.id != row.node.id);
        Ok(clones.take(MAX_CLONES_SHOWN).map(|clone| clone.node.name.clone()).collect())
    }
}
