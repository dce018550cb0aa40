//! The overview: what needs an operator now.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use thenward_automation::Triggers;
use thenward_ca::Expiries;
use thenward_changes::EnvironmentList;
use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Core, Result};
use thenward_fleet::{NodeIndex, Snapshot, Sources, Timeline};
use thenward_machines::HealthChecks;
use thenward_model::ca::certificate::{CertificateFilter, CertificateState};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::executions::execution::{Execution, ExecutionState};
use thenward_model::fleet::node::{NodeState, Presence};
use thenward_model::machines::health::Health;
use thenward_model::overview::{Cause, Overview, RoleHealth};
use thenward_store::ExecutionFilter;

use crate::areas::Areas;

/// The most items in a list that has no limit of its own below.
const MAX_ITEMS: u32 = 6;
const MAX_CAUSES: u32 = 12;
const MAX_UNWELL: u32 = 8;
const MAX_EVENTS: u32 = 10;
/// A cause names a compiler only if this many nodes have it, since a few may share a compiler by chance.
const MIN_NODES_TO_NAME_COMPILER: u64 = 5;

/// The use case that gives the overview.
pub struct Dashboard {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    timeline: Arc<Timeline>,
    sources: Arc<Sources>,
    triggers: Arc<Triggers>,
    expiries: Arc<Expiries>,
    health_checks: Arc<HealthChecks>,
    environments: Arc<EnvironmentList>,
}

impl Dashboard {
    pub(crate) fn new(areas: &Areas) -> Self {
        Self {
            core: areas.core.clone(),
            index: areas.fleet.index.clone(),
            timeline: areas.fleet.timeline.clone(),
            sources: areas.fleet.sources.clone(),
            triggers: areas.automation.triggers.clone(),
            expiries: areas.ca.expiries.clone(),
            health_checks: areas.machines.health_checks.clone(),
            environments: areas.changes.environments.clone(),
        }
    }

    /// Summarizes the fleet. A limited actor gets only what concerns their own nodes and workflows.
    pub async fn overview(&self, actor: &Actor) -> Result<Overview> {
        let visibility = self.index.visibility(actor).await?;
        let fleet = FleetSummary::of(&self.index.snapshot_for(actor).await?);
        let executions = self.notable_executions(actor).await?;
        let mut unwell = self.health_checks.health(actor, None, None, &Paging::first(MAX_UNWELL)).await?.items;
        unwell.retain(|health| health.state <= Health::Flapping);
        let runs = self.timeline.last_day(actor).await?;
        let events = self.core.read().events_recent(visibility.as_ref(), MAX_EVENTS).await?;
        let mut left_pins = self.environments.pins(actor).await?;
        left_pins.retain(|pins| pins.state.has_ended());

        let mut overview = Overview {
            nodes: fleet.states.values().sum(),
            online: fleet.roles.iter().map(|role| role.online).sum(),
            offline: fleet.offline,
            states: fleet.states,
            roles: fleet.roles,
            causes: fleet.causes,
            conflicts: fleet.conflicts,
            left_pins,
            unwell,
            executions,
            runs,
            events,
            blackouts: Vec::new(),
            requests: List::default(),
            expiries: List::default(),
            suggestions: Vec::new(),
            stopped_healing: Vec::new(),
            failing_destinations: Vec::new(),
            compiler_warnings: Vec::new(),
        };
        if actor.may(Permission::Read) {
            self.add_fleet_wide(actor, &mut overview).await?;
        }
        Ok(overview)
    }

    /// Lists why nodes are failing, with the most common cause first. The overview has only the first few.
    pub async fn failure_causes(&self, actor: &Actor, paging: &Paging) -> Result<List<Cause>> {
        actor.require(Permission::ReadWithinLimit)?;
        let (start, size) = sliced_page(paging)?;
        Ok(List::slice(failure_causes(&self.index.snapshot_for(actor).await?), start, size))
    }

    /// Lists the paused executions, then the running ones, then the newest that have ended.
    async fn notable_executions(&self, actor: &Actor) -> Result<Vec<Execution>> {
        let mut db = self.core.read();
        let mut executions = Vec::new();
        for state in [Some(ExecutionState::Paused), Some(ExecutionState::Running), None] {
            let filter = ExecutionFilter { state, seen_by: actor.limit(), ..ExecutionFilter::default() };
            let found = db.executions(filter, (None, MAX_ITEMS)).await?.items;
            executions.extend(found.into_iter().filter(|execution| state.is_some() || execution.state.has_ended()));
        }
        executions.truncate(MAX_ITEMS as usize);
        for execution in &mut executions {
            self.core.hide_in_execution(actor, execution);
        }
        Ok(executions)
    }

    /// Fills in the parts that only an actor with no limit may see.
    async fn add_fleet_wide(&self, actor: &Actor, overview: &mut Overview) -> Result<()> {
        let mut db = self.core.read();
        let requested = CertificateFilter::in_state(CertificateState::Requested);
        overview.requests = db.certificates(&requested, (None, MAX_ITEMS)).await?;
        overview.expiries = first_items(self.expiries.alarms().await?, MAX_ITEMS);

        overview.blackouts = db.blackouts().await?;
        overview.blackouts.retain(|named| named.blackout.is_active(self.core.now()));

        overview.suggestions = self.triggers.left_behind(actor).await?;

        let checks = self.health_checks.health_checks(actor).await?.into_iter();
        overview.stopped_healing = checks.filter(|check| check.is_stopped).map(|check| check.name).collect();

        overview.compiler_warnings = self.sources.compiler_warnings(actor).await?;
        overview.failing_destinations = db.destinations_failing().await?;
        overview.failing_destinations.extend(db.destinations_damaged().await?.into_iter().map(|row| row.name));
        Ok(())
    }
}

/// The parts of the overview that come from the active nodes.
struct FleetSummary {
    offline: u64,
    states: BTreeMap<NodeState, u64>,
    roles: Vec<RoleHealth>,
    /// The nodes that the rules of several roles match.
    conflicts: List<String>,
    causes: List<Cause>,
}

impl FleetSummary {
    fn of(snapshot: &Snapshot<'_>) -> Self {
        let mut offline = 0;
        let mut states = BTreeMap::new();
        let mut roles = BTreeMap::new();
        let mut conflicts = List::default();
        for row in snapshot.active() {
            let node = &row.node;
            let new_role = || RoleHealth { role: node.role.clone(), online: 0, states: BTreeMap::new() };
            let role = roles.entry(node.role.as_deref()).or_insert_with(new_role);
            role.online += u64::from(node.presence == Presence::Online);
            *role.states.entry(node.state).or_default() += 1;
            offline += u64::from(node.presence == Presence::Offline);
            *states.entry(node.state).or_default() += 1;
            if !node.conflict.is_empty() {
                conflicts.sample(MAX_ITEMS as usize, || node.name.clone());
            }
        }
        let causes = first_items(failure_causes(snapshot), MAX_CAUSES);
        Self { offline, states, roles: roles.into_values().collect(), conflicts, causes }
    }
}

/// Groups the failing nodes by why they fail, with the largest group first.
///
/// A cause names a compiler only if the site has several, and all the nodes with that cause used the same one.
fn failure_causes(snapshot: &Snapshot<'_>) -> Vec<Cause> {
    let mut compilers = snapshot.active().filter_map(|row| row.record.report.as_ref()?.stamp.producer.as_ref());
    let has_several_compilers = compilers.next().is_some_and(|first| compilers.any(|other| other != first));

    let mut by_id = BTreeMap::new();
    for row in snapshot.active().filter(|row| matches!(row.node.state, NodeState::Failed | NodeState::StaleCatalog)) {
        let Some((trouble, run)) = row.record.trouble.as_ref().zip(row.record.last_run) else { continue };
        let cause = by_id.entry(&trouble.cause).or_insert_with(|| Cause {
            id: trouble.cause.clone(),
            state: run.state,
            message: trouble.message.clone(),
            first_seen_at: trouble.since,
            code_version: trouble.code_version.clone(),
            compiler: trouble.compiler.clone(),
            nodes: List::default(),
        });
        if trouble.since < cause.first_seen_at {
            cause.first_seen_at = trouble.since;
            cause.code_version = trouble.code_version.clone();
        }
        if cause.compiler != trouble.compiler {
            cause.compiler = None;
        }
        cause.nodes.sample(MAX_ITEMS as usize, || row.node.name.clone());
    }

    let mut causes: Vec<_> = by_id.into_values().collect();
    causes.sort_by_key(|cause| Reverse(cause.nodes.total));
    for cause in &mut causes {
        if !has_several_compilers || cause.nodes.total < MIN_NODES_TO_NAME_COMPILER {
            cause.compiler = None;
        }
    }
    causes
}

/// Makes a list that counts all the items, shows the first `count`, and has no next page.
fn first_items<T>(items: Vec<T>, count: u32) -> List<T> {
    List { next: None, ..List::slice(items, 0, count) }
}
