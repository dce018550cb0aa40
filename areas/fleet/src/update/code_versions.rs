//! Tracks which version of the code a node has, when each version arrived, and how the node fared on it.

use thenward_core::Result;
use thenward_model::fleet::node::Tool;
use thenward_model::fleet::run::RunState;
use thenward_model::fleet::timeline::CodeVersion;
use thenward_store::{CodeResult, RunRow};

use super::runs::run_length;
use super::{NewRun, NodeUpdate};

impl NodeUpdate<'_> {
    /// Records the version that a run used. The node has that version only once a good run has enforced it.
    pub(super) async fn record_code_version(&mut self, run: &RunRow, new: &NewRun, is_latest: bool) -> Result<()> {
        let report = &run.report;
        // A cached catalog has the version that it was compiled from, and a failed compile has none.
        let version = report.code_version.clone().filter(|version| !version.is_empty() && !is_timestamp(version));
        // Chef's code has a version only under a policy, whatever Puppet's environment of the same name has.
        let environment = if self.record.tool == Some(Tool::Chef) { None } else { report.environment.clone() };
        let scope = new.code_scope.clone().or(environment);
        let is_enforced = report.state.is_good() && !report.noop;
        let is_same_scope = scope == self.record.code_scope;
        let has_failed = report.state == RunState::Failed && !report.noop;

        let has_same_result = has_failed == self.record.failed_code_version.is_some();
        let is_already_recorded =
            is_latest && is_same_scope && has_same_result && version.as_deref() == self.record.last_code_version();
        // A cached catalog is no sign of what the environment holds now.
        if !is_already_recorded
            && report.state != RunState::StaleCatalog
            && let (Some(scope), Some(version)) = (&scope, &version)
        {
            let previous = self.record.last_code_version().filter(|_| is_latest && is_same_scope).map(str::to_owned);
            let code = self.find_arrival(scope, version, previous.as_deref(), run).await?;
            self.write.code_arrival_put(&code).await?;
            if !report.noop {
                let reached_at = is_enforced.then(|| run.at + run_length(report));
                self.write.code_result_add(&code, self.node.id, CodeResult { reached_at, has_failed }).await?;
            }
        }

        if is_latest && scope.is_some() {
            if is_enforced || !is_same_scope {
                self.record.code_version = version.clone().filter(|_| is_enforced);
                self.record.failed_code_version = None;
            }
            if has_failed && version.is_some() {
                self.record.failed_code_version = version;
            }
            self.record.code_scope = scope;
        } else if is_enforced && is_same_scope && !self.is_before_last_good_run(run.produced_at) {
            self.record.code_version = version;
        }
        Ok(())
    }

    /// Finds the arrival that a run belongs to, or makes the one that it starts.
    ///
    /// `previous` is the version that the node ran just before. If that arrived after `version` last did, the
    /// environment has been rolled back.
    async fn find_arrival(
        &mut self,
        scope: &str,
        version: &str,
        previous: Option<&str>,
        run: &RunRow,
    ) -> Result<CodeVersion> {
        let arrivals = self.write.code_arrivals(scope, version).await?;
        let starting = |arrival| CodeVersion {
            environment: scope.to_owned(),
            version: version.to_owned(),
            arrival,
            first_seen_at: run.at,
        };
        let Some(latest) = arrivals.first() else { return Ok(starting(1)) };
        if let Some(previous) = previous.filter(|previous| *previous != version) {
            let of_previous = self.write.code_arrivals(scope, previous).await?;
            if of_previous.first().is_some_and(|code| (latest.first_seen_at..run.at).contains(&code.first_seen_at)) {
                return Ok(starting(latest.arrival + 1));
            }
            return Ok(starting(latest.arrival));
        }
        let begun = arrivals.iter().find(|code| code.first_seen_at <= run.at).or(arrivals.last());
        Ok(starting(begun.unwrap_or(latest).arrival))
    }
}

/// Without `config_version`, Puppet's version is the time of the compile, which says nothing of the code.
fn is_timestamp(version: &str) -> bool {
    version.len() == 10 && version.starts_with(['1', '2']) && version.bytes().all(|byte| byte.is_ascii_digit())
}
