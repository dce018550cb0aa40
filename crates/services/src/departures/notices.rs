//! What clouds say of their machines. Notices come twice and out of order, so each machine's last state is kept.

use thenward_model::core::event::{NewEvent, Subject};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::departure::{MachineNotice, MachineState, NoticeReceipt};
use thenward_model::fleet::source::QueueStatus;

use crate::ingest::Entry;
use crate::{Actor, Error, Result, Services, lock};

const MAX_ID_BYTES: usize = 253;

impl Services {
    pub async fn submit_notice(&self, actor: &Actor, body: &[u8]) -> Result<NoticeReceipt> {
        self.acting_for(actor).take_notice(Some(actor.require(Permission::Operate)?), body).await
    }

    /// Once this returns, the message may be deleted. So one that cannot be read is recorded too.
    pub async fn take_queued_notice(&self, queue: &str, body: &[u8]) -> Result<()> {
        match self.take_notice(None, body).await {
            Err(Error::Invalid(why)) => {
                self.note_source("refused", format!("A message in the queue {queue} was dropped. {why}")).await
            }
            taken => taken.map(drop),
        }
    }

    /// How the last reading of a queue went.
    pub async fn note_queue(&self, name: &str, error: Option<String>) -> Result<()> {
        let earlier = {
            let queues = &mut lock(&self.sightings).queues;
            let status = queues
                .entry(name.to_owned())
                .or_insert_with(|| QueueStatus { name: name.to_owned(), ..QueueStatus::default() });
            status.read_at = error.is_none().then(thenward_store::now).or(status.read_at);
            std::mem::replace(&mut status.error, error.clone())
        };
        match (earlier, error) {
            (None, Some(why)) => self.note_source("lost", format!("The queue {name} cannot be read. {why}")).await,
            (Some(_), None) => self.note_source("regained", format!("The queue {name} is being read again")).await,
            _ => Ok(()),
        }
    }

    pub fn expect_queue(&self, name: &str) {
        let unread = QueueStatus { name: name.to_owned(), ..QueueStatus::default() };
        lock(&self.sightings).queues.entry(name.to_owned()).or_insert(unread);
    }

    pub(crate) fn queue_statuses(&self) -> Vec<QueueStatus> {
        lock(&self.sightings).queues.values().cloned().collect()
    }

    async fn take_notice(&self, who: Option<&str>, body: &[u8]) -> Result<NoticeReceipt> {
        let Some(MachineNotice { instance, state, at, group }) = thenward_wire::notice::read(body)? else {
            return Ok(NoticeReceipt::default());
        };
        if instance.trim().is_empty() || instance.len() > MAX_ID_BYTES {
            return Err(Error::Invalid(format!("“instance” must have from 1 to {MAX_ID_BYTES} bytes")));
        }
        let mut write = self.store.write().await?;
        let at = at.map_or(write.now(), |at| at.min(write.now()));
        let mut nodes = write.nodes_of_instance(&instance).await?;
        nodes.retain(|row| row.record.tombstone.is_none());
        let claims = nodes.len();
        let node = nodes.pop().filter(|_| nodes.is_empty());
        let name = node.as_ref().map(|row| row.node.name.clone());

        let earlier = write.notice(&instance).await?;
        // An id is never used again, and a name may be.
        let is_by_name = node.as_ref().is_some_and(|row| row.record.instance.as_ref() != Some(&instance));
        // A machine that a hook has kept waiting may have run again since the first word of its end.
        let has_lingered = state == MachineState::Terminated && node.is_some();
        let is_overtaken = earlier.is_some_and(|earlier| match earlier.state {
            MachineState::Terminated => !(is_by_name || has_lingered) || at <= earlier.said_at,
            _ => at < earlier.said_at && (state != MachineState::Terminated || is_by_name),
        });
        if is_overtaken {
            return Ok(NoticeReceipt { is_news: false, node: name });
        }
        write.notice_put(&instance, state, at).await?;
        let is_news =
            node.as_ref().map_or(earlier.map(|earlier| earlier.state), |row| row.record.machine_state) != Some(state);
        if is_news {
            let whose = match (&name, claims) {
                (Some(name), _) => format!(", which is {name},"),
                (None, 0) => String::new(),
                (None, several) => format!(", which {several} nodes claim to be, so that none is touched,"),
            };
            let event = NewEvent::of(Subject::Machine, state, format!("The machine {instance}{whose} was {state}"));
            let event = event.changing(&instance, earlier.map(|earlier| earlier.state), state);
            let event = event.with("instance", instance).with("group", group.map(|group| shorten(&group, 255)));
            write.events_append(who, [NewEvent { node: name.clone(), ..event }]).await?;
        }
        if let Some(row) = node.filter(|_| is_news) {
            let now = write.now();
            let mut entry = Entry::of(self, &mut write, row);
            entry.record.machine_state = Some(state);
            entry.record.machine_state_at = Some(now);
            entry.save().await?;
        }
        write.commit().await?;
        Ok(NoticeReceipt { is_news, node: name })
    }

    async fn note_source(&self, what: &str, message: String) -> Result<()> {
        let mut write = self.store.write().await?;
        write.events_append(None, [NewEvent::of(Subject::Source, what, message)]).await?;
        Ok(write.commit().await?)
    }
}
