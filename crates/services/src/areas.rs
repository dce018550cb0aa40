//! Builds the areas from the bottom up, and gives each the traits that a higher one implements for it.

use std::sync::Arc;

use thenward_automation::{AutomationArea, AutomationSettings, ListenerCache, TriggerTable};
use thenward_ca::{CaArea, CaSettings, OwnCa, Verifier};
use thenward_changes::{ChangeSettings, ChangesArea};
use thenward_core::servers::Servers;
use thenward_core::{Core, Result};
use thenward_executions::{AgentRegistry, ExecutionSettings, ExecutionsArea};
use thenward_fleet::{FleetArea, FleetSettings, NodeWriter};
use thenward_machines::{MachinesArea, Probes, Providers, Provisioner};

use crate::departures::Decommissioner;

/// The settings that belong to one area each.
pub struct AreaSettings {
    pub fleet: FleetSettings,
    pub ca: CaSettings,
    pub executions: ExecutionSettings,
    pub automation: AutomationSettings,
    pub changes: ChangeSettings,
    pub watched_facts: Vec<String>,
    pub watched_resources: Vec<String>,
    pub providers: Providers,
}

/// The areas that depend on one another, and the parts that are built ahead of their area for a lower one to call.
///
/// Only constructors see this. Each copies the parts that its type uses, so no type can reach everything.
pub struct Areas {
    pub core: Arc<Core>,
    pub servers: Arc<Servers>,
    pub fleet: FleetArea,
    pub ca: CaArea,
    pub executions: ExecutionsArea,
    pub automation: AutomationArea,
    pub machines: MachinesArea,
    pub changes: ChangesArea,
    pub node_writer: Arc<NodeWriter>,
    pub verifier: Arc<Verifier>,
    pub registry: Arc<AgentRegistry>,
    pub probes: Arc<Probes>,
    pub decommissioner: Arc<Decommissioner>,
}

impl Areas {
    pub async fn open(core: Arc<Core>, own_ca: Arc<OwnCa>, settings: AreaSettings) -> Result<Self> {
        let listeners = ListenerCache::new(settings.watched_facts, settings.watched_resources);
        let verifier = Verifier::new(core.clone(), own_ca.clone(), &settings.ca);
        let node_writer = NodeWriter::new(core.clone(), listeners.clone(), settings.fleet.fact_blocklist.clone());
        let fleet = FleetArea::open(core.clone(), settings.fleet, node_writer.clone(), verifier.clone()).await?;

        let registry = AgentRegistry::new(core.clone(), verifier.clone());
        let ca = CaArea::new(
            core.clone(),
            own_ca,
            settings.ca,
            verifier.clone(),
            node_writer.clone(),
            fleet.index.clone(),
            registry.clone(),
        );

        let decommissioner = Decommissioner::new(node_writer.clone(), ca.revoker.clone());
        let provisioner = Provisioner::new(core.clone(), settings.providers, decommissioner.clone());
        let probes = Probes::new(core.clone(), registry.clone());
        let executions = ExecutionsArea::new(thenward_executions::Dependencies {
            core: core.clone(),
            settings: settings.executions,
            index: fleet.index.clone(),
            advisor: fleet.advisor.clone(),
            node_writer: node_writer.clone(),
            verifier: verifier.clone(),
            bootstrap: ca.bootstrap.clone(),
            registry: registry.clone(),
            decommission: decommissioner.clone(),
            machine_steps: provisioner.clone(),
            probes: probes.clone(),
            triggers: Arc::new(TriggerTable),
        });

        let automation = AutomationArea::new(
            core.clone(),
            settings.automation,
            listeners,
            fleet.index.clone(),
            node_writer.clone(),
            fleet.collections.clone(),
            executions.executor.clone(),
            executions.planner.clone(),
        );
        let machines = MachinesArea::new(thenward_machines::Dependencies {
            core: core.clone(),
            provisioner,
            probes: probes.clone(),
            index: fleet.index.clone(),
            node_writer: node_writer.clone(),
            collections: fleet.collections.clone(),
            bootstrap: ca.bootstrap.clone(),
            registry: registry.clone(),
            executor: executions.executor.clone(),
            planner: executions.planner.clone(),
        });
        let dependencies = thenward_changes::Dependencies {
            core: core.clone(),
            index: fleet.index.clone(),
            node_writer: node_writer.clone(),
            collections: fleet.collections.clone(),
            catalog_classes: fleet.catalog_classes.clone(),
            executor: executions.executor.clone(),
        };
        let changes = ChangesArea::new(dependencies, settings.changes);

        Ok(Self {
            servers: Servers::new(core.clone()),
            core,
            fleet,
            ca,
            executions,
            automation,
            machines,
            changes,
            node_writer,
            verifier,
            registry,
            probes,
            decommissioner,
        })
    }
}
