//! Passes an answer from a thread of the pool to its client, a chunk at a time.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures_util::{FutureExt, Stream, StreamExt};
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::TrySendError;

use super::Running;
use super::work::{Work, cancelled};
use crate::{Error, Result};

const CHUNK_BYTES: usize = 64 << 10;
/// How many chunks may be ready before the work waits for its client.
const READY_CHUNKS: usize = 8;
/// How often work that waits for its client checks whether it must stop.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Where work writes its answer.
pub struct Sink {
    sender: mpsc::Sender<Vec<u8>>,
    /// The thread that writes, which the reader wakes when it has made room.
    writer: Arc<OnceLock<Thread>>,
    unsent: Vec<u8>,
    has_sent: bool,
    /// How long the work has waited for its client so far.
    stalled: Duration,
}

pub(super) struct Receiver {
    chunks: mpsc::Receiver<Vec<u8>>,
    writer: Arc<OnceLock<Thread>>,
}

/// An answer as it is written. It ends with an error if it is not whole. Dropping it cancels the work.
pub struct Chunks {
    first: Option<Vec<u8>>,
    receiver: Receiver,
    /// The work, whose result is the last chunk. This is `None` once that has been taken.
    running: Option<Running<Vec<u8>>>,
}

pub(super) fn channel() -> (Sink, Receiver) {
    let (sender, chunks) = mpsc::channel(READY_CHUNKS);
    let writer = Arc::<OnceLock<Thread>>::default();
    let sink = Sink { sender, writer: writer.clone(), unsent: Vec::new(), has_sent: false, stalled: Duration::ZERO };
    (sink, Receiver { chunks, writer })
}

impl Sink {
    /// Adds to the answer. It blocks while the client is behind, and fails if the work must stop.
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some((fitting, rest)) = bytes.split_at_checked(CHUNK_BYTES - self.unsent.len()) {
            self.unsent.extend_from_slice(fitting);
            let chunk = std::mem::replace(&mut self.unsent, Vec::with_capacity(CHUNK_BYTES));
            self.send(chunk)?;
            bytes = rest;
        }
        self.unsent.extend_from_slice(bytes);
        Ok(())
    }

    /// Takes back what has been written. It returns false if that is too late, since a chunk has gone.
    pub fn rewind(&mut self) -> bool {
        if !self.has_sent {
            self.unsent.clear();
        }
        !self.has_sent
    }

    pub(super) fn into_unsent(self) -> Vec<u8> {
        self.unsent
    }

    fn send(&mut self, mut chunk: Vec<u8>) -> Result<()> {
        let work = Work::current().ok_or_else(|| Error::internal("An answer was written outside the pool"))?;
        self.writer.get_or_init(thread::current);
        self.has_sent = true;
        let stalled_before = self.stalled;
        loop {
            work.check()?;
            chunk = match self.sender.try_send(chunk) {
                Ok(()) => return Ok(()),
                Err(TrySendError::Closed(_)) => return Err(cancelled()),
                Err(TrySendError::Full(chunk)) => chunk,
            };
            let limits = work.threads.limits;
            let is_in_the_way = self.stalled >= limits.stall_when_busy && work.threads.has_waiting_work();
            if is_in_the_way || self.stalled - stalled_before >= limits.stall {
                work.threads.count_stop();
                return Err(Error::Busy("The client read the answer too slowly".into()));
            }
            let since = Instant::now();
            thread::park_timeout(CHECK_INTERVAL);
            self.stalled += since.elapsed();
        }
    }
}

impl Chunks {
    /// Waits for the first chunk.
    pub(super) async fn begin(receiver: Receiver, running: Running<Vec<u8>>) -> Result<Self> {
        let mut chunks = Self { first: None, receiver, running: Some(running) };
        chunks.first = chunks.next().await.transpose()?;
        Ok(chunks)
    }

    /// Whether nothing is left of the answer. Before any of it is read, that means that the work wrote nothing.
    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.running.is_none()
    }
}

impl Stream for Chunks {
    type Item = Result<Vec<u8>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(first) = self.first.take() {
            return Poll::Ready(Some(Ok(first)));
        }
        if let Some(chunk) = ready!(self.receiver.chunks.poll_recv(context)) {
            if let Some(writer) = self.receiver.writer.get() {
                writer.unpark();
            }
            return Poll::Ready(Some(Ok(chunk)));
        }
        let Some(running) = &mut self.running else { return Poll::Ready(None) };
        let last = ready!(running.outcome.poll_unpin(context)).unwrap_or_else(|_| Err(super::panicked()));
        self.running = None;
        Poll::Ready(Some(last).filter(|last| !last.as_ref().is_ok_and(Vec::is_empty)))
    }
}
