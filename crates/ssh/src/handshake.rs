//! Starts an SSH connection: checks the host's key, and only then signs in.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, anyhow, bail, ensure};
use russh::client::{Config, Handle};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use thenward_agent::actions::Duplex;
use thenward_model::executions::protocol::HEARTBEAT;
use thenward_model::executions::ssh::Address;
use tokio_util::sync::DropGuard;

use crate::{Login, known_hosts};

pub(crate) type Client = Handle<KeyRecorder>;

/// The store of pinned host keys.
#[async_trait::async_trait]
pub trait HostKeys: Send + Sync {
    /// Pins `fingerprint` if the address has none yet, and returns the fingerprint that is pinned.
    async fn pin(&self, address: &Address, fingerprint: &str) -> anyhow::Result<String>;
}

/// The error for a host whose key is not the one that is pinned or listed. It holds the address and the reason.
#[derive(Debug, thiserror::Error)]
#[error("The host key of {0} is refused: {1}")]
pub struct WrongKey(Address, String);

/// The handler for russh, which only records the host's key. [`Handshake`] checks that key before it signs in.
pub(crate) struct KeyRecorder {
    key: Arc<OnceLock<PublicKey>>,
    /// russh drops its handler when the connection ends, and this guard then reports the loss.
    _on_disconnect: Option<DropGuard>,
}

impl russh::client::Handler for KeyRecorder {
    type Error = russh::Error;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = offered else { return Ok(false) };
        // A later key exchange must offer the same key as the first.
        Ok(self.key.get_or_init(|| key.clone()) == key)
    }
}

/// What is needed to sign in to one host, which may be a jump host.
pub(crate) struct Handshake<'a> {
    pub login: &'a Login,
    pub user: &'a str,
    pub address: &'a Address,
    pub keys: &'a dyn HostKeys,
}

impl Handshake<'_> {
    /// Returns a client that has signed in over `stream`. `on_disconnect` is dropped when the connection ends.
    pub async fn run(self, stream: impl Duplex + 'static, on_disconnect: Option<DropGuard>) -> anyhow::Result<Client> {
        let Self { login, user, address, .. } = self;
        let listed_keys = login.known_hosts.as_ref().map(|file| known_hosts::read(file, address)).transpose()?;
        let config = client_config(listed_keys.as_deref().unwrap_or_default());
        let host_key = Arc::new(OnceLock::new());
        let recorder = KeyRecorder { key: host_key.clone(), _on_disconnect: on_disconnect };
        let mut client = russh::client::connect_stream(config.into(), stream, recorder)
            .await
            .with_context(|| format!("The SSH handshake with {address} failed"))?;
        self.check_host_key(host_key.get().context("The host presented no host key")?, listed_keys.as_deref()).await?;
        self.sign_in(&mut client).await.with_context(|| format!("Cannot sign in to {address} as {user}"))?;
        Ok(client)
    }

    /// Checks the host's key against `known_hosts` if the login has that file, and otherwise against the pinned key.
    async fn check_host_key(&self, key: &PublicKey, listed_keys: Option<&[PublicKey]>) -> anyhow::Result<()> {
        let fingerprint = fingerprint_of(key);
        let refusal = |reason| WrongKey(self.address.clone(), reason);
        match listed_keys {
            Some(listed_keys) => {
                let is_listed = listed_keys.iter().any(|listed| fingerprint_of(listed) == fingerprint);
                ensure!(is_listed, refusal(format!("known_hosts does not list {fingerprint} for this host")));
            }
            None => {
                let pinned = self.keys.pin(self.address, &fingerprint).await?;
                ensure!(pinned == fingerprint, refusal(format!("it was {pinned}, and is now {fingerprint}")));
            }
        }
        Ok(())
    }

    /// Signs in with the login's key file, or else with each key of the SSH agent in turn.
    async fn sign_in(&self, client: &mut Client) -> anyhow::Result<()> {
        let rsa_hash = client.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256));
        if let Some(path) = &self.login.key_file {
            let key = PrivateKeyWithHashAlg::new(read_private_key(path)?.into(), rsa_hash);
            let answer = client.authenticate_publickey(self.user, key).await?;
            ensure!(answer.success(), "the host does not accept the key {}", path.display());
            return Ok(());
        }
        let socket = self.login.agent_socket.clone().or_else(|| std::env::var_os("SSH_AUTH_SOCK").map(Into::into));
        let socket = socket.context("there is no key_file, and no SSH agent")?;
        let mut agent = AgentClient::connect_uds(socket).await.context("the SSH agent does not answer")?;
        for identity in agent.request_identities().await? {
            let AgentIdentity::PublicKey { key, .. } = identity else { continue };
            let hash = rsa_hash.filter(|_| key.algorithm().is_rsa());
            if client.authenticate_publickey_with(self.user, key, hash, &mut agent).await?.success() {
                return Ok(());
            }
        }
        bail!("the host accepts none of the SSH agent's keys")
    }
}

/// Returns the client's settings. A host has keys of several kinds, so the kinds in `listed_keys` are asked for first.
fn client_config(listed_keys: &[PublicKey]) -> Config {
    let is_listed = |kind: &Algorithm| {
        let is_rsa = kind.clone().is_rsa();
        listed_keys.iter().any(|key| key.algorithm() == *kind || (is_rsa && key.algorithm().is_rsa()))
    };
    let mut config = Config { keepalive_interval: Some(HEARTBEAT), keepalive_max: 2, ..Config::default() };
    config.preferred.key.to_mut().sort_by_key(|kind| !is_listed(kind));
    config
}

fn fingerprint_of(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

pub(crate) fn read_private_key(path: &Path) -> anyhow::Result<PrivateKey> {
    let name = path.display();
    let text = thenward_files::read_text(path).with_context(|| format!("Cannot read {name}"))?;
    let pem = text.trim_start().replace("\r\n", "\n");
    russh::keys::decode_secret_key(&pem, None).map_err(|_| {
        anyhow!("{name} holds no private key without a passphrase. Load a key that has a passphrase into an SSH agent")
    })
}
