//! Starts a job's supervisor, and tells the server what the journal says of the job.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{FromAgent, JobEnding, Order, Outcome};
use tokio::process::Child;
use tokio::sync::mpsc;

use crate::journal::{Entry, Progress};
use crate::supervisor::{self, JobSettings};

const CHUNK_BYTES: usize = 32 << 10;
/// The journal is polled quickly at first, so that a short job is reported at once, and then ever more slowly.
const FIRST_POLL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Reports one job's start, output and outcome to the server.
pub struct Follower {
    pub job: JobId,
    pub entry: Entry,
    pub outbox: mpsc::Sender<FromAgent>,
}

impl Follower {
    /// Starts the job unless the journal has it, then follows it.
    pub async fn run(self, order: Order, settings: &JobSettings) -> anyhow::Result<()> {
        if let Err(error) = self.entry.reserve() {
            let outcome = order.action.map_or_else(Outcome::failed, |_| supervisor::cannot_record(&self.entry, &error));
            return Ok(self.outbox.send(FromAgent::Finished { job: self.job, outcome }).await?);
        }
        let mut supervisor = None;
        if let Err(reason) = &order.action {
            self.entry.decline(&Outcome::failed(reason))?;
        } else if self.entry.progress() == Progress::NotStarted {
            tracing::info!(job = %self.job, "Starting a job");
            match supervisor::spawn(&self.entry, order, settings).await {
                Ok(child) => supervisor = Some(child),
                Err(error) => self.entry.decline(&Outcome::failed(format!("The job cannot be started: {error}")))?,
            }
        }
        self.report_until_ended(0, supervisor).await
    }

    /// Follows a job that the server knows to have started.
    pub async fn follow(self, output_from: u64) -> anyhow::Result<()> {
        let lost = Outcome::because(JobEnding::Unknown, "The job started, but is no longer in the node's job journal");
        self.entry.decline(&lost)?;
        self.report_until_ended(output_from, None).await
    }

    async fn report_until_ended(&self, mut sent_bytes: u64, mut supervisor: Option<Child>) -> anyhow::Result<()> {
        let job = self.job;
        let mut has_reported_start = false;
        let mut interval = FIRST_POLL_INTERVAL;
        loop {
            // Progress is read before the output, so that an outcome is never sent ahead of the last lines.
            let progress = self.entry.progress();
            if !has_reported_start && self.entry.output_path().exists() {
                has_reported_start = true;
                self.outbox.send(FromAgent::Started { job }).await?;
            }
            while let Some((text, to)) = self.read_output(sent_bytes, progress == Progress::Running) {
                self.outbox.send(FromAgent::Output { job, from: sent_bytes, to, text }).await?;
                sent_bytes = to;
            }
            if let Progress::Ended(outcome) = progress {
                tracing::info!(%job, ending = ?outcome.ending, "Job ended");
                return Ok(self.outbox.send(FromAgent::Finished { job, outcome }).await?);
            }
            if let Some(child) = &mut supervisor {
                if let Ok(status) = tokio::time::timeout(interval, child.wait()).await {
                    supervisor = None;
                    let reason = format!("The job's supervisor did not start it ({})", status?);
                    self.entry.decline(&Outcome::failed(reason))?;
                }
            } else {
                tokio::time::sleep(interval).await;
            }
            interval = MAX_POLL_INTERVAL.min(interval * 2);
        }
    }

    /// Returns the next piece of output, and the offset at which it ends.
    fn read_output(&self, from: u64, is_running: bool) -> Option<(String, u64)> {
        let mut bytes = vec![0; CHUNK_BYTES];
        let mut length = File::open(self.entry.output_path()).ok()?.read_at(&mut bytes, from).ok()?;
        if is_running || length == CHUNK_BYTES {
            length -= unfinished_character(&bytes[..length]);
        }
        if length == 0 {
            return None;
        }
        Some((String::from_utf8_lossy(&bytes[..length]).into_owned(), from + length as u64))
    }
}

/// Counts the bytes at the end that may be the start of a UTF-8 character.
fn unfinished_character(bytes: &[u8]) -> usize {
    let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_cut_short = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
    if is_cut_short { tail.len() } else { 0 }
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
