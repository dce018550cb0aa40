//! Reaching a host: through a jump host, past its pinned key, and in with one of ours.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use russh::client::{Config, Handle, Msg};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{Channel, ChannelOpenFailure};
use thenward_agent::actions::Duplex;
use thenward_model::executions::protocol::HEARTBEAT;
use thenward_model::executions::ssh::Address;
use tokio::net::TcpStream;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Login, known_hosts};

const TIME_TO_CONNECT: Duration = Duration::from_secs(15);

/// Where fingerprints are kept.
#[async_trait::async_trait]
pub trait HostKeys: Send + Sync {
    /// Pins `fingerprint` if the address has none, and gives the one that it has.
    async fn pin(&self, address: &Address, fingerprint: &str) -> anyhow::Result<String>;
}

#[derive(Debug, thiserror::Error)]
#[error("The host key of {0} is refused: {1}")]
pub struct WrongKey(Address, String);

pub struct Connection {
    pub(crate) login: Arc<Login>,
    handle: Handle<Greeter>,
    lost: CancellationToken,
    why_lost: OnceLock<String>,
    _jump: Option<Handle<Greeter>>,
}

/// Only notes the host's key, which is judged before we sign in. It is dropped when the connection ends.
struct Greeter {
    key: Arc<OnceLock<PublicKey>>,
    _alive: Option<DropGuard>,
}

impl russh::client::Handler for Greeter {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        Ok(
            matches!(shown, PublicKeyOrCertificate::PublicKey { key, .. } if self.key.get_or_init(|| key.clone()) == key),
        )
    }
}

impl Connection {
    pub async fn open(login: Arc<Login>, address: &Address, keys: &dyn HostKeys) -> anyhow::Result<Arc<Self>> {
        let lost = CancellationToken::new();
        let opening = async {
            let (stream, jump): (Box<dyn Duplex>, _) = match login.jump_host()? {
                None => (Box::new(dial(address).await?), None),
                Some((user, via)) => {
                    let entering = async { enter(dial(&via).await?, (&login, user), &via, keys, None).await };
                    let jump = entering.await.context("At the jump host")?;
                    let onward = forward(&jump, &address.host, address.port).await;
                    (
                        Box::new(
                            onward.with_context(|| format!("The jump host cannot reach {address}"))?.into_stream(),
                        ),
                        Some(jump),
                    )
                }
            };
            anyhow::Ok((
                enter(stream, (&login, &login.user), address, keys, Some(lost.clone().drop_guard())).await?,
                jump,
            ))
        };
        let slow = |_| anyhow!("{address} did not let us in within {} s", TIME_TO_CONNECT.as_secs());
        let (handle, _jump) = tokio::time::timeout(TIME_TO_CONNECT, opening).await.map_err(slow)??;
        Ok(Arc::new(Self { login, handle, lost, why_lost: OnceLock::new(), _jump }))
    }

    /// Does `work`, unless the connection is lost first.
    pub async fn while_open<T>(&self, work: impl Future<Output = T>) -> anyhow::Result<T> {
        let done = self.lost.run_until_cancelled(work).await;
        done.ok_or_else(|| anyhow!("{}", self.why_lost.get().map_or("The connection was lost", String::as_str)))
    }

    /// Never returns, so that a broken connection is never taken for an answer. Whoever is in `while_open` is told.
    pub(crate) async fn give_up<T>(&self, why: impl ToString) -> T {
        self.why_lost.set(why.to_string()).ok();
        self.lost.cancel();
        std::future::pending().await
    }

    pub(crate) async fn session(&self) -> Result<Channel<Msg>, russh::Error> {
        self.handle.channel_open_session().await
    }

    /// From the host, as `ssh -L` does.
    pub(crate) async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Duplex>> {
        match forward(&self.handle, host, port).await {
            Ok(channel) => Ok(Box::new(channel.into_stream())),
            Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::ConnectFailed)) => {
                Err(io::Error::new(io::ErrorKind::ConnectionRefused, "It takes no connection"))
            }
            Err(russh::Error::ChannelOpenFailure(_)) => Err(io::Error::other("Its sshd does not allow TCP forwarding")),
            Err(error) => self.give_up(error).await,
        }
    }
}

pub(crate) fn read_key(path: &Path) -> anyhow::Result<PrivateKey> {
    let text = thenward_files::read_text(path).with_context(|| format!("Cannot read {}", path.display()))?;
    russh::keys::decode_secret_key(&text.trim_start().replace("\r\n", "\n"), None).map_err(|_| {
        anyhow!(
            "{} holds no private key without a passphrase. One with a passphrase goes into an SSH agent",
            path.display()
        )
    })
}

async fn dial(address: &Address) -> anyhow::Result<TcpStream> {
    let stream =
        TcpStream::connect((&*address.host, address.port)).await.with_context(|| format!("Cannot reach {address}"))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn forward(handle: &Handle<Greeter>, host: &str, port: u16) -> Result<Channel<Msg>, russh::Error> {
    handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await
}

async fn enter(
    stream: impl Duplex + 'static,
    (login, user): (&Login, &str),
    address: &Address,
    keys: &dyn HostKeys,
    _alive: Option<DropGuard>,
) -> anyhow::Result<Handle<Greeter>> {
    let known = login.known_hosts.as_ref().map(|file| known_hosts::read(file, address)).transpose()?;
    let mut config = Config { keepalive_interval: Some(HEARTBEAT), keepalive_max: 2, ..Config::default() };
    // A host has keys of several kinds, and must be asked for one that the file lists.
    let is_listed = |kind: &russh::keys::Algorithm| {
        known
            .iter()
            .flatten()
            .any(|key| key.algorithm() == *kind || (key.algorithm().is_rsa() && kind.clone().is_rsa()))
    };
    config.preferred.key.to_mut().sort_by_key(|kind| !is_listed(kind));

    let shown = Arc::new(OnceLock::new());
    let greeting = russh::client::connect_stream(config.into(), stream, Greeter { key: shown.clone(), _alive });
    let mut handle = greeting.await.with_context(|| format!("{address} does not speak SSH with us"))?;
    let fingerprint_of = |key: &PublicKey| key.fingerprint(HashAlg::Sha256).to_string();
    let fingerprint = fingerprint_of(shown.get().context("The host showed no key")?);
    match known {
        Some(known) => ensure!(
            known.iter().any(|key| fingerprint_of(key) == fingerprint),
            WrongKey(address.clone(), format!("known_hosts does not list {fingerprint} for it"))
        ),
        None => {
            let pinned = keys.pin(address, &fingerprint).await?;
            ensure!(
                pinned == fingerprint,
                WrongKey(address.clone(), format!("it was {pinned}, and is now {fingerprint}"))
            );
        }
    }
    sign_in(&mut handle, login, user).await.with_context(|| format!("Cannot sign in to {address} as {user}"))?;
    Ok(handle)
}

async fn sign_in(handle: &mut Handle<Greeter>, login: &Login, user: &str) -> anyhow::Result<()> {
    let rsa_hash = handle.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256));
    if let Some(path) = &login.key_file {
        let key = PrivateKeyWithHashAlg::new(read_key(path)?.into(), rsa_hash);
        ensure!(
            handle.authenticate_publickey(user, key).await?.success(),
            "it does not take the key {}",
            path.display()
        );
        return Ok(());
    }
    let socket = login.agent_socket.clone().or_else(|| std::env::var_os("SSH_AUTH_SOCK").map(Into::into));
    let socket = socket.context("there is no key_file, and no SSH agent")?;
    let mut agent = AgentClient::connect_uds(socket).await.context("the SSH agent does not answer")?;
    for identity in agent.request_identities().await? {
        let AgentIdentity::PublicKey { key, .. } = identity else { continue };
        let hash = rsa_hash.filter(|_| key.algorithm().is_rsa());
        if handle.authenticate_publickey_with(user, key, hash, &mut agent).await?.success() {
            return Ok(());
        }
    }
    bail!("it takes none of the SSH agent's keys")
}
