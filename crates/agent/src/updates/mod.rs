//! Lists a node's pending updates, and builds the programs that install them. `functions.sh` calls apt or dnf.

mod records;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use chrono::DateTime;
use serde::{Deserialize, Serialize};
use thenward_model::fleet::updates::{PendingUpdate, UpdateList, UpdateReport};
use tokio::sync::mpsc;

pub(crate) use self::records::{Records, without_architecture};
use crate::actions::{Host, Program, Stop, Stream};
use crate::packages;

pub const SURVEY_TIMEOUT: Duration = Duration::from_secs(180);
/// A change to one of these means that the updates, or the need for a reboot, may have changed.
const WATCHED_PATHS: [&str; 4] = ["/var/lib/apt/lists", "/var/cache/dnf", "/var/cache/libdnf5", "/run/reboot-required"];

/// Whether and how a node's updates are listed and installed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Patching {
    pub is_allowed: bool,
    /// A shell file on the node, which is read after `functions.sh` and may change what that does.
    pub overrides: Option<PathBuf>,
}

impl Patching {
    /// Returns the program that calls one function of `functions.sh`.
    pub(crate) fn program(&self, function: &str) -> Program {
        let script = format!(
            "list_packages() (\n{}\n)\n{}\n[ -z \"$1\" ] || . \"$1\"\nshift\nmain \"$@\" </dev/null\n",
            packages::SCRIPT,
            include_str!("functions.sh")
        );
        Program::shell(script).with([self.overrides.as_deref().unwrap_or(Path::new(""))]).with([function])
    }

    /// Lists the host's updates. The answer is `None` if that is not allowed, or the host has neither apt nor dnf.
    pub async fn survey(&self, host: &dyn Host) -> Option<Box<UpdateReport>> {
        if !self.is_allowed {
            return None;
        }
        let (sender, mut chunks) = mpsc::channel::<(Stream, Vec<u8>)>(4);
        let timed_out = Box::pin(async {
            tokio::time::sleep(SURVEY_TIMEOUT).await;
            Stop::TimedOut
        });
        let mut records = Records::default();
        let collecting = async {
            while let Some((stream, bytes)) = chunks.recv().await {
                records.add(stream, &bytes);
            }
        };
        let (ended, ()) = tokio::join!(host.run(self.program("survey"), sender, timed_out), collecting);
        if records.has("unsupported") {
            return None;
        }
        let problem = match ended {
            Ok(Ok(_)) if records.has("listed") => None,
            Ok(Ok(_)) => Some(records.failure()),
            Ok(Err(why)) => Some(why),
            Err(_) => Some("The package manager did not list the updates in time".into()),
        };
        let refreshed_at = records.values("refreshed").find_map(|seconds| seconds.parse().ok());
        let report = UpdateReport {
            list: problem.is_none().then(|| read_list(&records)),
            needs_reboot: records.needs_reboot(),
            refreshed_at: refreshed_at.and_then(|seconds| DateTime::from_timestamp(seconds, 0)),
            problem,
        };
        Some(report.checked().into())
    }
}

/// When each of this machine's files that say something of its updates last changed.
pub(crate) fn file_times() -> Vec<Option<SystemTime>> {
    let time_of = |path: &str| Path::new(path).metadata().ok()?.modified().ok();
    WATCHED_PATHS.into_iter().map(time_of).chain([packages::database_changed_at()]).collect()
}

fn read_list(records: &Records) -> UpdateList {
    let for_security: HashSet<_> = records.values("security").map(without_architecture).collect();
    let update = |(name, version): (&str, &str)| PendingUpdate {
        is_security: for_security.contains(name),
        name: name.to_owned(),
        version: Some(version.to_owned()),
    };
    UpdateList {
        pending: records.versions("pending").map(update).collect(),
        held: records.values("held").map(|name| without_architecture(name).to_owned()).collect(),
    }
}
