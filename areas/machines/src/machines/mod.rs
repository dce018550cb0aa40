//! The machines that Thenward has asked providers for. This file has the use cases.

mod marks;
mod provider_task;
mod provisioner;
mod transitions;
mod writer;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use thenward_ca::RevocationListener;
use thenward_core::paging::numbered_page;
use thenward_core::{Actor, Core, Error, Result, lock};
use thenward_executions::AgentRegistry;
use thenward_executions::blackouts::active;
use thenward_model::core::audit::Change;
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::machines::machine::{Machine, Phase, ProviderStatus};
use thenward_store::MachineFilter;

pub(crate) use self::marks::PLAN_DIGITS;
pub(crate) use self::provider_task::{ConfiguredProvider, ProviderTask};
pub use self::provisioner::Provisioner;
pub(crate) use self::writer::MachineWriter;

/// How the last request for each provider's list of machines went, by the provider's name.
pub(crate) type SharedProviderStatuses = Arc<Mutex<HashMap<String, ProviderStatus>>>;

/// The use cases for providers and their machines.
pub struct Machines {
    core: Arc<Core>,
    provisioner: Arc<Provisioner>,
    registry: Arc<AgentRegistry>,
    statuses: SharedProviderStatuses,
}

impl Machines {
    pub(crate) fn new(
        core: Arc<Core>,
        provisioner: Arc<Provisioner>,
        registry: Arc<AgentRegistry>,
        statuses: SharedProviderStatuses,
    ) -> Arc<Self> {
        Arc::new(Self { core, provisioner, registry, statuses })
    }

    /// Lists the configured providers by name.
    pub fn providers(&self, actor: &Actor) -> Result<Vec<ProviderStatus>> {
        actor.require(Permission::Read)?;
        let statuses = lock(&self.statuses);
        let providers = self.provisioner.providers().iter().map(|(name, settings)| ProviderStatus {
            name: name.clone(),
            kind: settings.kind.into(),
            ..statuses.get(name).cloned().unwrap_or_default()
        });
        Ok(providers.collect())
    }

    /// Lists machines, newest first. Machines that are gone are listed only if `state` asks for them.
    pub async fn machines(
        &self,
        actor: &Actor,
        provider: Option<&str>,
        role: Option<&str>,
        state: Option<Phase>,
        paging: &Paging,
    ) -> Result<List<Machine>> {
        actor.require(Permission::Read)?;
        Ok(self.core.read().machines(MachineFilter { provider, role, state }, numbered_page(paging)?).await?)
    }

    pub async fn machine(&self, actor: &Actor, name: &str) -> Result<Machine> {
        actor.require(Permission::Read)?;
        let row = self.core.read().machine(name).await?;
        Ok(row.ok_or_else(|| Error::no_such("machine", name))?.machine)
    }

    /// Marks a machine to be destroyed, even one that has no node. Its provider's task destroys it a little later.
    pub async fn destroy_machine(&self, actor: &Actor, name: &str) -> Result<Machine> {
        let who = actor.require(Permission::Operate)?;
        let machine = self.machine(actor, name).await?;
        if self.core.is_server_name(name) {
            actor.require(Permission::Administer)?;
        }
        let mut write = self.core.write_for(actor).await?;
        let now = write.now();
        if let Some(blackout) = active::describe_first(&mut write, now, &[name.to_owned()], None).await? {
            let advice = "A “destroy” step waits for the blackout to end, and lets an admin override it";
            return Err(Error::Conflict(format!("{name} is in {blackout}. {advice}")));
        }
        let summary = format!("The machine {name} is to be destroyed");
        write.audit_append("machine.destroyed", &summary, &Change::new(name, machine, ())).await?;
        self.provisioner.mark_for_destruction(&mut write, name, who, None).await?;
        write.commit().await?;
        self.registry.review_connections(&[name.to_owned()]).await?;
        self.machine(actor, name).await
    }
}
