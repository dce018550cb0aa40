//! Machines from providers. Steps only write down what is wanted; each provider's [`keeper`] makes it so.

mod bootstrap;
mod keeper;
mod plan;
mod steps;

use std::time::Duration;

use thenward_model::core::audit::Change;
use thenward_model::core::event::{NewEvent, Subject};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::machines::machine::{Machine, Phase, ProviderStatus};
use thenward_store::MachineFilter;

pub use self::bootstrap::Bootstrap;
pub use self::plan::Plan;
pub use self::steps::{destruction, foreign, second_thoughts};
use crate::{Actor, Error, Result, Services, lock, numbered_page};

pub struct ProviderSettings {
    pub kind: &'static str,
    /// Follows each new node's name.
    pub domain: Option<String>,
    /// How long a new machine may be missing from its list.
    pub settles_in: Duration,
}

impl Services {
    /// By name.
    pub fn providers(&self, actor: &Actor) -> Result<Vec<ProviderStatus>> {
        actor.require(Permission::Read)?;
        let seen = &lock(&self.sightings).providers;
        let status = |(name, settings): (&String, &ProviderSettings)| ProviderStatus {
            name: name.clone(),
            kind: settings.kind.into(),
            ..seen.get(name).cloned().unwrap_or_default()
        };
        Ok(self.settings.providers.iter().map(status).collect())
    }

    /// Newest first. Those that are gone only if that `state` is asked for.
    pub async fn machines(
        &self,
        actor: &Actor,
        provider: Option<&str>,
        role: Option<&str>,
        state: Option<Phase>,
        paging: &Paging,
    ) -> Result<List<Machine>> {
        actor.require(Permission::Read)?;
        Ok(self.store.read().machines(MachineFilter { provider, role, state }, numbered_page(paging)?).await?)
    }

    pub async fn machine(&self, actor: &Actor, name: &str) -> Result<Machine> {
        actor.require(Permission::Read)?;
        Ok(self.store.read().machine(name).await?.ok_or_else(|| Error::no_such("machine", name))?.machine)
    }

    /// Also for one that has no node. It is gone a little later.
    pub async fn destroy_machine(&self, actor: &Actor, name: &str) -> Result<Machine> {
        let who = actor.require(Permission::Operate)?;
        let machine = self.machine(actor, name).await?;
        let names = [machine.name.clone()];
        let change = Change::new(name, machine, ());
        if self.is_server_name(name) {
            actor.require(Permission::Administer)?;
        }
        let mut write = self.write_for(actor).await?;
        write.audit_append("machine.destroyed", &format!("The machine {name} is to be destroyed"), &change).await?;
        self.condemn(&mut write, &names, who, None).await?;
        write.commit().await?;
        self.review_agents(&names).await?;
        self.machine(actor, name).await
    }

    pub(crate) fn provider_settings(&self, name: &str) -> Result<&ProviderSettings, String> {
        self.settings.providers.get(name).ok_or_else(|| format!("The config file has no [providers.{name}]"))
    }
}

fn event(what: &str, machine: &Machine, predicate: &str) -> NewEvent {
    let event = NewEvent::of(Subject::Machine, what, format!("The machine {} {predicate}", machine.name))
        .on_node(&machine.name);
    event.with("provider", &*machine.provider).with("role", &*machine.role).with("instance", machine.instance.clone())
}
