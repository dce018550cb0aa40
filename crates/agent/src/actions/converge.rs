//! Runs Puppet, Chef or a site's own converge command, and judges the run by its report.

use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::Utc;
use serde::{Deserialize, Serialize};
use thenward_model::core::text::shorten;
use thenward_model::executions::protocol::{JobEnding, Outcome};
use thenward_model::executions::workflow::{Converge, is_plain_word};
use thenward_model::fleet::node::Disabled;
use thenward_model::fleet::run::{Report, RunState};
use thenward_wire::puppet_report;

use super::{Host, Job, Program, Stop, Stream, process};
use crate::puppet::RunSettings;

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How much of Puppet's standard error is kept, to find its first error in.
const MAX_STDERR_BYTES: usize = 64 << 10;

/// The program with which a node converges.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Converger {
    Puppet(RunSettings),
    Chef(PathBuf),
    Command(PathBuf),
}

pub async fn run(job: &mut Job, converge: &Converge) -> Result<Outcome, Stop> {
    if let Some(word) = converge.tags.iter().chain(&converge.environment).find(|word| !is_plain_word(word)) {
        return Ok(Outcome::failed(format!("“{word}” is not a valid tag or environment name")));
    }
    if !job.is_resumed {
        if let Err(outcome) = wait_for_scheduled_run(job).await {
            return Ok(*outcome);
        }
        if let Some(lock) = job.tools.disabled_lock.read(&*job.host).await {
            return Ok(Outcome::failed(format!("Puppet is disabled on this node: {}", Disabled::from(lock))));
        }
    }
    match job.tools.converger.clone() {
        Some(Converger::Puppet(puppet)) => run_puppet(job, &puppet, converge).await,
        Some(Converger::Chef(program)) => super::chef::run(job, &program, converge).await,
        // A site's command knows nothing of noop, tags or environments, and would enforce everything.
        Some(Converger::Command(_)) if converge.noop => {
            Ok(Outcome::not_tried("a --converge-command does not support noop"))
        }
        Some(Converger::Command(_)) if *converge != Converge::default() => {
            Ok(Outcome::failed("A --converge-command does not support tags or an environment"))
        }
        Some(Converger::Command(program)) => run_command(job, &program).await,
        None => Ok(Outcome::failed("This node has no Puppet or Chef, and its agent has no --converge-command")),
    }
}

/// Waits for the end of a run that Puppet started by itself. The error is the outcome of a job that was stopped first.
pub async fn wait_for_scheduled_run(job: &mut Job) -> Result<(), Box<Outcome>> {
    let Some(Converger::Puppet(RunSettings { run_lock, .. })) = job.tools.converger.clone() else { return Ok(()) };
    if !is_locked(&*job.host, &run_lock).await {
        return Ok(());
    }
    job.output.write_line("Waiting for another Puppet run to end");
    let unlocked = async {
        while is_locked(&*job.host, &run_lock).await {
            tokio::time::sleep(LOCK_POLL_INTERVAL).await;
        }
    };
    let waited = job.unless_stopped(unlocked).await;
    waited.map_err(|stop| Box::new(stop.while_waiting("Another Puppet run still held the lock")))
}

/// Runs a `--converge-command`, whose exit code is read like Puppet's detailed exit codes.
async fn run_command(job: &mut Job, program: &Path) -> Result<Outcome, Stop> {
    let started_at = Utc::now();
    let status = match process::run_to_output(job, Program::new(program)).await? {
        Ok(status) => status,
        Err(reason) => return Ok(Outcome::failed(reason)),
    };
    let state = match status.code() {
        Some(0) => RunState::Unchanged,
        Some(2) => RunState::Changed,
        _ => RunState::Failed,
    };
    let message = (!state.is_good()).then(|| format!("The converge command {}", process::describe_exit(status)));
    let report = Report { message, ..Report::bare(state, started_at, Utc::now()) };
    Ok(outcome_of(report, &Converge::default()))
}

async fn run_puppet(job: &mut Job, puppet: &RunSettings, converge: &Converge) -> Result<Outcome, Stop> {
    // The report goes to a path of this job's own, so that no other run's report can be taken for it.
    let report_path = job.host.scratch_path("report.yaml");
    let started_at = Utc::now();
    let mut stderr = Vec::new();
    let running = process::run(job, puppet_command(puppet, converge, &report_path), |output, stream, bytes| {
        output.write(bytes);
        if stream == Stream::Err && stderr.len() < MAX_STDERR_BYTES {
            stderr.extend(bytes);
        }
    });
    let ended = running.await;
    // Puppet may have written a report even if the job was stopped.
    update_last_run_report(job, puppet, &report_path).await;
    let status = match ended? {
        Ok(status) => status,
        Err(reason) => return Ok(Outcome::failed(reason)),
    };

    let first_error = first_error(&String::from_utf8_lossy(&stderr));
    let failure = |message| Report { message: Some(message), ..Report::bare(RunState::Failed, started_at, Utc::now()) };
    let exit = format!("Puppet {}", process::describe_exit(status));
    let report = match job.host.read(&report_path).await.map(|yaml| puppet_report::parse(&yaml)) {
        Ok(Ok(report)) if report.state.is_good() && !matches!(status.code(), Some(0 | 2)) => {
            Report { state: RunState::Failed, message: first_error.or(Some(exit)), ..report }
        }
        Ok(Ok(report)) => report,
        Ok(Err(error)) => failure(error.to_string()),
        // For example, `puppet apply` writes no report when it cannot compile.
        Err(_) => failure(first_error.unwrap_or_else(|| format!("{exit} and left no report"))),
    };
    Ok(outcome_of(report, converge))
}

/// Copies the job's report to where Puppet's own runs put theirs. Puppet updates `last_run_summary.yaml` by itself.
async fn update_last_run_report(job: &mut Job, puppet: &RunSettings, report_path: &Path) {
    let Some(last_run_report) = &puppet.last_run_report else { return };
    if let Err(error) = job.host.copy_unless_older(report_path, last_run_report).await {
        job.output.write_line(&format!("Cannot update {}: {error}", last_run_report.display()));
    }
}

fn puppet_command(puppet: &RunSettings, converge: &Converge, report_path: &Path) -> Program {
    let command = match &puppet.manifest {
        Some(manifest) => Program::new(&puppet.program).with(["apply"]).with([manifest]),
        // A scheduled run may still take the lock first. The step's timeout ends that wait.
        None => Program::new(&puppet.program)
            .with(["agent", "--onetime", "--no-daemonize", "--no-splay", "--no-usecacheonfailure", "--verbose"])
            .with(["--waitforlock", "1", "--maxwaitforlock", "unlimited", "--waitforcert", "0"])
            .with(["--no-use_cached_catalog"])
            // Otherwise Puppet applies another environment if this one is missing, or the classifier names another.
            .with(converge.environment.is_some().then_some("--strict_environment_mode")),
    };
    command
        .with(["--detailed-exitcodes", "--color", "false", "--report", "--show_diff", "--certname", &puppet.certname])
        .with(["--lastrunreport"])
        .with([report_path])
        .with(converge.noop.then_some("--noop"))
        .with((!converge.tags.is_empty()).then(|| format!("--tags={}", converge.tags.join(","))))
        .with(converge.environment.as_ref().map(|environment| format!("--environment={environment}")))
}

/// Returns the first error that is Puppet's own, and not Facter's.
fn first_error(stderr: &str) -> Option<String> {
    let mut errors = stderr.lines().filter_map(|line| line.strip_prefix("Error: "));
    errors.find(|error| !error.starts_with("Facter")).map(|error| shorten(error, 2000))
}

/// Judges a run. A noop run fails unless the step asked for one, since it enforced nothing.
pub(super) fn outcome_of(report: Report, requested: &Converge) -> Outcome {
    let outcome = if !report.state.is_good() {
        Outcome { ending: JobEnding::Failed, reason: report.message.clone(), ..Outcome::succeeded() }
    } else if report.noop && !requested.noop {
        Outcome::failed("Puppet is set to noop on this node, so the run enforced nothing")
    } else if let (Some(used), Some(wanted)) = (&report.environment, &requested.environment)
        && used != wanted
    {
        Outcome::failed(format!("Puppet ran in the environment {used}, and not in {wanted}"))
    } else {
        Outcome::succeeded()
    };
    Outcome { report: Some(report), ..outcome }
}

/// Whether a running Puppet holds `lock`. After a power cut, the process id in it may be another program's.
async fn is_locked(host: &dyn Host, lock: &Path) -> bool {
    let Ok(content) = host.read(lock).await else { return false };
    let Ok(pid) = String::from_utf8_lossy(&content).trim().parse::<u32>() else { return false };
    let command = host.read(Path::new(&format!("/proc/{pid}/cmdline"))).await;
    command.is_ok_and(|command| String::from_utf8_lossy(&command).contains("puppet"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ending(state: RunState, ran_noop: bool, asked_noop: bool) -> JobEnding {
        let report = Report { noop: ran_noop, ..Report::bare(state, Utc::now(), Utc::now()) };
        outcome_of(report, &Converge { noop: asked_noop, ..Converge::default() }).ending
    }

    #[test]
    fn a_noop_run_satisfies_only_a_step_that_asked_for_one() {
        assert_eq!(ending(RunState::Unchanged, true, false), JobEnding::Failed);
        assert_eq!(ending(RunState::Pending, true, true), JobEnding::Succeeded);
    }

    #[test]
    fn a_run_in_another_environment_than_was_asked_for_fails() {
        let report = Report::bare(RunState::Changed, Utc::now(), Utc::now());
        let in_production = Report { environment: Some("production".into()), ..report };
        let asked = Converge { environment: Some("canary".into()), ..Converge::default() };
        assert_eq!(outcome_of(in_production, &asked).ending, JobEnding::Failed);
    }

    #[test]
    fn a_cached_catalog_releases_no_dependant() {
        assert_eq!(ending(RunState::StaleCatalog, false, false), JobEnding::Failed);
    }
}
