//! Actions on the machine itself: its services, its Puppet's switch, its certificate, and a reboot.

use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::Utc;
use thenward_model::node::Disabled;
use thenward_model::protocol::{Ending, Outcome};
use thenward_model::workflow::is_plain_word;
use tokio::process::Command;
use tokio::time::Instant;

use super::{Job, Stop, converge, process};
use crate::disabling::Lock;
use crate::files::find_program;
use crate::journal::Reboot;

/// `verb` is one of `service`'s own: start, stop, restart, reload or status.
pub async fn service(job: &mut Job, name: &str, verb: &str) -> Result<Outcome, Stop> {
    if !is_plain_word(name) {
        return Ok(Outcome::failed(format!("“{name}” cannot be the name of a service")));
    }
    let command = match &job.tools.service_command {
        Some(program) => command(program.clone(), [name, verb]),
        None if Path::new("/run/systemd/system").exists() => {
            command(system_program("systemctl"), [if verb == "status" { "is-active" } else { verb }, name])
        }
        None => command(system_program("service"), [name, verb]),
    };
    process::run_plainly(job, command, &format!("“{verb} {name}”")).await
}

/// Gives no outcome once the reboot is under way: the journal judges that, by the boot id.
pub async fn reboot(job: &mut Job) -> Result<Option<Outcome>, Stop> {
    let give_up_at = Utc::now() + job.deadline.saturating_duration_since(Instant::now());
    // Before the command, which may well kill this process.
    if let Err(error) =
        Reboot::from_now(&job.tools.boot_id_file, give_up_at).and_then(|reboot| job.entry.expect(&reboot))
    {
        return Ok(Some(Outcome::failed(format!(
            "The boot id cannot be noted, so the node was not rebooted: {error}"
        ))));
    }
    job.output.say("Rebooting");
    let command = job
        .tools
        .reboot_command
        .clone()
        .map_or_else(|| command(system_program("shutdown"), ["-r", "now"]), Command::new);
    Ok(match process::run(job, command, Vec::new(), |output, _, bytes| output.write(bytes)).await? {
        // A signal is most likely the shutdown itself.
        Ok(status) if status.code().is_none_or(|code| code == 0) => None,
        Ok(status) => Some(Outcome::failed(format!("The reboot command {}", process::describe(status)))),
        Err(why) => Some(Outcome::failed(why)),
    })
}

pub async fn disable(
    job: &mut Job,
    reason: &str,
    owner: Option<&str>,
    lasting: Option<Duration>,
) -> Result<Outcome, Stop> {
    if let Some(theirs) = job.tools.switch.read().filter(|lock| lock.execution != Some(job.execution)) {
        return Ok(Outcome::failed(format!("Puppet is already disabled on this node: {}", Disabled::from(theirs))));
    }
    let lock = Lock {
        disabled_message: Some(reason.to_owned()),
        owner: Some(owner.unwrap_or(&job.started_by).to_owned()),
        until: lasting.map(|lasting| Utc::now() + lasting),
        execution: Some(job.execution),
    };
    if let Err(error) = job.tools.switch.set(&lock) {
        return Ok(Outcome::failed(format!("Cannot write {}: {error}", job.tools.switch.0.display())));
    }
    job.output.say(&format!("Puppet is disabled: {}", Disabled::from(lock)));
    Ok(converge::await_idle(job).await.map_or_else(|outcome| *outcome, |()| Outcome::succeeded()))
}

/// Someone else's lock stays, and that is no failure: clean-up runs on nodes that were never reached.
pub fn enable(job: &mut Job, owner: Option<&str>) -> Outcome {
    let is_ours =
        |lock: &Lock| owner.map_or(lock.execution == Some(job.execution), |owner| lock.owner.as_deref() == Some(owner));
    match job.tools.switch.read() {
        None => Outcome::succeeded(),
        Some(lock) if !is_ours(&lock) => {
            Outcome::because(Ending::Succeeded, format!("Left disabled: {}", Disabled::from(lock)))
        }
        Some(_) => job
            .tools
            .switch
            .lift()
            .map_or_else(|error| Outcome::failed(format!("Cannot enable Puppet: {error}")), |()| Outcome::succeeded()),
    }
}

pub async fn renew(job: &mut Job) -> Result<Outcome, Stop> {
    let renewed = job.unless_stopped(job.tools.credentials.renew()).await?;
    let expires_at = renewed.and_then(|()| job.tools.credentials.identity.expires_at());
    Ok(told(job, expires_at.map(|at| format!("Renewed until {}", chrono::DateTime::<Utc>::from(at)))))
}

pub async fn refresh_crl(job: &mut Job) -> Result<Outcome, Stop> {
    let origin = job.unless_stopped(job.tools.credentials.refresh_crl()).await?;
    Ok(told(job, origin.map(|origin| format!("Puppet has the chain and the CRL of {origin}"))))
}

fn told(job: &mut Job, done: anyhow::Result<String>) -> Outcome {
    done.map(|words| job.output.say(&words))
        .map_or_else(|why| Outcome::failed(format!("{why:#}")), |()| Outcome::succeeded())
}

fn system_program(name: &str) -> PathBuf {
    find_program(name).unwrap_or_else(|| Path::new("/sbin").join(name))
}

fn command(program: PathBuf, arguments: [&str; 2]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments);
    command
}
