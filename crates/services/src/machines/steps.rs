//! The steps `provision` and `destroy`. Each is asked again and again, and goes by what is on record.

use thenward_engine::ServerStepStatus;
use thenward_model::core::text::{count, shorten};
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::Provision;
use thenward_model::fleet::role::Choice;
use thenward_model::machines::machine::{MARK_PREFIX, Machine, Phase, prefix_for};
use thenward_store::{Db, MachineRow, Write};
use uuid::Uuid;

use super::bootstrap::new_token;
use crate::{Error, Result, Services};

/// A machine's time to enrol starts when its turn comes. Its token is revoked when that time ends.
const LONGEST_QUEUE: chrono::TimeDelta = chrono::TimeDelta::days(7);

type Place = (ExecutionId, usize);

impl Services {
    pub(crate) async fn provision(
        &self,
        write: &mut Write,
        step: Place,
        asked: &Provision,
        wanted: u32,
    ) -> Result<ServerStepStatus> {
        let grant = Choice { role: Some(asked.role.clone()), environment: asked.environment.clone() };
        let domain = match thenward_pki::policy::check_grant(&grant).and(self.provider_settings(&asked.provider)) {
            Ok(settings) => settings.domain.as_ref().map(|domain| format!(".{domain}")).unwrap_or_default(),
            Err(why) => return Ok(ServerStepStatus::Failed(why)),
        };
        let mut own = write.machines_of_step(step).await?;
        own.retain(|row| !row.is_written_off);
        let coming: Vec<_> = own.iter().filter(|row| row.machine.state < Phase::Ready).collect();
        if !coming.is_empty() {
            return Ok(ServerStepStatus::Postponed(waiting(&coming, "enrol")));
        }
        let lost: Vec<_> = own.iter().filter(|row| !row.machine.state.is_alive()).collect();
        if let Some(MachineRow { machine: first, .. }) = lost.first() {
            for row in &lost {
                write.machine_put(&MachineRow { is_written_off: true, ..(*row).clone() }).await?;
            }
            return Ok(ServerStepStatus::Failed(format!(
                "{}: {}",
                first.name,
                first.error.as_deref().unwrap_or("It was destroyed")
            )));
        }
        let present =
            if asked.is_total { write.machines_alive(&asked.provider, &asked.role).await?.len() } else { own.len() };
        let Some(missing) = (wanted as usize).checked_sub(present).filter(|missing| *missing > 0) else {
            let names: Vec<_> = own.iter().map(|row| row.machine.name.as_str()).collect();
            return Ok(ServerStepStatus::Done(shorten(
                format!("Made {}. {}", count(names.len(), "machine"), names.join(", ")).trim_end(),
                500,
            )));
        };
        for _ in 0..missing {
            self.want_machine(write, step, asked, (&grant, &domain)).await?;
        }
        Ok(ServerStepStatus::Postponed(format!("Waits for {} to enrol", count(missing, "machine"))))
    }

    /// Decommissions their nodes at once. Once this is committed, their agents must be reviewed.
    pub(crate) async fn condemn(
        &self,
        write: &mut Write,
        names: &[String],
        who: &str,
        step: Option<Place>,
    ) -> Result<()> {
        for name in names {
            let Some(mut row) = write.machine(name).await?.filter(|row| row.machine.state != Phase::Gone) else {
                continue;
            };
            row.machine.state = Phase::Destroying;
            row.machine.error = None;
            row.is_refused = false;
            row.step = step.unwrap_or(row.step);
            write.machine_put(&row).await?;
            write.enrolment_token_revoke(row.token).await?;
            self.decommission(write, name, who, Some("Its machine is destroyed"), step.map(|(execution, _)| execution))
                .await?;
        }
        Ok(())
    }

    async fn want_machine(
        &self,
        write: &mut Write,
        step: Place,
        asked: &Provision,
        (grant, domain): (&Choice, &str),
    ) -> Result<()> {
        let prefix = asked.prefix.clone().unwrap_or_else(|| prefix_for(&asked.role));
        let (name, mark) = loop {
            let id = Uuid::new_v4().simple().to_string();
            let name = format!("{prefix}-{}{domain}", &id[..6]);
            if write.machine(&name).await?.is_none() && write.node_named(&name).await?.is_none() {
                break (name, format!("{MARK_PREFIX}{id}"));
            }
        };
        let created_at = write.now();
        let enrol_by = write.now() + asked.within;
        let (token, secret) = new_token(write, &name, grant.clone(), enrol_by + LONGEST_QUEUE).await?;
        let sealed =
            self.ca.sealer.seal(secret.into_bytes()).ok_or_else(|| Error::internal("A token cannot be encrypted"))?;
        let Provision { provider, role, environment, overdue, .. } = asked.clone();
        let (instance, address, error, is_written_off, is_refused, is_presumed_gone, asked_at) = Default::default();
        let machine = Machine {
            name,
            provider,
            role,
            state: Phase::Wanted,
            mark,
            instance,
            address,
            error,
            execution: step.0,
            created_at,
            enrol_by,
        };
        let row = MachineRow {
            machine,
            step,
            is_written_off,
            environment,
            overdue,
            token,
            sealed,
            is_refused,
            is_presumed_gone,
            asked_at,
        };
        Ok(write.machine_put(&row).await?)
    }
}

/// Why none of these nodes may be destroyed.
pub async fn foreign(db: &mut Db, names: &[String]) -> Result<Option<String>> {
    for name in names {
        if db.machine(name).await?.is_none_or(|row| row.machine.state != Phase::Ready) {
            return Ok(Some(format!("Thenward did not make {name}, so none is destroyed")));
        }
    }
    Ok(None)
}

/// A group or a check chose these some time ago, before an approval or a drain. Why they may not go after all.
pub async fn second_thoughts(db: &mut Db, trigger: &str, names: &[String]) -> Result<Option<ServerStepStatus>> {
    let Some((kind @ ("group" | "check"), chooser)) = trigger.split_once(':') else { return Ok(None) };
    for name in names {
        let Some(row) = db.node_named(name).await? else { continue };
        if let Some(disabled) = row.node.disabled {
            return Ok(Some(ServerStepStatus::Failed(format!("{name} has been disabled meanwhile: {disabled}"))));
        } else if let Some(holder) = db.holder_of(row.node.id).await? {
            return Ok(Some(ServerStepStatus::Postponed(format!("Waits for execution #{holder} to let go of {name}"))));
        }
    }
    let Some(group) = db.group(chooser).await?.filter(|_| kind == "group") else { return Ok(None) };
    let size = db.machines_alive(&group.definition.provider, &group.definition.role).await?.len();
    Ok((size < group.scaling.wanted as usize + names.len())
        .then(|| ServerStepStatus::Failed("The group is no longer too large by so many".into())))
}

/// How far a step has come with those that it condemned.
pub async fn destruction(write: &mut Write, step: Place) -> Result<ServerStepStatus> {
    let own = write.machines_of_step(step).await?;
    let left: Vec<_> = own.iter().filter(|row| row.machine.state != Phase::Gone).collect();
    Ok(match left.iter().find(|row| row.is_refused) {
        Some(row) => {
            write.machine_put(&MachineRow { is_refused: false, ..(*row).clone() }).await?;
            ServerStepStatus::Failed(format!(
                "{}: {}",
                row.machine.name,
                row.machine.error.as_deref().unwrap_or_default()
            ))
        }
        None if left.is_empty() => ServerStepStatus::Done(format!("Destroyed {}", count(own.len(), "machine"))),
        None => ServerStepStatus::Postponed(waiting(&left, "go")),
    })
}

fn waiting(rows: &[&MachineRow], verb: &str) -> String {
    let trouble =
        rows.iter().find_map(|row| row.machine.error.as_ref()).map(|why| format!(". {why}")).unwrap_or_default();
    format!("Waits for {} to {verb}{trouble}", count(rows.len(), "machine"))
}
