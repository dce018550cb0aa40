//! Joining and leaving, giving up on servers that have gone quiet, draining, and who is on duty.

use std::collections::HashSet;
use std::time::Duration;

use chrono::TimeDelta;
use thenward_engine::GRACE;
use thenward_model::core::server::ServerState::{Active, Draining, Lost, Stopped};
use thenward_model::core::server::{Profile, Server, ServerId, ServerState};
use thenward_store::Write;
use tokio::sync::watch;

use super::event;
use super::pulse::{BEAT, LAPSE};
use crate::{Error, Result, Services};

pub(super) const REMEMBERED: TimeDelta = TimeDelta::days(1);
const DRAINED_IN_A_ROUND: usize = 250;
/// In case a wake-up was lost with the answer to a commit.
const ROUNDS_BETWEEN_REMINDERS: u32 = 10;

#[derive(Default)]
pub struct Membership(watch::Sender<Standing>);

#[derive(Default, Clone, PartialEq)]
struct Standing {
    /// None until it has joined.
    id: Option<ServerId>,
    is_on_duty: bool,
    is_draining: bool,
    has_company: bool,
    /// Those in any server's certificate.
    names: HashSet<String>,
}

impl Membership {
    pub fn id(&self) -> Option<ServerId> {
        self.0.borrow().id
    }

    pub fn is_on_duty(&self) -> bool {
        self.0.borrow().is_on_duty
    }

    pub fn is_draining(&self) -> bool {
        self.0.borrow().is_draining
    }

    pub fn has_company(&self) -> bool {
        self.0.borrow().has_company
    }

    pub fn knows_name(&self, name: &str) -> bool {
        self.0.borrow().names.contains(name)
    }

    fn note(&self, own: &Server, servers: &[Server]) {
        let others = || servers.iter().filter(|server| server.id != own.id);
        let standing = Standing {
            id: Some(own.id),
            is_on_duty: own.is_on_duty,
            is_draining: is_draining(own, servers),
            has_company: others().any(|server| server.state.is_running()),
            names: others().flat_map(|server| server.profile.names.clone()).collect(),
        };
        self.0.send_if_modified(|known| std::mem::replace(known, standing) != *known);
    }
}

impl Services {
    pub async fn join(&self, profile: &Profile) -> Result<()> {
        let mut write = self.store.write().await?;
        let disconnected = if self.store.can_be_shared() { Some(write.servers_disconnected().await?) } else { None };
        let is_predecessor = |server: &Server| {
            disconnected.as_ref().is_none_or(|ids| ids.contains(&server.id) && server.profile.name == profile.name)
        };
        let (predecessors, others): (Vec<_>, Vec<_>) =
            write.servers().await?.into_iter().filter(|server| server.state.is_running()).partition(is_predecessor);
        for server in &predecessors {
            dismiss(&mut write, server, Stopped).await?;
        }
        write.servers_forget(write.now() - REMEMBERED).await?;
        // Agents need a moment to come back and report what happened meanwhile.
        write.turns_postpone(write.now() + GRACE).await?;
        let mut own = write.server_add(profile).await?;
        if self.membership.is_draining() {
            own.state = Draining;
            write.server_set_state(own.id, own.state).await?;
        }
        own.is_on_duty = should_be_on_duty(&own, &others);
        write.server_set_duty(own.id, own.is_on_duty).await?;
        write.events_append(None, (!others.is_empty()).then(|| event("joined", &own, "has joined"))).await?;
        let servers = write.servers().await?;
        write.commit().await?;
        self.membership.note(&own, &servers);
        Ok(())
    }

    pub async fn leave(&self) -> Result<()> {
        let mut write = self.store.write().await?;
        let running = write.servers().await?.into_iter().filter(|server| server.state.is_running());
        let (own, others): (Vec<_>, Vec<_>) = running.partition(|server| Some(server.id) == self.membership.id());
        for server in &own {
            dismiss(&mut write, server, Stopped).await?;
            write.events_append(None, (!others.is_empty()).then(|| event("stopped", server, "has stopped"))).await?;
        }
        Ok(write.commit().await?)
    }

    pub async fn keep_membership(&self, profile: &Profile) -> ! {
        let mut rounds = 0;
        loop {
            rounds = (rounds + 1) % ROUNDS_BETWEEN_REMINDERS;
            self.tend(profile, rounds == 0).await.inspect_err(Error::log).ok();
            tokio::time::timeout(BEAT, self.pulse.stirred.notified()).await.ok();
        }
    }

    /// Waits until this server is on duty. Gives services that write only while it is, and the moment when it no longer is.
    pub async fn take_duty(&self) -> (Self, impl Future<Output = ()> + use<>) {
        let mut standing = self.membership.0.subscribe();
        let id = standing.wait_for(|now| now.is_on_duty).await.ok().and_then(|now| now.id);
        let store = self.store.on_duty(id.expect("the sender is ours, and a server on duty has joined"));
        let relief = async move { drop(standing.wait_for(|now| !now.is_on_duty || now.id != id).await) };
        (Self { store, ..self.clone() }, relief)
    }

    /// For when the others have given up on this server, or soon will.
    pub(super) fn stand_down(&self) {
        self.membership.0.send_if_modified(|standing| std::mem::take(&mut standing.is_on_duty));
        self.links.matching(|_| true).iter().for_each(|link| link.close("This server has lost touch with the others"));
    }

    async fn tend(&self, profile: &Profile, reminds: bool) -> Result<()> {
        let servers = self.store.read().servers().await?;
        let Some(own) = self.own_among(&servers) else {
            tracing::warn!("The other servers have given up on this one, so it joins them again");
            self.stand_down();
            return self.join(profile).await;
        };
        self.membership.note(own, &servers);
        let lapsed = self.pulse.take_lapsed();
        if !lapsed.is_empty() || should_be_on_duty(own, &servers) != own.is_on_duty {
            self.settle_roster(&lapsed).await?;
        }
        if self.membership.is_draining() {
            let agents = self.links.matching(|link| link.peer.is_some());
            agents.iter().take(DRAINED_IN_A_ROUND).for_each(|link| link.close("This server is being drained"));
        }
        let has_doubts = self.pulse.take_doubts();
        if has_doubts {
            self.close_outdated_links(own.id).await.inspect_err(|_| self.pulse.doubt())?;
        }
        if has_doubts || (reminds && self.store.can_be_shared()) {
            self.links.wake(self.store.read().nodes_with_orders().await?);
        }
        Ok(())
    }

    async fn settle_roster(&self, lapsed: &[ServerId]) -> Result<()> {
        let mut write = self.store.write().await?;
        for server in write.servers().await? {
            let is_other = Some(server.id) != self.membership.id();
            if is_other
                && server.state.is_running()
                && lapsed.contains(&server.id)
                && server.seen_at + LAPSE < write.now()
            {
                dismiss(&mut write, &server, Lost).await?;
                write.turns_postpone(write.now() + GRACE).await?;
                write.events_append(None, [event("lost", &server, "has gone quiet, and the others take over")]).await?;
            }
        }
        let servers = write.servers().await?;
        let Some(own) = self.own_among(&servers) else { return Ok(()) };
        let own = Server { is_on_duty: should_be_on_duty(own, &servers), ..own.clone() };
        write.server_set_duty(own.id, own.is_on_duty).await?;
        write.commit().await?;
        self.membership.note(&own, &servers);
        Ok(())
    }

    /// Under the writer lock, so that no link is halfway through its greeting.
    async fn close_outdated_links(&self, own: ServerId) -> Result<()> {
        let mut write = self.store.write().await?;
        let ours: HashSet<_> = write.nodes_of_server(own).await?.into_iter().collect();
        self.links.close_all_but(&ours, "This node has connected to another server");
        Ok(write.commit().await?)
    }

    fn own_among<'a>(&self, servers: &'a [Server]) -> Option<&'a Server> {
        servers.iter().find(|server| Some(server.id) == self.membership.id() && server.state.is_running())
    }

    /// How long a fleet of this size should take to come back.
    pub fn time_to_reconnect(&self) -> Duration {
        Duration::from_secs((self.links.count() as u64 / 1000).min(30))
    }
}

/// For a database that has been copied, whose servers are another's.
pub async fn dismiss_all(write: &mut Write) -> Result<()> {
    for server in write.servers().await?.iter().filter(|server| server.state.is_running()) {
        dismiss(write, server, Stopped).await?;
    }
    Ok(())
}

async fn dismiss(write: &mut Write, server: &Server, state: ServerState) -> Result<()> {
    write.server_set_state(server.id, state).await?;
    write.server_set_duty(server.id, false).await?;
    Ok(write.nodes_disconnect(server.id, None).await?)
}

/// If every other server has gone, this one carries on.
fn is_draining(own: &Server, servers: &[Server]) -> bool {
    own.state == Draining && servers.iter().any(|server| server.state == Active)
}

fn should_be_on_duty(own: &Server, servers: &[Server]) -> bool {
    !is_draining(own, servers) && servers.iter().all(|server| !server.is_on_duty || server.id == own.id)
}
