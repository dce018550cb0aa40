//! The turns in a node's life: its agent coming and going, its machine, its end, and a successor under its name.

use chrono::TimeDelta;
use thenward_model::ca::certificate::CertificateState::Signed;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::departure::{MachineState, Tombstone};
use thenward_model::fleet::node::Presence;
use thenward_model::fleet::role::Choice;

use super::Entry;
use crate::Result;

/// Facts may be this much later than the notice of their machine's end. After that, the id is a stale one from an image.
const LATE_FACTS: TimeDelta = TimeDelta::minutes(10);

impl Entry<'_> {
    /// Unless that is what was said last.
    pub fn tell_presence(&mut self, presence: Presence) {
        let is_online = presence == Presence::Online;
        if std::mem::replace(&mut self.record.is_told_online, is_online) != is_online {
            self.tell(presence.into(), &format!("is {presence}"));
        }
    }

    pub async fn bury(&mut self, tombstone: Tombstone) -> Result<()> {
        self.remember_exports().await?;
        self.write.catalog_delete(self.node.id).await?;
        self.tell(
            "decommissioned",
            &format!(
                "was decommissioned{}",
                tombstone.reason.as_ref().map(|why| format!(". {why}")).unwrap_or_default()
            ),
        );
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

    /// A decommissioned node's name has been heard from. Answers whether that is taken for a new machine.
    pub async fn admit_successor(&mut self, needs_certificate: bool) -> Result<bool> {
        let Some(tombstone) = self.record.tombstone.as_deref() else { return Ok(true) };
        let buried_at = tombstone.at;
        let is_barred = tombstone.is_revoked && needs_certificate;
        let live = self.write.certificates_live(&self.node.name).await?;
        if is_barred && !live.iter().any(|it| it.state == Signed && it.decided_at > Some(buried_at)) {
            return Ok(false);
        }
        let record = &mut self.record;
        record.tombstone = None;
        record.deactivated_at = None;
        record.rebuilt_at = Some(self.write.now());
        record.joined_at = None;
        record.last_run = None;
        record.last_good_run = None;
        record.trouble = None;
        record.instance = None;
        record.machine_state = None;
        record.evidence.trusted = Choice::default();
        record.evidence.is_trust_claimed = true;
        self.pin(Choice::default());
        self.tell("seen", "made its first contact, under the name of a decommissioned node");
        Ok(true)
    }

    pub(super) async fn set_instance(&mut self, instance: Option<&String>) -> Result<()> {
        let Some(instance) = instance.filter(|instance| self.record.instance.as_ref() != Some(instance)) else {
            return Ok(());
        };
        let now = self.write.now();
        let machine = self
            .write
            .notice(instance)
            .await?
            .filter(|it| it.state != MachineState::Terminated || now - it.heard_at < LATE_FACTS);
        self.record.instance = Some(instance.clone());
        self.record.machine_state = machine.map(|machine| machine.state);
        if machine.is_some() {
            let event =
                NewEvent::new(EventKind::MachineMatched, format!("The machine {instance} is {}", self.node.name));
            self.events.push(event.on_node(&self.node.name).with("instance", instance.as_str()));
        }
        Ok(())
    }
}
