//! Environments, the pins that executions have on nodes, and the Git host's webhook.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use thenward_model::changes::environment::{Environments, Pins};
use thenward_model::core::list::List;
use thenward_services::Proof;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::Body;
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_environments)).routes(routes!(list_pins)).routes(routes!(take_git_webhook))
}

/// The environments that Puppet Server has, and those that nodes are in.
#[utoipa::path(get, path = "/environments", responses((status = OK, body = Environments)))]
async fn list_environments(State(site): SiteState, Auth(actor): Auth) -> Result<Json<Environments>> {
    Ok(Json(site.services.environments.environments(&actor).await?))
}

/// The nodes that executions have pinned to environments.
#[utoipa::path(get, path = "/pins", responses((status = OK, body = List<Pins>)))]
async fn list_pins(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<Pins>>> {
    Ok(Json(List::whole(site.services.environments.pins(&actor).await?)))
}

/// Receives a push webhook from GitHub or GitLab. The secret under `[git]` authenticates it, not a token.
#[utoipa::path(
    post, path = "/git/webhook",
    security(()),
    request_body = Object,
    responses(
        (status = ACCEPTED, description = "The push was recorded as an event"),
        (status = NO_CONTENT, description = "The webhook is not a push to a branch, or it has been delivered before"),
    )
)]
async fn take_git_webhook(State(site): SiteState, headers: HeaderMap, Body(body): Body) -> Result<StatusCode> {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let signature = text("x-hub-signature-256").map(Proof::Signature);
    let proof = signature.or(text("x-gitlab-token").map(Proof::Token)).unwrap_or(Proof::None);
    let is_event = site.services.git.take_webhook(proof, &body, json_in).await?;
    Ok(if is_event { StatusCode::ACCEPTED } else { StatusCode::NO_CONTENT })
}

/// By default GitHub sends a form, whose field `payload` holds the JSON.
fn json_in(body: &[u8]) -> String {
    let field = form_urlencoded::parse(body).next().filter(|(name, _)| name == "payload");
    field.map_or_else(|| String::from_utf8_lossy(body), |(_, json)| json).into_owned()
}
