//! Runs checks, once for a probe, or repeatedly for `ready` and `gone`.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use rustls::{ClientConfig, RootCertStore};
use thenward_model::executions::protocol::{JobEnding, Outcome};
use thenward_model::executions::workflow::{Check, RepeatedCheck};
use thenward_model::machines::health::{Finding, Reading};
use thenward_wire::nagios;
use tokio::time::{Instant, sleep, timeout};

use super::service::{self, ServiceState};
use super::{Host, Job, Stop, Stream, process, task};

/// A check with no `interval` is repeated after this long at first, and then ever more slowly.
const FIRST_INTERVAL: Duration = Duration::from_millis(100);
const MAX_INTERVAL: Duration = Duration::from_secs(2);
const NETWORK_CHECK_TIMEOUT: Duration = Duration::from_secs(10);
/// A check is repeated often, so it asks the Puppet Server for its task only this often.
const FETCHED_TASK_LIFETIME: Duration = Duration::from_secs(300);

/// The TLS settings for HTTPS checks, which trust the system's CAs.
static SYSTEM_TLS: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(crate::http::tls_config_builder(roots.into()).with_no_client_auth())
});

/// The state that a repeated check waits for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Goal {
    Ready,
    Gone,
}

impl Goal {
    fn word(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Gone => "gone",
        }
    }

    /// Says why `finding` falls short of the goal, or returns `None` if it meets it.
    fn obstacle(self, finding: Finding) -> Option<String> {
        match (self, finding) {
            (Self::Ready, Finding::Up) | (Self::Gone, Finding::Down(_)) => None,
            (Self::Gone, Finding::Up) => Some("The check still succeeds".to_owned()),
            (_, Finding::Down(reason) | Finding::Unclear(reason)) => Some(reason),
        }
    }
}

/// Repeats a check until it has met `goal` enough times in a row.
pub async fn repeat_until(job: &mut Job, watch: &RepeatedCheck, goal: Goal) -> Result<Outcome, Stop> {
    let check = &watch.check;
    let word = goal.word();
    if let Some(within) = watch.within {
        job.deadline = job.deadline.min(Instant::now() + within);
    }
    let mut interval = FIRST_INTERVAL;
    let mut passes = 0;
    let mut last_reason = String::new();
    let stop = loop {
        let obstacle = match run_once(job, check, goal).await.map(|reading| reading.finding) {
            // Waiting cannot help here: a service that does not exist is most likely misspelt.
            Ok(Finding::Unclear(reason)) if goal == Goal::Gone && matches!(check, Check::Service { .. }) => {
                return Ok(Outcome::failed(format!("The check {check} cannot be run. {reason}")));
            }
            Ok(finding) => goal.obstacle(finding),
            Err(stop) => break stop,
        };
        passes = if obstacle.is_none() { passes + 1 } else { 0 };
        if passes >= watch.passes {
            job.output.write_line(&format!("{check}: {word}"));
            return Ok(Outcome::succeeded());
        }
        let reason = obstacle.unwrap_or_else(|| format!("The check has passed {passes} of {} times", watch.passes));
        if reason != last_reason {
            job.output.write_line(&format!("{check}: not {word}. {reason}"));
            last_reason = reason;
        }
        if let Err(stop) = job.unless_stopped(sleep(watch.interval.unwrap_or(interval))).await {
            break stop;
        }
        interval = MAX_INTERVAL.min(interval.mul_f32(1.25));
    };
    match stop {
        Stop::TimedOut => Ok(Outcome::failed(format!("{check} was not {word} in time. {last_reason}").trim_end())),
        Stop::Cancelled | Stop::Lost => Err(stop),
    }
}

/// Runs a check one time, from the job's host.
pub async fn run_once(job: &mut Job, check: &Check, goal: Goal) -> Result<Reading, Stop> {
    match check {
        Check::Tcp { host, port } => run_network_check(job, check_tcp(&*job.host, host, *port)).await,
        Check::Http { url, status, body } => {
            run_network_check(job, check_http(&*job.host, url, *status, body.as_deref())).await
        }
        Check::Service { name } => Ok(finding_of_service(service::state(job, name).await?, goal).into()),
        Check::Task(call) => task::run(job, call, FETCHED_TASK_LIFETIME).await.map(reading_of_program),
        Check::Nagios { plugin, arguments } => check_nagios(job, plugin, arguments).await,
    }
}

/// Judges a service's state. One that is changing falls short of either goal.
fn finding_of_service(state: ServiceState, goal: Goal) -> Finding {
    match state {
        ServiceState::Running => Finding::Up,
        ServiceState::Changing(_) if goal == Goal::Gone => Finding::Up,
        ServiceState::Changing(reason) | ServiceState::Stopped(reason) => Finding::Down(reason),
        ServiceState::Unknown(reason) => Finding::Unclear(reason),
    }
}

/// Judges a check by its program's outcome. A program that never ran leaves no result, and proves nothing.
fn reading_of_program(outcome: Outcome) -> Reading {
    let reason = outcome.reason.unwrap_or_default();
    let finding = if outcome.ending == JobEnding::Succeeded {
        Finding::Up
    } else if outcome.result.is_none() {
        Finding::Unclear(reason)
    } else {
        Finding::Down(reason)
    };
    finding.into()
}

async fn run_network_check(job: &Job, check: impl Future<Output = anyhow::Result<()>>) -> Result<Reading, Stop> {
    let answer = job.unless_stopped(timeout(NETWORK_CHECK_TIMEOUT, check)).await?;
    let finding = match answer.context("No answer").flatten() {
        Ok(()) => Finding::Up,
        Err(error) if never_reached_the_service(&error) => Finding::Unclear(error.to_string()),
        Err(error) => Finding::Down(error.to_string()),
    };
    Ok(finding.into())
}

/// Whether the error says nothing about the service: a broken URL, an unknown name or an untrusted certificate.
fn never_reached_the_service(error: &anyhow::Error) -> bool {
    use std::io::ErrorKind::*;
    match error.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
        Some(
            ConnectionRefused | ConnectionReset | ConnectionAborted | UnexpectedEof | BrokenPipe | TimedOut
            | HostUnreachable | AddrNotAvailable,
        ) => false,
        Some(_) => true,
        None => error.is::<http::Error>() || error.is::<rustls::pki_types::InvalidDnsNameError>(),
    }
}

async fn check_tcp(from: &dyn Host, host: &str, port: u16) -> anyhow::Result<()> {
    from.connect(host, port).await?;
    Ok(())
}

async fn check_http(
    from: &dyn Host,
    url: &str,
    expected_status: Option<u16>,
    expected_text: Option<&str>,
) -> anyhow::Result<()> {
    let request = http::Request::get(url).body(String::new())?;
    let stream = from.connect(crate::http::host(request.uri()), crate::http::port(request.uri())).await?;
    let response = crate::http::send_on(stream, request, &SYSTEM_TLS, crate::http::MAX_BODY_BYTES).await?;
    let status = response.status();
    let is_expected = match expected_status {
        Some(expected) => status == expected,
        None => status.is_success() || status.is_redirection(),
    };
    ensure!(is_expected, "The HTTP status was {status}");
    if let Some(text) = expected_text {
        ensure!(response.body().contains(text), "The response does not contain “{text}”");
    }
    Ok(())
}

/// Runs a Nagios plugin. Only OK is up, and only CRITICAL is down.
async fn check_nagios(job: &mut Job, plugin: &str, arguments: &[String]) -> Result<Reading, Stop> {
    // Plugins come only from where tasks do, because some stock plugins run any command that they are given.
    let program = match task::find_program(job, plugin, FETCHED_TASK_LIFETIME).await? {
        Ok((program, _)) => program.with(arguments),
        Err(reason) => return Ok(Finding::Unclear(reason).into()),
    };
    let mut stdout = Vec::new();
    let keep_stdout = |_: &mut _, stream, bytes: &[u8]| {
        if stream == Stream::Out {
            let room = nagios::MAX_BYTES.saturating_sub(stdout.len());
            stdout.extend(bytes.iter().take(room));
        }
    };
    let status = process::run(job, program, keep_stdout).await?;
    let (summary, metrics) = nagios::read(&thenward_files::decode_lossy(&stdout));
    let finding = match status.map(|status| status.code()) {
        Ok(Some(0)) => Finding::Up,
        Ok(Some(2)) => Finding::Down(summary),
        Ok(_) => Finding::Unclear(summary),
        Err(reason) => Finding::Unclear(reason),
    };
    Ok(Reading { finding, metrics })
}
