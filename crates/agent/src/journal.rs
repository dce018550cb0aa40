//! The record on disk that makes a job run once, whatever is restarted.
//!
//! Each job has a folder. Whoever creates `claimed` in it alone decides whether the job runs, and writes
//! `result.json`. A supervisor holds `lock` for as long as it lives, so a job that is claimed,
//! unlocked and without a result has lost its supervisor.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_files::sync_parent;
use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{JobEnding, Outcome};

use crate::actions::Stop;
use crate::files::{list_folder, write_private};

/// How long an entry is kept. This is longer than any job may take, so that no order for it can still be on its way.
const RETENTION: Duration = Duration::from_secs(30 * 86_400);
/// The disk space that is set aside for a job's outcome before the job is claimed. Most outcomes are far smaller.
const RESERVED_BYTES: usize = 16 << 10;
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_CANCEL_POLLS: usize = 500;

// The files in an entry's folder.
const CLAIMED: &str = "claimed";
const LOCK: &str = "lock";
const OUTPUT: &str = "output";
const RESULT: &str = "result.json";
const REBOOT: &str = "reboot.json";
const CANCEL: &str = "cancel";
const RESERVE: &str = "reserve";

/// The folder of all jobs' entries.
#[derive(Clone)]
pub struct Journal {
    folder: PathBuf,
    /// This file is locked while the journal is open, so that no second agent uses the same data folder.
    _agent_lock: Arc<File>,
}

/// One job's folder in the journal.
#[derive(Debug, Clone)]
pub struct Entry {
    pub folder: PathBuf,
}

/// The record of a reboot under way. Its job outlives its supervisor, and ends when the boot id changes.
#[derive(Serialize, Deserialize)]
pub struct Reboot {
    boot_id_file: PathBuf,
    /// The boot id from before the reboot.
    boot_id: String,
    give_up_at: DateTime<Utc>,
}

/// How far a job has come, according to the journal.
#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "one is made at a time, and never kept")]
pub enum Progress {
    NotStarted,
    Running,
    Ended(Outcome),
}

impl Journal {
    /// Opens or creates the journal in the agent's data folder. It fails if another agent has it open.
    pub fn open(data: &Path) -> anyhow::Result<Self> {
        let folder = data.join("jobs");
        let create = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            File::create(data.join("agent.lock"))
        };
        let lock = create().with_context(|| format!("Cannot write to {}", data.display()))?;
        lock.try_lock().ok().with_context(|| format!("Another agent is using {}", data.display()))?;
        Ok(Self { folder, _agent_lock: Arc::new(lock) })
    }

    pub fn entry(&self, job: JobId) -> Entry {
        Entry { folder: self.folder.join(job.to_string()) }
    }

    /// Removes the entries that are older than [`RETENTION`].
    ///
    /// An entry that still has its output stays. Its job may be under way, with a clock that has jumped ahead.
    pub fn prune(&self) {
        for entry in self.entries() {
            if entry.age().is_some_and(|age| age > RETENTION) && !entry.output_path().exists() {
                fs::remove_dir_all(entry.folder).ok();
            }
        }
    }

    /// Stops every job, and gives them a few seconds to end.
    pub async fn cancel_all(&self) {
        let open: Vec<_> = self.entries().filter(|entry| !matches!(entry.progress(), Progress::Ended(_))).collect();
        for entry in &open {
            entry.cancel().ok();
        }
        for _ in 0..MAX_CANCEL_POLLS {
            if open.iter().all(|entry| entry.progress() != Progress::Running) {
                break;
            }
            tokio::time::sleep(CANCEL_POLL_INTERVAL).await;
        }
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        list_folder(&self.folder).filter(|path| path.is_dir()).map(|folder| Entry { folder })
    }
}

impl Entry {
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn output_path(&self) -> PathBuf {
        self.file(OUTPUT)
    }

    /// Reads how far the job has come. If that shows a reboot to have ended, its outcome is stored.
    pub fn progress(&self) -> Progress {
        if !self.file(CLAIMED).exists() {
            return Progress::NotStarted;
        }
        // The lock is tested before the result is read, because a supervisor writes its result before it unlocks.
        let is_supervised = File::open(self.file(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err());
        if let Some(outcome) = self.read_json(RESULT) {
            return Progress::Ended(outcome);
        }
        if is_supervised {
            return Progress::Running;
        }
        let Some(reboot) = self.read_json::<Reboot>(REBOOT) else { return Progress::Ended(Stop::Lost.into()) };
        let Some(outcome) = reboot.outcome(self.is_cancelled()) else { return Progress::Running };
        self.finish(&outcome).ok();
        Progress::Ended(outcome)
    }

    /// Takes the supervisor's lock, which lasts as long as the file. It blocks while another supervisor has the job.
    pub fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let lock = File::create(self.file(LOCK))?;
        lock.lock()?;
        Ok(lock)
    }

    /// Sets disk space aside for the job's outcome, unless the job is claimed or has that space already.
    pub fn reserve(&self) -> io::Result<()> {
        let reserve = self.file(RESERVE);
        if self.file(CLAIMED).exists() || reserve.metadata().is_ok_and(|file| file.len() == RESERVED_BYTES as u64) {
            return Ok(());
        }
        fs::create_dir_all(&self.folder)?;
        fs::write(reserve, [0; RESERVED_BYTES])
    }

    /// Claims the job. It returns true to exactly one caller, ever.
    pub fn claim(&self) -> io::Result<bool> {
        fs::create_dir_all(&self.folder)?;
        let marker = self.file(CLAIMED);
        match File::create_new(&marker) {
            Ok(_) => {
                sync_parent(&marker)?;
                sync_parent(&self.folder)?;
                Ok(true)
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub fn record_reboot(&self, reboot: &Reboot) -> io::Result<()> {
        write_private(&self.file(REBOOT), serde_json::to_vec(reboot)?)
    }

    /// Stores the job's outcome.
    pub fn finish(&self, outcome: &Outcome) -> io::Result<()> {
        fs::remove_file(self.file(RESERVE)).ok();
        write_private(&self.file(RESULT), serde_json::to_vec(outcome)?)
    }

    /// Ends a job that has not started, so that it never will. Does nothing to one that has.
    pub fn decline(&self, outcome: &Outcome) -> io::Result<()> {
        self.reserve()?;
        if self.claim()? { self.finish(outcome) } else { Ok(()) }
    }

    /// Ends a job that has not started, and asks the supervisor of one that has to stop it.
    pub fn cancel(&self) -> io::Result<()> {
        self.decline(&Outcome::because(JobEnding::Cancelled, "Cancelled before it started"))?;
        File::create(self.file(CANCEL))?;
        Ok(())
    }

    pub fn is_cancelled(&self) -> bool {
        self.file(CANCEL).exists()
    }

    /// Removes the task's `_sensitive` value, and every file but those that stop the job from running again.
    pub fn shrink(&self) {
        if let Some(outcome) = self.read_json::<Outcome>(RESULT).filter(|outcome| outcome.sensitive.is_some()) {
            self.finish(&Outcome { sensitive: None, ..outcome }).ok();
        }
        for path in list_folder(&self.folder).filter(|path| !path.ends_with(CLAIMED) && !path.ends_with(RESULT)) {
            if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.ok();
        }
    }

    fn age(&self) -> Option<Duration> {
        let modified_at = fs::metadata(&self.folder).ok()?.modified().ok()?;
        modified_at.elapsed().ok()
    }

    fn read_json<T: serde::de::DeserializeOwned>(&self, name: &str) -> Option<T> {
        let json = fs::read(self.file(name)).ok()?;
        serde_json::from_slice(&json).ok()
    }
}

impl Reboot {
    /// Describes a reboot that is about to start, with the present boot id.
    pub fn starting(boot_id_file: &Path, give_up_at: DateTime<Utc>) -> io::Result<Self> {
        Ok(Self { boot_id: fs::read_to_string(boot_id_file)?, boot_id_file: boot_id_file.to_owned(), give_up_at })
    }

    /// Returns the job's outcome, or `None` while the reboot is still awaited.
    fn outcome(&self, is_cancelled: bool) -> Option<Outcome> {
        let boot_id = fs::read_to_string(&self.boot_id_file).unwrap_or_default();
        if !boot_id.is_empty() && boot_id != self.boot_id {
            Some(Outcome::succeeded())
        } else if is_cancelled {
            Some(Outcome::because(JobEnding::Cancelled, "Cancelled, though the node has been told to reboot"))
        } else if Utc::now() >= self.give_up_at {
            Some(Outcome::failed("The node was told to reboot, but has not rebooted"))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry() -> (tempfile::TempDir, Entry) {
        let folder = tempfile::tempdir().unwrap();
        let entry = Entry { folder: folder.path().join("job") };
        (folder, entry)
    }

    #[test]
    fn a_job_is_claimed_once_even_after_it_is_recorded() {
        let (_folder, entry) = entry();
        assert!(entry.claim().unwrap());
        entry.finish(&Outcome::succeeded()).unwrap();
        entry.shrink();
        entry.cancel().unwrap();
        assert!(!entry.claim().unwrap());
        assert_eq!(entry.progress(), Progress::Ended(Outcome::succeeded()));
    }

    #[test]
    fn a_job_that_loses_its_supervisor_is_unknown() {
        let (_folder, entry) = entry();
        let lock = entry.lock().unwrap();
        entry.claim().unwrap();
        assert_eq!(entry.progress(), Progress::Running);
        lock.unlock().unwrap();
        assert!(matches!(entry.progress(), Progress::Ended(Outcome { ending: JobEnding::Unknown, .. })));
    }

    #[test]
    fn a_job_cancelled_before_its_order_never_starts() {
        let (_folder, entry) = entry();
        entry.cancel().unwrap();
        assert!(!entry.claim().unwrap());
    }
}
