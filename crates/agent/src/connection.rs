//! The WebSocket to a server, made again whenever it breaks, and to another if there is one.

use std::collections::HashSet;

use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::{SinkExt, StreamExt};

use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{self, FromAgent, FromServer, Hello, Pace};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_rustls::client::TlsStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::{Error as SocketError, Message};

use crate::identity::Identity;
use crate::messages::{self, Incoming};
use crate::servers::{Directory, Server};
use crate::worker::{Outbox, Worker};

/// For a server that is one of several, at first. It grows, in case they are only busy.
const TIME_TO_GREET: Duration = Duration::from_secs(5);

type Socket = tokio_tungstenite::WebSocketStream<TlsStream<TcpStream>>;

pub struct Agent<W> {
    pub directory: Directory,
    pub name: String,
    pub identity: Identity,
    pub hello: watch::Receiver<Hello>,
    pub worker: W,
}

/// The jobs that one connection reports on. They run on without it, and the next takes them up again.
struct Followers {
    outbox: Outbox,
    jobs: HashSet<JobId>,
    tasks: JoinSet<anyhow::Result<()>>,
    pace: Pace,
}

/// Growing, random pauses, so that a fleet does not come back in one moment.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
    /// The least that they are spread over.
    spread: Duration,
}

impl<W: Worker> Agent<W> {
    /// Ends when the node may need another certificate: its own has expired, or a shared one has failed.
    pub async fn stay_connected(&self, backoff: &mut Backoff) {
        let mut last = None;
        loop {
            self.worker.tidy();
            let mut servers = self.directory.servers().await;
            servers.sort_by_key(|server| Some(server) == last.as_ref());
            let patience = if servers.len() > 1 { TIME_TO_GREET * (backoff.failures + 1) } else { Duration::MAX };
            match self.connect_to_any(servers, patience.min(protocol::SILENCE_LIMIT)).await {
                Some(connection) => last = Some(self.stay(connection, backoff).await),
                None if self.identity.is_shared || self.identity.has_expired() => return backoff.wait().await,
                None => {}
            }
            backoff.wait().await;
        }
    }

    /// Until the connection breaks. Gives the server that it was to by then.
    async fn stay(&self, (mut server, mut socket): (Server, Socket), backoff: &mut Backoff) -> Server {
        let since = Instant::now();
        loop {
            tracing::info!("Connected to {server}");
            let (outbox, pending) = mpsc::channel(4);
            let pace = Pace { patience: protocol::SILENCE_LIMIT, spread: Duration::ZERO };
            let mut followers = Followers { outbox, jobs: HashSet::new(), tasks: JoinSet::new(), pace };
            (server, socket) = tokio::select! {
                better = self.find_better(&server) => better,
                Err(error) = self.converse(socket, &mut followers, pending) => {
                    tracing::warn!("Disconnected: {error:#}");
                    if since.elapsed() > Duration::from_secs(2) {
                        backoff.reset();
                    }
                    backoff.spread = if followers.jobs.is_empty() { followers.pace.spread } else { Duration::ZERO };
                    return server.clone();
                }
            };
        }
    }

    /// Once DNS has dropped `current`, or a server with a better priority takes us.
    async fn find_better(&self, current: &Server) -> (Server, Socket) {
        loop {
            self.directory.outdated().await;
            let mut servers = self.directory.servers().await;
            if let Some(priority) = servers.iter().find(|server| *server == current).map(|server| server.priority) {
                servers.retain(|server| server.priority < priority);
            }
            if let Some(better) = self.connect_to_any(servers, TIME_TO_GREET).await {
                return better;
            }
        }
    }

    async fn connect_to_any(&self, servers: Vec<Server>, patience: Duration) -> Option<(Server, Socket)> {
        for server in servers {
            match timeout(patience, self.connect(&server)).await.context("No answer").flatten() {
                Ok(socket) => return Some((server, socket)),
                Err(error) => tracing::warn!("Cannot connect to {server}: {error:#}"),
            }
        }
        None
    }

    async fn connect(&self, server: &Server) -> anyhow::Result<Socket> {
        let stream = server.connect(&self.identity.tls()?).await?;
        let mut request = server.url("wss", &format!("{}/{}", protocol::PATH, self.name)).into_client_request()?;
        request.headers_mut().insert(protocol::VERSION_HEADER, protocol::offer().parse()?);
        let config = WebSocketConfig::default()
            .read_buffer_size(protocol::SOCKET_BUFFER_BYTES)
            .write_buffer_size(protocol::SOCKET_BUFFER_BYTES)
            .max_message_size(Some(protocol::MAX_MESSAGE_BYTES));
        match tokio_tungstenite::client_async_with_config(request, stream, Some(config)).await {
            Ok((socket, answer)) => {
                let chosen = answer.headers().get(protocol::VERSION_HEADER).and_then(|version| version.to_str().ok());
                chosen.and_then(protocol::agree).map(|_| socket).context("It names no protocol that this agent speaks")
            }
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

    async fn converse(
        &self,
        mut socket: Socket,
        followers: &mut Followers,
        mut pending: mpsc::Receiver<FromAgent>,
    ) -> anyhow::Result<std::convert::Infallible> {
        let mut hello = self.hello.clone();
        hello.mark_changed();
        let mut heard_at = Instant::now();
        loop {
            let message = tokio::select! {
                biased;
                Ok(()) = hello.changed() => FromAgent::Hello(hello.borrow_and_update().clone()),
                // The server sends the heartbeats, and the socket answers them by itself.
                received = socket.next() => {
                    heard_at = Instant::now();
                    match received.context("The server hung up")?? {
                        Message::Text(json) => self.obey(&json, followers)?,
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
                () = tokio::time::sleep_until(heard_at + followers.pace.patience) => bail!("The server has gone quiet"),
            };
            if let FromAgent::Finished { job, .. } = &message {
                followers.jobs.remove(job);
            }
            let sending = send(&mut socket, serde_json::to_vec(&message)?);
            timeout(protocol::SILENCE_LIMIT, sending).await.context("The server has stopped reading")??;
        }
    }

    fn obey(&self, json: &str, followers: &mut Followers) -> anyhow::Result<()> {
        let worker = self.worker.clone();
        let outbox = followers.outbox.clone();
        let order = match messages::read(json) {
            Incoming::Message(message) => message,
            Incoming::Unsupported(answer) => {
                followers.tasks.spawn(async move { Ok(outbox.send(*answer).await?) });
                return Ok(());
            }
            Incoming::Unreadable => {
                tracing::warn!("An order cannot be read, and is ignored: is the server newer?");
                return Ok(());
            }
        };
        match order {
            FromServer::Run(order) if followers.jobs.insert(order.job) => {
                followers.tasks.spawn(worker.run(*order, outbox));
            }
            FromServer::Follow { job, output_from } if followers.jobs.insert(job) => {
                followers.tasks.spawn(worker.follow(job, output_from, outbox));
            }
            FromServer::Run(_) | FromServer::Follow { .. } => {}
            FromServer::Probe { name, check } => {
                let probing = worker.probe(check);
                // It outlives its connection, so that a plugin which hangs is still stopped.
                tokio::spawn(async move { outbox.send(FromAgent::Probed { name, reading: probing.await }).await.ok() });
            }
            FromServer::Pace(pace) => followers.pace = pace,
            FromServer::Cancel { job } => worker.cancel(job)?,
            FromServer::Recorded { job } => worker.recorded(job),
        }
        Ok(())
    }
}

/// In small frames, since the server keeps a buffer as large as the largest for as long as we are connected.
async fn send(socket: &mut Socket, json: Vec<u8>) -> Result<(), SocketError> {
    let pieces = json.chunks(protocol::SOCKET_BUFFER_BYTES / 2);
    let last = pieces.len() - 1;
    for (position, piece) in pieces.enumerate() {
        let kind = OpCode::Data(if position == 0 { Data::Text } else { Data::Continue });
        socket.feed(Message::Frame(Frame::message(piece.to_vec(), kind, position == last))).await?;
    }
    socket.flush().await
}

impl Backoff {
    const LONGEST: Duration = Duration::from_secs(30);

    pub fn reset(&mut self) {
        self.failures = 0;
    }

    pub async fn wait(&mut self) {
        let ceiling = Self::LONGEST
            .min(Duration::from_millis(500) * 2_u32.pow(self.failures.min(6)).max(self.spread.as_secs() as u32 * 2));
        self.failures += 1;
        tokio::time::sleep(ceiling.mul_f32(0.2 + 0.8 * fastrand::f32())).await;
    }
}
