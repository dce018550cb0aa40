//! Runs Chef, whose exit codes are nothing like Puppet's, and whose last line says whether it changed anything.

use std::path::Path;

use chrono::Utc;
use thenward_model::core::text::shorten;
use thenward_model::executions::protocol::Outcome;
use thenward_model::executions::workflow::Converge;
use thenward_model::fleet::run::{Report, ResourceCounts, RunState};

use super::{Job, Program, Stop, StopSignal, process};

/// How much of the end of Chef's output is kept, to find its summary in.
const TAIL_BYTES: usize = 32 << 10;

/// What Chef's exit code and output say about a run.
struct Summary {
    state: RunState,
    /// Why a failed run failed, if Chef said.
    cause: Option<String>,
    resources: Option<ResourceCounts>,
}

pub async fn run(job: &mut Job, program: &Path, converge: &Converge) -> Result<Outcome, Stop> {
    if !converge.tags.is_empty() {
        return Ok(Outcome::failed("Chef runs do not support tags"));
    }
    if converge.environment.is_some() {
        return Ok(Outcome::failed(
            "An environment cannot be set for one Chef run, because Chef would keep it for every later run",
        ));
    }
    // A forked run would turn every exit code into 1. Chef waits for its own scheduled run, until the step's timeout.
    let program = Program::new(program)
        .with(["--once", "--no-fork", "--no-color", "--force-formatter", "--splay", "0"])
        .with(converge.noop.then_some("--why-run"));
    // Chef ignores SIGTERM during a run.
    let program = Program { stop_signal: StopSignal::Interrupt, ..program };

    let started_at = Utc::now();
    let mut tail = Vec::new();
    let running = process::run(job, program, |output, _, bytes| {
        output.write(bytes);
        tail.extend(bytes);
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
    });
    let status = match running.await? {
        Ok(status) => status,
        Err(reason) => return Ok(Outcome::failed(reason)),
    };
    let Summary { state, cause, resources } = summarize(status.code(), &String::from_utf8_lossy(&tail), converge.noop);
    let message = (state == RunState::Failed).then(|| {
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        shorten(&format!("Chef {}{cause}", process::describe_exit(status)), 2000)
    });
    let report = Report { noop: converge.noop, message, resources, ..Report::bare(state, started_at, Utc::now()) };
    Ok(super::converge::outcome_of(report, converge))
}

fn summarize(code: Option<i32>, output: &str, is_noop: bool) -> Summary {
    let resources = output.lines().rev().find_map(resource_counts);
    // Chef exits with 35 after a run that succeeded and has scheduled a reboot.
    if !matches!(code, Some(0 | 35)) {
        return Summary { state: RunState::Failed, cause: failure_cause(code, output).map(str::to_owned), resources };
    }
    let state = match resources {
        Some(counts) if counts.changed == 0 => RunState::Unchanged,
        _ if is_noop => RunState::Pending,
        _ => RunState::Changed,
    };
    Summary { state, cause: None, resources }
}

/// Reads a line such as `Infra Phase complete, 2/9 resources updated in 02 seconds`.
fn resource_counts(line: &str) -> Option<ResourceCounts> {
    let (before, _) =
        line.split_once(" resources updated in").or(line.split_once(" resources would have been updated"))?;
    let (changed, total) = before.rsplit(' ').next()?.split_once('/')?;
    Some(ResourceCounts { changed: changed.parse().ok()?, total: total.parse().ok()?, ..ResourceCounts::default() })
}

fn failure_cause(code: Option<i32>, output: &str) -> Option<&str> {
    match code {
        Some(2 | 3) => Some("it was interrupted"),
        Some(37) => Some("it stopped, since the node must be rebooted first"),
        Some(41) => Some("the reboot failed"),
        Some(43) => Some("its configuration is wrong"),
        Some(172..=174) => Some("its licence is missing or not accepted"),
        Some(213) => Some("it upgraded itself, and must be run again"),
        _ => output.lines().rev().find_map(|line| line.split_once("FATAL: ")).map(|(_, cause)| cause),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exit_codes_are_never_read_as_puppet_s() {
        let finished = |changed| format!("Infra Phase complete, {changed}/9 resources updated in 02 seconds\n");
        for (code, output, state) in [
            (0, finished(0), RunState::Unchanged),
            (0, finished(2), RunState::Changed),
            (35, finished(1), RunState::Changed),
            (37, "Infra Phase failed. 1 resources updated in 02 seconds".into(), RunState::Failed),
            (2, finished(2), RunState::Failed),
        ] {
            assert_eq!(summarize(Some(code), &output, false).state, state, "{code}");
        }
    }

    #[test]
    fn a_why_run_with_changes_is_pending() {
        let output = "Infra Phase complete, 1/9 resources would have been updated";
        assert_eq!(summarize(Some(0), output, true).state, RunState::Pending);
    }

    #[test]
    fn the_last_fatal_line_is_the_cause() {
        let output = "[10:00] FATAL: Stacktrace dumped\n[10:00] FATAL: no mirror\n";
        assert_eq!(summarize(Some(1), output, false).cause.as_deref(), Some("no mirror"));
    }
}
