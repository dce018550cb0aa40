//! Users, and tokens for this API.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use thenward_model::access::account::{ApiToken, ApiTokenRequest, User};
use thenward_model::access::ownership::Succession;
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::{Identity, Rights};
use thenward_services::{Actor, version_of};
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, Query, etag};
use crate::listeners::operator::api::{ApiError, Result, Routes, created_if};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(find_identity))
        .routes(routes!(list_users))
        .routes(routes!(find_user, save_user, remove_user))
        .routes(routes!(reset_user))
        .routes(routes!(save_service_account))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
}

/// The caller's identity and rights.
#[utoipa::path(get, path = "/me", responses((status = OK, body = Identity)))]
async fn find_identity(Auth(actor): Auth) -> Result<Json<Identity>> {
    let Actor::Known { identity, .. } = actor else {
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, "Sign in, or send an API token"));
    };
    Ok(Json(identity))
}

/// Users and service accounts, by name.
#[utoipa::path(get, path = "/users", responses((status = OK, body = List<User>)))]
async fn list_users(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<User>>> {
    Ok(Json(List::whole(site.services.accounts.users(&actor).await?)))
}

/// One user, with an `ETag`.
#[utoipa::path(get, path = "/users/{name}", params(("name" = String, Path)), responses((status = OK, body = User)))]
async fn find_user(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<impl IntoResponse> {
    let user = site.services.accounts.user(&actor, &name).await?;
    let version = version_of(&user.edited_part());
    Ok((etag(&version), Json(user)))
}

/// Sets a user's rights. For a new user, the response has the `link` at which they choose a password.
///
/// Anything that the user owns and no longer has the rights for is ended or paused, unless it is handed over.
#[utoipa::path(
    put, path = "/users/{name}",
    params(("name" = String, Path), Succession, ExpectedHeaders),
    request_body = Rights,
    responses((status = CREATED, body = User), (status = OK, body = User))
)]
async fn save_user(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(succession): Query<Succession>,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    let rights = body.json()?;
    let warnings = site.services.rights_warnings(&actor, &rights).await?;
    let user = site.services.accounts.put_user(&actor, &name, rights, &expected, &succession).await?;
    let version = version_of(&user.edited_part());
    Ok((created_if(user.link.is_some()), etag(&version), Json(User { warnings, ..user })))
}

/// Sets the rights of a service account, which cannot sign in. It is listed and removed like a user.
#[utoipa::path(
    put, path = "/service-accounts/{name}",
    params(("name" = String, Path), Succession, ExpectedHeaders),
    request_body = Rights,
    responses((status = CREATED, body = User), (status = OK, body = User))
)]
async fn save_service_account(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(succession): Query<Succession>,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    let rights = body.json()?;
    let warnings = site.services.rights_warnings(&actor, &rights).await?;
    let accounts = &site.services.accounts;
    let (account, is_new) = accounts.put_service_account(&actor, &name, rights, &expected, &succession).await?;
    let version = version_of(&account.edited_part());
    Ok((created_if(is_new), etag(&version), Json(User { warnings, ..account })))
}

/// Removes a user, which ends their sessions and streams. What they own is ended or paused, unless it is handed over.
#[utoipa::path(
    delete, path = "/users/{name}",
    params(("name" = String, Path), Succession, ExpectedHeaders),
    responses((status = NO_CONTENT))
)]
async fn remove_user(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(succession): Query<Succession>,
    Expected(expected): Expected,
) -> Result<StatusCode> {
    site.services.accounts.remove_user(&actor, &name, &expected, &succession).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Ends a user's sessions, clears their password, and returns a new `link` for choosing one.
#[utoipa::path(
    post, path = "/users/{name}/reset",
    params(("name" = String, Path)),
    responses((status = OK, body = User))
)]
async fn reset_user(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<Json<User>> {
    Ok(Json(site.services.accounts.reset_user(&actor, &name).await?))
}

/// Tokens for this API, newest first.
#[utoipa::path(get, path = "/tokens", params(Paging), responses((status = OK, body = List<ApiToken>)))]
async fn list_tokens(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(paging): Query<Paging>,
) -> Result<Json<List<ApiToken>>> {
    Ok(Json(site.services.accounts.tokens(&actor, &paging).await?))
}

/// Creates an API token. Its secret is only in this response. 409 if a user has the same name.
#[utoipa::path(post, path = "/tokens", request_body = ApiTokenRequest, responses((status = CREATED, body = ApiToken)))]
async fn create_token(State(site): SiteState, Auth(actor): Auth, body: Body) -> Result<(StatusCode, Json<ApiToken>)> {
    let request: ApiTokenRequest = body.json()?;
    let warnings = site.services.rights_warnings(&actor, &request.rights).await?;
    let token = site.services.accounts.create_token(&actor, &request).await?;
    Ok((StatusCode::CREATED, Json(ApiToken { warnings, ..token })))
}

/// Revokes a token, which ends its streams. What it owns is ended or paused, unless it is handed over.
#[utoipa::path(
    post, path = "/tokens/{id}/revoke",
    params(("id" = i64, Path), Succession),
    responses((status = OK, body = ApiToken))
)]
async fn revoke_token(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<i64>,
    Query(succession): Query<Succession>,
) -> Result<Json<ApiToken>> {
    Ok(Json(site.services.accounts.revoke_token(&actor, id, &succession).await?))
}
