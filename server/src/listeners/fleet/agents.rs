//! The WebSocket that each agent keeps open.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use axum::extract::{Path, State, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use thenward_model::ca::recovery::BACKUP_TIME_HEADER;
use thenward_model::core::text::shorten;
use thenward_model::executions::protocol::{
    self, FromServer, MAX_MESSAGE_BYTES, Pace, SILENCE_TIMEOUT, SOCKET_BUFFER_BYTES, VERSION_HEADER,
};
use thenward_pki::Peer;
use thenward_services::{AgentSession, Error};
use tokio::time::{Instant, MissedTickBehavior, timeout};
use tracing::Instrument;

use super::{FleetContext, FleetState, TextError};
use crate::listeners::Caller;

/// A close frame has room for 123 bytes.
const MAX_CLOSE_REASON_BYTES: usize = 120;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
/// An agent's first message holds its facts. When a whole fleet reconnects, the facts beyond this many wait in their
/// sockets, and not in our memory.
pub const MAX_CONCURRENT_HELLOS: usize = 64;
/// After waiting this long for a permit to read its first message, a connection goes on without one.
const HELLO_PERMIT_TIMEOUT: Duration = Duration::from_secs(20);
/// An agent that has sent nothing after this long gives its permit back.
const HELLO_TIMEOUT: Duration = Duration::from_secs(2);
/// Each side gives up on the other after this many ping intervals of silence.
const MAX_MISSED_PINGS: u32 = 3;
pub const MAX_CRL_BYTES: usize = 16 << 20;

/// One agent's socket. Each error of its methods is the reason why the connection is over.
struct AgentSocket {
    socket: WebSocket,
    session: AgentSession,
    last_heard: Instant,
    /// The pace that the agent was last sent.
    sent_pace: Option<Pace>,
}

pub async fn connect(
    State(fleet): FleetState,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Result<Response, TextError> {
    let version = agree_on_version(&headers)?;
    let mut peer = caller.certificate;
    let der = peer.as_mut().and_then(Peer::take_der);
    let session = fleet.services.agents.admit_agent(peer, &name).await?;
    // The record is only for people to read, so the agent connects even if it cannot be stored.
    if let Some(der) = der
        && let Err(error) = fleet.services.certificates.record_presented(&der).await
    {
        error.log();
    }
    let backup_time = fleet.services.recovery.wanted_since().await?;
    let request_for_crl = backup_time.map(|time| [(BACKUP_TIME_HEADER, time.timestamp().to_string())]);
    let upgrade = upgrade
        .read_buffer_size(SOCKET_BUFFER_BYTES)
        .write_buffer_size(SOCKET_BUFFER_BYTES)
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES);
    let response = upgrade.on_upgrade(move |socket| {
        let span = tracing::info_span!(parent: None, "agent", node = name);
        let agent = AgentSocket { socket, session, last_heard: Instant::now(), sent_pace: None };
        fleet.shutdown.tasks.track_future(agent.serve(fleet.clone()).instrument(span))
    });
    Ok(([(VERSION_HEADER, version.to_string())], request_for_crl, response).into_response())
}

/// Takes a CRL that a node holds, which may list revocations that a restore has lost.
pub async fn take_crl(
    State(fleet): FleetState,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    body: Body,
) -> Result<(), TextError> {
    let recovery = &fleet.services.recovery;
    let peer = caller.certificate.as_ref();
    recovery.admit_offer(peer).await?;
    let mut body = fleet.crl_bodies.read(&headers, body, MAX_CRL_BYTES).await;
    let pem = body.parse(|bytes| Ok::<_, Error>(String::from_utf8_lossy(bytes).into_owned()))?;
    Ok(recovery.take_offer(peer, caller.address, pem).await?)
}

/// Tells the holder of an image certificate what that certificate may be used for.
pub async fn image_use(State(fleet): FleetState, Extension(caller): Extension<Caller>) -> Result<String, TextError> {
    Ok(fleet.services.clients.image_use(caller.certificate.as_ref()).await?.to_string())
}

/// Chooses the newest protocol version that both this server and the agent speak.
fn agree_on_version(headers: &HeaderMap) -> Result<u32, TextError> {
    let Some(offered) = headers.get(VERSION_HEADER) else {
        return Err(TextError::invalid(format!(
            "The header “Thenward-Protocol” is missing. It must list the versions that the agent speaks. \
             This server speaks protocol {}",
            protocol::offer()
        )));
    };
    let offered = offered.to_str().unwrap_or_default();
    protocol::agree(offered).ok_or_else(|| {
        let ours = protocol::offer();
        let theirs = shorten(offered, 40);
        TextError::invalid(format!(
            "This server speaks protocol {ours}, and the agent {theirs}. Upgrade the older of the two"
        ))
    })
}

impl AgentSocket {
    /// Relays messages until the connection fails or the server stops, and then tells the agent why it is closed.
    async fn serve(mut self, fleet: Arc<FleetContext>) {
        let why = match fleet.shutdown.requested.run_until_cancelled(self.relay(&fleet)).await {
            Some(Err(why)) => why,
            None => "The server is stopping".into(),
        };
        tracing::debug!("An agent's connection ended: {why}");
        self.session.end().await;
        let reason = why[..why.floor_char_boundary(MAX_CLOSE_REASON_BYTES)].into();
        let close = Message::Close(Some(CloseFrame { code: close_code::AWAY, reason }));
        timeout(CLOSE_TIMEOUT, self.socket.send(close)).await.ok();
    }

    async fn relay(&mut self, fleet: &FleetContext) -> Result<Infallible, String> {
        let mut hello_permit = timeout(HELLO_PERMIT_TIMEOUT, fleet.hello_permits.acquire()).await.ok();
        self.last_heard = Instant::now();
        let hello_deadline = self.last_heard + HELLO_TIMEOUT;
        let mut pings = tokio::time::interval(fleet.ping_interval);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                received = self.socket.recv() => {
                    self.last_heard = Instant::now();
                    let received =
                        received.ok_or("The agent closed the connection")?.map_err(|error| error.to_string())?;
                    if let Message::Text(json) = received {
                        self.handle_message(&json, fleet.ping_interval).await?;
                        hello_permit = None;
                    }
                }
                () = tokio::time::sleep_until(hello_deadline), if hello_permit.is_some() => hello_permit = None,
                prompt = self.session.next_prompt() => {
                    // The future is boxed, or each idle connection would keep memory for it.
                    let messages = Box::pin(self.session.answer(prompt)).await.map_err(|error| error.to_string())?;
                    for message in messages {
                        send_json(&mut self.socket, &message).await?;
                    }
                }
                _ = pings.tick() => self.ping(fleet).await?,
            }
        }
    }

    /// Passes a message to the services, and goes on pinging meanwhile. Without the pings, the agent would take a
    /// busy server for a dead one, and would only make the next server busy.
    async fn handle_message(&mut self, json: &str, ping_interval: Duration) -> Result<(), String> {
        let message = serde_json::from_str(json).map_err(|_| "A message cannot be read")?;
        // The future is boxed, or each idle connection would keep memory for it.
        let mut handling = Box::pin(self.session.hear(message));
        loop {
            if let Ok(outcome) = timeout(ping_interval, &mut handling).await {
                return outcome.map_err(|error| error.to_string());
            }
            send(&mut self.socket, Message::Ping(Default::default())).await?;
            self.last_heard = Instant::now();
        }
    }

    /// Pings the agent, after sending it the pace if that has changed. It fails if the agent has been silent too long.
    async fn ping(&mut self, fleet: &FleetContext) -> Result<(), String> {
        let allowed_silence = fleet.ping_interval * MAX_MISSED_PINGS;
        if self.last_heard.elapsed() > SILENCE_TIMEOUT.max(allowed_silence) {
            return Err("The agent has stopped responding".into());
        }
        let pace = Pace { patience: allowed_silence, spread: fleet.services.agents.time_to_reconnect() };
        if self.sent_pace != Some(pace) {
            self.sent_pace = Some(pace);
            send_json(&mut self.socket, &FromServer::Pace(pace)).await?;
        }
        send(&mut self.socket, Message::Ping(Default::default())).await
    }
}

async fn send_json(socket: &mut WebSocket, message: &FromServer) -> Result<(), String> {
    let json = serde_json::to_string(message).map_err(|error| error.to_string())?;
    send(socket, Message::text(json)).await
}

async fn send(socket: &mut WebSocket, message: Message) -> Result<(), String> {
    let sent = timeout(SILENCE_TIMEOUT, socket.send(message))
        .await
        .map_err(|_| "The agent has stopped reading from the connection")?;
    sent.map_err(|error| error.to_string())
}
