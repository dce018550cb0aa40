//! PuppetDB's query API.

mod parameters;
mod route;

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use serde_json::{Value, json};
use thenward_model::core::rights::Permission;
use thenward_query::{Entity, EventCounts, Query};
use thenward_services::{Actor, Services};

use self::parameters::Parameters;
use self::route::{Route, Shape};
use super::{FleetRouter, FleetState, PUPPETDB_QUERY_PATH, PeerActor, TextError};
use crate::listeners::operator::ApiError;

/// The release of PuppetDB whose answers ours are compared with. Puppetboard will not start without a version.
const PUPPETDB_VERSION: &str = "7.12.1-thenward";
const MAX_QUERY_BYTES: usize = 4 << 20;
const CHUNK_BYTES: usize = 64 << 10;
/// Events can be summarized by node, by resource and by class, so a longer list only repeats itself.
const MAX_SUMMARY_SUBJECTS: usize = 3;

pub fn router() -> FleetRouter {
    Router::new()
        .route(PUPPETDB_QUERY_PATH, get(query).post(query))
        .route(&format!("{PUPPETDB_QUERY_PATH}/"), get(query).post(query))
        .route(&format!("{PUPPETDB_QUERY_PATH}/{{*path}}"), get(query).post(query))
        .route("/pdb/meta/v1/version", get(find_version))
        .route("/pdb/meta/v1/server-time", get(find_server_time))
        .route("/status/v1/services/puppetdb-status", get(find_status))
        .route("/pdb/{*rest}", any(refuse_unsupported))
        .route("/metrics/{*rest}", any(refuse_unsupported))
        .layer(DefaultBodyLimit::max(MAX_QUERY_BYTES))
}

async fn find_version(PeerActor(actor): PeerActor) -> Result<Json<Value>, TextError> {
    actor.require(Permission::Query)?;
    Ok(Json(json!({ "version": PUPPETDB_VERSION })))
}

async fn find_server_time(State(fleet): FleetState, PeerActor(actor): PeerActor) -> Result<Json<Value>, TextError> {
    actor.require(Permission::Query)?;
    Ok(Json(json!({ "server_time": thenward_wire::puppetdb_time(fleet.clock.now()) })))
}

async fn find_status(PeerActor(actor): PeerActor) -> Result<Json<Value>, TextError> {
    actor.require(Permission::Query)?;
    Ok(Json(json!({ "service_version": PUPPETDB_VERSION, "state": "running", "status": {} })))
}

async fn refuse_unsupported(PeerActor(actor): PeerActor, uri: Uri) -> Result<Infallible, TextError> {
    actor.require(Permission::Query)?;
    Err(route::unsupported(uri.path()))
}

async fn query(
    State(fleet): FleetState,
    PeerActor(actor): PeerActor,
    uri: Uri,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, TextError> {
    actor.require(Permission::Query)?;
    let body = body.map_err(body_error)?;
    let services = &fleet.services;
    let route = Route::read(&uri.path()[PUPPETDB_QUERY_PATH.len()..])?;
    let is_for_counts = matches!(route.shape, Shape::Counts | Shape::AggregateCounts);
    let parameters = Parameters::read(uri.query(), &body, is_for_counts)?;
    let ast = parameters.ast(route.entity.is_none())?;
    if parameters.flag("ast_only")? {
        return Ok(Json(ast).into_response());
    }
    if let Some((parent, node)) = &route.parent
        && !services.puppetdb.puppetdb_has(&actor, *parent, node).await?
    {
        return Ok(not_found(&format!("{parent:?} {node}").to_lowercase()));
    }
    if is_for_counts {
        return count_events(services, &actor, &route.shape, ast.as_ref(), &parameters).await;
    }

    let mut query = Query::read(route.entity, ast.as_ref())?;
    for condition in &route.conditions {
        query.restrict(condition)?;
    }
    if route.is_for_active_nodes {
        query.default_to_active_nodes();
    }
    parameters.apply_paging(&mut query)?;
    let is_for_resources = query.entity == Entity::Resources;
    let with_total = parameters.flag("include_total")?;
    // The query is recorded before it is answered, so that any change which the answer misses counts as newer.
    if let Some(ast) = ast.filter(|_| is_for_resources)
        && let Err(error) = services.puppetdb.note_query(&actor, &ast).await
    {
        // A failure to record the query must not fail the compile.
        error.log();
    }
    let rows = services.puppetdb.query_puppetdb(&actor, query, with_total).await?;
    let total = with_total.then_some(rows.total);
    Ok(match route.shape {
        Shape::One(what) => rows.into_values().next().map_or_else(|| not_found(&what), |row| Json(row).into_response()),
        Shape::Inside(what, field) => {
            rows.into_values().next().map_or_else(|| not_found(&what), |row| Json(&row[field]["data"]).into_response())
        }
        _ => stream_list(rows.into_objects(), total),
    })
}

fn body_error(rejection: BytesRejection) -> ApiError {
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
    shape: &Shape,
    ast: Option<&Value>,
    parameters: &Parameters,
) -> Result<Response, TextError> {
    let subjects =
        parameters.text("summarize_by").ok_or_else(|| TextError::invalid("The parameter “summarize_by” is missing"))?;
    let is_aggregate = *shape == Shape::AggregateCounts;
    let mut results = Vec::new();
    for subject in subjects.split(|character| character == ',' && is_aggregate).take(MAX_SUMMARY_SUBJECTS) {
        let counts =
            EventCounts::new(subject, parameters.text("count_by").as_deref(), parameters.json("counts_filter")?)?;
        let events = services.puppetdb.query_puppetdb(actor, counts.query(ast)?, false).await?;
        let mut summaries = counts.summaries(events)?;
        if let Some(orders) = parameters.json("order_by")? {
            counts.order(&mut summaries, &orders)?;
        }
        results.extend(if is_aggregate { vec![counts.aggregate(&summaries)] } else { summaries });
    }
    let total = parameters.flag("include_total")?.then_some(results.len());
    let offset = parameters.whole_number("offset")?.unwrap_or(0);
    let limit = parameters.whole_number("limit")?.unwrap_or(usize::MAX);
    let page = results.into_iter().skip(offset).take(limit);
    Ok(stream_list(page.map(|result| result.to_string()), total))
}

/// Answers 404 in JSON, since only then does the terminus take it for "no such node".
fn not_found(what: &str) -> Response {
    (StatusCode::NOT_FOUND, Json(json!({ "error": format!("No information is known about {what}") }))).into_response()
}

/// Sends items of JSON as an array, in chunks, so that a large answer is not in memory twice.
fn stream_list(items: impl Iterator<Item = String> + Send + 'static, total: Option<usize>) -> Response {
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
    let content_type = [(header::CONTENT_TYPE, "application/json;charset=utf-8")];
    let records = total.map(|total| [("x-records", total.to_string())]);
    (content_type, records, Body::from_stream(futures_util::stream::iter(chunks))).into_response()
}
