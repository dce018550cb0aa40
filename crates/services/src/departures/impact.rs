//! What decommissioning some nodes would affect.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use thenward_ca::Revoker;
use thenward_core::{Actor, Core, Result};
use thenward_executions::Planner;
use thenward_fleet::{Collections, NodeIndex};
use thenward_model::ca::certificate::Certificate;
use thenward_model::core::list::List;
use thenward_model::departure::{DecommissionWarning, Impact};
use thenward_model::fleet::node::{Node, Presence};
use thenward_store::Db;

use crate::areas::Areas;

/// Each list in an impact names at most this many nodes, and counts the rest.
const MAX_NAMES: usize = 12;

/// Works out the impact of removing nodes. It changes nothing.
pub struct ImpactAnalysis {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    collections: Arc<Collections>,
    revoker: Arc<Revoker>,
    planner: Arc<Planner>,
}

impl ImpactAnalysis {
    pub fn new(areas: &Areas) -> Self {
        Self {
            core: areas.core.clone(),
            index: areas.fleet.index.clone(),
            collections: areas.fleet.collections.clone(),
            revoker: areas.ca.revoker.clone(),
            planner: areas.executions.planner.clone(),
        }
    }

    /// Says what decommissioning `nodes` would affect. The caller must have checked that the actor may see them.
    ///
    /// `workflow` is the one that would remove them. It is meant to run out of nodes, so that is not reported.
    pub async fn of_removing(&self, actor: &Actor, nodes: &[&Node], workflow: Option<&str>) -> Result<Impact> {
        let mut certificates = Vec::new();
        let mut warnings = BTreeMap::<_, List<_>>::new();
        for node in nodes {
            let revocable = self.revoker.revocable(&mut self.core.read(), &node.name).await?;
            for message in self.warnings_for(node, &revocable).await? {
                warnings.entry(message).or_default().sample(MAX_NAMES, || node.name.clone());
            }
            certificates.extend(revocable.into_iter().filter_map(|certificate| certificate.serial));
        }

        let leaving: HashSet<_> = nodes.iter().map(|node| node.id).collect();
        let exporters = leaving.iter().copied().collect();
        let (exports, collector_ids) = self.collections.count_exports_and_find_collectors(exporters).await?;
        let mut collectors = List::default();
        let mut emptied_roles: BTreeSet<_> = nodes.iter().filter_map(|node| node.role.clone()).collect();
        for row in self.index.snapshot_for(actor).await?.active().filter(|row| !leaving.contains(&row.node.id)) {
            if collector_ids.contains(&row.node.id) {
                collectors.sample(MAX_NAMES, || row.node.name.clone());
            }
            if let Some(role) = &row.node.role {
                emptied_roles.remove(role);
            }
        }

        let mut emptied_workflows = self.planner.workflows_confined_to(actor, &leaving).await?;
        emptied_workflows.retain(|name| Some(name.as_str()) != workflow);
        Ok(Impact {
            nodes: nodes.len() as u64,
            certificates,
            exports,
            collectors,
            emptied_roles: emptied_roles.into_iter().collect(),
            emptied_workflows,
            warnings: warnings.into_iter().map(|(message, nodes)| DecommissionWarning { message, nodes }).collect(),
        })
    }

    /// Lists the serial numbers of the certificates that decommissioning the node would revoke.
    pub async fn serials_to_revoke(&self, db: &mut Db, name: &str) -> Result<Vec<String>> {
        let revocable = self.revoker.revocable(db, name).await?;
        Ok(revocable.into_iter().filter_map(|certificate| certificate.serial).collect())
    }

    /// Lists the reasons to hesitate before decommissioning a node, whose `revocable` certificates would be revoked.
    async fn warnings_for(&self, node: &Node, revocable: &[Certificate]) -> Result<Vec<String>> {
        let mut db = self.core.read();
        let mut warnings = Vec::new();
        if self.core.is_server_name(&node.name) {
            warnings.push("The node is a server, and whatever depends on its certificate will stop working".into());
        }
        let is_host = db.host(&node.name).await?.is_some();
        if is_host {
            warnings.push("The node is an SSH host, and will be deleted from the list of hosts".into());
        }
        if node.presence == Presence::Online {
            let is_reached_by_ssh = is_host && node.agent_version.is_none();
            let sign = if is_reached_by_ssh { "The node answers over SSH" } else { "The node's agent is connected" };
            warnings.push(format!("{sign}, so the machine is still running"));
        }
        if let Some(row) = db.machine(&node.name).await?.filter(|row| row.machine.state.is_alive()) {
            warnings
                .push(format!("The node's machine at {} keeps running, unless it is destroyed", row.machine.provider));
            for group in db.groups().await? {
                if group.definition.provider == row.machine.provider && group.definition.role == row.machine.role {
                    let name = group.name;
                    warnings.push(format!(
                        "The scaling group {name} will create a replacement, unless its wanted size is reduced"
                    ));
                }
            }
        }
        if let Some(execution) = db.execution_holding(node.id).await? {
            warnings.push(format!("Execution #{execution} is running on the node"));
        }
        if !self.revoker.would_bar(revocable) {
            warnings
                .push("The node has no certificate that can be revoked here, so it comes back if it runs again".into());
        }
        Ok(warnings)
    }
}
