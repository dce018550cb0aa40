//! Actions on the machine itself: its services, its Puppet's switch, its certificate, its agent, and a reboot.

use std::time::Duration;

use chrono::Utc;
use thenward_model::executions::protocol::{Ending, Outcome};
use thenward_model::executions::workflow::is_plain_word;
use thenward_model::fleet::node::Disabled;
use tokio::time::Instant;

use super::{Job, Program, Stop, converge, process};
use crate::disabling::Lock;

/// `verb` is one of `service`'s own: start, stop, restart, reload or status.
pub async fn service(job: &mut Job, name: &str, verb: &str) -> Result<Outcome, Stop> {
    if !is_plain_word(name) {
        return Ok(Outcome::failed(format!("“{name}” cannot be the name of a service")));
    }
    let program = match &job.tools.service_command {
        Some(program) => Program::new(program).with([name, verb]),
        None if job.tools.has_systemd => {
            Program::new("systemctl").with([if verb == "status" { "is-active" } else { verb }, name])
        }
        None => Program::new("service").with([name, verb]),
    };
    process::run_plainly(job, program, &format!("“{verb} {name}”")).await
}

/// Gives no outcome once the reboot is under way.
pub async fn reboot(job: &mut Job) -> Result<Option<Outcome>, Stop> {
    let give_up_at = Utc::now() + job.deadline.saturating_duration_since(Instant::now());
    // Before the command, which may well kill this process.
    if !job.is_resumed
        && let Err(error) = job.host.note_boot_id(&job.tools.boot_id_file, give_up_at).await
    {
        return Ok(Some(Outcome::failed(format!(
            "The boot id cannot be noted, so the node was not rebooted: {error}"
        ))));
    }
    job.output.say("Rebooting");
    let program =
        job.tools.reboot_command.as_ref().map_or_else(|| Program::new("shutdown").with(["-r", "now"]), Program::new);
    Ok(match process::run(job, program, |output, _, bytes| output.write(bytes)).await {
        // A signal is most likely the shutdown itself.
        Ok(Ok(status)) if status.code().is_none_or(|code| code == 0) => None,
        Err(Stop::Lost) => None,
        Ok(Ok(status)) => Some(Outcome::failed(format!("The reboot command {}", process::describe(status)))),
        Ok(Err(why)) => Some(Outcome::failed(why)),
        Err(stop) => return Err(stop),
    })
}

pub async fn disable(job: &mut Job, reason: &str, owner: Option<&str>, lasting: Option<Duration>) -> Outcome {
    let earlier = job.tools.switch.read(&*job.host).await;
    if let Some(theirs) = earlier.filter(|lock| lock.execution != Some(job.execution)) {
        return Outcome::failed(format!("Puppet is already disabled on this node: {}", Disabled::from(theirs)));
    }
    let lock = Lock {
        disabled_message: Some(reason.to_owned()),
        owner: Some(owner.unwrap_or(&job.started_by).to_owned()),
        until: lasting.map(|lasting| Utc::now() + lasting),
        execution: Some(job.execution),
    };
    if let Err(error) = job.tools.switch.set(&*job.host, &lock).await {
        return Outcome::failed(format!("Cannot write {}: {error}", job.tools.switch.0.display()));
    }
    job.output.say(&format!("Puppet is disabled: {}", Disabled::from(lock)));
    converge::await_idle(job).await.map_or_else(|outcome| *outcome, |()| Outcome::succeeded())
}

/// Someone else's lock stays, and that is no failure: clean-up runs on nodes that were never reached.
pub async fn enable(job: &mut Job, owner: Option<&str>) -> Outcome {
    let is_ours =
        |lock: &Lock| owner.map_or(lock.execution == Some(job.execution), |owner| lock.owner.as_deref() == Some(owner));
    match job.tools.switch.read(&*job.host).await {
        None => Outcome::succeeded(),
        Some(lock) if !is_ours(&lock) => {
            Outcome::because(Ending::Succeeded, format!("Left disabled: {}", Disabled::from(lock)))
        }
        Some(_) => match job.host.remove(&job.tools.switch.0).await {
            Ok(()) => Outcome::succeeded(),
            Err(error) => Outcome::failed(format!("Cannot enable Puppet: {error}")),
        },
    }
}

pub async fn renew(job: &mut Job) -> Result<Outcome, Stop> {
    let renewed = job.unless_stopped(job.host.renew()).await?;
    Ok(told(job, renewed))
}

pub async fn refresh_crl(job: &mut Job) -> Result<Outcome, Stop> {
    let refreshed = job.unless_stopped(job.host.refresh_crl()).await?;
    Ok(told(job, refreshed))
}

pub async fn bootstrap(job: &mut Job) -> Result<Outcome, Stop> {
    match job.bootstrap.take() {
        Some(script) => process::run_plainly(job, Program::shell(script), "The bootstrap").await,
        None => Ok(Outcome::because(Ending::Succeeded, "It has its agent already")),
    }
}

fn told(job: &mut Job, done: anyhow::Result<String>) -> Outcome {
    done.map(|words| job.output.say(&words))
        .map_or_else(|why| Outcome::failed(format!("{why:#}")), |()| Outcome::succeeded())
}
