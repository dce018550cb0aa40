//! Repeats a check until it has given the wanted answer often enough.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use rustls::{ClientConfig, RootCertStore};
use thenward_model::executions::protocol::{Ending, Outcome};
use thenward_model::executions::workflow::{Check, Watch};
use thenward_model::machines::health::{Finding, Reading};
use thenward_wire::nagios;
use tokio::time::{Instant, sleep, timeout};

use super::{Host, Job, Stop, Stream, process, system, task};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

static SYSTEM_TRUST: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(crate::http::trusting(roots.into()).with_no_client_auth())
});

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wanted {
    Ready,
    Gone,
}

pub async fn watch(job: &mut Job, watch: &Watch, wanted: Wanted) -> Result<Outcome, Stop> {
    let check = &watch.check;
    let word = if wanted == Wanted::Ready { "ready" } else { "gone" };
    job.deadline = watch.within.map_or(job.deadline, |within| job.deadline.min(Instant::now() + within));
    let mut pause = FIRST_PAUSE;
    let mut passes = 0;
    let mut last = String::new();
    let stop = loop {
        let obstacle = match (look(job, check).await.map(|reading| reading.finding), wanted) {
            (Err(stop), _) => break stop,
            (Ok(Finding::Up), Wanted::Ready) | (Ok(Finding::Down(_)), Wanted::Gone) => None,
            (Ok(Finding::Up), Wanted::Gone) => Some("It still answers".to_owned()),
            (Ok(Finding::Down(why) | Finding::Unclear(why)), _) => Some(why),
        };
        passes = if obstacle.is_none() { passes + 1 } else { 0 };
        if passes >= watch.passes {
            job.output.say(&format!("{check}: {word}"));
            return Ok(Outcome::succeeded());
        }
        let why = obstacle.unwrap_or_else(|| format!("It has passed {passes} of {} times", watch.passes));
        if why != last {
            job.output.say(&format!("{check}: not {word}. {why}"));
            last = why;
        }
        if let Err(stop) = job.unless_stopped(sleep(watch.interval.unwrap_or(pause))).await {
            break stop;
        }
        pause = LONGEST_PAUSE.min(pause.mul_f32(1.25));
    };
    match stop {
        Stop::TimedOut => Ok(Outcome::failed(format!("{check} was not {word} in time. {last}").trim_end())),
        _ => Err(stop),
    }
}

pub async fn look(job: &mut Job, check: &Check) -> Result<Reading, Stop> {
    let of_outcome = |outcome: Outcome| match outcome.ending {
        Ending::Succeeded => Finding::Up.into(),
        _ if outcome.result.is_none() => Finding::Unclear(outcome.reason.unwrap_or_default()).into(),
        _ => Finding::Down(outcome.reason.unwrap_or_default()).into(),
    };
    let answer = match check {
        Check::Tcp { host, port } => job.unless_stopped(timeout(TIME_TO_ANSWER, tcp(&*job.host, host, *port))).await?,
        Check::Http { url, status, body } => {
            job.unless_stopped(timeout(TIME_TO_ANSWER, http(&*job.host, url, *status, body.as_deref()))).await?
        }
        Check::Service { name } => return system::service(job, name, "status").await.map(of_outcome),
        Check::Task(call) => return task::run(job, call).await.map(of_outcome),
        Check::Nagios { plugin, arguments } => return nagios(job, plugin, arguments).await,
    };
    Ok(Reading::from(match answer.context("No answer").flatten() {
        Ok(()) => Finding::Up,
        Err(error) if never_reached_the_service(&error) => Finding::Unclear(error.to_string()),
        Err(error) => Finding::Down(error.to_string()),
    }))
}

/// As with a broken URL, a name that does not resolve, or a certificate that is not trusted.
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

async fn tcp(from: &dyn Host, host: &str, port: u16) -> anyhow::Result<()> {
    Ok(from.connect(host, port).await.map(drop)?)
}

async fn http(from: &dyn Host, url: &str, wanted: Option<u16>, text: Option<&str>) -> anyhow::Result<()> {
    let request = http::Request::get(url).body(String::new())?;
    let stream = from.connect(crate::http::host(request.uri()), crate::http::port(request.uri())).await?;
    let response = crate::http::send_on(stream, request, &SYSTEM_TRUST, crate::http::MAX_BODY_BYTES).await?;
    let status = response.status();
    ensure!(
        wanted.map_or(status.is_success() || status.is_redirection(), |wanted| status == wanted),
        "It answered {status}"
    );
    ensure!(text.is_none_or(|text| response.body().contains(text)), "Its answer lacks “{}”", text.unwrap_or_default());
    Ok(())
}

/// Only OK is up, and only CRITICAL is down.
async fn nagios(job: &mut Job, plugin: &str, arguments: &[String]) -> Result<Reading, Stop> {
    // From the tasks folder only: some stock plugins run any command that they are given.
    let program = match task::program(job, plugin) {
        Ok((program, _)) => program.with(arguments),
        Err(why) => return Ok(Finding::Unclear(why).into()),
    };
    let mut said = Vec::new();
    let keep = |_: &mut _, stream, bytes: &[u8]| {
        said.extend(bytes.iter().filter(|_| stream == Stream::Out).take(nagios::MAX_BYTES.saturating_sub(said.len())))
    };
    let status = process::run(job, program, keep).await?;
    let (summary, metrics) = nagios::read(&thenward_files::decode_lossy(&said));
    let finding = match status.map(|status| status.code()) {
        Ok(Some(0)) => Finding::Up,
        Ok(Some(2)) => Finding::Down(summary),
        Ok(_) => Finding::Unclear(summary),
        Err(why) => Finding::Unclear(why),
    };
    Ok(Reading { finding, metrics })
}
