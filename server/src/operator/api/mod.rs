//! REST, under `/api/v1`. The OpenAPI document is made from these same routes.

mod automation;
mod ca;
mod certificates;
mod departures;
mod destinations;
mod enrolment;
mod error;
mod events;
mod executions;
mod extract;
mod facts;
mod groups;
mod health;
mod machines;
mod nodes;
mod roles;
mod sources;
mod steps;
mod timeline;
mod versions;
mod workflows;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;

pub use self::error::ApiError;
use super::Site;

type Routes = OpenApiRouter<Arc<Site>>;
type Result<T> = std::result::Result<T, ApiError>;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Thenward", description = "Everything that the pages can do."),
    security(("token" = [])),
    components(schemas(error::ProblemDocument))
)]
struct Description;

pub fn router() -> Router<Arc<Site>> {
    let subjects = [
        nodes::routes(),
        facts::routes(),
        roles::routes(),
        timeline::routes(),
        sources::routes(),
        certificates::routes(),
        enrolment::routes(),
        ca::routes(),
        workflows::routes(),
        versions::routes(),
        executions::routes(),
        steps::routes(),
        events::routes(),
        automation::routes(),
        departures::routes(),
        destinations::routes(),
        machines::routes(),
        groups::routes(),
        health::routes(),
    ];
    let routes = subjects.into_iter().fold(Routes::new(), Routes::merge);
    let (router, mut document) =
        Routes::with_openapi(<Description as utoipa::OpenApi>::openapi()).nest("/api/v1", routes).split_for_parts();
    complete(&mut document);
    let document = axum::Json(document);
    router
        .route("/api/v1/openapi.json", get(async move || document))
        .route(
            "/api/{*rest}",
            axum::routing::any(async || ApiError::new(StatusCode::NOT_FOUND, "There is no such route")),
        )
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "This route does not take that method")
        })
}

/// Adds what is true of every route.
fn complete(document: &mut utoipa::openapi::OpenApi) {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name("ProblemDocument"))).build();
    let refusal =
        ResponseBuilder::new().description("Why it was not done").content("application/problem+json", problem).build();
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.put, &mut path.post, &mut path.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
}

fn created_if(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::OK }
}
