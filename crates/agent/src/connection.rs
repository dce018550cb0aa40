//! Keeps a WebSocket open to a server, reconnects when it breaks, and moves to a better server if there is one.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::{SinkExt, StreamExt};
use thenward_model::ca::recovery::BACKUP_TIME_HEADER;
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

use crate::backoff::Backoff;
use crate::identity::Identity;
use crate::incoming::{self, Incoming};
use crate::servers::{Directory, Server};
use crate::worker::{Outbox, Worker};

/// How long one of several servers has to accept a connection. It grows with each failure, in case they are only busy.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection that lasts longer than this counts as a success, and resets the backoff.
const MIN_GOOD_CONNECTION: Duration = Duration::from_secs(2);

type Socket = tokio_tungstenite::WebSocketStream<TlsStream<TcpStream>>;

/// A node's side of the agent protocol. It passes the server's orders to `worker`.
pub struct Agent<W> {
    pub directory: Directory,
    pub name: String,
    pub identity: Identity,
    pub hello: watch::Receiver<Hello>,
    pub worker: W,
}

/// The state of one connection. Jobs keep running when it ends, and the next connection reports on them again.
struct Session {
    outbox: Outbox,
    /// The jobs that this connection is reporting on.
    jobs: HashSet<JobId>,
    tasks: JoinSet<anyhow::Result<()>>,
    pace: Pace,
}

impl<W: Worker> Agent<W> {
    /// Connects and reconnects. Returns when the node may need another certificate: its own has expired, or no server
    /// accepts a shared one.
    pub async fn stay_connected(&self, backoff: &mut Backoff) {
        let mut previous = None;
        loop {
            self.worker.tidy();
            let mut servers = self.directory.servers().await;
            // The server that was just lost is tried last.
            servers.sort_by_key(|server| Some(server) == previous.as_ref());
            let time_limit = if servers.len() > 1 {
                protocol::SILENCE_TIMEOUT.min(HANDSHAKE_TIMEOUT * (backoff.failures + 1))
            } else {
                protocol::SILENCE_TIMEOUT
            };
            match self.connect_to_any(servers, time_limit).await {
                Some((server, socket)) => previous = Some(self.run_until_disconnected(server, socket, backoff).await),
                None if self.identity.is_shared || self.identity.has_expired() => return backoff.wait().await,
                None => {}
            }
            backoff.wait().await;
        }
    }

    /// Serves a connection, and moves to any better server that appears. Returns the server whose connection broke.
    async fn run_until_disconnected(&self, mut server: Server, mut socket: Socket, backoff: &mut Backoff) -> Server {
        let connected_at = Instant::now();
        loop {
            tracing::info!("Connected to {server}");
            let (outbox, outgoing) = mpsc::channel(4);
            let pace = Pace { patience: protocol::SILENCE_TIMEOUT, spread: Duration::ZERO };
            let mut session = Session { outbox, jobs: HashSet::new(), tasks: JoinSet::new(), pace };
            (server, socket) = tokio::select! {
                better = self.connect_to_better(&server) => better,
                Err(error) = self.exchange_messages(socket, &mut session, outgoing) => {
                    tracing::warn!("Disconnected: {error:#}");
                    if connected_at.elapsed() > MIN_GOOD_CONNECTION {
                        backoff.reset();
                    }
                    backoff.spread = if session.jobs.is_empty() { session.pace.spread } else { Duration::ZERO };
                    return server.clone();
                }
            };
        }
    }

    /// Waits until a server with a better priority accepts a connection, or any server once DNS has dropped `current`.
    async fn connect_to_better(&self, current: &Server) -> (Server, Socket) {
        loop {
            self.directory.wait_for_dns_expiry().await;
            let mut servers = self.directory.servers().await;
            if let Some(priority) = servers.iter().find(|server| *server == current).map(|server| server.priority) {
                servers.retain(|server| server.priority < priority);
            }
            if let Some(better) = self.connect_to_any(servers, HANDSHAKE_TIMEOUT).await {
                return better;
            }
        }
    }

    /// Tries the servers in order, each for up to `time_limit`.
    async fn connect_to_any(&self, servers: Vec<Server>, time_limit: Duration) -> Option<(Server, Socket)> {
        for server in servers {
            match timeout(time_limit, self.connect(&server)).await.context("No answer").flatten() {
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
            Ok((socket, response)) => {
                let header = |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok());
                let version = header(protocol::VERSION_HEADER);
                version
                    .and_then(protocol::agree)
                    .context("The server offers no protocol version that this agent supports")?;
                if let Some(seconds) = header(BACKUP_TIME_HEADER).and_then(|value| value.parse().ok()) {
                    self.worker.on_restored_server(Duration::from_secs(seconds));
                }
                Ok(socket)
            }
            Err(SocketError::Http(refusal)) => {
                let body = refusal.body().as_deref().unwrap_or_default();
                bail!("{}: {}", refusal.status(), String::from_utf8_lossy(body))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Sends and receives messages until the connection fails.
    async fn exchange_messages(
        &self,
        mut socket: Socket,
        session: &mut Session,
        mut outgoing: mpsc::Receiver<FromAgent>,
    ) -> anyhow::Result<Infallible> {
        let mut hello = self.hello.clone();
        hello.mark_changed();
        let mut last_received_at = Instant::now();
        loop {
            let silence_deadline = last_received_at + session.pace.patience;
            let message = tokio::select! {
                biased;
                Ok(()) = hello.changed() => FromAgent::Hello(hello.borrow_and_update().clone()),
                // The server sends the heartbeats, and the socket answers them by itself.
                received = socket.next() => {
                    last_received_at = Instant::now();
                    match received.context("The server closed the connection")?? {
                        Message::Text(json) => self.handle_text(&json, session)?,
                        Message::Close(Some(frame)) => bail!("{}", frame.reason),
                        _ => {}
                    }
                    continue;
                }
                Some(message) = outgoing.recv() => message,
                Some(ended) = session.tasks.join_next() => {
                    ended?.context("Cannot write the job journal")?;
                    continue;
                }
                () = tokio::time::sleep_until(silence_deadline) => bail!("The server has stopped responding"),
            };
            if let FromAgent::Finished { job, .. } = &message {
                session.jobs.remove(job);
            }
            let sending = send_in_frames(&mut socket, serde_json::to_vec(&message)?);
            timeout(protocol::SILENCE_TIMEOUT, sending)
                .await
                .context("The server has stopped reading from the connection")??;
        }
    }

    fn handle_text(&self, json: &str, session: &mut Session) -> anyhow::Result<()> {
        match incoming::read(json) {
            Incoming::Message(message) => self.handle_message(message, session)?,
            Incoming::Unsupported(answer) => {
                let outbox = session.outbox.clone();
                session.tasks.spawn(async move { Ok(outbox.send(*answer).await?) });
            }
            Incoming::Unreadable => tracing::warn!(
                "A message from the server cannot be read, and is ignored. The server may be newer than this agent"
            ),
        }
        Ok(())
    }

    fn handle_message(&self, message: FromServer, session: &mut Session) -> anyhow::Result<()> {
        let worker = self.worker.clone();
        let outbox = session.outbox.clone();
        match message {
            FromServer::Run(order) => {
                if session.jobs.insert(order.job) {
                    session.tasks.spawn(worker.run(*order, outbox));
                }
            }
            FromServer::Follow { job, output_from } => {
                if session.jobs.insert(job) {
                    session.tasks.spawn(worker.follow(job, output_from, outbox));
                }
            }
            FromServer::Probe { name, check } => {
                // A probe outlives its connection, so that a plugin which hangs is still stopped.
                tokio::spawn(async move {
                    let reading = worker.probe(check).await;
                    outbox.send(FromAgent::Probed { name, reading }).await.ok();
                });
            }
            FromServer::ListPackages => {
                session.tasks.spawn(async move {
                    let Some(list) = worker.packages().await else { return Ok(()) };
                    Ok(outbox.send(FromAgent::Packages(list)).await?)
                });
            }
            FromServer::Pace(pace) => session.pace = pace,
            FromServer::Cancel { job } => worker.cancel(job)?,
            FromServer::Recorded { job } => worker.recorded(job),
        }
        Ok(())
    }
}

/// Sends a message in small frames, because the server keeps a buffer as large as a connection's largest frame.
async fn send_in_frames(socket: &mut Socket, json: Vec<u8>) -> Result<(), SocketError> {
    let pieces = json.chunks(protocol::SOCKET_BUFFER_BYTES / 2);
    let last = pieces.len() - 1;
    for (position, piece) in pieces.enumerate() {
        let kind = OpCode::Data(if position == 0 { Data::Text } else { Data::Continue });
        socket.feed(Message::Frame(Frame::message(piece.to_vec(), kind, position == last))).await?;
    }
    socket.flush().await
}
