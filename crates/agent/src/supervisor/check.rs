//! Repeats a readiness check until it passes.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use rustls::{ClientConfig, RootCertStore};
use thenward_model::protocol::{Ending, Outcome};
use thenward_model::workflow::Check;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::{Job, Stop, task};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

static SYSTEM_TRUST: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(crate::http::trusting(roots.into()).with_no_client_auth())
});

pub async fn await_pass(job: &mut Job, check: &Check) -> Result<Outcome, Stop> {
    let (mut pause, mut last) = (FIRST_PAUSE, String::new());
    let stop = loop {
        match probe(job, check).await {
            Ok(Ok(())) => {
                job.output.say(&format!("{check}: ready"));
                return Ok(Outcome::succeeded());
            }
            Ok(Err(why)) if why == last => {}
            Ok(Err(why)) => {
                job.output.say(&format!("{check}: not ready. {why}"));
                last = why;
            }
            Err(stop) => break stop,
        }
        if let Err(stop) = job.unless_stopped(sleep(pause)).await {
            break stop;
        }
        pause = LONGEST_PAUSE.min(pause.mul_f32(1.25));
    };
    Ok(stop.waiting_for(format!("{check} never became ready. {last}").trim_end()))
}

/// One try: it passes, or says why not.
async fn probe(job: &mut Job, check: &Check) -> Result<Result<(), String>, Stop> {
    let answer = match check {
        Check::Tcp { host, port } => job.unless_stopped(timeout(TIME_TO_ANSWER, tcp(host, *port))).await?,
        Check::Http { url } => job.unless_stopped(timeout(TIME_TO_ANSWER, http(url))).await?,
        Check::Task(call) => {
            let outcome = task::run(job, call).await?;
            return Ok(if outcome.ending == Ending::Succeeded {
                Ok(())
            } else {
                Err(outcome.reason.unwrap_or_default())
            });
        }
    };
    Ok(answer.context("No answer").flatten().map_err(|error| error.to_string()))
}

async fn tcp(host: &str, port: u16) -> anyhow::Result<()> {
    Ok(TcpStream::connect((host, port)).await.map(drop)?)
}

async fn http(url: &str) -> anyhow::Result<()> {
    let status = crate::http::send(http::Request::get(url).body(String::new())?, &SYSTEM_TRUST).await?.status();
    ensure!(status.is_success() || status.is_redirection(), "It answered {status}");
    Ok(())
}
