//! Runs a program for a job, with its secrets hidden.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use thenward_model::executions::protocol::Outcome;
use tokio::sync::mpsc;

use super::{Ended, Job, Output, Program, Stop, Stream};

/// `read` decides what reaches the output, and sees no secret.
pub async fn run(
    job: &mut Job,
    program: Program,
    mut read: impl FnMut(&mut Output, Stream, &[u8]),
) -> Result<Ended, Stop> {
    let (sender, mut chunks) = mpsc::channel(4);
    let host = job.host.clone();
    let mut running = host.run(program, sender, Box::pin(job.stopped()));
    let mut masks = [job.mask.clone(), job.mask.clone()];
    let mut pass_on =
        |(stream, bytes): (Stream, Vec<u8>)| read(&mut job.output, stream, &masks[stream as usize].feed(&bytes));
    let ended = loop {
        tokio::select! {
            Some(chunk) = chunks.recv() => pass_on(chunk),
            ended = &mut running => break ended,
        }
    };
    std::iter::from_fn(|| chunks.try_recv().ok()).for_each(pass_on);
    for stream in [Stream::Out, Stream::Err] {
        read(&mut job.output, stream, &masks[stream as usize].finish());
    }
    ended
}

/// Judges a program by its exit status alone. A failure has a result, if an empty one, only if the program ran.
pub async fn run_plainly(job: &mut Job, program: Program, what: &str) -> Result<Outcome, Stop> {
    Ok(match run(job, program, |output, _, bytes| output.write(bytes)).await? {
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
