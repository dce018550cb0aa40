//! Controls a service and asks for its state, through systemd, the `service` program or a site's own command.

use std::process::ExitStatus;

use thenward_model::executions::protocol::Outcome;
use thenward_model::executions::workflow::{ServiceAction, is_plain_word};

use super::{Job, Program, Stop, process};

/// How much of what a status command prints is read.
const MAX_STATUS_BYTES: usize = 4096;
/// The exit code with which an init script says that it does not know the service's state.
const LSB_UNKNOWN: i32 = 4;

/// What the service manager says of a service. Each text is the reason, for a person.
#[derive(Debug, PartialEq)]
pub enum ServiceState {
    Running,
    Stopped(String),
    /// The service is starting, restarting or stopping, so it is neither ready nor gone.
    Changing(String),
    /// There is no such service, or the service manager cannot be asked.
    Unknown(String),
}

pub async fn control(job: &mut Job, name: &str, action: ServiceAction) -> Result<Outcome, Stop> {
    if let Err(reason) = check_name(name) {
        return Ok(Outcome::failed(reason));
    }
    let verb = action.into();
    let program =
        if uses_systemd(job) { Program::new("systemctl").with([verb, name]) } else { init_script(job, name, verb) };
    process::run_for_outcome(job, program, &format!("“{verb} {name}”")).await
}

pub async fn state(job: &mut Job, name: &str) -> Result<ServiceState, Stop> {
    if let Err(reason) = check_name(name) {
        return Ok(ServiceState::Unknown(reason));
    }
    // `systemctl is-active` gives the same answer for a unit that is stopped as for one that does not exist.
    let program = if uses_systemd(job) {
        Program::new("systemctl").with(["show", "--property=LoadState", "--property=ActiveState", name])
    } else {
        init_script(job, name, "status")
    };
    let mut printed = Vec::new();
    let running = process::run(job, program, |_, _, bytes| {
        printed.extend(bytes.iter().take(MAX_STATUS_BYTES.saturating_sub(printed.len())));
    });
    let ended = running.await?;
    let printed = String::from_utf8_lossy(&printed);
    Ok(match ended {
        Ok(_) if uses_systemd(job) => read_unit(name, &printed),
        Ok(status) => read_init_script(name, status, &printed),
        Err(reason) => ServiceState::Unknown(reason),
    })
}

fn check_name(name: &str) -> Result<(), String> {
    if is_plain_word(name) { Ok(()) } else { Err(format!("“{name}” is not a valid service name")) }
}

fn uses_systemd(job: &Job) -> bool {
    job.tools.has_systemd && job.tools.service_command.is_none()
}

fn init_script(job: &Job, name: &str, verb: &str) -> Program {
    Program::new(job.tools.service_command.as_deref().unwrap_or("service".as_ref())).with([name, verb])
}

/// Reads what `systemctl show` has printed.
fn read_unit(name: &str, printed: &str) -> ServiceState {
    let property = |key: &str| printed.lines().find_map(|line| line.trim_end().strip_prefix(key)?.strip_prefix('='));
    match (property("LoadState"), property("ActiveState")) {
        (_, Some("active" | "reloading")) => ServiceState::Running,
        (_, Some(state @ ("activating" | "deactivating"))) => ServiceState::Changing(format!("{name} is {state}")),
        (Some("not-found"), _) => ServiceState::Unknown(format!("systemd has no unit named {name}")),
        (_, Some(state)) => ServiceState::Stopped(format!("{name} is {state}")),
        (_, None) => ServiceState::Unknown(format!("systemctl gave no state for {name}. {}", printed.trim())),
    }
}

fn read_init_script(name: &str, status: ExitStatus, printed: &str) -> ServiceState {
    let reason = format!("“status {name}” {}", process::describe_exit(status));
    if status.success() {
        ServiceState::Running
    } else if printed.contains("unrecognized service") {
        // Debian's `service` exits with 1 for this, as an init script does for a service that has died.
        ServiceState::Unknown(format!("There is no service named {name}"))
    } else if status.code() == Some(LSB_UNKNOWN) || process::could_not_run(status) {
        ServiceState::Unknown(reason)
    } else {
        ServiceState::Stopped(reason)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::ServiceState::*;
    use super::*;

    #[test]
    fn a_unit_that_does_not_exist_is_not_stopped() {
        let unit = |load: &str, active: &str| read_unit("web", &format!("LoadState={load}\nActiveState={active}\n"));
        assert_eq!(unit("not-found", "inactive"), Unknown("systemd has no unit named web".into()));
        assert_eq!(unit("loaded", "failed"), Stopped("web is failed".into()));
        assert_eq!(unit("masked", "inactive"), Stopped("web is inactive".into()));
        assert_eq!(unit("loaded", "deactivating"), Changing("web is deactivating".into()));
        assert_eq!(unit("not-found", "active"), Running);
        assert!(matches!(read_unit("web", "Failed to connect to bus"), Unknown(_)));
    }

    #[test]
    fn an_init_script_that_does_not_know_has_not_said_stopped() {
        let script = |code: i32, printed| read_init_script("web", ExitStatus::from_raw(code << 8), printed);
        assert!(matches!([script(3, ""), script(1, "")], [Stopped(_), Stopped(_)]));
        let unknown = [script(1, "web: unrecognized service"), script(4, ""), script(127, "")];
        assert!(matches!(unknown, [Unknown(_), Unknown(_), Unknown(_)]));
    }
}
