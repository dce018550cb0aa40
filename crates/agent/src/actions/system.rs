//! Actions on the machine itself: reboots, disabling Puppet, certificates, and installing the agent.

use std::time::Duration;

use chrono::Utc;
use thenward_model::executions::protocol::{JobEnding, Outcome};
use thenward_model::executions::workflow::Reboot;
use thenward_model::fleet::node::Disabled;
use tokio::time::Instant;

use super::{Job, Program, Stop, Stream, converge, process};
use crate::disabled_lock::DisabledLock;
use crate::updates::Records;

/// Reboots the node. Returns no outcome once the reboot is under way.
pub async fn reboot(job: &mut Job, when: Reboot) -> Result<Option<Outcome>, Stop> {
    let give_up_at = Utc::now() + job.deadline.saturating_duration_since(Instant::now());
    // The boot id is recorded first, because the reboot command may kill this process.
    if !job.is_resumed
        && let Err(error) = job.host.record_boot_id(&job.tools.boot_id_file, give_up_at).await
    {
        let reason = format!("The boot id cannot be recorded, so the node was not rebooted: {error}");
        return Ok(Some(Outcome::failed(reason)));
    }
    let command = match &job.tools.reboot_command {
        Some(program) => Program::new(program),
        None => Program::new("shutdown").with(["-r", "now"]),
    };
    let mut records = Records::default();
    let ended = match when {
        Reboot::Always => {
            job.output.write_line("Rebooting");
            process::run_to_output(job, command).await
        }
        // One program both asks and reboots, because a job over SSH may start only one.
        Reboot::IfNeeded => {
            let program = job.tools.patching.program("reboot_if_needed").with(command.arguments);
            let running = process::run(job, program, |output, stream, bytes| match stream {
                Stream::Out => records.add(stream, bytes),
                Stream::Err => output.write(bytes),
            });
            running.await
        }
    };
    Ok(match ended {
        _ if records.needs_reboot() == Some(false) => {
            Some(Outcome::because(JobEnding::Succeeded, "No reboot is needed"))
        }
        _ if records.has("unsupported") => Some(Outcome::failed(
            "This node has neither apt nor dnf, so Thenward cannot tell whether a reboot is needed",
        )),
        // A signal is most likely the shutdown itself.
        Ok(Ok(status)) if status.code().is_none_or(|code| code == 0) => None,
        Err(Stop::Lost) => None,
        Ok(Ok(status)) => Some(Outcome::failed(format!("The reboot command {}", process::describe_exit(status)))),
        Ok(Err(reason)) => Some(Outcome::failed(reason)),
        Err(stop) => return Err(stop),
    })
}

/// Disables Puppet, and waits for a run that is under way. It fails if something else has already disabled Puppet.
pub async fn disable(job: &mut Job, reason: &str, owner: Option<&str>, lasting: Option<Duration>) -> Outcome {
    if let Some(existing) = job.tools.disabled_lock.read(&*job.host).await
        && existing.execution != Some(job.execution)
    {
        return Outcome::failed(format!("Puppet is already disabled on this node: {}", Disabled::from(existing)));
    }
    let lock = DisabledLock {
        disabled_message: Some(reason.to_owned()),
        owner: Some(owner.unwrap_or(&job.started_by).to_owned()),
        until: lasting.map(|lasting| Utc::now() + lasting),
        execution: Some(job.execution),
    };
    if let Err(error) = job.tools.disabled_lock.write(&*job.host, &lock).await {
        return Outcome::failed(format!("Cannot write {}: {error}", job.tools.disabled_lock.path.display()));
    }
    job.output.write_line(&format!("Puppet is disabled: {}", Disabled::from(lock)));
    match converge::wait_for_scheduled_run(job).await {
        Ok(()) => Outcome::succeeded(),
        Err(outcome) => *outcome,
    }
}

/// Removes the lock that `owner` set, or with no owner the lock that this execution set.
///
/// Anyone else's lock stays. That is no failure, because clean-up also runs on nodes that were never disabled.
pub async fn enable(job: &mut Job, owner: Option<&str>) -> Outcome {
    let Some(lock) = job.tools.disabled_lock.read(&*job.host).await else { return Outcome::succeeded() };
    let may_remove = match owner {
        Some(owner) => lock.owner.as_deref() == Some(owner),
        None => lock.execution == Some(job.execution),
    };
    if !may_remove {
        return Outcome::because(JobEnding::Succeeded, format!("Puppet was left disabled: {}", Disabled::from(lock)));
    }
    match job.host.remove(&job.tools.disabled_lock.path).await {
        Ok(()) => Outcome::succeeded(),
        Err(error) => Outcome::failed(format!("Cannot enable Puppet: {error}")),
    }
}

pub async fn renew(job: &mut Job) -> Result<Outcome, Stop> {
    let renewed = job.unless_stopped(job.host.renew()).await?;
    Ok(outcome_of(job, renewed))
}

pub async fn refresh_crl(job: &mut Job) -> Result<Outcome, Stop> {
    let refreshed = job.unless_stopped(job.host.refresh_crl()).await?;
    Ok(outcome_of(job, refreshed))
}

pub async fn bootstrap(job: &mut Job) -> Result<Outcome, Stop> {
    match job.bootstrap.take() {
        Some(script) => process::run_for_outcome(job, Program::shell(script), "The bootstrap").await,
        None => Ok(Outcome::because(JobEnding::Succeeded, "The node already has an agent")),
    }
}

/// Writes a success's line to the job's output, or makes an error the reason for a failure.
fn outcome_of(job: &mut Job, result: anyhow::Result<String>) -> Outcome {
    match result {
        Ok(line) => {
            job.output.write_line(&line);
            Outcome::succeeded()
        }
        Err(error) => Outcome::failed(format!("{error:#}")),
    }
}
