//! Hosts that are reached by SSH. Only an admin may say where this server signs in.

mod contact;

use std::sync::Arc;

use serde_json::json;
use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Core, Error, Precondition, Result, version_of};
use thenward_fleet::{NodeIndex, NodeWriter};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::executions::ssh::{AGENT_VERSION, Address, DEFAULT_LOGIN, Host, HostRequest, HostStatus};
use thenward_model::fleet::node::Presence;
use thenward_model::fleet::role::Choice;
use thenward_store::Write;

pub use self::contact::{HostContact, SshHosts};

const FINGERPRINT_PREFIX: &str = "SHA256:";
/// A SHA-256 digest has 43 characters in unpadded Base64.
const FINGERPRINT_CHARS: usize = FINGERPRINT_PREFIX.len() + 43;

/// The use cases for SSH hosts.
pub struct Hosts {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    node_writer: Arc<NodeWriter>,
    ssh_hosts: Arc<SshHosts>,
    /// The names of the SSH logins in the config file.
    logins: Vec<String>,
}

impl Hosts {
    pub(crate) fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        node_writer: Arc<NodeWriter>,
        ssh_hosts: Arc<SshHosts>,
        logins: Vec<String>,
    ) -> Arc<Self> {
        Arc::new(Self { core, index, node_writer, ssh_hosts, logins })
    }

    /// Lists the hosts by name.
    pub async fn hosts(&self, actor: &Actor, paging: &Paging) -> Result<List<HostStatus>> {
        actor.require(Permission::Read)?;
        let (start, size) = sliced_page(paging)?;
        let hosts = self.core.read().hosts().await?;
        let keys = self.core.read().host_keys().await?;
        let nodes = self.index.snapshot().await?;
        Ok(List::slice(hosts, start, size).map(|host| HostStatus {
            version: version_of(&host),
            presence: nodes.named(&host.name).map_or(Presence::Unknown, |row| row.node.presence),
            host_key: keys.get(&host.address.to_string()).cloned(),
            error: self.ssh_hosts.last_error(&host.name),
            host,
        }))
    }

    pub async fn host(&self, actor: &Actor, name: &str) -> Result<Host> {
        actor.require(Permission::Read)?;
        self.core.read().host(name).await?.ok_or_else(|| Error::no_such("host", name))
    }

    pub fn logins(&self, actor: &Actor) -> Result<Vec<String>> {
        actor.require(Permission::Read)?;
        Ok(self.logins.clone())
    }

    /// Adds a host, or replaces the one of that name.
    pub async fn put_host(
        &self,
        actor: &Actor,
        name: &str,
        request: HostRequest,
        expected: &Precondition,
    ) -> Result<Host> {
        let who = actor.require(Permission::Administer)?;
        let host_key = request.host_key.clone();
        let host = self.check_request(name, request)?;

        let mut write = self.core.write_for(actor).await?;
        let before = write.host(&host.name).await?;
        expected.check("host", &host.name, before.as_ref().map(version_of).as_deref())?;
        let saved = host_event(EventKind::HostSaved, &host.name, &format!("is reached by SSH at {}", host.address));
        let mut events = vec![saved.changing(&host.name, before, json!({ "host": host, "host_key": host_key }))];
        events.extend(self.pin_existing_node(&mut write, &host).await?);
        if let Some(key) = host_key {
            write.host_key_put(&host.address, key.trim()).await?;
        }
        write.host_put(&host).await?;
        write.events_append(Some(who), events).await?;
        write.commit().await?;
        Ok(host)
    }

    /// Stops reaching a host by SSH. Its node and its pinned key stay.
    pub async fn delete_host(&self, actor: &Actor, name: &str, expected: &Precondition) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let before = write.host(name).await?.ok_or_else(|| Error::no_such("host", name))?;
        expected.check("host", name, Some(&version_of(&before)))?;
        write.host_delete(name).await?;
        let deleted = host_event(EventKind::HostDeleted, name, "is no longer reached by SSH");
        write.events_append(Some(who), [deleted.changing(name, before, ())]).await?;
        Ok(write.commit().await?)
    }

    /// Forgets the key that is pinned for an address, so that the next key which it shows is pinned.
    ///
    /// The version of a pinned key is its fingerprint.
    pub async fn forget_host_key(&self, actor: &Actor, address: &str, expected: &Precondition) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let address: Address = address.parse().map_err(Error::Invalid)?;
        let mut write = self.core.write_for(actor).await?;
        let before = write.host_keys().await?.remove(&address.to_string());
        expected.check("host key of", &address.to_string(), before.as_deref())?;
        if !write.host_key_delete(&address).await? {
            return Err(Error::no_such("host key for", address));
        }
        let event = NewEvent::new(EventKind::HostSaved, format!("The host key of {address} was forgotten"));
        write.events_append(Some(who), [event.changing(&address, before, ())]).await?;
        Ok(write.commit().await?)
    }

    fn check_request(&self, name: &str, HostRequest { address, login, role, host_key }: HostRequest) -> Result<Host> {
        let name = name.trim().to_ascii_lowercase();
        NameKind::Node.check(&name)?;
        let address = match address {
            Some(address) => address,
            None => name.parse().map_err(Error::Invalid)?,
        };
        let login = login.unwrap_or(DEFAULT_LOGIN.into());
        if !self.logins.contains(&login) {
            return Err(Error::Invalid(format!("The config file has no [ssh.{}] section", shorten(&login, 64))));
        }
        let is_fingerprint = |key: &str| key.starts_with(FINGERPRINT_PREFIX) && key.len() == FINGERPRINT_CHARS;
        if host_key.is_some_and(|key| !is_fingerprint(key.trim())) {
            let why = "“host_key” must be a fingerprint as `ssh-keygen -l` prints it: SHA256:…";
            return Err(Error::Invalid(why.into()));
        }
        let pin = Choice { role: role.clone(), environment: None };
        thenward_pki::policy::check_grant(&pin).map_err(Error::Invalid)?;
        Ok(Host { name, address, login, role })
    }

    /// Gives the host's role to its node, if the node exists. A node whose agent is connected cannot become a host.
    async fn pin_existing_node(&self, write: &mut Write, host: &Host) -> Result<Vec<NewEvent>> {
        let Some(row) = write.node_named(&host.name).await? else { return Ok(Vec::new()) };
        if row.node.presence == Presence::Online && row.node.agent_version.as_deref() != Some(AGENT_VERSION) {
            return Err(Error::Conflict(format!("{} has an agent connected, so it needs no SSH", host.name)));
        }
        let mut update = self.node_writer.edit(write, row);
        let pin = update.record.evidence.pin.clone();
        update.pin(Choice { role: host.role.clone().or(pin.role), environment: pin.environment });
        update.save().await
    }
}

pub(crate) fn host_event(kind: EventKind, name: &str, predicate: &str) -> NewEvent {
    NewEvent::new(kind, format!("{name} {predicate}")).on_node(name)
}
