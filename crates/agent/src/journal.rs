//! The record on disk that makes a job run once, whatever is restarted.
//!
//! Each job has a folder. Whoever creates `claimed` in it alone decides the job's fate, and writes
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
use thenward_model::executions::protocol::{Ending, Outcome};

use crate::files::write_private;

/// Longer than any job may take, so that no order can still be on its way.
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone)]
pub struct Journal {
    folder: PathBuf,
    _sole_user: Arc<File>,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub folder: PathBuf,
}

/// A job that is meant to outlive its supervisor, and ends when the boot id changes.
#[derive(Serialize, Deserialize)]
pub struct Reboot {
    boot_id_file: PathBuf,
    boot_id: String,
    give_up_at: DateTime<Utc>,
}

#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "one is made at a time, and never kept")]
pub enum Progress {
    NotStarted,
    Running,
    Ended(Outcome),
}

impl Journal {
    pub fn open(data: &Path) -> anyhow::Result<Self> {
        let folder = data.join("jobs");
        let prepare = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            File::create(data.join("agent.lock"))
        };
        let lock = prepare().with_context(|| format!("Cannot write to {}", data.display()))?;
        lock.try_lock().ok().with_context(|| format!("Another agent is using {}", data.display()))?;
        Ok(Self { folder, _sole_user: Arc::new(lock) })
    }

    pub fn entry(&self, job: JobId) -> Entry {
        Entry { folder: self.folder.join(job.to_string()) }
    }

    /// Drops the entries that are too old to matter.
    pub fn prune(&self) {
        let is_old =
            |entry: &Entry| Some(fs::metadata(&entry.folder).ok()?.modified().ok()?.elapsed().ok()? > KEPT_FOR);
        for entry in self.entries().filter(|entry| is_old(entry) == Some(true)) {
            fs::remove_dir_all(entry.folder).ok();
        }
    }

    /// Stops every job, and gives them a few seconds to end.
    pub async fn cancel_all(&self) {
        let open: Vec<_> = self.entries().filter(|entry| !matches!(entry.progress(), Progress::Ended(_))).collect();
        for entry in &open {
            entry.cancel().ok();
        }
        for _ in 0..500 {
            if open.iter().all(|entry| entry.progress() != Progress::Running) {
                break;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        let found = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        found.filter(|path| path.is_dir()).map(|folder| Entry { folder })
    }
}

impl Entry {
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn output(&self) -> PathBuf {
        self.file("output")
    }

    pub fn progress(&self) -> Progress {
        if !self.file("claimed").exists() {
            return Progress::NotStarted;
        }
        // The lock before the result: a supervisor writes its result before it lets go.
        let is_supervised = File::open(self.file("lock")).is_ok_and(|lock| lock.try_lock_shared().is_err());
        match self.read("result.json") {
            Some(outcome) => Progress::Ended(outcome),
            None if is_supervised => Progress::Running,
            None if let Some(reboot) = self.read::<Reboot>("reboot.json") => reboot
                .outcome(self.is_cancelled())
                .inspect(|outcome| drop(self.finish(outcome)))
                .map_or(Progress::Running, Progress::Ended),
            None => Progress::Ended(crate::actions::Stop::Lost.into()),
        }
    }

    /// Blocks while another supervisor has the job.
    pub fn lock(&self) -> io::Result<File> {
        self.create()?;
        let lock = File::create(self.file("lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    /// Answers true to exactly one caller, ever.
    pub fn claim(&self) -> io::Result<bool> {
        self.create()?;
        let marker = self.file("claimed");
        match File::create_new(&marker) {
            Ok(_) => sync_parent(&marker).and_then(|()| sync_parent(&self.folder)).map(|()| true),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub fn expect(&self, reboot: &Reboot) -> io::Result<()> {
        write_private(&self.file("reboot.json"), serde_json::to_vec(reboot)?)
    }

    pub fn finish(&self, outcome: &Outcome) -> io::Result<()> {
        write_private(&self.file("result.json"), serde_json::to_vec(outcome)?)
    }

    /// Ends a job that has not started, so that it never will. Does nothing to one that has.
    pub fn decline(&self, outcome: &Outcome) -> io::Result<()> {
        if self.claim()? { self.finish(outcome) } else { Ok(()) }
    }

    pub fn cancel(&self) -> io::Result<()> {
        self.decline(&Outcome::because(Ending::Cancelled, "Cancelled before it started"))?;
        File::create(self.file("cancel")).map(drop)
    }

    pub fn is_cancelled(&self) -> bool {
        self.file("cancel").exists()
    }

    /// Keeps only what stops the job from running again.
    pub fn shrink(&self) {
        for file in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if file.file_name() != "claimed" && file.file_name() != "result.json" {
                fs::remove_file(file.path()).ok();
            }
        }
    }

    fn create(&self) -> io::Result<()> {
        fs::create_dir_all(&self.folder)
    }

    fn read<T: serde::de::DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.file(name)).ok()?).ok()
    }
}

impl Reboot {
    pub fn from_now(boot_id_file: &Path, give_up_at: DateTime<Utc>) -> io::Result<Self> {
        Ok(Self { boot_id: fs::read_to_string(boot_id_file)?, boot_id_file: boot_id_file.to_owned(), give_up_at })
    }

    fn outcome(&self, is_cancelled: bool) -> Option<Outcome> {
        if fs::read_to_string(&self.boot_id_file).is_ok_and(|boot_id| !boot_id.is_empty() && boot_id != self.boot_id) {
            Some(Outcome::succeeded())
        } else if is_cancelled {
            Some(Outcome::because(Ending::Cancelled, "Cancelled, though the node has been told to reboot"))
        } else {
            (Utc::now() >= self.give_up_at).then(|| Outcome::failed("The node was told to reboot, and has not"))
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
        assert!(matches!(entry.progress(), Progress::Ended(Outcome { ending: Ending::Unknown, .. })));
    }

    #[test]
    fn a_job_cancelled_before_its_order_never_starts() {
        let (_folder, entry) = entry();
        entry.cancel().unwrap();
        assert!(!entry.claim().unwrap());
    }
}
