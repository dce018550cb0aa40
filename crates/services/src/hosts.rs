//! Hosts that are reached by SSH. Only admins say where this server signs in.

use thenward_model::core::event::{EventKind, NewEvent, Subject};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::executions::ssh::{AGENT_VERSION, Address, DEFAULT_LOGIN, Host, HostRequest, HostStatus};
use thenward_model::fleet::node::Presence;
use thenward_model::fleet::role::Choice;

use crate::ingest::Entry;
use crate::{Actor, Error, Result, Services, Sightings, lock, sliced_page};

const FINGERPRINT_CHARS: usize = "SHA256:".len() + 43;

impl Services {
    /// By name.
    pub async fn hosts(&self, actor: &Actor, paging: &Paging) -> Result<List<HostStatus>> {
        actor.require(Permission::Read)?;
        let mut db = self.store.read();
        let (start, size) = sliced_page(paging)?;
        let hosts = db.hosts().await?;
        let keys = db.host_keys().await?;
        let fleet = self.fleet(&[]).await?;
        let errors = &lock(&self.sightings).host_errors;
        Ok(List::slice(hosts, start, size).map(|host| HostStatus {
            presence: fleet.named(&host.name).map_or(Presence::Unknown, |row| row.node.presence),
            host_key: keys.get(&host.address.to_string()).cloned(),
            error: errors.get(&host.name).cloned(),
            host,
        }))
    }

    pub fn logins(&self, actor: &Actor) -> Result<Vec<String>> {
        actor.require(Permission::Read).map(|_| self.settings.logins.clone())
    }

    pub async fn put_host(&self, actor: &Actor, name: &str, asked: HostRequest) -> Result<Host> {
        let who = actor.require(Permission::Administer)?;
        let name = name.trim().to_ascii_lowercase();
        NameKind::Node.check(&name)?;
        let HostRequest { address, login, role, host_key } = asked;
        let mut pin = Choice::default();
        let address = address.map_or_else(|| name.parse(), Ok).map_err(Error::Invalid)?;
        let login = login.unwrap_or(DEFAULT_LOGIN.into());
        if !self.settings.logins.contains(&login) {
            return Err(Error::Invalid(format!("The config file has no [ssh.{}]", shorten(&login, 64))));
        }
        if host_key
            .as_ref()
            .is_some_and(|key| !key.trim().starts_with("SHA256:") || key.trim().len() != FINGERPRINT_CHARS)
        {
            return Err(Error::Invalid(
                "“host_key” must be a fingerprint as `ssh-keygen -l` prints it: SHA256:…".into(),
            ));
        }
        pin.role.clone_from(&role);
        thenward_pki::policy::check_grant(&pin).map_err(Error::Invalid)?;

        let host = Host { name, address, login, role };
        let mut write = self.write_for(actor).await?;
        let saved = event("saved", &host.name, format!("is reached by SSH at {}", host.address));
        let after = serde_json::json!({ "host": host, "host_key": host_key });
        let mut events = vec![saved.changing(&host.name, write.host(&host.name).await?, after)];
        if let Some(row) = write.node_named(&host.name).await? {
            if row.node.presence == Presence::Online && row.node.agent_version.as_deref() != Some(AGENT_VERSION) {
                return Err(Error::Conflict(format!("{} has an agent connected, so it needs no SSH", host.name)));
            }
            let mut entry = Entry::of(self, &mut write, row);
            entry.pin(Choice {
                role: pin.role.or(entry.record.evidence.pin.role.clone()),
                ..entry.record.evidence.pin.clone()
            });
            events.extend(entry.save().await?);
        }
        if let Some(key) = host_key {
            write.host_key_put(&host.address, key.trim()).await?;
        }
        write.host_put(&host).await?;
        write.events_append(Some(who), events).await?;
        write.commit().await?;
        Ok(host)
    }

    /// Its node and its pinned key stay.
    pub async fn delete_host(&self, actor: &Actor, name: &str) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.write_for(actor).await?;
        let before = write.host(name).await?.ok_or_else(|| Error::no_such("host", name))?;
        write.host_delete(name).await?;
        let deleted = event("deleted", name, "is no longer reached by SSH".into());
        write.events_append(Some(who), [deleted.changing(name, before, ())]).await?;
        Ok(write.commit().await?)
    }

    /// The next key that the address shows is pinned.
    pub async fn forget_host_key(&self, actor: &Actor, address: &str) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let address = address.parse::<Address>().map_err(Error::Invalid)?;
        let mut write = self.write_for(actor).await?;
        let before = write.host_keys().await?.remove(&address.to_string());
        if !write.host_key_delete(&address).await? {
            return Err(Error::no_such("host key for", address));
        }
        let event = NewEvent::new(EventKind::HostSaved, format!("The host key of {address} was forgotten")).changing(
            &address,
            before,
            (),
        );
        write.events_append(Some(who), [event]).await?;
        Ok(write.commit().await?)
    }

    /// For whatever keeps the connections.
    pub async fn hosts_to_reach(&self) -> Result<Vec<Host>> {
        Ok(self.store.read().hosts().await?)
    }

    /// Pins `fingerprint` if the address has none, and gives the one that it has.
    pub async fn pin_host_key(&self, address: &Address, fingerprint: &str) -> Result<String> {
        if let Some(pinned) = self.store.read().host_key(address).await? {
            return Ok(pinned);
        }
        let mut write = self.store.write().await?;
        let pinned = write.host_key(address).await?.unwrap_or_else(|| fingerprint.to_owned());
        write.host_key_put(address, &pinned).await?;
        write.commit().await?;
        Ok(pinned)
    }

    /// How the last connection went. A host that is only unreachable goes offline, and needs no event of its own.
    pub async fn note_host(&self, name: &str, error: Option<String>, is_refusal: bool) -> Result<()> {
        let Some(error) = lock(&self.sightings).note_host(name, error, is_refusal) else { return Ok(()) };
        let mut write = self.store.write().await?;
        // A deleted host is tried until that is noticed.
        if write.host(name).await?.is_none() {
            return Ok(());
        }
        write.events_append(None, [event("refused", name, format!("cannot be used. {error}"))]).await?;
        Ok(write.commit().await?)
    }
}

impl Sightings {
    /// Gives back a refusal that is news. Being out of reach in between does not make it so.
    fn note_host(&mut self, name: &str, error: Option<String>, is_refusal: bool) -> Option<String> {
        let Some(error) = error else {
            self.host_errors.remove(name);
            self.host_refusals.remove(name);
            return None;
        };
        self.host_errors.insert(name.to_owned(), error.clone());
        Some(error).filter(|error| {
            is_refusal && self.host_refusals.insert(name.to_owned(), error.clone()).as_ref() != Some(error)
        })
    }
}

pub(crate) fn event(what: &str, name: &str, predicate: String) -> NewEvent {
    NewEvent::of(Subject::Host, what, format!("{name} {predicate}")).on_node(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_news_once_until_the_host_has_let_us_in() {
        let mut seen = Sightings::default();
        let mut is_news = |error: Option<&str>| {
            seen.note_host("web1", error.map(Into::into), error.is_some_and(|it| it.starts_with("key"))).is_some()
        };
        let attempts = [Some("key A"), Some("key A"), Some("down"), Some("key A"), Some("key B"), None, Some("key B")];
        assert_eq!(attempts.map(&mut is_news), [true, false, false, false, true, false, true]);
    }
}
