//! Tracks which version of the code a node has, and when each version reached it.

use thenward_core::Result;
use thenward_model::fleet::node::Tool;
use thenward_model::fleet::timeline::CodeVersion;
use thenward_store::RunRow;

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

        let is_already_recorded = is_latest && is_same_scope && version == self.record.code_version;
        if !is_already_recorded && let (Some(scope), Some(version)) = (&scope, &version) {
            let code = CodeVersion { environment: scope.clone(), version: version.clone(), first_seen_at: run.at };
            let arrival = is_enforced.then_some((self.node.id, run.at + run_length(report)));
            self.write.code_version_seen(&code, arrival).await?;
        }

        if is_latest && scope.is_some() {
            if is_enforced {
                self.record.code_version = version;
            } else if !is_same_scope {
                self.record.code_version = None;
            }
            self.record.code_scope = scope;
        } else if is_enforced && is_same_scope && !self.is_before_last_good_run(run.produced_at) {
            self.record.code_version = version;
        }
        Ok(())
    }
}

/// Without `config_version`, Puppet's version is the time of the compile, which says nothing of the code.
fn is_timestamp(version: &str) -> bool {
    version.len() == 10 && version.starts_with(['1', '2']) && version.bytes().all(|byte| byte.is_ascii_digit())
}
