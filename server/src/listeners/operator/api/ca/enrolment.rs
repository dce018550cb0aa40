//! Enrolment tokens and image certificates.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use thenward_model::ca::enrolment::{EnrolmentToken, Image, ImageStatus, NewToken, TokenRequest};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_services::version_of;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, Query, etag};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_enrolment_tokens, create_enrolment_token))
        .routes(routes!(revoke_enrolment_token))
        .routes(routes!(list_images))
        .routes(routes!(find_image, put_image, delete_image))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Declaring {
    /// Declare the image certificate even if a node has that name. That node then loses its access.
    #[serde(default)]
    force: bool,
}

#[derive(serde::Serialize, utoipa::ToSchema)]
struct DeclaredImage {
    #[serde(flatten)]
    image: Image,
    /// Probable mistakes in the declaration.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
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

/// Create an enrolment token, with which a certificate request is signed automatically.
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

/// The declaration of one image certificate, with an `ETag`.
#[utoipa::path(get, path = "/images/{name}", params(("name" = String, Path)), responses((status = OK, body = Image)))]
async fn find_image(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<impl IntoResponse> {
    let image = site.services.enrolment.image(&actor, &name).await?;
    Ok((etag(&version_of(&image)), Json(image)))
}

/// Declare the certificate of this name to be baked into an image. 409 if a node has that name.
#[utoipa::path(
    put, path = "/images/{name}",
    params(("name" = String, Path), Declaring, ExpectedHeaders),
    request_body = Image,
    responses((status = OK, body = DeclaredImage))
)]
async fn put_image(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(Declaring { force }): Query<Declaring>,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    actor.require(Permission::Administer)?;
    let image = body.json()?;
    let warnings = site.services.enrolment.image_warnings(&actor, &name, &image).await?;
    site.services.enrolment.put_image(&actor, &name, &image, &expected, force).await?;
    Ok((etag(&version_of(&image)), Json(DeclaredImage { image, warnings })))
}

/// Make an image certificate an ordinary certificate again. This does not revoke it.
#[utoipa::path(
    delete, path = "/images/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    responses((status = NO_CONTENT))
)]
async fn delete_image(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
) -> Result<StatusCode> {
    site.services.enrolment.remove_image(&actor, &name, &expected).await?;
    Ok(StatusCode::NO_CONTENT)
}
