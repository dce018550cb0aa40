//! What needs an operator now.

use std::collections::BTreeMap;

use thenward_model::automation::destination::Delivery;
use thenward_model::ca::certificate::{CertificateFilter, CertificateState};
use thenward_model::core::list::List;
use thenward_model::core::rights::Permission;
use thenward_model::executions::execution::ExecutionState;
use thenward_model::fleet::node::{NodeState, Presence};
use thenward_model::fleet::role::Subscriptions;
use thenward_model::overview::{Cause, Overview, RoleHealth};
use thenward_store::{ExecutionFilter, Visibility};

use crate::nodes::Fleet;
use crate::{Actor, Result, Services};

const SHOWN: u32 = 6;

impl Services {
    pub async fn overview(&self, actor: &Actor) -> Result<Overview> {
        let visibility = self.visibility(actor).await?;
        let mut roles = BTreeMap::new();
        let mut states = BTreeMap::new();
        let mut conflicts = List::default();
        let fleet = self.fleet_for(actor, &[]).await?;
        let mut offline = 0;
        for row in fleet.active() {
            let node = &row.node;
            let role = roles.entry(node.role.as_deref());
            let role =
                role.or_insert_with(|| RoleHealth { role: node.role.clone(), online: 0, states: BTreeMap::new() });
            role.online += u64::from(node.presence == Presence::Online);
            offline += u64::from(node.presence == Presence::Offline);
            *role.states.entry(node.state).or_default() += 1;
            *states.entry(node.state).or_default() += 1;
            if !row.record.placement.conflict.is_empty() {
                conflicts.sample(SHOWN as usize, || node.name.clone());
            }
        }

        let roles: Vec<_> = roles.into_values().collect();
        let causes = causes(&fleet);
        drop(fleet);

        let mut db = self.store.read();
        let mut executions = Vec::new();
        for state in [Some(ExecutionState::Paused), Some(ExecutionState::Running), None] {
            let found = db
                .executions(ExecutionFilter { state, workflow: None, seen_by: actor.limit() }, (None, SHOWN))
                .await?
                .items;
            executions.extend(found.into_iter().filter(|execution| state.is_some() || execution.state.has_ended()));
        }
        executions.truncate(SHOWN as usize);

        let mut unwell = self.health(actor, None, None, &thenward_model::core::list::Paging::first(8)).await?.items;
        unwell.retain(|it| it.state <= thenward_model::machines::health::Health::Flapping);
        let mut overview = Overview {
            nodes: states.values().sum(),
            online: roles.iter().map(|role| role.online).sum(),
            offline,
            states,
            roles,
            causes,
            conflicts,
            unwell,
            executions,
            runs: self.last_day(&Visibility::node_set(visibility.as_ref())).await?,
            events: db.events_recent(visibility.as_ref(), 10).await?,
            requests: List::default(),
            expiries: List::default(),
            suggestions: Vec::new(),
            stopped_healing: Vec::new(),
            failing_destinations: Vec::new(),
        };
        if actor.may(Permission::Read) {
            self.add_fleet_wide(actor, &mut overview).await?;
        }
        Ok(overview)
    }

    async fn add_fleet_wide(&self, actor: &Actor, overview: &mut Overview) -> Result<()> {
        let mut db = self.store.read();
        let waiting = CertificateFilter::in_state(CertificateState::Requested);
        overview.requests = db.certificates(&waiting, (None, SHOWN)).await?;
        overview.expiries = List { next: None, ..List::slice(self.alarms().await?, 0, SHOWN) };
        overview.suggestions = self.subscribers().await?;
        overview.suggestions.retain(|it| it.subscriptions == Subscriptions::Suggest && it.behind.total > 0);
        let stopped = self.health_checks(actor).await?.into_iter().filter(|check| check.is_stopped);
        overview.stopped_healing = stopped.map(|check| check.name).collect();
        let is_failing = |it: &Delivery| it.execution.is_none() && it.outcome.is_some();
        let failing = db.deliveries_next().await?.into_iter().filter(is_failing);
        overview.failing_destinations = failing.map(|it| it.destination).collect();
        Ok(())
    }
}

fn causes(fleet: &Fleet<'_>) -> List<Cause> {
    let mut compilers = fleet.active().filter_map(|row| row.record.report.as_ref()?.stamp.producer.as_ref());
    let has_several_compilers = compilers.next().is_some_and(|first| compilers.any(|other| other != first));
    let mut found = BTreeMap::<_, Cause>::new();
    for row in fleet.active().filter(|row| matches!(row.node.state, NodeState::Failed | NodeState::StaleCatalog)) {
        let Some((trouble, run)) = row.record.trouble.as_ref().zip(row.record.last_run) else { continue };
        let cause = found.entry(&trouble.cause).or_insert_with(|| Cause {
            id: trouble.cause.clone(),
            state: run.state,
            message: trouble.message.clone(),
            first_seen_at: trouble.since,
            code_version: trouble.code_version.clone(),
            compiler: trouble.compiler.clone().filter(|_| has_several_compilers),
            nodes: List::default(),
        });
        if trouble.since < cause.first_seen_at {
            cause.first_seen_at = trouble.since;
            cause.code_version = trouble.code_version.clone();
        }
        cause.compiler.take_if(|compiler| Some(&*compiler) != trouble.compiler.as_ref());
        cause.nodes.sample(SHOWN as usize, || row.node.name.clone());
    }
    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|cause| std::cmp::Reverse(cause.nodes.total));
    // That one or two nodes share a compiler says nothing.
    found.iter_mut().filter(|cause| cause.nodes.total < 5).for_each(|cause| cause.compiler = None);
    List { next: None, ..List::slice(found, 0, 2 * SHOWN) }
}
