//! REST, under `/api/v1`. The OpenAPI document is made from these same routes.

mod access;
mod audience;
mod automation;
mod ca;
mod changes;
mod download;
mod error;
mod executions;
mod extract;
mod fleet;
mod machines;
mod system;

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use serde_json::Value;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder, Tag};
use utoipa_axum::router::OpenApiRouter;

use self::download::Download;
pub use self::error::{ApiError, ProblemDocument, RETRY_SOON};
pub use self::extract::Body;
use super::Site;

type Routes = OpenApiRouter<Arc<Site>>;
type Result<T> = std::result::Result<T, ApiError>;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Thenward", description = "Thenward's REST API, which can do everything that the pages can."),
    security(("token" = [])),
    components(schemas(error::ProblemDocument))
)]
struct Description;

/// The OpenAPI document.
pub static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let mut document = routes().into_openapi();
    add_security_and_errors(&mut document);
    let mut document = serde_json::json!(document);
    let schemas = document["components"]["schemas"].clone();
    allow_extra_fields_in_parts(&mut document, &schemas);
    audience::add_audiences(&mut document);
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

/// The routes of each module, under the tag that the document gives them.
fn subjects() -> Vec<(&'static str, Vec<Routes>)> {
    vec![
        (
            "Nodes",
            vec![fleet::nodes::routes(), fleet::facts::routes(), fleet::departures::routes(), fleet::sources::routes()],
        ),
        ("Packages", vec![fleet::packages::routes(), fleet::updates::routes()]),
        ("Queries", vec![fleet::queries::routes()]),
        ("Roles", vec![fleet::roles::routes(), fleet::traits::routes()]),
        ("Search", vec![system::search::routes()]),
        ("Timeline", vec![fleet::timeline::routes()]),
        ("Changes to code", vec![changes::history::routes(), changes::impacts::routes(), changes::code::routes()]),
        ("Certificates", vec![ca::certificates::routes(), ca::enrolment::routes(), ca::authority::routes()]),
        ("Workflows", vec![executions::workflows::routes(), executions::versions::routes()]),
        (
            "Executions",
            vec![
                executions::lifecycle::routes(),
                executions::outcomes::routes(),
                executions::steps::routes(),
                executions::evidence::routes(),
            ],
        ),
        ("Calendar", vec![executions::calendar::routes()]),
        (
            "Events and automation",
            vec![system::events::routes(), automation::triggers::routes(), automation::destinations::routes()],
        ),
        ("Machines", vec![machines::providers::routes(), machines::groups::routes(), machines::health::routes()]),
        ("Applied files", vec![system::apply::routes()]),
        ("Servers", vec![system::servers::routes()]),
        ("After a restore", vec![system::restore::routes()]),
        ("Access", vec![access::accounts::routes(), access::owners::routes(), access::audit::routes()]),
    ]
}

fn routes() -> Routes {
    let subjects = subjects();
    let mut all = Routes::with_openapi(<Description as utoipa::OpenApi>::openapi());
    all.get_openapi_mut().tags = Some(subjects.iter().map(|(tag, _)| Tag::new(tag)).collect());
    for (tag, parts) in subjects {
        let mut routes = parts.into_iter().fold(Routes::new(), Routes::merge);
        for operation in operations(routes.get_openapi_mut()) {
            operation.tags = Some(vec![tag.into()]);
        }
        all = all.nest("/api/v1", routes);
    }
    all
}

fn operations(document: &mut utoipa::openapi::OpenApi) -> impl Iterator<Item = &mut utoipa::openapi::path::Operation> {
    document
        .paths
        .paths
        .values_mut()
        .flat_map(|path| [&mut path.get, &mut path.put, &mut path.post, &mut path.delete])
        .flatten()
}

/// Adds what is true of every route: it takes a bearer token, and its errors are problem documents.
fn add_security_and_errors(document: &mut utoipa::openapi::OpenApi) {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name("ProblemDocument"))).build();
    let refusal = ResponseBuilder::new()
        .description("Why the request failed")
        .content("application/problem+json", problem)
        .build();
    for operation in operations(document) {
        operation.responses.responses.insert("default".into(), refusal.clone().into());
    }
}

/// Lets each part of an `allOf` have fields that it does not name.
///
/// A type that refuses unknown fields as input can also be one part of an answer, which has the other parts' fields
/// too.
fn allow_extra_fields_in_parts(value: &mut Value, schemas: &Value) {
    for part in value.get_mut("allOf").and_then(Value::as_array_mut).into_iter().flatten() {
        let named = &schemas[part["$ref"].as_str().and_then(|path| path.rsplit('/').next()).unwrap_or_default()];
        if named["additionalProperties"] == false {
            *part = named.clone();
            part["additionalProperties"] = true.into();
        }
    }
    let children: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => return,
    };
    for child in children {
        allow_extra_fields_in_parts(child, schemas);
    }
}

fn created_if(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::OK }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    /// The document keeps one schema for each name, so the routes of the other type would be described wrongly.
    #[test]
    fn no_two_types_share_a_name_in_the_document() {
        let mut first_of_name = BTreeMap::new();
        let mut shared_names = BTreeSet::new();
        for routes in super::subjects().into_iter().flat_map(|(_, parts)| parts) {
            for (name, schema) in routes.into_openapi().components.unwrap_or_default().schemas {
                if *first_of_name.entry(name.clone()).or_insert_with(|| schema.clone()) != schema {
                    shared_names.insert(name);
                }
            }
        }
        assert!(shared_names.is_empty(), "give one type of each of {shared_names:?} another name, with `schema(as)`");
    }

    #[test]
    fn no_two_operations_share_an_id() {
        let mut document = super::routes().into_openapi();
        let mut ids = BTreeSet::new();
        for operation in super::operations(&mut document) {
            assert!(ids.insert(&operation.operation_id), "two routes are named {:?}", operation.operation_id);
        }
    }
}
