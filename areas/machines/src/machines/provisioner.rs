//! The steps `provision` and `destroy`. The engine asks each again and again, and the answer comes from the records.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_ca::new_bootstrap_token;
use thenward_core::{Core, Result};
use thenward_engine::ServerStepStatus;
use thenward_executions::{Decommission, MachineSteps, StepRef};
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::text::{count, shorten};
use thenward_model::executions::workflow::Provision;
use thenward_model::fleet::role::Choice;
use thenward_model::machines::machine::{Machine, Phase};
use thenward_pki::policy::check_grant;
use thenward_store::{Db, Initiator, MachineRow, Write};

use super::marks::Naming;
use crate::groups::Members;
use crate::{ProviderSettings, Providers};

/// How long a machine may wait for its provider to be asked.
///
/// Its time to enrol starts only then, so its token must last this much longer. The token is revoked when that ends.
const MAX_QUEUE_TIME: TimeDelta = TimeDelta::days(7);

/// Records which machines are to be created and destroyed. It works under the writer lock, and calls no provider.
pub struct Provisioner {
    core: Arc<Core>,
    providers: Providers,
    decommission: Arc<dyn Decommission>,
}

impl Provisioner {
    pub fn new(core: Arc<Core>, providers: Providers, decommission: Arc<dyn Decommission>) -> Arc<Self> {
        Arc::new(Self { core, providers, decommission })
    }

    pub(crate) fn providers(&self) -> &Providers {
        &self.providers
    }

    /// A provider's settings, or the message that it is not configured.
    pub(crate) fn provider_settings(&self, name: &str) -> Result<&ProviderSettings, String> {
        self.providers.get(name).ok_or_else(|| format!("The config file has no [providers.{name}] section"))
    }

    /// Marks a machine to be destroyed, and decommissions its node at once.
    ///
    /// After the commit, the caller must have the node's connection reviewed.
    pub(super) async fn mark_for_destruction(
        &self,
        write: &mut Write,
        name: &str,
        who: &str,
        step: Option<StepRef>,
    ) -> Result<()> {
        let Some(mut row) = write.machine(name).await?.filter(|row| row.machine.state != Phase::Gone) else {
            return Ok(());
        };
        row.machine.state = Phase::Destroying;
        row.machine.error = None;
        row.is_refused = false;
        row.step = step.unwrap_or(row.step);
        write.machine_put(&row).await?;
        write.enrolment_token_revoke(row.token).await?;
        let execution = step.map(|(execution, _)| execution);
        self.decommission.decommission(write, name, who, Some("The node's machine is being destroyed"), execution).await
    }

    /// Revokes the token and decommissions the node of a machine that has failed or vanished.
    pub(super) async fn withdraw_access(&self, write: &mut Write, row: &MachineRow) -> Result<()> {
        write.enrolment_token_revoke(row.token).await?;
        let Machine { name, error, .. } = &row.machine;
        self.decommission.decommission(write, name, AUTOMATION, error.as_deref(), None).await
    }

    /// Records one more machine for a step, with an unused name and an enrolment token of its own.
    async fn add_machine(
        &self,
        write: &mut Write,
        step: StepRef,
        provision: &Provision,
        naming: &Naming,
    ) -> Result<()> {
        let (name, mark) = loop {
            let (name, mark) = naming.new_name_and_mark();
            if write.machine(&name).await?.is_none() && write.node_named(&name).await?.is_none() {
                break (name, mark);
            }
        };
        let enrol_by = write.now() + provision.within;
        let owner = write.owner_of_execution(step.0).await?;
        let expires_at = enrol_by + MAX_QUEUE_TIME;
        let (token, secret) = new_bootstrap_token(write, &name, grant_of(provision), expires_at, owner).await?;
        let (execution, _) = step;
        let machine = Machine {
            name,
            provider: provision.provider.clone(),
            role: provision.role.clone(),
            state: Phase::Wanted,
            mark,
            instance: None,
            address: None,
            error: None,
            execution,
            created_at: write.now(),
            enrol_by,
        };
        let row = MachineRow {
            machine,
            step,
            is_written_off: false,
            environment: provision.environment.clone(),
            overdue: provision.overdue,
            token,
            sealed: self.core.seal(secret.into_bytes())?,
            is_refused: false,
            is_presumed_gone: false,
            asked_at: None,
            is_adopted: false,
        };
        Ok(write.machine_put(&row).await?)
    }
}

#[async_trait::async_trait]
impl MachineSteps for Provisioner {
    async fn provision(
        &self,
        write: &mut Write,
        step: StepRef,
        provision: &Provision,
        wanted: u32,
    ) -> Result<ServerStepStatus> {
        let settings = match check_grant(&grant_of(provision)).and(self.provider_settings(&provision.provider)) {
            Ok(settings) => settings,
            Err(why) => return Ok(ServerStepStatus::Failed(why)),
        };
        let mut own = write.machines_of_step(step).await?;
        own.retain(|row| !row.is_written_off);
        let enrolling: Vec<_> = own.iter().filter(|row| row.machine.state < Phase::Ready).collect();
        if !enrolling.is_empty() {
            return Ok(waiting_for(&enrolling, "enrol"));
        }
        if let Some(why) = write_off_failed(write, &own).await? {
            return Ok(ServerStepStatus::Failed(why));
        }

        let present = if provision.is_total {
            write.machines_alive(&provision.provider, &provision.role).await?.len()
        } else {
            own.len()
        };
        let missing = (wanted as usize).saturating_sub(present);
        if missing == 0 {
            let names: Vec<_> = own.iter().map(|row| row.machine.name.as_str()).collect();
            let summary = format!("Made {}. {}", count(names.len(), "machine"), names.join(", "));
            return Ok(ServerStepStatus::Done(shorten(summary.trim_end(), 500)));
        }
        let naming = Naming::of_step(write, step, provision, settings.domain.as_deref()).await?;
        for _ in 0..missing {
            self.add_machine(write, step, provision, &naming).await?;
        }
        Ok(ServerStepStatus::Postponed(format!("Waits for {} to enrol", count(missing, "machine"))))
    }

    async fn start_destroying(
        &self,
        write: &mut Write,
        step: StepRef,
        names: &[String],
        who: &str,
        initiator: Option<&Initiator>,
    ) -> Result<Option<ServerStepStatus>> {
        if let Some(why) = self.why_cannot_destroy(write, names).await? {
            return Ok(Some(ServerStepStatus::Failed(why)));
        }
        let now = write.now();
        if let Some(obstacle) = recheck_targets(write, initiator, names, now).await? {
            return Ok(Some(obstacle));
        }
        for name in names {
            self.mark_for_destruction(write, name, who, Some(step)).await?;
        }
        Ok(None)
    }

    async fn destroy_progress(&self, write: &mut Write, step: StepRef) -> Result<ServerStepStatus> {
        let own = write.machines_of_step(step).await?;
        let remaining: Vec<_> = own.iter().filter(|row| row.machine.state != Phase::Gone).collect();
        if remaining.is_empty() {
            return Ok(ServerStepStatus::Done(format!("Destroyed {}", count(own.len(), "machine"))));
        }
        let Some(&refused) = remaining.iter().find(|row| row.is_refused) else {
            return Ok(waiting_for(&remaining, "go"));
        };
        // The refusal is cleared, so that a step which is resumed waits for the provider's next answer.
        write.machine_put(&MachineRow { is_refused: false, ..refused.clone() }).await?;
        let Machine { name, error, .. } = &refused.machine;
        Ok(ServerStepStatus::Failed(format!("{name}: {}", error.as_deref().unwrap_or_default())))
    }

    fn why_cannot_provision(&self, provider: &str) -> Option<String> {
        self.provider_settings(provider).err()
    }

    async fn why_cannot_destroy(&self, db: &mut Db, names: &[String]) -> Result<Option<String>> {
        for name in names {
            if db.machine(name).await?.is_none_or(|row| row.machine.state != Phase::Ready) {
                return Ok(Some(format!("Thenward did not provision {name}, so no machine is destroyed")));
            }
        }
        Ok(None)
    }
}

/// The last check before machines are destroyed. It says why they must stay after all, if they must.
///
/// A group or a health check chose its machines some time ago, before any approval or drain.
async fn recheck_targets(
    db: &mut Db,
    initiator: Option<&Initiator>,
    names: &[String],
    now: DateTime<Utc>,
) -> Result<Option<ServerStepStatus>> {
    match initiator {
        // A person wrote or started the workflow, and its own selector chose the machines.
        None | Some(Initiator::Trigger(_)) => Ok(None),
        Some(Initiator::Check(_)) => recheck_nodes(db, names).await,
        Some(Initiator::Group(group)) => match recheck_nodes(db, names).await? {
            Some(obstacle) => Ok(Some(obstacle)),
            None => recheck_group_size(db, group, names, now).await,
        },
    }
}

/// Fails the step if a node has been disabled, and postpones it while an execution holds a node.
async fn recheck_nodes(db: &mut Db, names: &[String]) -> Result<Option<ServerStepStatus>> {
    for name in names {
        let Some(row) = db.node_named(name).await? else { continue };
        if let Some(disabled) = row.node.disabled {
            return Ok(Some(ServerStepStatus::Failed(format!("{name} has been disabled meanwhile: {disabled}"))));
        }
        if let Some(holder) = db.execution_holding(row.node.id).await? {
            return Ok(Some(ServerStepStatus::Postponed(format!("Waits for execution #{holder} to release {name}"))));
        }
    }
    Ok(None)
}

/// Fails the step if losing the members among `names` would make a group smaller than it wants to be.
async fn recheck_group_size(
    db: &mut Db,
    group: &str,
    names: &[String],
    now: DateTime<Utc>,
) -> Result<Option<ServerStepStatus>> {
    let Some(group) = db.group(group).await? else { return Ok(None) };
    let members = Members::read(db, &group, now).await?;
    let leaving = names.iter().filter(|name| !members.unready.contains(name)).count();
    if leaving > 0 && members.names.len() < group.scaling.wanted as usize + leaving {
        return Ok(Some(ServerStepStatus::Failed(
            "Destroying these machines would now take the group below its wanted size".into(),
        )));
    }
    Ok(None)
}

/// Writes off a step's failed machines, so that resuming the step asks for others. Says why the first one failed.
async fn write_off_failed(write: &mut Write, own: &[MachineRow]) -> Result<Option<String>> {
    let mut first_failure = None;
    for row in own.iter().filter(|row| !row.machine.state.is_alive()) {
        write.machine_put(&MachineRow { is_written_off: true, ..row.clone() }).await?;
        let why = row.machine.error.as_deref().unwrap_or("The machine was destroyed");
        first_failure.get_or_insert_with(|| format!("{}: {why}", row.machine.name));
    }
    Ok(first_failure)
}

/// The role and environment that a new machine's token vouches for.
fn grant_of(provision: &Provision) -> Choice {
    Choice { role: Some(provision.role.clone()), environment: provision.environment.clone() }
}

/// The status of a step that waits for machines, with the first error that any of them has.
fn waiting_for(rows: &[&MachineRow], verb: &str) -> ServerStepStatus {
    let error = rows.iter().find_map(|row| row.machine.error.as_ref());
    let error = error.map(|why| format!(". {why}")).unwrap_or_default();
    ServerStepStatus::Postponed(format!("Waits for {} to {verb}{error}", count(rows.len(), "machine")))
}
