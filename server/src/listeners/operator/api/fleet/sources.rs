//! Where the fleet's data comes from.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use thenward_model::fleet::source::{ChefToken, ConnectionToken, CutOverCheck, Sources};
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Path};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(find_sources))
        .routes(routes!(check_cut_over))
        .routes(routes!(create_connection_token))
        .routes(routes!(create_chef_token))
        .routes(routes!(delete_chef_token))
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct ChefTokenRequest {
    /// The node that the token is for. Without a node, the token is shared.
    node: Option<String>,
}

/// The sources that may send data, and the progress of any import.
#[utoipa::path(get, path = "/sources", responses((status = OK, body = Sources)))]
async fn find_sources(State(site): SiteState, Auth(actor): Auth) -> Result<Json<Sources>> {
    Ok(Json(site.services.sources.sources(&actor).await?))
}

/// Compares Thenward's exported resources with those of the PuppetDB that it follows.
#[utoipa::path(post, path = "/sources/cut-over-check", responses((status = OK, body = CutOverCheck)))]
async fn check_cut_over(State(site): SiteState, Auth(actor): Auth) -> Result<Json<CutOverCheck>> {
    Ok(Json(site.services.sources.check_cut_over(&actor).await?))
}

/// Makes a token for Chef's data collector.
#[utoipa::path(
    post, path = "/chef-tokens",
    request_body = ChefTokenRequest,
    responses((status = CREATED, body = ChefToken))
)]
async fn create_chef_token(
    State(site): SiteState,
    Auth(actor): Auth,
    body: Body,
) -> Result<(StatusCode, Json<ChefToken>)> {
    let ChefTokenRequest { node } = body.json()?;
    Ok((StatusCode::CREATED, Json(site.services.sources.create_chef_token(&actor, node.as_deref()).await?)))
}

/// Deletes a Chef token.
#[utoipa::path(delete, path = "/chef-tokens/{id}", params(("id" = i64, Path)), responses((status = NO_CONTENT)))]
async fn delete_chef_token(State(site): SiteState, Auth(actor): Auth, Path(id): Path<i64>) -> Result<StatusCode> {
    site.services.sources.delete_chef_token(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Makes a token for `thenward connect`, which is valid for an hour or until the next one is made.
#[utoipa::path(post, path = "/connection-tokens", responses((status = CREATED, body = ConnectionToken)))]
async fn create_connection_token(
    State(site): SiteState,
    Auth(actor): Auth,
) -> Result<(StatusCode, Json<ConnectionToken>)> {
    let chain = site.services.clients.chain();
    Ok((StatusCode::CREATED, Json(site.services.sources.create_connection_token(&actor, &chain).await?)))
}
