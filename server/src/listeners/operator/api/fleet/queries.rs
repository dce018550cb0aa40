//! Queries in PuppetDB's language, and saved ones.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use thenward_model::core::list::List;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::query::{QueryText, SavedQuery};
use thenward_services::version_of;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, Query, etag};
use crate::listeners::operator::api::{Download, Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(ask_query))
        .routes(routes!(export_query))
        .routes(routes!(list_queries))
        .routes(routes!(find_query, save_query, delete_query))
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct AskedQuery {
    /// The query: PQL as a string, or PuppetDB's AST as an array that starts with `from`.
    query: Value,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct ExportedQuery {
    /// The query, in PQL.
    #[serde(default)]
    query: String,
}

/// Answers a query as PuppetDB does, within the caller's rights.
///
/// A user who is limited to some nodes gets only those. A viewer gets no parameters, logs or secret facts.
#[utoipa::path(post, path = "/query", request_body = AskedQuery, responses((status = OK, body = Vec<Value>)))]
async fn ask_query(State(site): SiteState, Auth(actor): Auth, download: Download, body: Body) -> Result<Response> {
    let AskedQuery { query } = body.json()?;
    download.send("application/json", site.services.queries.answer(&actor, query).await?).await
}

/// The answer to a query, as CSV.
#[utoipa::path(
    get, path = "/query.csv",
    params(ExportedQuery),
    responses((status = OK, body = String, content_type = "text/csv"))
)]
async fn export_query(
    State(site): SiteState,
    Auth(actor): Auth,
    download: Download,
    Query(ExportedQuery { query }): Query<ExportedQuery>,
) -> Result<Response> {
    download.csv_file("query", site.services.queries.answer_csv(&actor, &query).await?).await
}

/// The saved queries, by name.
#[utoipa::path(get, path = "/queries", responses((status = OK, body = List<SavedQuery>)))]
async fn list_queries(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<SavedQuery>>> {
    Ok(Json(List::whole(site.services.queries.saved_queries(&actor).await?)))
}

/// One saved query.
#[utoipa::path(
    get, path = "/queries/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = SavedQuery))
)]
async fn find_query(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<impl IntoResponse> {
    let saved = site.services.queries.saved_query(&actor, &name).await?;
    Ok((etag(&version_of(&saved.text)), Json(saved)))
}

/// Saves a query for everyone.
#[utoipa::path(
    put, path = "/queries/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    request_body = QueryText,
    responses((status = OK, body = SavedQuery))
)]
async fn save_query(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    actor.require(Permission::Operate)?;
    let text = body.json()?;
    site.services.queries.save_query(&actor, &name, Some(&text), &expected).await?;
    Ok((etag(&version_of(&text)), Json(SavedQuery { name, text })))
}

/// Deletes a saved query.
#[utoipa::path(
    delete, path = "/queries/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    responses((status = NO_CONTENT))
)]
async fn delete_query(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
) -> Result<StatusCode> {
    site.services.queries.save_query(&actor, &name, None, &expected).await?;
    Ok(StatusCode::NO_CONTENT)
}
