//! What needs an operator now.

use std::collections::BTreeMap;

use thenward_model::access::Permission;
use thenward_model::certificate::CertificateState;
use thenward_model::execution::ExecutionState;
use thenward_model::node::{NodeState, Presence};
use thenward_model::overview::{Overview, RoleHealth};
use thenward_model::selector::Selector;
use thenward_store::ExecutionFilter;

use crate::{Actor, Result, Services};

const SHOWN: u32 = 6;

impl Services {
    pub async fn overview(&self, actor: &Actor) -> Result<Overview> {
        actor.require(Permission::Read)?;
        let (mut roles, mut states, mut failing) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        let everything = Selector::everything();
        let counting = self.index.each(&self.store, &everything, |node| {
            let role = roles.entry(node.role.clone());
            let role =
                role.or_insert_with(|| RoleHealth { role: node.role.clone(), online: 0, states: BTreeMap::new() });
            role.online += u64::from(node.presence == Presence::Online);
            *role.states.entry(node.state).or_default() += 1;
            *states.entry(node.state).or_default() += 1;
            if matches!(node.state, NodeState::Failed | NodeState::StaleCatalog) && failing.len() < SHOWN as usize {
                failing.push(node.id);
            }
        });
        counting.await?;

        let mut db = self.store.read();
        let mut executions = Vec::new();
        for state in [Some(ExecutionState::Paused), Some(ExecutionState::Running), None] {
            let found = db.executions(ExecutionFilter { state, workflow: None }, (None, SHOWN)).await?.items;
            executions.extend(found.into_iter().filter(|execution| state.is_some() || execution.state.has_ended()));
        }
        executions.truncate(SHOWN as usize);
        Ok(Overview {
            nodes: states.values().sum(),
            online: roles.values().map(|role| role.online).sum(),
            states,
            roles: roles.into_values().collect(),
            failures: db.runs_last_of(&failing).await?,
            requests: db.certificates(Some(CertificateState::Requested), None, (None, SHOWN)).await?,
            executions,
            events: db.events_recent(10).await?,
        })
    }
}
