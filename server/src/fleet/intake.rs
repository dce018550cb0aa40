//! PuppetDB's commands, Puppet's `http` reports, and Chef's data collector.

use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::post;
use axum::{Extension, Json, Router};
use serde_json::{Value, json};
use thenward_model::core::rights::Permission;
use thenward_services::Error;
use thenward_wire::command::Command;
use thenward_wire::{chef, puppet_report};

use super::{Fleet, Holder, Refusal, body};
use crate::listener::Caller;
use crate::operator::ApiError;

pub fn router(is_beside_puppetdb: bool) -> Router<Fleet> {
    // The terminus fails the compile on any server's 4xx, and on a 5xx only if no other took the command.
    let soften = move |mut response: Response| async move {
        if is_beside_puppetdb && response.status().is_client_error() {
            *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        }
        response
    };
    Router::new()
        .route("/pdb/cmd/v1", post(command).layer(map_response(soften)))
        .route("/reports/upload", post(upload))
        .route("/reports/upload/", post(upload))
        // Chef posts to the URL as it was typed, and follows no redirect.
        .route("/data-collector/v0", post(collect))
        .route("/data-collector/v0/", post(collect))
}

#[derive(serde::Deserialize)]
struct Address {
    command: String,
    version: String,
    certname: String,
}

async fn command(State(fleet): State<Fleet>, Holder(actor): Holder, request: Request) -> Result<Json<Value>, Refusal> {
    actor.require(Permission::Submit)?;
    let (head, body) = request.into_parts();
    let mut received = body::read(&head.headers, body, thenward_wire::MAX_BYTES, &fleet.room_for_compilers).await;
    let Query(address) = Query::<Address>::try_from_uri(&head.uri)?;
    let storing = async {
        if Command::is_dropped(&address.command) {
            return Ok(());
        }
        let submission = received.parse(|body| Command::named(&address.command, &address.version)?.read(body))?;
        if submission.node != address.certname {
            return Err(Error::Invalid("In “certname”: the body names another node than the URL does".into()).into());
        }
        Ok::<_, ApiError>(fleet.services.submit(&actor, submission).await?)
    };
    if let Err(error) = storing.await {
        if is_the_sender_s_fault(&error) {
            let command = thenward_model::core::text::shorten(&address.command, 40);
            fleet
                .services
                .note_refusal(&actor, &address.certname, &format!("Its {command} was refused. {}", error.detail))
                .await?;
        }
        return Err(error.into());
    }
    Ok(Json(json!({ "uuid": uuid::Uuid::new_v4() })))
}

async fn upload(State(fleet): State<Fleet>, Holder(actor): Holder, request: Request) -> Result<(), Refusal> {
    actor.require(Permission::Submit)?;
    let (head, body) = request.into_parts();
    let mut received = body::read(&head.headers, body, thenward_wire::MAX_BYTES, &fleet.room_for_compilers).await;
    // YAML is slow to read at any size.
    let submission = tokio::task::block_in_place(|| received.parse(puppet_report::upload))?;
    Ok(fleet.services.submit(&actor, submission).await?)
}

async fn collect(
    State(fleet): State<Fleet>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Json<Value>, Refusal> {
    let (head, body) = request.into_parts();
    let token = head.headers.get("x-data-collector-token").and_then(|token| token.to_str().ok());
    let sender = fleet.services.chef_sender(token, caller.certificate.as_ref()).await?;
    let mut received = body::read(&head.headers, body, chef::MAX_BYTES, &fleet.room_for_chef).await;
    match received.parse(|body| chef::read(body, thenward_store::now())) {
        Ok(message) => Ok(fleet.services.submit_chef(&sender, message).await.map(|()| Json(json!({})))?),
        Err(error) if error.status.is_server_error() => Err(error.into()),
        Err(error) => {
            let reason = format!("A report was refused. {}", error.detail);
            fleet.services.note_chef_refusal(&sender, &received.bytes, &reason).await.inspect_err(Error::log).ok();
            Err(error.into())
        }
    }
}

fn is_the_sender_s_fault(error: &ApiError) -> bool {
    matches!(error.status, StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE)
}
