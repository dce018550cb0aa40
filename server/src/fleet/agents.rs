//! The WebSocket that each agent keeps open.

use std::time::Duration;

use axum::Extension;
use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use axum::extract::{Path, State, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use thenward_model::executions::protocol::{
    self, FromServer, MAX_MESSAGE_BYTES, Pace, SILENCE_LIMIT, SOCKET_BUFFER_BYTES, VERSION_HEADER,
};
use thenward_services::AgentSession;
use tokio::time::{Instant, timeout};

use super::{Fleet, Refusal};
use crate::listener::Caller;

/// A close frame has room for 123 bytes.
const MAX_REASON_BYTES: usize = 120;
/// When a whole fleet comes back, the others' facts wait in their sockets, and not in our memory.
pub const GREETINGS_AT_ONCE: usize = 64;
const LONGEST_WAIT_TO_GREET: Duration = Duration::from_secs(20);
const TIME_TO_GREET: Duration = Duration::from_secs(2);

pub async fn connect(
    State(fleet): State<Fleet>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Refusal> {
    let offered = headers.get(VERSION_HEADER).map_or("1", |versions| versions.to_str().unwrap_or_default());
    let version = protocol::agree(offered).ok_or_else(|| {
        let ours = protocol::offer();
        let theirs = thenward_model::core::text::shorten(offered, 40);
        Refusal::invalid(format!(
            "This server speaks protocol {ours}, and the agent {theirs}. Upgrade the older of the two"
        ))
    })?;
    let mut session = fleet.services.admit_agent(&fleet.conductor, caller.certificate, &name).await?;
    let upgrade = upgrade.read_buffer_size(SOCKET_BUFFER_BYTES).write_buffer_size(SOCKET_BUFFER_BYTES);
    let lifetime = fleet.lifetime.clone();
    let accepted =
        upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES).on_upgrade(move |mut socket| {
            lifetime.tasks.track_future(async move {
                let why = match lifetime.ending.run_until_cancelled(relay(&fleet, &mut socket, &mut session)).await {
                    Some(Err(why)) => why,
                    None => "The server is stopping".into(),
                };
                tracing::debug!(node = name, "An agent's connection ended: {why}");
                session.end().await;
                let reason = why[..why.floor_char_boundary(MAX_REASON_BYTES)].into();
                let goodbye = socket.send(Message::Close(Some(CloseFrame { code: close_code::AWAY, reason })));
                timeout(Duration::from_secs(1), goodbye).await.ok();
            })
        });
    Ok(([(VERSION_HEADER, version.to_string())], accepted).into_response())
}

pub async fn image_use(State(fleet): State<Fleet>, Extension(caller): Extension<Caller>) -> Result<String, Refusal> {
    Ok(fleet.services.image_use(caller.certificate.as_ref()).await?.to_string())
}

/// Ends only with why the connection is over.
async fn relay(
    fleet: &Fleet,
    socket: &mut WebSocket,
    session: &mut AgentSession,
) -> Result<std::convert::Infallible, String> {
    let mut greeting = timeout(LONGEST_WAIT_TO_GREET, fleet.greetings.acquire()).await.ok();
    let mut heartbeat = tokio::time::interval(fleet.heartbeat);
    heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut heard_at = Instant::now();
    let mut told = None;
    let greet_by = Instant::now() + TIME_TO_GREET;
    loop {
        tokio::select! {
            received = socket.recv() => {
                heard_at = Instant::now();
                if let Message::Text(json) = received.ok_or("The agent hung up")?.map_err(|error| error.to_string())? {
                    let message = serde_json::from_str(&json).map_err(|_| "A message cannot be read")?;
                    // This and the answer are boxed, or each idle connection would keep room for them.
                    let mut hearing = Box::pin(session.hear(message));
                    // An agent that took a busy server for a dead one would only make the next one busy.
                    while timeout(fleet.heartbeat, &mut hearing).await.ok().transpose().map_err(|error| error.to_string())?.is_none() {
                        send(socket, Message::Ping(Default::default())).await?;
                        heard_at = Instant::now();
                    }
                    greeting = None;
                }
            }
            () = tokio::time::sleep_until(greet_by), if greeting.is_some() => greeting = None,
            prompt = session.next_prompt() => {
                for order in Box::pin(session.answer(prompt)).await.map_err(|error| error.to_string())? {
                    tell(socket, &order).await?;
                }
            }
            _ = heartbeat.tick() => {
                if heard_at.elapsed() > SILENCE_LIMIT.max(fleet.heartbeat * 3) {
                    return Err("The agent has gone quiet".into());
                }
                let pace = Pace { patience: fleet.heartbeat * 3, spread: fleet.services.time_to_reconnect() };
                if told.replace(pace) != Some(pace) {
                    tell(socket, &FromServer::Pace(pace)).await?;
                }
                send(socket, Message::Ping(Default::default())).await?;
            }
        }
    }
}

async fn tell(socket: &mut WebSocket, message: &FromServer) -> Result<(), String> {
    send(socket, Message::text(serde_json::to_string(message).map_err(|error| error.to_string())?)).await
}

async fn send(socket: &mut WebSocket, message: Message) -> Result<(), String> {
    timeout(SILENCE_LIMIT, socket.send(message))
        .await
        .map_err(|_| "The agent has stopped reading")?
        .map_err(|error| error.to_string())
}
