//! Runs a program for a job, and hides the job's secrets in what it prints.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use thenward_model::JsonObject;
use thenward_model::executions::protocol::Outcome;
use tokio::sync::mpsc;

use super::{Job, Output, Program, ProgramResult, Stop, Stream};

/// Runs a program, and gives what it prints to `on_chunk`, which sees no secret and decides what reaches the output.
pub async fn run(
    job: &mut Job,
    program: Program,
    on_chunk: impl FnMut(&mut Output, Stream, &[u8]),
) -> Result<ProgramResult, Stop> {
    let stop = job.stopped();
    run_until(job, program, stop, on_chunk).await
}

/// Like [`run`], but `stop` decides when the program is killed.
pub async fn run_until(
    job: &mut Job,
    program: Program,
    stop: impl Future<Output = Stop> + Send,
    mut on_chunk: impl FnMut(&mut Output, Stream, &[u8]),
) -> Result<ProgramResult, Stop> {
    let (sender, mut chunks) = mpsc::channel(4);
    let host = job.host.clone();
    let mut running = host.run(program, sender, Box::pin(stop));
    // Each stream has its own mask, since a secret may be split across chunks of either.
    let mut masks = [job.mask.clone(), job.mask.clone()];
    let mut forward = |(stream, bytes): (Stream, Vec<u8>)| {
        let masked = masks[stream as usize].feed(&bytes);
        on_chunk(&mut job.output, stream, &masked);
    };
    let result = loop {
        tokio::select! {
            Some(chunk) = chunks.recv() => forward(chunk),
            result = &mut running => break result,
        }
    };
    while let Ok(chunk) = chunks.try_recv() {
        forward(chunk);
    }
    for stream in [Stream::Out, Stream::Err] {
        on_chunk(&mut job.output, stream, &masks[stream as usize].finish());
    }
    result
}

/// Runs a program, and writes all that it prints to the job's output.
pub async fn run_to_output(job: &mut Job, program: Program) -> Result<ProgramResult, Stop> {
    run(job, program, |output, _, bytes| output.write(bytes)).await
}

/// Runs a program, and judges it by its exit status alone. `subject` names it in the reason for a failure.
///
/// A failure has a result, which is empty, only if the program ran.
pub async fn run_for_outcome(job: &mut Job, program: Program, subject: &str) -> Result<Outcome, Stop> {
    Ok(match run_to_output(job, program).await? {
        Ok(status) => Outcome { result: (!status.success()).then(JsonObject::new), ..outcome_of(status, subject) },
        Err(reason) => Outcome::failed(reason),
    })
}

/// Judges a program by its exit status. `subject` names it in the reason for a failure.
pub fn outcome_of(status: ExitStatus, subject: &str) -> Outcome {
    let outcome = match status.success() {
        true => Outcome::succeeded(),
        false => Outcome::failed(format!("{subject} {}", describe_exit(status))),
    };
    Outcome { exit_code: status.code(), ..outcome }
}

/// Whether a program was killed, or a shell could not run it. Either says nothing of what the program was to find out.
pub fn could_not_run(status: ExitStatus) -> bool {
    matches!(status.code(), None | Some(126 | 127))
}

/// Says how a program ended, in words that follow its name.
pub fn describe_exit(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exited with {code}"),
        None => format!("was killed by signal {}", status.signal().unwrap_or_default()),
    }
}
