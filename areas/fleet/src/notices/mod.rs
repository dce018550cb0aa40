//! Clouds' notices about their machines. Notices come twice and out of order, so each machine's last state is kept.

mod queues;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use thenward_core::{Actor, Core, Error, Result};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::departure::{MachineNotice, MachineState, NoticeReceipt};
use thenward_store::{NodeRow, NoticeRow, Write};

pub use self::queues::NoticeQueues;
use crate::NodeWriter;

const MAX_INSTANCE_BYTES: usize = 253;
const MAX_GROUP_CHARS: usize = 255;

/// Records notices, and applies each to the node that its machine is.
pub(crate) struct Notices {
    core: Arc<Core>,
    node_writer: Arc<NodeWriter>,
}

impl Notices {
    pub fn new(core: Arc<Core>, node_writer: Arc<NodeWriter>) -> Arc<Self> {
        Arc::new(Self { core, node_writer })
    }

    /// Parses and records a notice. The change is audited as the `sender`'s, and a notice from a queue has no sender.
    pub async fn take(&self, sender: Option<&Actor>, body: &[u8]) -> Result<NoticeReceipt> {
        let who = sender.map(|actor| actor.require(Permission::Operate)).transpose()?;
        let Some(notice) = thenward_wire::notice::read(body)? else { return Ok(NoticeReceipt::default()) };
        if notice.instance.trim().is_empty() || notice.instance.len() > MAX_INSTANCE_BYTES {
            return Err(Error::Invalid(format!("“instance” must have from 1 to {MAX_INSTANCE_BYTES} bytes")));
        }
        let write = match sender {
            Some(actor) => self.core.write_for(actor).await?,
            None => self.core.write().await?,
        };
        self.record(write, who, &notice).await
    }

    async fn record(&self, mut write: Write, who: Option<&str>, notice: &MachineNotice) -> Result<NoticeReceipt> {
        let now = write.now();
        let said_at = notice.at.map_or(now, |at| at.min(now));
        let mut claimants = write.nodes_of_instance(&notice.instance).await?;
        claimants.retain(|row| row.record.tombstone.is_none());
        let claims = claimants.len();
        let node = if claims == 1 { claimants.pop() } else { None };
        let name = node.as_ref().map(|row| row.node.name.clone());

        let earlier = write.notice(&notice.instance).await?;
        if earlier.is_some_and(|earlier| is_superseded(notice, said_at, &earlier, node.as_ref())) {
            return Ok(NoticeReceipt { is_news: false, node: name });
        }
        write.notice_put(&notice.instance, notice.state, said_at).await?;

        let earlier_state = earlier.map(|earlier| earlier.state);
        let known_state = node.as_ref().map_or(earlier_state, |row| row.record.machine_state);
        let is_news = known_state != Some(notice.state);
        if is_news {
            write.events_append(who, [notice_event(notice, earlier_state, name.clone(), claims)]).await?;
            if let Some(row) = node {
                let mut update = self.node_writer.edit(&mut write, row);
                update.record.machine_state = Some(notice.state);
                update.record.machine_state_at = Some(now);
                update.save().await?;
            }
        }
        write.commit().await?;
        Ok(NoticeReceipt { is_news, node: name })
    }
}

/// Whether the stored notice about the same machine still stands, so that the new one is to be ignored.
fn is_superseded(notice: &MachineNotice, said_at: DateTime<Utc>, stored: &NoticeRow, node: Option<&NodeRow>) -> bool {
    let is_termination = notice.state == MachineState::Terminated;
    // A machine's id is never used again, so its termination is final. A node's name may be used again.
    let is_by_name = node.is_some_and(|row| row.record.instance.as_ref() != Some(&notice.instance));
    if stored.state == MachineState::Terminated {
        // A machine that a lifecycle hook kept waiting may have run again since the first notice of its termination.
        let has_lingered = is_termination && node.is_some();
        let may_follow_termination = is_by_name || has_lingered;
        !may_follow_termination || said_at <= stored.said_at
    } else {
        let is_final = (is_termination || notice.state == MachineState::Terminating) && !is_by_name;
        !is_final && said_at < stored.said_at
    }
}

/// The event for a machine's new state. `claims` is the number of nodes that claim to be the machine.
fn notice_event(
    notice: &MachineNotice,
    earlier_state: Option<MachineState>,
    node: Option<String>,
    claims: usize,
) -> NewEvent {
    let MachineNotice { instance, state, group, .. } = notice;
    let kind = match state {
        MachineState::Launched => EventKind::MachineLaunched,
        MachineState::Parked => EventKind::MachineParked,
        MachineState::Terminating => EventKind::MachineTerminating,
        MachineState::Terminated => EventKind::MachineTerminated,
    };
    let which_node = match &node {
        Some(name) => format!(", which is {name},"),
        None if claims == 0 => String::new(),
        None => format!(", which {claims} nodes claim to be, so that none of them is affected,"),
    };
    let verb = if *state == MachineState::Terminating { "is" } else { "was" };
    let event = NewEvent::new(kind, format!("The machine {instance}{which_node} {verb} {state}"))
        .changing(instance, earlier_state, state)
        .with("instance", instance.as_str())
        .with("group", group.as_ref().map(|group| shorten(group, MAX_GROUP_CHARS)));
    NewEvent { node, ..event }
}
