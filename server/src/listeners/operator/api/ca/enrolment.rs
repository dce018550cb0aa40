//! Enrolment tokens and image certificates.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use thenward_model::ca::enrolment::{EnrolmentToken, Image, ImageStatus, NewToken, TokenRequest};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Path, Query};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_enrolment_tokens, create_enrolment_token))
        .routes(routes!(revoke_enrolment_token))
        .routes(routes!(list_images))
        .routes(routes!(put_image, delete_image))
}

/// Enrolment tokens, newest first.
#[utoipa::path(get, path = "/enrolment-tokens", params(Paging), responses((status = OK, body = List<EnrolmentToken>)))]
async fn list_enrolment_tokens(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(paging): Query<Paging>,
) -> Result<Json<List<EnrolmentToken>>> {
    Ok(Json(site.services.enrolment.enrolment_tokens(&actor, &paging).await?))
}

/// Make a token that gets a request signed with nobody watching.
#[utoipa::path(
    post, path = "/enrolment-tokens",
    request_body = Option<TokenRequest>,
    responses((status = CREATED, body = NewToken))
)]
async fn create_enrolment_token(
    State(site): SiteState,
    Auth(actor): Auth,
    body: Body,
) -> Result<(StatusCode, Json<NewToken>)> {
    actor.require(Permission::Sign)?;
    Ok((StatusCode::CREATED, Json(site.services.enrolment.create_enrolment_token(&actor, &body.json()?).await?)))
}

/// Revoke a token. The certificates that it has obtained stay valid.
#[utoipa::path(
    post, path = "/enrolment-tokens/{id}/revoke",
    params(("id" = i64, Path)),
    responses((status = OK, body = EnrolmentToken))
)]
async fn revoke_enrolment_token(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<i64>,
) -> Result<Json<EnrolmentToken>> {
    Ok(Json(site.services.enrolment.revoke_enrolment_token(&actor, id).await?))
}

/// Image certificates, and who uses each.
#[utoipa::path(get, path = "/images", responses((status = OK, body = List<ImageStatus>)))]
async fn list_images(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<ImageStatus>>> {
    Ok(Json(List::whole(site.services.enrolment.images(&actor).await?)))
}

/// Declare the certificate of this name to be baked into an image.
#[utoipa::path(
    put, path = "/images/{name}",
    params(("name" = String, Path)),
    request_body = Image,
    responses((status = OK, body = Image))
)]
async fn put_image(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<Image>> {
    actor.require(Permission::Administer)?;
    let image = body.json()?;
    site.services.enrolment.put_image(&actor, &name, Some(&image)).await?;
    Ok(Json(image))
}

/// Make it an ordinary certificate again. That does not revoke it.
#[utoipa::path(delete, path = "/images/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_image(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<StatusCode> {
    site.services.enrolment.put_image(&actor, &name, None).await?;
    Ok(StatusCode::NO_CONTENT)
}
