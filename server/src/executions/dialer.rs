//! Opens SSH connections with the logins of the config file, and with the host keys that are pinned in the database.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use thenward_model::executions::ssh::Address;
use thenward_services::SshHosts;
use thenward_ssh::{Connection, HostKeys, Login};
use tokio::sync::Semaphore;

use crate::config::Config;

/// OpenSSH starts to refuse connections once ten have not signed in, and a jump host sees all of a login's connections.
const MAX_HANDSHAKES_THROUGH_JUMP_HOST: usize = 8;
const MAX_DIRECT_HANDSHAKES: usize = 64;

pub struct SshDialer {
    hosts: Arc<SshHosts>,
    logins: BTreeMap<String, LimitedLogin>,
}

/// A login, with a limit on how many connections it opens at once.
struct LimitedLogin {
    login: Arc<Login>,
    handshakes: Semaphore,
}

impl SshDialer {
    pub fn new(hosts: Arc<SshHosts>, config: &Config) -> anyhow::Result<Arc<Self>> {
        let mut logins = BTreeMap::new();
        for (name, login) in &config.ssh {
            login.check().map_err(|why| anyhow!("Under [ssh.{name}]: {why:#}"))?;
            let limit = if login.jump.is_some() { MAX_HANDSHAKES_THROUGH_JUMP_HOST } else { MAX_DIRECT_HANDSHAKES };
            let limited = LimitedLogin { login: Arc::new(login.clone()), handshakes: Semaphore::new(limit) };
            logins.insert(name.clone(), limited);
        }
        Ok(Arc::new(Self { hosts, logins }))
    }

    /// Connects and signs in. `login` is the name of an `[ssh.NAME]` table.
    pub async fn dial(&self, login: &str, address: &Address) -> anyhow::Result<Arc<Connection>> {
        let limited = self.logins.get(login).with_context(|| format!("The config file has no [ssh.{login}]"))?;
        let _permit = limited.handshakes.acquire().await?;
        Connection::open(limited.login.clone(), address, self).await
    }
}

#[async_trait::async_trait]
impl HostKeys for SshDialer {
    async fn pin(&self, address: &Address, fingerprint: &str) -> anyhow::Result<String> {
        // A caller can dial many hosts from one task, and the task that holds the writer lock may not read the pool.
        let (hosts, address, fingerprint) = (self.hosts.clone(), address.clone(), fingerprint.to_owned());
        Ok(tokio::spawn(async move { hosts.pin_host_key(&address, &fingerprint).await }).await??)
    }
}
