//! The WebSocket that each agent keeps open.

use axum::Extension;
use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use axum::extract::{Path, State, WebSocketUpgrade};
use axum::response::Response;
use thenward_model::protocol::{HEARTBEAT, MAX_MESSAGE_BYTES, SILENCE_LIMIT, SOCKET_BUFFER_BYTES};
use thenward_services::AgentSession;
use tokio::time::{Instant, timeout};

use super::{Fleet, Refusal};
use crate::listener::Caller;

/// A close frame has room for 123 bytes.
const MAX_REASON_BYTES: usize = 120;

pub async fn connect(
    State(fleet): State<Fleet>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Refusal> {
    let mut session = fleet.services.admit_agent(&fleet.conductor, caller.certificate, &name).await?;
    let upgrade = upgrade.read_buffer_size(SOCKET_BUFFER_BYTES).write_buffer_size(SOCKET_BUFFER_BYTES);
    let lifetime = fleet.lifetime;
    Ok(upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES).on_upgrade(move |mut socket| {
        lifetime.tasks.track_future(async move {
            let why = match lifetime.ending.run_until_cancelled(relay(&mut socket, &mut session)).await {
                Some(Err(why)) => why,
                None => "The server is stopping".into(),
            };
            tracing::debug!(node = name, "An agent's connection ended: {why}");
            session.end().await;
            let reason = why[..why.floor_char_boundary(MAX_REASON_BYTES)].into();
            let goodbye = socket.send(Message::Close(Some(CloseFrame { code: close_code::AWAY, reason })));
            timeout(std::time::Duration::from_secs(1), goodbye).await.ok();
        })
    }))
}

pub async fn image_use(State(fleet): State<Fleet>, Extension(caller): Extension<Caller>) -> Result<String, Refusal> {
    Ok(fleet.services.image_use(caller.certificate.as_ref()).await?.to_string())
}

/// Ends only with why the connection is over.
async fn relay(socket: &mut WebSocket, session: &mut AgentSession) -> Result<std::convert::Infallible, String> {
    let mut heartbeat = tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    let mut heard_at = Instant::now();
    loop {
        tokio::select! {
            received = socket.recv() => {
                heard_at = Instant::now();
                if let Message::Text(json) = received.ok_or("The agent hung up")?.map_err(|error| error.to_string())? {
                    session.hear(serde_json::from_str(&json).map_err(|_| "A message cannot be read")?).await.map_err(|error| error.to_string())?;
                }
            }
            prompt = session.next_prompt() => {
                for order in session.answer(prompt).await.map_err(|error| error.to_string())? {
                    send(socket, Message::text(serde_json::to_string(&order).map_err(|error| error.to_string())?)).await?;
                }
            }
            _ = heartbeat.tick() => match heard_at.elapsed() < SILENCE_LIMIT {
                true => send(socket, Message::Ping(Default::default())).await?,
                false => return Err("The agent has gone quiet".into()),
            },
        }
    }
}

async fn send(socket: &mut WebSocket, message: Message) -> Result<(), String> {
    timeout(SILENCE_LIMIT, socket.send(message))
        .await
        .map_err(|_| "The agent has stopped reading")?
        .map_err(|error| error.to_string())
}
