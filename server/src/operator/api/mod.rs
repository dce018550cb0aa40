//! REST, under `/api/v1`. The OpenAPI document is made from these same routes.

mod accounts;
mod audit;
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
mod search;
mod servers;
mod sources;
mod steps;
mod timeline;
mod versions;
mod workflows;

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde_json::Value;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder, Tag};
use utoipa_axum::router::OpenApiRouter;

pub use self::error::{ApiError, RETRY_SOON};
pub use self::extract::Body;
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

/// The OpenAPI document.
pub static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let mut document = routes().into_openapi();
    complete(&mut document);
    let mut document = serde_json::json!(document);
    let schemas = document["components"]["schemas"].clone();
    open_parts(&mut document, &schemas);
    document
});

pub fn router() -> Router<Arc<Site>> {
    Router::from(routes())
        .route("/api/v1/openapi.json", get(async || axum::Json(&*DOCUMENT)))
        .route(
            "/api/{*rest}",
            axum::routing::any(async || ApiError::new(StatusCode::NOT_FOUND, "There is no such route")),
        )
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "This route does not take that method")
        })
}

fn routes() -> Routes {
    let subjects = [
        ("Nodes", vec![nodes::routes(), facts::routes(), departures::routes(), sources::routes()]),
        ("Roles", vec![roles::routes()]),
        ("Search", vec![search::routes()]),
        ("Timeline", vec![timeline::routes()]),
        ("Certificates", vec![certificates::routes(), enrolment::routes(), ca::routes()]),
        ("Workflows", vec![workflows::routes(), versions::routes()]),
        ("Executions", vec![executions::routes(), steps::routes()]),
        ("Events and automation", vec![events::routes(), automation::routes(), destinations::routes()]),
        ("Machines", vec![machines::routes(), groups::routes(), health::routes()]),
        ("Servers", vec![servers::routes()]),
        ("Access", vec![accounts::routes(), audit::routes()]),
    ];
    let mut all = Routes::with_openapi(<Description as utoipa::OpenApi>::openapi());
    all.get_openapi_mut().tags = Some(subjects.iter().map(|(tag, _)| Tag::new(tag)).collect());
    subjects.into_iter().fold(all, |all, (tag, parts)| {
        let mut routes = parts.into_iter().fold(Routes::new(), Routes::merge);
        operations(routes.get_openapi_mut()).for_each(|operation| operation.tags = Some(vec![tag.into()]));
        all.nest("/api/v1", routes)
    })
}

fn operations(document: &mut utoipa::openapi::OpenApi) -> impl Iterator<Item = &mut utoipa::openapi::path::Operation> {
    document
        .paths
        .paths
        .values_mut()
        .flat_map(|path| [&mut path.get, &mut path.put, &mut path.post, &mut path.delete])
        .flatten()
}

/// Adds what is true of every route.
fn complete(document: &mut utoipa::openapi::OpenApi) {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name("ProblemDocument"))).build();
    let refusal =
        ResponseBuilder::new().description("Why it was not done").content("application/problem+json", problem).build();
    for operation in operations(document) {
        operation.responses.responses.insert("default".into(), refusal.clone().into());
    }
}

/// A type that refuses unknown fields as input is also one part of some answers, which have more.
fn open_parts(value: &mut Value, schemas: &Value) {
    for part in value.get_mut("allOf").and_then(Value::as_array_mut).into_iter().flatten() {
        let named = &schemas[part["$ref"].as_str().and_then(|path| path.rsplit('/').next()).unwrap_or_default()];
        if named["additionalProperties"] == false {
            *part = named.clone();
            part["additionalProperties"] = true.into();
        }
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| open_parts(item, schemas)),
        Value::Object(fields) => fields.values_mut().for_each(|field| open_parts(field, schemas)),
        _ => {}
    }
}

fn csv_file(name: &str, rows: Vec<u8>) -> Response {
    let name = [(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\""))];
    ([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], name, rows).into_response()
}

fn created_if(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::OK }
}
