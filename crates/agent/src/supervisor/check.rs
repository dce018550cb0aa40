//! Repeats a check until it has given the wanted answer often enough.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use rustls::{ClientConfig, RootCertStore};
use thenward_model::protocol::{Ending, Outcome};
use thenward_model::text::shorten;
use thenward_model::workflow::{Check, Watch};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::process::{self, Stream};
use super::{Job, Stop, system, task};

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

#[derive(Debug, Clone, PartialEq)]
enum Finding {
    Up,
    Down(String),
    /// The check itself is at fault, which proves neither.
    Unclear(String),
}

pub async fn watch(job: &mut Job, watch: &Watch, wanted: Wanted) -> Result<Outcome, Stop> {
    let (check, word) = (&watch.check, if wanted == Wanted::Ready { "ready" } else { "gone" });
    job.deadline = watch.within.map_or(job.deadline, |within| job.deadline.min(Instant::now() + within));
    let (mut pause, mut passes, mut last) = (FIRST_PAUSE, 0, String::new());
    let stop = loop {
        let obstacle = match (probe(job, check).await, wanted) {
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
        Stop::Cancelled => Err(stop),
    }
}

async fn probe(job: &mut Job, check: &Check) -> Result<Finding, Stop> {
    let of_outcome = |outcome: Outcome| match outcome.ending {
        Ending::Succeeded => Finding::Up,
        _ if outcome.result.is_none() => Finding::Unclear(outcome.reason.unwrap_or_default()),
        _ => Finding::Down(outcome.reason.unwrap_or_default()),
    };
    let answer = match check {
        Check::Tcp { host, port } => job.unless_stopped(timeout(TIME_TO_ANSWER, tcp(host, *port))).await?,
        Check::Http { url, status, body } => {
            job.unless_stopped(timeout(TIME_TO_ANSWER, http(url, *status, body.as_deref()))).await?
        }
        Check::Service { name } => return system::service(job, name, "status").await.map(of_outcome),
        Check::Task(call) => return task::run(job, call).await.map(of_outcome),
        Check::Nagios { plugin, arguments } => return nagios(job, plugin, arguments).await,
    };
    Ok(match answer.context("No answer").flatten() {
        Ok(()) => Finding::Up,
        Err(error) if never_reached_the_service(&error) => Finding::Unclear(error.to_string()),
        Err(error) => Finding::Down(error.to_string()),
    })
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

async fn tcp(host: &str, port: u16) -> anyhow::Result<()> {
    Ok(TcpStream::connect((host, port)).await.map(drop)?)
}

async fn http(url: &str, wanted: Option<u16>, text: Option<&str>) -> anyhow::Result<()> {
    let response = crate::http::send(http::Request::get(url).body(String::new())?, &SYSTEM_TRUST).await?;
    let status = response.status();
    ensure!(
        wanted.map_or(status.is_success() || status.is_redirection(), |wanted| status == wanted),
        "It answered {status}"
    );
    ensure!(text.is_none_or(|text| response.body().contains(text)), "Its answer lacks “{}”", text.unwrap_or_default());
    Ok(())
}

/// Only OK is up, and only CRITICAL is down.
async fn nagios(job: &mut Job, plugin: &str, arguments: &[String]) -> Result<Finding, Stop> {
    // From the tasks folder only: some stock plugins run any command that they are given.
    let mut command = match task::command(job, plugin) {
        Ok((command, _)) => command,
        Err(why) => return Ok(Finding::Unclear(why)),
    };
    command.args(arguments);
    let mut said = Vec::new();
    let keep = |_: &mut _, stream, bytes: &[u8]| {
        said.extend(bytes.iter().filter(|_| stream == Stream::Out).take(4096_usize.saturating_sub(said.len())))
    };
    let status = process::run(job, command, Vec::new(), keep).await?;
    let said = String::from_utf8_lossy(&said);
    let summary = shorten(said.split(['|', '\n']).next().unwrap_or_default().trim(), 300);
    Ok(match status.map(|status| status.code()) {
        Ok(Some(0)) => Finding::Up,
        Ok(Some(2)) => Finding::Down(summary),
        Ok(_) => Finding::Unclear(summary),
        Err(why) => Finding::Unclear(why),
    })
}
