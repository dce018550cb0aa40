//! The routes by which `thenward connect` adds and removes a Puppet Server.

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use thenward_wire::json;

use super::{FleetState, PeerActor, TextError};

const MAX_REQUEST_BYTES: usize = 32 << 20;

pub async fn add(State(fleet): FleetState, request: Request) -> Result<StatusCode, TextError> {
    let (head, body) = request.into_parts();
    let authorization = head.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let token = authorization.and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default();
    // Nobody without a token gets to send a body.
    fleet.services.sources.check_connection_token(token).await?;
    let mut body = fleet.crl_bodies.read(&head.headers, body, MAX_REQUEST_BYTES).await;
    let request = body.parse(|bytes| json::read(&json::repair(bytes), ""))?;
    fleet.connections.add(token, request).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn remove(State(fleet): FleetState, PeerActor(actor): PeerActor) -> Result<StatusCode, TextError> {
    fleet.connections.remove(&actor).await?;
    Ok(StatusCode::NO_CONTENT)
}
