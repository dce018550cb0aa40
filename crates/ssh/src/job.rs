//! Runs one job over SSH, or resumes it if an earlier connection started it.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use thenward_agent::actions::{Host, Job, Output, Stop, Tools};
use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{FromAgent, JobEnding, Order, Outcome};
use thenward_model::executions::workflow::Action;
use tokio::time::Instant;

use crate::Remote;
use crate::node::Outbox;
use crate::runner::Request;

const BOOT_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// An order, with what the server knows about it besides.
pub struct Assignment {
    pub order: Order,
    /// How many bytes of output the server has, if it knows that the job has started.
    pub output_from: Option<u64>,
    /// The script that a `bootstrap` action runs.
    pub bootstrap: Option<String>,
}

/// What to do with an assignment, given what the host's journal says.
#[expect(clippy::large_enum_variant, reason = "one is made at a time, and never kept")]
enum Decision {
    Start,
    Resume,
    End(Outcome),
}

/// Sends a job's output to the server.
struct OutputSender {
    job: JobId,
    sent_bytes: u64,
    outbox: Outbox,
}

/// Returns the folder of a job's journal, relative to the data folder on the host.
pub(crate) fn journal_folder(job: JobId) -> String {
    format!("jobs/{job}")
}

/// Does the job, reports its start and its output to `outbox`, and returns its outcome.
pub(crate) async fn run(remote: Arc<Remote>, tools: Tools, assignment: Assignment, outbox: &Outbox) -> Outcome {
    let Assignment { order, output_from, bootstrap } = assignment;
    let is_known_to_have_started = output_from.is_some();
    let is_resumed = match decide(&remote, &order, is_known_to_have_started).await {
        Decision::Start => false,
        Decision::Resume => true,
        Decision::End(outcome) => return outcome,
    };
    // A job that is waiting for Puppet's own run has started, although the journal has nothing of it yet.
    let waits_for_puppet = order.action.as_ref().is_ok_and(|action| action.kind().spec().waits_for_puppet);
    if remote.journal.is_none() || waits_for_puppet {
        remote.started.cancel();
    } else if is_known_to_have_started && !is_resumed {
        return Outcome::because(JobEnding::Unknown, "The job started, but is no longer in the node's job journal");
    }

    let id = order.job;
    let sent_bytes = output_from.unwrap_or(0);
    let mut output = Output::resume(OutputSender { job: id, sent_bytes, outbox: outbox.clone() }, sent_bytes);
    if is_resumed && sent_bytes > 0 {
        output.write_line("\n[The connection was lost. This is the output again, from its start.]");
    }
    let boot_id_file = tools.boot_id_file.clone();
    let mut job = Job::new(remote.clone(), tools, output, remote.deadline);
    job.is_resumed = is_resumed;
    job.bootstrap = bootstrap;
    let reporting_start = async {
        remote.started.cancelled().await;
        outbox.send(FromAgent::Started { job: id }).ok();
        std::future::pending().await
    };
    let performing = async {
        match job.perform(order).await {
            Some(outcome) => outcome,
            None => wait_for_reboot(&remote, &boot_id_file).await,
        }
    };
    tokio::select! {
        biased;
        never = reporting_start => never,
        outcome = performing => outcome,
    }
}

async fn decide(remote: &Remote, order: &Order, is_known_to_have_started: bool) -> Decision {
    let refusal = match &order.action {
        _ if remote.is_cancelled() => Some(Outcome::because(JobEnding::Cancelled, "Cancelled before it started")),
        Err(reason) => Some(Outcome::failed(reason)),
        Ok(_) if order.start_within.is_zero() && !is_known_to_have_started => Some(Outcome::failed(Order::TOO_LATE)),
        Ok(_) => None,
    };
    let Some(folder) = &remote.journal else { return refusal.map_or(Decision::Start, Decision::End) };
    let succeeds = async |verb| Request::new(verb, folder).call(&remote.connection).await.is_ok();
    if let Some(outcome) = refusal {
        // Declining fails if the job has already started. It must then be followed, which takes its action.
        return if succeeds("decline").await {
            Decision::End(outcome)
        } else if order.action.is_err() {
            Decision::End(Stop::Lost.into())
        } else {
            Decision::Resume
        };
    }
    // A task or a command does nothing before its program, and the runner attaches to a program that has started. A
    // new one can therefore skip the round trip. Every other action asks.
    let may_skip_asking = !is_known_to_have_started && matches!(order.action, Ok(Action::Task(_) | Action::Command(_)));
    if !may_skip_asking && succeeds("started").await { Decision::Resume } else { Decision::Start }
}

/// Waits until the boot id differs from the one that the job recorded.
async fn wait_for_reboot(remote: &Remote, boot_id_file: &Path) -> Outcome {
    let Ok(old_id) = remote.read(&remote.scratch_path("boot")).await else { return Stop::Lost.into() };
    loop {
        let boot_id = remote.read(boot_id_file).await.unwrap_or_default();
        if !boot_id.is_empty() && boot_id != old_id {
            return Outcome::succeeded();
        }
        if remote.is_cancelled() {
            return Outcome::because(JobEnding::Cancelled, "Cancelled, though the node has been told to reboot");
        }
        if Instant::now() >= remote.deadline {
            return Outcome::failed("The node was told to reboot, but has not rebooted");
        }
        tokio::time::sleep(BOOT_POLL_INTERVAL).await;
    }
}

impl io::Write for OutputSender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let from = self.sent_bytes;
        let text = String::from_utf8_lossy(bytes).into_owned();
        self.sent_bytes += bytes.len() as u64;
        self.outbox.send(FromAgent::Output { job: self.job, from, to: self.sent_bytes, text }).ok();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
