//! PuppetDB's query API.

mod parameters;
mod route;

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use thenward_model::core::rights::Permission;
use thenward_query::{Entity, EventCounts, Query};
use thenward_services::{Actor, Services};

use self::parameters::Parameters;
use self::route::{Route, Shape};
use super::{Fleet, Holder, Refusal};
use crate::operator::ApiError;

const ROOT: &str = "/pdb/query/v4";
/// The release whose answers ours are compared with. Puppetboard will not start without one.
const VERSION: &str = "7.12.1-thenward";
const MAX_QUERY_BYTES: usize = 4 << 20;
const CHUNK_BYTES: usize = 64 << 10;

pub fn router() -> Router<Fleet> {
    let about = |answer: fn() -> Value| {
        get(async move |Holder(actor): Holder| {
            Ok::<_, Refusal>(actor.require(Permission::Query).map(|_| Json(answer()))?)
        })
    };
    let unsupported = async |Holder(actor): Holder, uri: Uri| {
        actor.require(Permission::Query).map_or_else(Refusal::from, |_| route::unsupported(uri.path()))
    };
    Router::new()
        .route(ROOT, get(query).post(query))
        .route(&format!("{ROOT}/"), get(query).post(query))
        .route(&format!("{ROOT}/{{*path}}"), get(query).post(query))
        .route("/pdb/meta/v1/version", about(|| json!({ "version": VERSION })))
        .route(
            "/pdb/meta/v1/server-time",
            about(|| json!({ "server_time": thenward_wire::puppetdb_time(chrono::Utc::now()) })),
        )
        .route(
            "/status/v1/services/puppetdb-status",
            about(|| json!({ "service_version": VERSION, "state": "running", "status": {} })),
        )
        .route("/pdb/{*rest}", axum::routing::any(unsupported))
        .route("/metrics/{*rest}", axum::routing::any(unsupported))
        .layer(DefaultBodyLimit::max(MAX_QUERY_BYTES))
}

async fn query(
    State(fleet): State<Fleet>,
    Holder(actor): Holder,
    uri: Uri,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Refusal> {
    actor.require(Permission::Query)?;
    let body = body.map_err(unread)?;
    let services = &fleet.services;
    let route = Route::read(&uri.path()[ROOT.len()..])?;
    let parameters =
        Parameters::read(uri.query(), &body, matches!(route.shape, Shape::Counts | Shape::AggregateCounts))?;
    let ast = parameters.ast(route.entity.is_none())?;
    if parameters.flag("ast_only")? {
        return Ok(Json(ast).into_response());
    }
    if let Some((parent, node)) = &route.parent
        && !services.puppetdb_has(&actor, *parent, node).await?
    {
        return Ok(unknown(&format!("{parent:?} {node}").to_lowercase()));
    }
    if matches!(route.shape, Shape::Counts | Shape::AggregateCounts) {
        return count_events(services, &actor, route.shape == Shape::AggregateCounts, ast.as_ref(), &parameters).await;
    }

    let mut query = Query::read(route.entity, ast.as_ref())?;
    route.conditions.iter().try_for_each(|condition| query.restrict(condition))?;
    if route.is_for_active_nodes {
        query.default_to_active_nodes();
    }
    parameters.page(&mut query)?;
    let is_for_resources = query.entity == Entity::Resources;
    let with_total = parameters.flag("include_total")?;
    // Before the answer, so that a change which the answer misses outdates what is noted.
    if let Some(ast) = ast.filter(|_| is_for_resources) {
        // The compile must not fail for our bookkeeping.
        services.note_query(&actor, &ast).await.inspect_err(thenward_services::Error::log).ok();
    }
    let rows = services.query_puppetdb(&actor, query, with_total).await?;
    let total = with_total.then_some(rows.total);
    Ok(match route.shape {
        Shape::One(what) => rows.into_values().next().map_or_else(|| unknown(&what), |row| Json(row).into_response()),
        Shape::Inside(what, field) => {
            rows.into_values().next().map_or_else(|| unknown(&what), |row| Json(&row[field]["data"]).into_response())
        }
        _ => list(rows.into_objects(), total),
    })
}

fn unread(rejection: BytesRejection) -> ApiError {
    let why = if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE {
        format!("A query may be at most {} MiB", MAX_QUERY_BYTES >> 20)
    } else {
        rejection.body_text()
    };
    ApiError::new(rejection.status(), why)
}

async fn count_events(
    services: &Services,
    actor: &Actor,
    is_aggregate: bool,
    ast: Option<&Value>,
    parameters: &Parameters,
) -> Result<Response, Refusal> {
    let subjects =
        parameters.text("summarize_by").ok_or_else(|| Refusal::invalid("The parameter “summarize_by” is missing"))?;
    let mut results = Vec::new();
    for subject in subjects.split(|mark| mark == ',' && is_aggregate).take(3) {
        let counts =
            EventCounts::new(subject, parameters.text("count_by").as_deref(), parameters.json("counts_filter")?)?;
        let mut summaries = counts.summaries(services.query_puppetdb(actor, counts.query(ast)?, false).await?)?;
        parameters.json("order_by")?.map(|orders| counts.order(&mut summaries, &orders)).transpose()?;
        results.extend(if is_aggregate { vec![counts.aggregate(&summaries)] } else { summaries });
    }
    let total = parameters.flag("include_total")?.then_some(results.len());
    let offset = parameters.count("offset")?;
    let limit = parameters.count("limit")?;
    Ok(list(
        results
            .into_iter()
            .skip(offset.unwrap_or(0))
            .take(limit.unwrap_or(usize::MAX))
            .map(|result| result.to_string()),
        total,
    ))
}

/// The terminus takes a 404 for "no such node" only if it is JSON.
fn unknown(what: &str) -> Response {
    (StatusCode::NOT_FOUND, Json(json!({ "error": format!("No information is known about {what}") }))).into_response()
}

/// Sent in pieces, so that a large answer is not in memory twice.
fn list(items: impl Iterator<Item = String> + Send + 'static, total: Option<usize>) -> Response {
    let separated =
        items.enumerate().flat_map(|(position, item)| [(position > 0).then(|| ",".to_owned()), Some(item)]).flatten();
    let mut parts = std::iter::once("[".to_owned()).chain(separated).chain(["]".to_owned()]);
    let chunks = std::iter::from_fn(move || {
        let mut chunk = parts.next()?;
        while chunk.len() < CHUNK_BYTES
            && let Some(part) = parts.next()
        {
            chunk += &part;
        }
        Some(Ok::<_, Infallible>(chunk))
    });
    let mut response = (
        [(header::CONTENT_TYPE, "application/json;charset=utf-8")],
        Body::from_stream(futures_util::stream::iter(chunks)),
    )
        .into_response();
    response
        .headers_mut()
        .extend(total.map(|total| (header::HeaderName::from_static("x-records"), HeaderValue::from(total))));
    response
}
