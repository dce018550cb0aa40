//! Runs Puppet, or the program that stands for it, and judges the run by its own report.

use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::Utc;
use serde::{Deserialize, Serialize};
use thenward_model::core::text::shorten;
use thenward_model::executions::protocol::{Ending, Outcome};
use thenward_model::executions::workflow::{Converge, is_plain_word};
use thenward_model::fleet::node::Disabled;
use thenward_model::fleet::run::{Report, RunState};
use thenward_wire::puppet_report;

use super::{Ended, Host, Job, Program, Stop, Stream, process};
use crate::puppet::Runner;

const LOCK_POLL: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Converger {
    Puppet(Runner),
    Chef(PathBuf),
    Command(PathBuf),
}

pub async fn run(job: &mut Job, converge: &Converge) -> Result<Outcome, Stop> {
    if let Some(word) = converge.tags.iter().chain(&converge.environment).find(|word| !is_plain_word(word)) {
        return Ok(Outcome::failed(format!("“{word}” cannot be a tag or an environment")));
    }
    if !job.is_resumed {
        if let Err(outcome) = await_idle(job).await {
            return Ok(*outcome);
        }
        if let Some(lock) = job.tools.switch.read(&*job.host).await {
            return Ok(Outcome::failed(format!("Puppet is disabled on this node: {}", Disabled::from(lock))));
        }
    }
    match job.tools.converger.clone() {
        Some(Converger::Puppet(puppet)) => run_puppet(job, &puppet, converge).await,
        Some(Converger::Chef(program)) => super::chef::run(job, &program, converge).await,
        // A program that was not written for these would enforce everything.
        Some(Converger::Command(_)) if converge.noop => {
            Ok(Outcome::because(Ending::Succeeded, "Not run: a --converge-command has no noop"))
        }
        Some(Converger::Command(_)) if *converge != Converge::default() => {
            Ok(Outcome::failed("A --converge-command takes no tags or environment"))
        }
        Some(Converger::Command(program)) => run_command(job, &program).await,
        None => Ok(Outcome::failed("This node has no Puppet or Chef, and its agent has no --converge-command")),
    }
}

/// Waits for the end of a run that Puppet started by itself.
pub async fn await_idle(job: &mut Job) -> Result<(), Box<Outcome>> {
    let Some(Converger::Puppet(Runner { run_lock, .. })) = job.tools.converger.clone() else { return Ok(()) };
    if !is_locked(&*job.host, &run_lock).await {
        return Ok(());
    }
    job.output.say("Waiting for Puppet's own run to end");
    let unlocked = async {
        while is_locked(&*job.host, &run_lock).await {
            tokio::time::sleep(LOCK_POLL).await
        }
    };
    job.unless_stopped(unlocked).await.map_err(|stop| stop.waiting_for("Puppet's own run still held its lock").into())
}

async fn run_command(job: &mut Job, program: &Path) -> Result<Outcome, Stop> {
    let started_at = Utc::now();
    let status = match run_logged(job, Program::new(program)).await? {
        (Ok(status), _) => status,
        (Err(why), _) => return Ok(Outcome::failed(why)),
    };
    let state = match status.code() {
        Some(0) => RunState::Unchanged,
        Some(2) => RunState::Changed,
        _ => RunState::Failed,
    };
    let message = (!state.is_good()).then(|| format!("The converge command {}", process::describe(status)));
    Ok(judge(Report { message, ..Report::bare(state, started_at, Utc::now()) }, &Converge::default()))
}

async fn run_puppet(job: &mut Job, puppet: &Runner, converge: &Converge) -> Result<Outcome, Stop> {
    // A path of this job's own, so that no other run's report can be taken for this one's.
    let report_path = job.host.scratch("report.yaml");
    let command = match &puppet.manifest {
        Some(manifest) => Program::new(&puppet.program).with(["apply"]).with([manifest]),
        // Puppet's schedule may yet take the lock first. The step's timeout ends that wait.
        None => Program::new(&puppet.program)
            .with(["agent", "--onetime", "--no-daemonize", "--no-splay", "--no-usecacheonfailure", "--verbose"])
            .with(["--waitforlock", "1", "--maxwaitforlock", "unlimited", "--waitforcert", "0"]),
    };
    let command = command
        .with([
            "--detailed-exitcodes",
            "--color",
            "false",
            "--report",
            "--certname",
            &puppet.certname,
            "--lastrunreport",
        ])
        .with([&report_path])
        .with(converge.noop.then_some("--noop"))
        .with((!converge.tags.is_empty()).then(|| format!("--tags={}", converge.tags.join(","))))
        .with(converge.environment.as_ref().map(|environment| format!("--environment={environment}")));

    let started_at = Utc::now();
    let (status, first_error) = match run_logged(job, command).await? {
        (Ok(status), first_error) => (status, first_error),
        (Err(why), _) => return Ok(Outcome::failed(why)),
    };
    let failure = |message| Report { message: Some(message), ..Report::bare(RunState::Failed, started_at, Utc::now()) };
    let exit = format!("Puppet {}", process::describe(status));
    let report = match job.host.read(&report_path).await.map(|yaml| puppet_report::parse(&yaml)) {
        Ok(Ok(report)) if report.state.is_good() && !matches!(status.code(), Some(0 | 2)) => {
            Report { state: RunState::Failed, message: first_error.or(Some(exit)), ..report }
        }
        Ok(Ok(report)) => report,
        Ok(Err(error)) => failure(error.to_string()),
        // As when `puppet apply` cannot compile.
        Err(_) => failure(first_error.unwrap_or_else(|| format!("{exit} and left no report"))),
    };
    Ok(judge(report, converge))
}

/// Also gives the first of Puppet's own error lines.
async fn run_logged(job: &mut Job, program: Program) -> Result<(Ended, Option<String>), Stop> {
    let mut complaints = Vec::new();
    let status = process::run(job, program, |output, stream, bytes| {
        output.write(bytes);
        if stream == Stream::Err && complaints.len() < 64 << 10 {
            complaints.extend(bytes);
        }
    });
    let status = status.await?;
    let complaints = String::from_utf8_lossy(&complaints);
    let first =
        complaints.lines().filter_map(|line| line.strip_prefix("Error: ")).find(|line| !line.starts_with("Facter"));
    Ok((status, first.map(|line| shorten(line, 2000))))
}

pub(super) fn judge(report: Report, asked: &Converge) -> Outcome {
    let reason = match report.message.clone() {
        _ if report.state.is_good() && report.noop && !asked.noop => {
            Some("Puppet is set to noop on this node, so the run enforced nothing".into())
        }
        message => message.filter(|_| !report.state.is_good()),
    };
    let ending = if reason.is_none() && report.state.is_good() { Ending::Succeeded } else { Ending::Failed };
    Outcome { ending, reason, report: Some(report), result: None }
}

/// A lock whose process has gone is no lock, even if another program has its number now, as after a power cut.
async fn is_locked(host: &dyn Host, lock: &Path) -> bool {
    let holder = host.read(lock).await.ok().and_then(|pid| String::from_utf8_lossy(&pid).trim().parse::<u32>().ok());
    let Some(pid) = holder else { return false };
    let command = host.read(Path::new(&format!("/proc/{pid}/cmdline"))).await;
    command.is_ok_and(|command| String::from_utf8_lossy(&command).contains("puppet"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ending(state: RunState, ran_noop: bool, asked_noop: bool) -> Ending {
        let report = Report { noop: ran_noop, ..Report::bare(state, Utc::now(), Utc::now()) };
        judge(report, &Converge { noop: asked_noop, ..Converge::default() }).ending
    }

    #[test]
    fn a_noop_run_satisfies_only_a_step_that_asked_for_one() {
        assert_eq!(ending(RunState::Unchanged, true, false), Ending::Failed);
        assert_eq!(ending(RunState::Pending, true, true), Ending::Succeeded);
    }

    #[test]
    fn a_cached_catalog_releases_no_dependant() {
        assert_eq!(ending(RunState::StaleCatalog, false, false), Ending::Failed);
    }
}
