//! Runs a program for a job: feeds it, reads it, and stops it with everything that it started.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use thenward_model::protocol::Outcome;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::mask::Mask;
use super::output::Output;
use super::{Job, Stop};

/// Between SIGTERM and SIGKILL.
const TIME_TO_TIDY: Duration = Duration::from_secs(10);
/// A daemon that the program started may keep its pipes open for ever.
const TIME_TO_DRAIN: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

/// Gives the exit status, or why the program cannot be run. `read` decides what reaches the output, and sees no secret.
pub async fn run(
    job: &mut Job,
    mut command: Command,
    input: Vec<u8>,
    mut read: impl FnMut(&mut Output, Stream, &[u8]),
) -> Result<Result<ExitStatus, String>, Stop> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => return Ok(Err(format!("Cannot run {}: {error}", command.as_std().get_program().display()))),
    };
    let (sender, mut chunks) = mpsc::channel(4);
    child.stdout.take().map(|pipe| tokio::spawn(forward(pipe, Stream::Out, job.mask.clone(), sender.clone())));
    child.stderr.take().map(|pipe| tokio::spawn(forward(pipe, Stream::Err, job.mask.clone(), sender)));
    // A program need not read its input.
    child.stdin.take().map(|mut pipe| tokio::spawn(async move { pipe.write_all(&input).await }));

    let stopped = job.stopped();
    let mut reading = std::pin::pin!(async {
        while let Some((stream, bytes)) = chunks.recv().await {
            read(&mut job.output, stream, &bytes);
        }
    });
    let mut waiting = std::pin::pin!(wait(&mut child, stopped));
    tokio::select! {
        ended = &mut waiting => {
            timeout(TIME_TO_DRAIN, reading).await.ok();
            ended
        }
        () = &mut reading => waiting.await,
    }
}

/// Judges a program by its exit status alone. A failure has a result, if an empty one, only if the program ran.
pub async fn run_plainly(job: &mut Job, command: Command, what: &str) -> Result<Outcome, Stop> {
    Ok(match run(job, command, Vec::new(), |output, _, bytes| output.write(bytes)).await? {
        Ok(status) if status.success() => Outcome::succeeded(),
        Ok(status) => {
            Outcome { result: Some(Default::default()), ..Outcome::failed(format!("{what} {}", describe(status))) }
        }
        Err(why) => Outcome::failed(why),
    })
}

pub fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with {code}"),
        (None, signal) => format!("was killed by signal {}", signal.unwrap_or_default()),
    }
}

async fn forward(
    mut pipe: impl AsyncRead + Unpin,
    stream: Stream,
    mut mask: Mask,
    chunks: mpsc::Sender<(Stream, Vec<u8>)>,
) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        // Reading goes on with no listener, so that the writer never blocks.
        chunks.send((stream, mask.feed(&buffer[..length]))).await.ok();
    }
    chunks.send((stream, mask.finish())).await.ok();
}

async fn wait(child: &mut Child, stopped: impl Future<Output = Stop>) -> Result<Result<ExitStatus, String>, Stop> {
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let stop = tokio::select! {
        status = child.wait() => return Ok(status.map_err(|error| error.to_string())),
        stop = stopped => stop,
    };
    for signal in [Signal::TERM, Signal::KILL] {
        group.map(|group| kill_process_group(group, signal));
        let all_ended = async {
            child.wait().await.ok();
            // A wrapper script dies at once, while what it started may still be tidying up.
            while signal == Signal::TERM && group.is_some_and(|group| test_kill_process_group(group).is_ok()) {
                tokio::time::sleep(super::POLL).await;
            }
        };
        timeout(TIME_TO_TIDY, all_ended).await.ok();
    }
    Err(stop)
}
