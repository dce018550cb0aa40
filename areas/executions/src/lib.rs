//! Workflows, their executions, and the agents that run their jobs.
//!
//! The [`Planner`] turns a saved workflow into one that can run. The [`Executor`] opens transactions, in each of which
//! a [`Driver`] feeds the pure engine and stores what it changes. An [`AgentSession`] sends the resulting jobs to one
//! agent, and passes its answers back to a driver.
//!
//! This crate does not know triggers, providers or what decommissioning involves. It reaches them through the traits
//! in `hooks`, which the areas above implement.

pub mod acting;
mod agents;
pub mod blackouts;
mod chain;
pub mod claims;
mod disable_expiry;
mod driver;
mod environments;
mod executions;
mod executor;
mod hooks;
mod hosts;
mod job_messages;
mod own_runs;
mod planner;
pub mod restraint;
mod targets;
mod templates;
mod timers;
mod workflows;

use std::sync::Arc;

use thenward_ca::{Bootstrap, Verifier};
use thenward_core::Core;
use thenward_core::tasks::Task;
use thenward_fleet::{NodeIndex, NodeWriter, SelectorAdvisor};

use self::acting::OwnerPauses;
use self::agents::{AgentContext, CertificateReview, ConnectionUpkeep, Inbox, MessageWriter};
pub use self::agents::{AgentRegistry, AgentSession, Agents, Connection, Prompt};
pub use self::blackouts::Blackouts;
pub use self::chain::{CAUSES_SHOWN, causes, chain_link};
use self::disable_expiry::DisableExpiry;
use self::driver::DriverContext;
pub use self::driver::{Driver, delivery_status};
pub use self::executions::{Executions, OutcomeFilter, sees_execution};
pub use self::executor::Executor;
use self::executor::TargetSelection;
pub use self::hooks::{Decommission, MachineSteps, ProbeListener, StepRef, WorkflowTriggers};
pub use self::hosts::{HostContact, Hosts, SshHosts};
use self::own_runs::OwnRuns;
pub use self::planner::{Planner, Runnable};
use self::timers::Timers;
pub use self::workflows::ownership::require_for_commands;
pub use self::workflows::{
    DraftOutcome, NamedWorkflow, SaveOptions, WorkflowDraft, WorkflowDrafts, Workflows, diff, workflow_versions,
};

#[derive(Default, Clone)]
pub struct ExecutionSettings {
    /// The most Puppet runs that workflows may have under way at once.
    pub cap: Option<u32>,
    /// The names of the SSH logins in the config file.
    pub logins: Vec<String>,
}

/// Everything that this area uses.
pub struct Dependencies {
    pub core: Arc<Core>,
    pub settings: ExecutionSettings,
    pub index: Arc<NodeIndex>,
    pub advisor: Arc<SelectorAdvisor>,
    pub node_writer: Arc<NodeWriter>,
    pub verifier: Arc<Verifier>,
    pub bootstrap: Arc<Bootstrap>,
    pub registry: Arc<AgentRegistry>,
    pub decommission: Arc<dyn Decommission>,
    pub machine_steps: Arc<dyn MachineSteps>,
    pub probes: Arc<dyn ProbeListener>,
    pub triggers: Arc<dyn WorkflowTriggers>,
}

/// Everything that this area offers.
pub struct ExecutionsArea {
    pub executor: Arc<Executor>,
    pub planner: Arc<Planner>,
    pub ssh_hosts: Arc<SshHosts>,
    pub workflows: Arc<Workflows>,
    pub executions: Arc<Executions>,
    pub blackouts: Arc<Blackouts>,
    pub hosts: Arc<Hosts>,
    pub agents: Arc<Agents>,
    agent_context: Arc<AgentContext>,
}

impl ExecutionsArea {
    pub fn new(dependencies: Dependencies) -> Self {
        let Dependencies { core, settings, index, node_writer, registry, machine_steps, .. } = dependencies;
        let driver_context = DriverContext::new(
            core.clone(),
            settings.cap,
            node_writer.clone(),
            registry.clone(),
            dependencies.decommission,
            machine_steps.clone(),
        );
        let executor = Executor::new(driver_context, index.clone());
        let planner = Planner::new(core.clone(), index.clone(), dependencies.advisor, machine_steps);
        let agent_context = Arc::new(AgentContext {
            core: core.clone(),
            index: index.clone(),
            node_writer: node_writer.clone(),
            verifier: dependencies.verifier,
            probes: dependencies.probes,
            executor: executor.clone(),
            registry,
            inbox: Inbox::default(),
        });
        let ssh_hosts = SshHosts::new(agent_context.clone(), dependencies.bootstrap);
        Self {
            workflows: Workflows::new(core.clone(), dependencies.triggers),
            executions: Executions::new(core.clone(), index.clone(), planner.clone(), executor.clone()),
            blackouts: Blackouts::new(core.clone()),
            hosts: Hosts::new(core, index, node_writer, ssh_hosts.clone(), settings.logins),
            agents: Agents::new(agent_context.clone()),
            executor,
            planner,
            ssh_hosts,
            agent_context,
        }
    }

    /// The tasks that every server runs.
    pub fn tasks(&self) -> Vec<Box<dyn Task>> {
        let AgentContext { core, registry, .. } = &*self.agent_context;
        vec![
            Box::new(MessageWriter::new(self.agent_context.clone())),
            Box::new(Timers::new(core.clone(), self.executor.clone())),
            Box::new(TargetSelection::new(self.executor.clone())),
            Box::new(ConnectionUpkeep::new(core.clone(), registry.clone())),
            Box::new(CertificateReview::new(core.clone(), registry.clone())),
        ]
    }

    /// The tasks that only the server on duty runs.
    pub fn duty_tasks(&self) -> Vec<Box<dyn Task>> {
        let AgentContext { core, index, .. } = &*self.agent_context;
        vec![
            Box::new(DisableExpiry::new(core.clone(), index.clone())),
            Box::new(OwnerPauses::new(core.clone(), self.executor.clone())),
            Box::new(OwnRuns::new(core.clone(), self.executor.clone())),
        ]
    }
}
