//! Stores what a node says of its pending updates.
//!
//! While our agent is online and lists them, the fact of os_patching does not count, since a cron job fills it.

use thenward_core::{Result, version_of};
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::node::Presence;
use thenward_model::fleet::updates::{PATCHING_FACTS, UpdateReport, UpdateSource, UpdateSummary};

use super::NodeUpdate;

impl NodeUpdate<'_> {
    /// Stores a report that has been checked. If it has no list, the list from before stays.
    pub async fn put_updates(&mut self, report: &UpdateReport, source: UpdateSource) -> Result<()> {
        let now = self.write.now();
        let earlier = self.record.updates.take();
        let mut summary = UpdateSummary {
            pending: earlier.as_ref().and_then(|earlier| earlier.pending),
            security: earlier.as_ref().and_then(|earlier| earlier.security),
            held: earlier.as_ref().map_or(0, |earlier| earlier.held),
            needs_reboot: report.needs_reboot,
            refreshed_at: earlier.and_then(|earlier| earlier.refreshed_at),
            reported_at: now,
            source,
            problem: report.problem.clone(),
        };
        if let Some(list) = &report.list {
            summary.pending = Some(list.pending.len() as u32);
            summary.security = Some(list.pending.iter().filter(|update| update.is_security).count() as u32);
            summary.held = list.held.len() as u32;
            summary.refreshed_at = report.refreshed_at.map(|at| at.min(now));
            let digest = Some(version_of(list));
            if self.record.updates_digest != digest {
                self.write.updates_put(self.node.id, list).await?;
                self.record.updates_digest = digest;
            }
        }
        self.record.updates = Some(summary.into());
        Ok(())
    }

    pub(super) async fn read_patching_fact(&mut self, facts: &Facts<'_>) -> Result<()> {
        let source = self.record.updates.as_ref().map(|summary| summary.source);
        if source == Some(UpdateSource::Agent) && self.node.presence == Presence::Online {
            return Ok(());
        }
        match PATCHING_FACTS.into_iter().find_map(|name| UpdateReport::from_fact(&facts.get(name)?)) {
            Some(report) => self.put_updates(&report.checked(), UpdateSource::Fact).await?,
            None if source == Some(UpdateSource::Fact) => {
                self.record.updates = None;
                self.record.updates_digest = None;
            }
            None => {}
        }
        Ok(())
    }
}
