//! Machines from providers, the groups that scale them, and the health checks that heal them.
//!
//! A `provision` or `destroy` step only records what is wanted, through the [`Provisioner`]. Each provider's task then
//! makes the provider agree with those records. `groups` and `health` never touch a machine themselves: they build a
//! workflow in `plans` and start it like any other. Both judge by the readings that [`Probes`] collects from agents.
//!
//! This crate knows nothing of triggers, and no provider's API: the server gives it each [`Provider`].

mod groups;
mod health;
pub mod held;
mod machines;
mod plans;
mod probes;
mod source;
mod task_values;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use thenward_ca::Bootstrap;
use thenward_cloud::provider::Provider;
use thenward_core::Core;
use thenward_core::tasks::Task;
use thenward_executions::{AgentRegistry, Executor, Planner};
use thenward_fleet::{Collections, NodeIndex, NodeWriter};

pub use self::groups::{GroupDraft, Groups, group_versions, remove_group};
use self::groups::{Resizer, ScalingTask, SharedGroupStatuses};
pub use self::health::{CheckDraft, HealthChecks, check_versions, remove_check};
use self::health::{Healer, HealthTask};
use self::machines::{ConfiguredProvider, MachineWriter, ProviderTask, SharedProviderStatuses};
pub use self::machines::{Machines, Provisioner};
use self::plans::Plans;
pub use self::probes::Probes;

/// What this area needs from one `[providers.NAME]` table of the config file.
pub struct ProviderSettings {
    pub kind: &'static str,
    /// The domain that is appended to each new node's name.
    pub domain: Option<String>,
    /// How long a new machine may be missing from the provider's list.
    pub settles_in: Duration,
}

/// The configured providers, by name.
pub type Providers = BTreeMap<String, ProviderSettings>;

/// Everything that this area uses.
pub struct Dependencies {
    pub core: Arc<Core>,
    pub provisioner: Arc<Provisioner>,
    pub probes: Arc<Probes>,
    pub index: Arc<NodeIndex>,
    pub node_writer: Arc<NodeWriter>,
    pub collections: Arc<Collections>,
    pub bootstrap: Arc<Bootstrap>,
    pub registry: Arc<AgentRegistry>,
    pub executor: Arc<Executor>,
    pub planner: Arc<Planner>,
}

/// This area's use cases and background tasks.
pub struct MachinesArea {
    pub machines: Arc<Machines>,
    pub groups: Arc<Groups>,
    pub health_checks: Arc<HealthChecks>,
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    bootstrap: Arc<Bootstrap>,
    provisioner: Arc<Provisioner>,
    probes: Arc<Probes>,
    machine_writer: Arc<MachineWriter>,
    resizer: Arc<Resizer>,
    healer: Arc<Healer>,
    provider_statuses: SharedProviderStatuses,
    group_statuses: SharedGroupStatuses,
}

impl MachinesArea {
    pub fn new(dependencies: Dependencies) -> Self {
        let Dependencies { core, provisioner, probes, index, bootstrap, registry, executor, .. } = dependencies;
        let provider_statuses: SharedProviderStatuses = core.cluster().shared_status("providers");
        let group_statuses: SharedGroupStatuses = core.cluster().shared_status("groups");
        let plans = Plans::new(dependencies.planner, dependencies.node_writer, dependencies.collections);
        let resizer = Resizer::new(core.clone(), index.clone(), executor.clone(), plans.clone());
        Self {
            machines: Machines::new(core.clone(), provisioner.clone(), registry.clone(), provider_statuses.clone()),
            groups: Groups::new(
                core.clone(),
                provisioner.clone(),
                probes.clone(),
                plans.clone(),
                resizer.clone(),
                executor.clone(),
                group_statuses.clone(),
            ),
            health_checks: HealthChecks::new(core.clone(), index.clone(), executor.clone(), plans.clone()),
            machine_writer: MachineWriter::new(executor.clone(), provisioner.clone(), registry),
            healer: Healer::new(core.clone(), index.clone(), executor, plans),
            core,
            index,
            bootstrap,
            provisioner,
            probes,
            resizer,
            provider_statuses,
            group_statuses,
        }
    }

    /// The tasks that only the server on duty runs, apart from those of providers.
    pub fn duty_tasks(&self) -> Vec<Box<dyn Task>> {
        let scaling = ScalingTask::new(
            self.core.clone(),
            self.index.clone(),
            self.probes.clone(),
            self.resizer.clone(),
            self.group_statuses.clone(),
        );
        let health = HealthTask::new(self.core.clone(), self.index.clone(), self.probes.clone(), self.healer.clone());
        vec![Box::new(scaling), Box::new(health)]
    }

    /// The task that creates and destroys one provider's machines. Only the server on duty may run it.
    pub fn provider_task(&self, name: &str, provider: Arc<dyn Provider>) -> Box<dyn Task> {
        let settles_in = self.provisioner.provider_settings(name).ok().map(|settings| settings.settles_in);
        Box::new(ProviderTask::new(
            ConfiguredProvider::new(name, provider, settles_in),
            self.core.clone(),
            self.index.clone(),
            self.bootstrap.clone(),
            self.machine_writer.clone(),
            self.provider_statuses.clone(),
        ))
    }
}
