//! Destinations, and the deliveries to them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use thenward_model::automation::destination::{Delivery, Destination, DestinationRequest};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, Query, etag};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_destinations))
        .routes(routes!(find_destination, put_destination, delete_destination))
        .routes(routes!(test_destination))
        .routes(routes!(list_deliveries))
        .routes(routes!(retry_delivery))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct DeliveryFilter {
    destination: Option<String>,
}

/// The destinations of webhooks and HTTP steps.
#[utoipa::path(get, path = "/destinations", responses((status = OK, body = List<Destination>)))]
async fn list_destinations(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<Destination>>> {
    Ok(Json(List::whole(site.services.destinations.destinations(&actor).await?)))
}

/// One destination. Its `ETag` is its version.
#[utoipa::path(
    get, path = "/destinations/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = Destination))
)]
async fn find_destination(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
) -> Result<impl IntoResponse> {
    Ok(with_etag(site.services.destinations.destination(&actor, &name).await?))
}

/// Save a destination. If the `url` is new, the response has the signing secret.
#[utoipa::path(
    put, path = "/destinations/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    request_body = DestinationRequest,
    responses((status = OK, body = Destination))
)]
async fn put_destination(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    actor.require(Permission::Administer)?;
    Ok(with_etag(site.services.destinations.put_destination(&actor, &name, body.json()?, &expected).await?))
}

/// Delete a destination, and cancel its pending deliveries.
#[utoipa::path(
    delete, path = "/destinations/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    responses((status = NO_CONTENT))
)]
async fn delete_destination(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
) -> Result<StatusCode> {
    site.services.destinations.delete_destination(&actor, &name, &expected).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Queue a test delivery to a destination.
#[utoipa::path(
    post, path = "/destinations/{name}/test",
    params(("name" = String, Path)),
    responses((status = OK, body = Delivery))
)]
async fn test_destination(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
) -> Result<Json<Delivery>> {
    Ok(Json(site.services.destinations.test_destination(&actor, &name).await?))
}

/// The delivery log, newest first.
#[utoipa::path(
    get, path = "/deliveries",
    params(DeliveryFilter, Paging),
    responses((status = OK, body = List<Delivery>))
)]
async fn list_deliveries(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(filter): Query<DeliveryFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Delivery>>> {
    Ok(Json(site.services.destinations.deliveries(&actor, filter.destination.as_deref(), &paging).await?))
}

/// Send a webhook again, now.
#[utoipa::path(
    post, path = "/deliveries/{id}/retry",
    params(("id" = i64, Path)),
    responses((status = OK, body = Delivery))
)]
async fn retry_delivery(State(site): SiteState, Auth(actor): Auth, Path(id): Path<i64>) -> Result<Json<Delivery>> {
    Ok(Json(site.services.destinations.retry_delivery(&actor, id).await?))
}

fn with_etag(destination: Destination) -> impl IntoResponse {
    (destination.version.as_deref().map(etag), Json(destination))
}
