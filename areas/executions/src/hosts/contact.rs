//! What the server's SSH connections need from this area, and what they report to it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use thenward_ca::{Bootstrap, HostBootstrap};
use thenward_core::{Result, lock};
use thenward_model::core::event::EventKind;
use thenward_model::executions::ssh::{Address, Host};

use super::host_event;
use crate::AgentSession;
use crate::agents::AgentContext;

pub struct SshHosts {
    context: Arc<AgentContext>,
    bootstrap: Arc<Bootstrap>,
    /// The error of each host's last connection, by the host's name.
    errors: Arc<Mutex<HashMap<String, String>>>,
    refusals: Mutex<AnnouncedRefusals>,
}

/// How an attempt to connect to a host went.
pub enum HostContact {
    Reached,
    /// The connection failed, for this reason. The node goes offline, which has an event of its own.
    Unreachable(String),
    /// This server would not use the host, for this reason, such as a changed key.
    Refused(String),
}

/// The last refusal of each host that has been an event, by the host's name.
#[derive(Default)]
struct AnnouncedRefusals(HashMap<String, String>);

impl SshHosts {
    pub(crate) fn new(context: Arc<AgentContext>, bootstrap: Arc<Bootstrap>) -> Arc<Self> {
        let errors = context.core.cluster().shared_status("host_errors");
        Arc::new(Self { context, bootstrap, errors, refusals: Mutex::default() })
    }

    /// The hosts that the server on duty must keep a connection to.
    pub async fn hosts_to_reach(&self) -> Result<Vec<Host>> {
        Ok(self.context.core.read().hosts().await?)
    }

    /// Opens the session for a host. Unlike an agent, it is sent a job's order again after each `Follow`.
    pub fn admit_host(&self, name: &str) -> AgentSession {
        AgentSession::new(self.context.clone(), None, name)
    }

    /// The script and the enrolment token for a host's `bootstrap` action.
    pub async fn bootstrap_for(&self, name: &str) -> Result<HostBootstrap> {
        self.bootstrap.for_ssh_host(name).await
    }

    /// Gives the key that is pinned for an address, after pinning `fingerprint` if there was none.
    pub async fn pin_host_key(&self, address: &Address, fingerprint: &str) -> Result<String> {
        if let Some(pinned) = self.context.core.read().host_key(address).await? {
            return Ok(pinned);
        }
        let mut write = self.context.core.write().await?;
        let pinned = write.host_key(address).await?.unwrap_or_else(|| fingerprint.to_owned());
        write.host_key_put(address, &pinned).await?;
        write.commit().await?;
        Ok(pinned)
    }

    /// Records how an attempt to connect went. A refusal becomes an event, unless it repeats the last one.
    pub async fn note_host(&self, name: &str, contact: HostContact) -> Result<()> {
        match &contact {
            HostContact::Reached => lock(&self.errors).remove(name),
            HostContact::Unreachable(why) | HostContact::Refused(why) => {
                lock(&self.errors).insert(name.to_owned(), why.clone())
            }
        };
        let Some(why) = lock(&self.refusals).take_new(name, contact) else { return Ok(()) };
        let mut write = self.context.core.write().await?;
        // A host that has been deleted is still tried until the SSH task's next round.
        if write.host(name).await?.is_none() {
            return Ok(());
        }
        let event = host_event(EventKind::HostRefused, name, &format!("cannot be used. {why}"));
        write.events_append(None, [event]).await?;
        Ok(write.commit().await?)
    }

    pub(super) fn last_error(&self, name: &str) -> Option<String> {
        lock(&self.errors).get(name).cloned()
    }
}

impl AnnouncedRefusals {
    /// Gives the reason of a refusal that differs from the host's last. Only a good connection resets that memory.
    fn take_new(&mut self, name: &str, contact: HostContact) -> Option<String> {
        match contact {
            HostContact::Reached => {
                self.0.remove(name);
                None
            }
            HostContact::Unreachable(_) => None,
            HostContact::Refused(why) => {
                let earlier = self.0.insert(name.to_owned(), why.clone());
                (earlier.as_ref() != Some(&why)).then_some(why)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::AnnouncedRefusals;
    use super::HostContact::{Reached, Refused, Unreachable};

    #[test]
    fn a_refusal_is_announced_once_until_the_host_has_been_reached() {
        let mut refusals = AnnouncedRefusals::default();
        let mut is_announced = |contact| refusals.take_new("web1", contact).is_some();
        assert!(is_announced(Refused("key A".into())));
        assert!(!is_announced(Refused("key A".into())));
        assert!(!is_announced(Unreachable("down".into())));
        assert!(!is_announced(Refused("key A".into())));
        assert!(is_announced(Refused("key B".into())));
        assert!(!is_announced(Reached));
        assert!(is_announced(Refused("key B".into())));
    }
}
