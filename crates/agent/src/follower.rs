//! Starts a job's supervisor, and tells the server what the journal says of the job.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{Ending, FromAgent, Order, Outcome};
use tokio::process::Child;
use tokio::sync::mpsc;

use crate::journal::{Entry, Progress};
use crate::supervisor::{self, Kit};

const CHUNK_BYTES: usize = 32 << 10;
const SLOWEST_POLL: Duration = Duration::from_millis(200);

pub struct Follower {
    pub job: JobId,
    pub entry: Entry,
    pub outbox: mpsc::Sender<FromAgent>,
}

impl Follower {
    /// Starts the job unless the journal has it, then follows it.
    pub async fn run(self, order: Order, kit: &Kit) -> anyhow::Result<()> {
        let mut supervisor = None;
        if let Err(why) = &order.action {
            self.entry.decline(&Outcome::failed(why))?;
        } else if self.entry.progress() == Progress::NotStarted {
            tracing::info!(job = %self.job, "Starting a job");
            match supervisor::spawn(&self.entry, order, kit).await {
                Ok(child) => supervisor = Some(child),
                Err(error) => self.entry.decline(&Outcome::failed(format!("The job cannot be started: {error}")))?,
            }
        }
        self.report(0, supervisor).await
    }

    /// Follows a job that the server knows to have started.
    pub async fn follow(self, output_from: u64) -> anyhow::Result<()> {
        self.entry
            .decline(&Outcome::because(Ending::Unknown, "The job started, and the node's journal has lost it"))?;
        self.report(output_from, None).await
    }

    async fn report(&self, mut sent: u64, mut supervisor: Option<Child>) -> anyhow::Result<()> {
        let job = self.job;
        let mut announced = false;
        let mut pause = Duration::from_millis(1);
        loop {
            // Before the output, so that a result is never sent ahead of the last lines.
            let progress = self.entry.progress();
            if !announced && self.entry.output().exists() {
                announced = true;
                self.outbox.send(FromAgent::Started { job }).await?;
            }
            while let Some((text, to)) = self.read_output(sent, progress == Progress::Running) {
                self.outbox.send(FromAgent::Output { job, from: sent, to, text }).await?;
                sent = to;
            }
            if let Progress::Ended(outcome) = progress {
                tracing::info!(%job, ending = ?outcome.ending, "Job ended");
                return Ok(self.outbox.send(FromAgent::Finished { job, outcome }).await?);
            }
            if let Some(child) = &mut supervisor {
                if let Ok(status) = tokio::time::timeout(pause, child.wait()).await {
                    supervisor = None;
                    self.entry
                        .decline(&Outcome::failed(format!("The job's supervisor did not start it ({})", status?)))?;
                }
            } else {
                tokio::time::sleep(pause).await;
            }
            pause = SLOWEST_POLL.min(pause * 2);
        }
    }

    /// The next piece of output, and where it ends.
    fn read_output(&self, from: u64, more_to_come: bool) -> Option<(String, u64)> {
        let mut bytes = vec![0; CHUNK_BYTES];
        let mut length = File::open(self.entry.output()).ok()?.read_at(&mut bytes, from).ok()?;
        if more_to_come || length == CHUNK_BYTES {
            length -= unfinished_character(&bytes[..length]);
        }
        (length > 0).then(|| (String::from_utf8_lossy(&bytes[..length]).into_owned(), from + length as u64))
    }
}

/// How many bytes at the end may be the start of a character.
fn unfinished_character(bytes: &[u8]) -> usize {
    let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    if str::from_utf8(tail).is_err_and(|error| error.error_len().is_none()) { tail.len() } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::unfinished_character;

    #[test]
    fn output_is_not_cut_inside_a_character() {
        assert_eq!(unfinished_character(&"a€".as_bytes()[..3]), 2);
        assert_eq!(unfinished_character("a€".as_bytes()), 0);
        assert_eq!(unfinished_character(b"a\xff"), 0);
    }
}
