//! The WebSocket to the server, made again whenever it breaks.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::{SinkExt, StreamExt};
use http::Uri;

use thenward_model::execution::JobId;
use thenward_model::protocol::{self, FromAgent, FromServer};
use thenward_model::workflow::Action;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_rustls::client::TlsStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error as SocketError, Message};

use crate::facts::Gatherer;
use crate::follower::Follower;
use crate::identity::Identity;
use crate::journal::Journal;
use crate::local::Local;
use crate::supervisor::Kit;

type Socket = tokio_tungstenite::WebSocketStream<TlsStream<TcpStream>>;

pub struct Agent {
    pub server: Uri,
    pub name: String,
    pub identity: Identity,
    pub journal: Journal,
    pub kit: Arc<Kit>,
    pub facts: Gatherer,
}

/// The jobs that one connection reports on. They run on without it, and the next takes them up again.
struct Followers {
    outbox: mpsc::Sender<FromAgent>,
    jobs: HashSet<JobId>,
    tasks: JoinSet<anyhow::Result<()>>,
}

/// Growing, random pauses, so that a fleet does not come back in one moment.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Agent {
    /// Ends when the node may need another certificate: its own has expired, or a shared one has failed.
    pub async fn stay_connected(&self, backoff: &mut Backoff) {
        loop {
            self.journal.prune();
            match timeout(protocol::SILENCE_LIMIT, self.connect()).await.context("No answer").flatten() {
                Ok(socket) => {
                    tracing::info!("Connected to {}", self.server);
                    let since = Instant::now();
                    let Err(error) = self.converse(socket).await;
                    tracing::warn!("Disconnected: {error:#}");
                    if since.elapsed() > Duration::from_secs(2) {
                        backoff.reset();
                    }
                }
                Err(error) => {
                    tracing::warn!("Cannot connect to {}: {error:#}", self.server);
                    if self.identity.is_shared || self.identity.has_expired() {
                        return backoff.wait().await;
                    }
                }
            }
            backoff.wait().await;
        }
    }

    async fn connect(&self) -> anyhow::Result<Socket> {
        let stream = crate::http::connect_tls(&self.server, &self.identity.tls()?).await?;
        let authority = self.server.authority().context("The URL has no host")?;
        let url = format!("wss://{authority}{}/{}", protocol::PATH, self.name);
        let config = WebSocketConfig::default()
            .read_buffer_size(protocol::SOCKET_BUFFER_BYTES)
            .write_buffer_size(protocol::SOCKET_BUFFER_BYTES)
            .max_message_size(Some(protocol::MAX_MESSAGE_BYTES));
        match tokio_tungstenite::client_async_with_config(url, stream, Some(config)).await {
            Ok((socket, _)) => Ok(socket),
            Err(SocketError::Http(refusal)) => {
                bail!(
                    "{}: {}",
                    refusal.status(),
                    String::from_utf8_lossy(refusal.body().as_deref().unwrap_or_default())
                )
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn converse(&self, mut socket: Socket) -> anyhow::Result<std::convert::Infallible> {
        let (outbox, mut pending) = mpsc::channel(4);
        let mut followers = Followers { outbox, jobs: HashSet::new(), tasks: JoinSet::new() };
        let mut hello = self.facts.hello.clone();
        hello.mark_changed();
        let mut silent_at = Instant::now() + protocol::SILENCE_LIMIT;
        loop {
            let message = tokio::select! {
                biased;
                Ok(()) = hello.changed() => FromAgent::Hello(hello.borrow_and_update().clone()),
                // The server sends the heartbeats, and the socket answers them by itself.
                received = socket.next() => {
                    silent_at = Instant::now() + protocol::SILENCE_LIMIT;
                    match received.context("The server hung up")?? {
                        Message::Text(json) => self.obey(&json, &mut followers)?,
                        Message::Close(Some(frame)) => bail!("{}", frame.reason),
                        _ => {}
                    }
                    continue;
                }
                Some(message) = pending.recv() => message,
                Some(ended) = followers.tasks.join_next() => {
                    ended?.context("Cannot keep the journal")?;
                    continue;
                }
                () = tokio::time::sleep_until(silent_at) => bail!("The server has gone quiet"),
            };
            if let FromAgent::Finished { job, .. } = &message {
                followers.jobs.remove(job);
            }
            let sending = socket.send(Message::text(serde_json::to_string(&message)?));
            timeout(protocol::SILENCE_LIMIT, sending).await.context("The server has stopped reading")??;
        }
    }

    fn obey(&self, json: &str, followers: &mut Followers) -> anyhow::Result<()> {
        let follower = |job| Follower { job, entry: self.journal.entry(job), outbox: followers.outbox.clone() };
        // The error would quote the order, whose parameters may be secret.
        let Ok(order) = serde_json::from_str(json) else {
            tracing::warn!("An order cannot be read, and is ignored: is the server newer?");
            return Ok(());
        };
        match order {
            FromServer::Run(order) if followers.jobs.insert(order.job) => {
                let (follower, kit, facts) = (follower(order.job), self.kit.clone(), self.facts.clone());
                followers.tasks.spawn(async move {
                    let converges = matches!(order.action, Ok(Action::Converge(_)));
                    follower.run(*order, &kit).await.inspect(|()| facts.job_ended(converges))
                });
            }
            FromServer::Follow { job, output_from } if followers.jobs.insert(job) => {
                followers.tasks.spawn(follower(job).follow(output_from));
            }
            FromServer::Run(_) | FromServer::Follow { .. } => {}
            FromServer::Probe { name, check } => {
                let probing = crate::actions::probe(Arc::new(Local::default()), self.kit.tools.clone(), check);
                let outbox = followers.outbox.clone();
                // It outlives its connection, so that a plugin which hangs is still stopped.
                tokio::spawn(async move { outbox.send(FromAgent::Probed { name, reading: probing.await }).await.ok() });
            }
            FromServer::Cancel { job } => self.journal.entry(job).cancel()?,
            FromServer::Recorded { job } => self.journal.entry(job).shrink(),
        }
        Ok(())
    }
}

impl Backoff {
    const LONGEST: Duration = Duration::from_secs(30);

    pub fn reset(&mut self) {
        self.failures = 0;
    }

    pub async fn wait(&mut self) {
        let ceiling = Self::LONGEST.min(Duration::from_millis(500) * 2_u32.pow(self.failures.min(6)));
        self.failures += 1;
        tokio::time::sleep(ceiling.mul_f32(0.2 + 0.8 * fastrand::f32())).await;
    }
}
