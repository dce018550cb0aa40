//! PuppetDB's commands, Puppet's `http` reports, and Chef's data collector.

use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::post;
use axum::{Extension, Json, Router};
use serde_json::{Value, json};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_services::{Actor, Error, Services};
use thenward_wire::command::Command;
use thenward_wire::{chef, puppet_report};

use super::body::ReceivedBody;
use super::{CHEF_TOKEN_HEADER, FleetRouter, FleetState, PeerActor, TextError};
use crate::listeners::Caller;
use crate::listeners::operator::ApiError;

/// The query string of a PuppetDB command.
#[derive(serde::Deserialize)]
struct CommandParameters {
    command: String,
    version: String,
    certname: String,
}

/// With `hides_refusals`, a refused command is answered with 503, so that it fails no compile that a PuppetDB took.
pub fn router(hides_refusals: bool) -> FleetRouter {
    // The terminus fails the compile on any server's 4xx, and on a 5xx only if no other server took the command.
    let hide_client_errors = move |mut response: Response| async move {
        if hides_refusals && response.status().is_client_error() {
            *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        }
        response
    };
    Router::new()
        .route("/pdb/cmd/v1", post(submit_command).route_layer(map_response(hide_client_errors)))
        .route("/reports/upload", post(upload_report))
        .route("/reports/upload/", post(upload_report))
        // Chef posts to the URL as it was typed, and follows no redirect.
        .route("/data-collector/v0", post(collect_chef_message))
        .route("/data-collector/v0/", post(collect_chef_message))
}

async fn submit_command(
    State(fleet): FleetState,
    PeerActor(actor): PeerActor,
    request: Request,
) -> Result<Json<Value>, TextError> {
    let ingest = &fleet.services.ingest;
    if !ingest.is_deactivator(&actor) {
        fleet.require_compiler(&actor).await?;
    }
    let (head, body) = request.into_parts();
    let mut body = fleet.compiler_bodies.read(&head.headers, body, thenward_wire::MAX_BYTES).await;
    if head.uri.query().is_none_or(|query| !query.contains("command=")) {
        ingest.submit(&actor, body.parse(Command::read_wrapped)?).await?;
        return Ok(receipt());
    }
    let Query(parameters) = Query::<CommandParameters>::try_from_uri(&head.uri)?;
    if let Err(error) = store_command(&fleet.services, &actor, &parameters, &mut body).await {
        let is_bad_input = matches!(error.status, StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE);
        if is_bad_input && actor.may(Permission::Submit) {
            let reason = format!("Its {} was refused. {}", shorten(&parameters.command, 40), error.detail);
            ingest.note_refusal(&actor, &parameters.certname, &reason).await?;
        }
        return Err(error.into());
    }
    Ok(receipt())
}

fn receipt() -> Json<Value> {
    Json(json!({ "uuid": uuid::Uuid::new_v4() }))
}

async fn store_command(
    services: &Services,
    actor: &Actor,
    parameters: &CommandParameters,
    body: &mut ReceivedBody<'_>,
) -> Result<(), ApiError> {
    let submission = body.parse(|bytes| Command::named(&parameters.command, &parameters.version)?.read(bytes))?;
    if submission.node != parameters.certname {
        return Err(Error::Invalid("In “certname”: the body and the URL name different nodes".into()).into());
    }
    Ok(services.ingest.submit(actor, submission).await?)
}

async fn upload_report(
    State(fleet): FleetState,
    PeerActor(actor): PeerActor,
    request: Request,
) -> Result<(), TextError> {
    fleet.require_compiler(&actor).await?;
    let (head, body) = request.into_parts();
    let mut body = fleet.compiler_bodies.read(&head.headers, body, thenward_wire::MAX_BYTES).await;
    // YAML is slow to parse at any size.
    let submission = tokio::task::block_in_place(|| body.parse(puppet_report::upload))?;
    Ok(fleet.services.ingest.submit(&actor, submission).await?)
}

async fn collect_chef_message(
    State(fleet): FleetState,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Json<Value>, TextError> {
    let (head, body) = request.into_parts();
    let token = head.headers.get(CHEF_TOKEN_HEADER).and_then(|token| token.to_str().ok());
    let sender = fleet.services.ingest.chef_sender(token, caller.certificate.as_ref()).await?;
    let mut body = fleet.chef_bodies.read(&head.headers, body, chef::MAX_BYTES).await;
    match body.parse(|bytes| chef::read(bytes, fleet.clock.now())) {
        Ok(message) => {
            fleet.services.ingest.submit_chef(&sender, message).await?;
            Ok(Json(json!({})))
        }
        Err(error) if error.status.is_server_error() => Err(error.into()),
        Err(error) => {
            let reason = format!("A report was refused. {}", error.detail);
            if let Err(unrecorded) = fleet.services.ingest.note_chef_refusal(&sender, body.bytes(), &reason).await {
                unrecorded.log();
            }
            Err(error.into())
        }
    }
}
