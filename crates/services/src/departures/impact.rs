//! What decommissioning some nodes would touch.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use thenward_model::core::list::List;
use thenward_model::departure::{Caveat, Impact};
use thenward_model::fleet::node::{Node, Presence};

use crate::{Actor, Result, Services};

const NAMES_SHOWN: usize = 12;

impl Services {
    pub async fn decommission_impact(&self, actor: &Actor, name: &str) -> Result<Impact> {
        self.impact(actor, &[&self.find_node(actor, name).await?.node], None).await
    }

    /// `workflow` is the one that would do it, which is meant to run out of nodes.
    pub(crate) async fn impact(&self, actor: &Actor, nodes: &[&Node], workflow: Option<&str>) -> Result<Impact> {
        let mut certificates = Vec::new();
        let mut warnings = BTreeMap::<_, List<_>>::new();
        for node in nodes {
            let revocable = self.revocable(&mut self.store.read(), &node.name).await?;
            for message in self.caveats(node, self.would_bar(&revocable)).await? {
                warnings.entry(message).or_default().sample(NAMES_SHOWN, || node.name.clone());
            }
            certificates.extend(revocable.into_iter().filter_map(|certificate| certificate.serial));
        }

        let leaving: HashSet<_> = nodes.iter().map(|node| node.id).collect();
        let exports = self.exports_with_collectors(leaving.iter().copied().collect()).await?;
        let collecting: HashSet<_> = exports.iter().flat_map(|(_, collectors)| collectors).collect();
        let mut collectors = List::default();
        let mut emptied_roles: BTreeSet<_> = nodes.iter().filter_map(|node| node.role.clone()).collect();
        for row in self.fleet_for(actor, &[]).await?.active().filter(|row| !leaving.contains(&row.node.id)) {
            if collecting.contains(&row.node.id) {
                collectors.sample(NAMES_SHOWN, || row.node.name.clone());
            }
            if let Some(role) = &row.node.role {
                emptied_roles.remove(role);
            }
        }
        let mut emptied_workflows = self.workflows_confined_to(actor, &leaving).await?;
        emptied_workflows.retain(|name| Some(name.as_str()) != workflow);
        Ok(Impact {
            nodes: nodes.len() as u64,
            certificates,
            exports: exports.len() as u64,
            collectors,
            emptied_roles: emptied_roles.into_iter().collect(),
            emptied_workflows,
            warnings: warnings.into_iter().map(|(message, nodes)| Caveat { message, nodes }).collect(),
        })
    }

    async fn caveats(&self, node: &Node, would_be_barred: bool) -> Result<Vec<String>> {
        let mut db = self.store.read();
        let machine = db.machine(&node.name).await?.map(|row| row.machine).filter(|it| it.state.is_alive());
        let caveats = [
            self.is_server_name(&node.name)
                .then(|| "It is a server, and what depends on its certificate will stop".to_owned()),
            (node.presence == Presence::Online)
                .then(|| "Its agent is connected, so the machine is still there".to_owned()),
            machine.map(|it| format!("Its machine at {} goes on running, unless it is destroyed", it.provider)),
            db.holder_of(node.id).await?.map(|execution| format!("Execution #{execution} is at work on it")),
            (!would_be_barred).then(|| {
                "It has no certificate that can be revoked here, so it comes back if it runs again".to_owned()
            }),
        ];
        Ok(caveats.into_iter().flatten().collect())
    }
}
