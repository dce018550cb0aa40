//! A node's lifecycle: its agent coming and going, its machine, deactivation, decommissioning, and reuse of its name.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::Result;
use thenward_model::ca::certificate::{Certificate, CertificateState};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::departure::{MachineState, Tombstone};
use thenward_model::fleet::role::Choice;

use super::NodeUpdate;

/// Facts may arrive this long after the notice that their machine was terminated. After that, the machine's id in
/// them is taken for a stale one from an image.
const MAX_FACTS_DELAY: TimeDelta = TimeDelta::minutes(10);

impl NodeUpdate<'_> {
    /// Adds a `node.online` event, unless the event log already says that the node is online.
    pub fn announce_online(&mut self) {
        if !self.record.is_told_online {
            self.record.is_told_online = true;
            self.add_event(EventKind::NodeOnline, "is online");
        }
    }

    /// Adds a `node.offline` event, if the event log says that the node is online.
    pub fn announce_offline(&mut self) {
        if self.record.is_told_online {
            self.record.is_told_online = false;
            self.add_event(EventKind::NodeOffline, "is offline");
        }
    }

    /// Marks the node as decommissioned, and withdraws its catalog with what it exports and collects.
    pub async fn decommission(&mut self, tombstone: Tombstone) -> Result<()> {
        self.remember_exports().await?;
        self.write.catalog_withdraw(self.node.id).await?;
        self.write.collections_delete(self.node.id).await?;
        let predicate = match &tombstone.reason {
            Some(reason) => format!("was decommissioned. {reason}"),
            None => "was decommissioned".to_owned(),
        };
        self.add_event(EventKind::NodeDecommissioned, &predicate);
        let record = &mut self.record;
        record.catalog = None;
        record.catalog_hash = None;
        record.collects = false;
        record.agent_version = None;
        record.disabled = None;
        record.is_told_online = false;
        record.deactivated_at = Some(tombstone.at);
        record.tombstone = Some(Box::new(tombstone));
        Ok(())
    }

    /// Lets a new machine take over the name of a decommissioned node, and says whether the name may now be used.
    ///
    /// If the old certificate was revoked, a machine that `needs_certificate` must have had one signed since.
    pub async fn admit_successor(&mut self, needs_certificate: bool) -> Result<bool> {
        let Some(tombstone) = self.record.tombstone.as_deref() else { return Ok(true) };
        let decommissioned_at = tombstone.at;
        if tombstone.is_revoked && needs_certificate {
            let live = self.write.certificates_live(&self.node.name).await?;
            let is_signed_since = |certificate: &Certificate| {
                certificate.state == CertificateState::Signed && certificate.decided_at > Some(decommissioned_at)
            };
            if !live.iter().any(is_signed_since) {
                return Ok(false);
            }
        }
        let record = &mut self.record;
        record.tombstone = None;
        record.deactivated_at = None;
        record.rebuilt_at = Some(self.write.now());
        record.joined_at = None;
        record.last_run = None;
        record.last_good_run = None;
        record.recent_runs = Default::default();
        record.trouble = None;
        record.instance = None;
        record.machine_state = None;
        record.evidence.trusted = Choice::default();
        record.evidence.is_trust_claimed = true;
        record.evidence.execution_pin = None;
        record.evidence.returns_to = None;
        self.pin(Choice::default());
        self.add_event(EventKind::NodeSeen, "made its first contact, under the name of a decommissioned node");
        Ok(true)
    }

    /// Deactivates the node as of `at`, unless it has been heard from since.
    pub(super) fn deactivate(&mut self, at: DateTime<Utc>) {
        let heard_at = self.record.stamps().map(|stamp| stamp.produced_at).chain(self.record.deactivated_at).max();
        if self.is_late(at, heard_at) {
            return;
        }
        if self.record.deactivated_at.is_none() {
            self.add_event(EventKind::NodeDeactivated, "was deactivated");
        }
        self.record.deactivated_at = Some(at);
    }

    /// Makes a deactivated node active again, if what it has sent was produced after the deactivation.
    pub(super) fn reactivate(&mut self, produced_at: DateTime<Utc>) {
        let Some(deactivated_at) = self.record.deactivated_at else { return };
        if produced_at != deactivated_at && !self.is_late(produced_at, Some(deactivated_at)) {
            self.record.deactivated_at = None;
            self.add_event(EventKind::NodeReactivated, "has reported again since it was deactivated");
        }
    }

    /// Records the node's id at its cloud, with whatever that cloud has already said of the machine.
    pub(super) async fn set_instance(&mut self, instance: &str) -> Result<()> {
        if self.record.instance.as_deref() == Some(instance) {
            return Ok(());
        }
        let now = self.write.now();
        let notice = self.write.notice(instance).await?;
        let notice =
            notice.filter(|notice| notice.state != MachineState::Terminated || now - notice.heard_at < MAX_FACTS_DELAY);
        self.record.instance = Some(instance.to_owned());
        self.record.machine_state = notice.map(|notice| notice.state);
        if notice.is_some() {
            let name = &self.node.name;
            let event = NewEvent::new(EventKind::MachineMatched, format!("The machine {instance} is the node {name}"));
            self.events.push(event.on_node(name).with("instance", instance));
        }
        Ok(())
    }
}
