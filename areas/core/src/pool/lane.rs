//! The lanes of the pool. Each has its own threads and its own queue.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::time::Duration;

use thenward_store::Readers;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Error, Result, lock};

/// At this niceness, nine threads together get as much of a busy core as one ordinary thread.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 10;
/// This equals the stack of the server's async workers.
const STACK_BYTES: usize = 8 << 20;

/// A kind of work. Work waits only behind other work of its own kind.
#[derive(Debug, Clone, Copy, PartialEq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Lane {
    /// The queries that a compile waits for. The memory budget counts what they hold, but never refuses them.
    Compile,
    /// What a page, the REST API or the server itself asks about many nodes.
    Page,
    /// Any other query of PuppetDB's API. It runs at low priority.
    Query,
    /// A download. It runs at low priority.
    Export,
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub threads: usize,
    /// How much work may wait for a thread, and for how long.
    pub queue: usize,
    pub queue_wait: Duration,
    /// How long work may have a thread.
    pub deadline: Duration,
    /// How long a client may take nothing of a streamed answer.
    pub stall: Duration,
    /// How long, in all, work may have waited for its client before it gives its thread up to work in the queue.
    pub stall_when_busy: Duration,
}

/// What a lane is doing, and what it has done since the server started.
#[derive(Debug, Clone, Copy)]
pub struct LaneStatus {
    pub lane: Lane,
    pub running: usize,
    pub waiting: usize,
    pub started: u64,
    /// How much work was turned away because the lane was busy.
    pub refused: u64,
    /// How much work was stopped by its deadline, the memory budget or a slow client.
    pub stopped: u64,
}

/// Runs on a lane's thread. The thread is free again before the reply is made.
pub(super) type Job = Box<dyn FnOnce() -> Reply + Send>;
pub(super) type Reply = Box<dyn FnOnce()>;

/// A job with its place, and the only sender by which the thread can be given another.
struct Assignment {
    job: Job,
    place: OwnedSemaphorePermit,
    sender: mpsc::Sender<Assignment>,
}

/// One lane's threads and queue.
pub(super) struct Threads {
    pub lane: Lane,
    pub limits: Limits,
    places: Arc<Semaphore>,
    /// The threads that have no job. The last to finish is used first, so that few threads keep memory.
    idle: Mutex<Vec<mpsc::Sender<Assignment>>>,
    waiting: AtomicUsize,
    started: AtomicU64,
    refused: AtomicU64,
    stopped: AtomicU64,
}

/// Counts as one in a lane's queue until it is dropped.
struct Waiting<'a>(&'a AtomicUsize);

impl Lane {
    pub(super) fn limits(self) -> Limits {
        let seconds = Duration::from_secs;
        let usual = Limits {
            threads: 4,
            queue: 128,
            queue_wait: seconds(10),
            deadline: seconds(60),
            stall: seconds(30),
            stall_when_busy: seconds(2),
        };
        match self {
            Self::Compile => Limits { queue: 1024, queue_wait: seconds(60), stall_when_busy: seconds(10), ..usual },
            Self::Page => Limits { threads: 8, queue: 1024, ..usual },
            Self::Query => Limits { threads: 12, deadline: seconds(300), ..usual },
            Self::Export => {
                Limits { threads: 2, queue: 16, deadline: seconds(3600), stall_when_busy: seconds(60), ..usual }
            }
        }
    }

    pub(super) fn has_low_priority(self) -> bool {
        matches!(self, Self::Query | Self::Export)
    }

    pub(super) fn readers(self) -> Readers {
        match self {
            Self::Compile => Readers::Compiles,
            Self::Page => Readers::Pages,
            Self::Query => Readers::Slow,
            Self::Export => Readers::Exports,
        }
    }
}

impl Threads {
    pub fn new(lane: Lane, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            lane,
            limits,
            places: Semaphore::new(limits.threads).into(),
            idle: Mutex::default(),
            waiting: AtomicUsize::default(),
            started: AtomicU64::default(),
            refused: AtomicU64::default(),
            stopped: AtomicU64::default(),
        })
    }

    /// Waits for a place among the running work. It fails at once if the queue is full.
    pub async fn admit(&self) -> Result<OwnedSemaphorePermit> {
        if let Ok(place) = self.places.clone().try_acquire_owned() {
            return Ok(place);
        }
        let ahead = self.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(&self.waiting);
        if ahead < self.limits.queue
            && let Ok(Ok(place)) =
                tokio::time::timeout(self.limits.queue_wait, self.places.clone().acquire_owned()).await
        {
            return Ok(place);
        }
        self.refused.fetch_add(1, Relaxed);
        Err(Error::Busy("The server is busy with other large requests. Try again shortly".into()))
    }

    /// Gives a job to an idle thread, or to a new one.
    pub fn execute(self: &Arc<Self>, place: OwnedSemaphorePermit, job: Job) -> Result<()> {
        let idle = lock(&self.idle).pop();
        let sender = idle.map_or_else(|| self.spawn(), Ok)?;
        self.started.fetch_add(1, Relaxed);
        sender.send(Assignment { job, place, sender: sender.clone() }).map_err(|_| super::panicked())
    }

    pub fn has_waiting_work(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    pub fn count_stop(&self) {
        self.stopped.fetch_add(1, Relaxed);
    }

    pub fn status(&self) -> LaneStatus {
        LaneStatus {
            lane: self.lane,
            running: self.limits.threads - self.places.available_permits(),
            waiting: self.waiting.load(Relaxed),
            started: self.started.load(Relaxed),
            refused: self.refused.load(Relaxed),
            stopped: self.stopped.load(Relaxed),
        }
    }

    fn spawn(self: &Arc<Self>) -> Result<mpsc::Sender<Assignment>> {
        let (sender, assignments) = mpsc::channel();
        let lane = self.lane;
        let threads = Arc::downgrade(self);
        let builder = std::thread::Builder::new().name(format!("pool-{}", <&str>::from(lane))).stack_size(STACK_BYTES);
        builder.spawn(move || serve(lane, &threads, assignments)).map_err(Error::internal)?;
        Ok(sender)
    }
}

/// Runs jobs on this thread until the pool is dropped.
fn serve(lane: Lane, threads: &Weak<Threads>, assignments: mpsc::Receiver<Assignment>) {
    if lane.has_low_priority() {
        lower_priority();
    }
    for Assignment { job, place, sender } in assignments {
        let reply = job();
        if let Some(threads) = threads.upgrade() {
            lock(&threads.idle).push(sender);
        }
        drop(place);
        reply();
    }
}

/// Lowers this thread's priority. On other systems than Linux that would lower the whole process, so it is left out.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::nice(NICENESS) {
        tracing::warn!("Queries run at the same priority as commands, since theirs cannot be lowered: {error}");
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
