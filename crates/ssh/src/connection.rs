//! An SSH connection to a host, made directly or through a jump host.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, anyhow};
use russh::client::Msg;
use russh::{Channel, ChannelOpenFailure};
use thenward_agent::actions::Duplex;
use thenward_model::executions::ssh::Address;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use crate::handshake::{Client, Handshake};
use crate::{HostKeys, Login};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A connection to a host whose key has been checked, and which has accepted one of ours.
pub struct Connection {
    pub(crate) login: Arc<Login>,
    client: Client,
    /// This token is cancelled when the connection is lost.
    lost: CancellationToken,
    loss_reason: OnceLock<String>,
    /// The connection to the jump host, which must stay open as long as this one.
    _jump_client: Option<Client>,
}

impl Connection {
    pub async fn open(login: Arc<Login>, address: &Address, keys: &dyn HostKeys) -> anyhow::Result<Arc<Self>> {
        let lost = CancellationToken::new();
        let opening = async {
            let (stream, jump_client) = open_transport(&login, address, keys).await?;
            let handshake = Handshake { login: &login, user: &login.user, address, keys };
            let client = handshake.run(stream, Some(lost.clone().drop_guard())).await?;
            anyhow::Ok((client, jump_client))
        };
        let timed_out =
            |_| anyhow!("The SSH sign-in to {address} did not finish within {} s", CONNECT_TIMEOUT.as_secs());
        let (client, _jump_client) = tokio::time::timeout(CONNECT_TIMEOUT, opening).await.map_err(timed_out)??;
        Ok(Arc::new(Self { login, client, lost, loss_reason: OnceLock::new(), _jump_client }))
    }

    /// Does `work`, unless the connection is lost first.
    pub async fn while_open<T>(&self, work: impl Future<Output = T>) -> anyhow::Result<T> {
        let done = self.lost.run_until_cancelled(work).await;
        done.ok_or_else(|| anyhow!("{}", self.loss_reason.get().map_or("The connection was lost", String::as_str)))
    }

    /// Marks the connection as lost, which makes [`Self::while_open`] fail with `reason`.
    ///
    /// This never returns, so that the caller cannot take a broken connection for the host's answer.
    pub(crate) async fn abort<T>(&self, reason: impl ToString) -> T {
        self.loss_reason.set(reason.to_string()).ok();
        self.lost.cancel();
        std::future::pending().await
    }

    pub(crate) async fn open_session(&self) -> Result<Channel<Msg>, russh::Error> {
        self.client.channel_open_session().await
    }

    /// Opens a TCP connection from the host, as `ssh -L` does.
    pub(crate) async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Duplex>> {
        match forward(&self.client, host, port).await {
            Ok(channel) => Ok(Box::new(channel.into_stream())),
            Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::ConnectFailed)) => {
                Err(io::Error::new(io::ErrorKind::ConnectionRefused, "The port does not accept connections"))
            }
            Err(russh::Error::ChannelOpenFailure(_)) => {
                Err(io::Error::other("The host's sshd does not allow TCP forwarding"))
            }
            Err(error) => self.abort(error).await,
        }
    }
}

/// Opens a stream to the sshd at `address`. If the login has a jump host, it also returns the client of that.
async fn open_transport(
    login: &Login,
    address: &Address,
    keys: &dyn HostKeys,
) -> anyhow::Result<(Box<dyn Duplex>, Option<Client>)> {
    let Some((user, jump_address)) = login.jump_host()? else {
        return Ok((Box::new(connect_tcp(address).await?), None));
    };
    let signing_in = async {
        let stream = connect_tcp(&jump_address).await?;
        Handshake { login, user, address: &jump_address, keys }.run(stream, None).await
    };
    let jump_client = signing_in.await.context("At the jump host")?;
    let channel = forward(&jump_client, &address.host, address.port)
        .await
        .with_context(|| format!("The jump host cannot reach {address}"))?;
    Ok((Box::new(channel.into_stream()), Some(jump_client)))
}

async fn connect_tcp(address: &Address) -> anyhow::Result<TcpStream> {
    let stream =
        TcpStream::connect((&*address.host, address.port)).await.with_context(|| format!("Cannot reach {address}"))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn forward(client: &Client, host: &str, port: u16) -> Result<Channel<Msg>, russh::Error> {
    client.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await
}
