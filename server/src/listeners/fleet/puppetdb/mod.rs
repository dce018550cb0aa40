//! PuppetDB's query API.

mod archive;
mod cost;
mod parameters;
mod route;
mod status;

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use thenward_model::core::rights::Permission;
use thenward_query::{Entity, EventCounts, Query};
use thenward_services::{Actor, Error, EventCountsRequest, Reply, ReplyForm, Services};
use tokio::time::{Instant, timeout_at};

use self::parameters::Parameters;
use self::route::{Route, Shape};
use super::{FleetRouter, FleetState, PUPPETDB_QUERY_PATH, PeerActor, TextError};
use crate::listeners::operator::ApiError;

const MAX_QUERY_BYTES: usize = 4 << 20;
/// Events can be summarized by node, by resource and by class, so a longer list only repeats itself.
const MAX_SUMMARY_SUBJECTS: usize = 3;

pub fn router() -> FleetRouter {
    Router::new()
        .route(PUPPETDB_QUERY_PATH, get(query).post(query))
        .route(&format!("{PUPPETDB_QUERY_PATH}/"), get(query).post(query))
        .route(&format!("{PUPPETDB_QUERY_PATH}/{{*path}}"), get(query).post(query))
        .route("/pdb/admin/v1/archive", get(archive::export).post(archive::import))
        .merge(status::router())
        .route("/pdb/{*rest}", any(refuse_unsupported))
        .route("/metrics/{*rest}", any(refuse_unsupported))
        .layer(DefaultBodyLimit::max(MAX_QUERY_BYTES))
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
    let route = Arc::new(Route::read(&uri.path()[PUPPETDB_QUERY_PATH.len()..])?);
    let is_for_counts = route.is_for_counts();
    let takes_pql = route.entity.is_none();
    let is_long = cost::is_long(uri.query(), &body);
    let parse = move || {
        let parameters = Parameters::read(uri.query(), &body, is_for_counts)?;
        Ok((parameters.ast(takes_pql)?, parameters))
    };
    let (ast, parameters) = run_read(services, &actor, is_long, parse).await?;
    if parameters.flag("ast_only")? {
        return run_read(services, &actor, is_long, || Ok(Json(ast).into_response())).await;
    }
    let Some(limit) = parameters.timeout()? else {
        return answer(services, &actor, route, ast, parameters, is_long).await;
    };
    let deadline = Instant::now() + limit;
    let answering = timeout_at(deadline, answer(services, &actor, route, ast, parameters, is_long));
    let response = answering.await.map_err(|_| Error::Busy("The query took longer than its “timeout”".into()))??;
    let in_time = move |chunk| if Instant::now() < deadline { chunk } else { Err(axum::Error::new("timed out")) };
    Ok(response.map(|body| Body::from_stream(body.into_data_stream().map(in_time))))
}

async fn answer(
    services: &Services,
    actor: &Actor,
    route: Arc<Route>,
    ast: Option<Value>,
    parameters: Parameters,
    is_long: bool,
) -> Result<Response, TextError> {
    if let Some(container) = &route.container
        && let Shape::One(what) = &container.shape
    {
        let mut query = Query::read(container.entity, Some(&json!(["extract", container.conditions[0][1]])))?;
        query.restrict(&container.conditions[0])?;
        if services.puppetdb.query_puppetdb(actor, query, ReplyForm::FirstRow).await?.chunks.is_empty() {
            return Ok(not_found(what));
        }
    }
    if let Some((parent, node)) = &route.parent
        && !services.puppetdb.puppetdb_has(actor, *parent, node).await?
    {
        return Ok(not_found(&format!("{parent:?} {node}").to_lowercase()));
    }
    let with_total = parameters.flag("include_total")?;
    if route.is_for_counts() {
        // No compile counts events, so these need no test of their cost.
        let read = move || read_event_counts(&route.shape, ast.as_ref(), &parameters);
        let request = run_read(services, actor, true, read).await?;
        let reply = services.puppetdb.count_puppetdb_events(actor, request).await?;
        return Ok(respond(Reply { total: reply.total.filter(|_| with_total), ..reply }));
    }

    let is_costly = is_long || ast.as_ref().is_some_and(cost::has_pattern);
    let read = {
        let route = route.clone();
        move || {
            let query = read_query(&route, ast.as_ref(), &parameters)?;
            Ok((ast.filter(|_| query.entity == Entity::Resources), query))
        }
    };
    let (resources_ast, query) = run_read(services, actor, is_costly, read).await?;
    // The query is recorded before it is answered, so that any change which the answer misses counts as newer.
    if let Some(ast) = resources_ast
        && let Err(error) = services.puppetdb.note_query(actor, &ast).await
    {
        // A failure to record the query must not fail the compile.
        error.log();
    }
    let (form, single) = match &route.shape {
        Shape::One(what) => (ReplyForm::FirstRow, Some(what)),
        Shape::Inside(what, field) => (ReplyForm::ListInside(field), Some(what)),
        _ if with_total => (ReplyForm::ListWithTotal, None),
        _ => (ReplyForm::List, None),
    };
    let reply = services.puppetdb.query_puppetdb(actor, query, form).await?;
    Ok(match single {
        Some(what) if reply.chunks.is_empty() => not_found(what),
        _ => respond(reply),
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

/// Runs a step in the reading of a query: in the pool if it is costly, and otherwise on this worker.
async fn run_read<T: Send + 'static>(
    services: &Services,
    actor: &Actor,
    is_costly: bool,
    read: impl FnOnce() -> Result<T, TextError> + Send + 'static,
) -> Result<T, TextError> {
    if is_costly { services.puppetdb.read_costly_query(actor, read).await? } else { read() }
}

fn read_query(route: &Route, ast: Option<&Value>, parameters: &Parameters) -> Result<Query, TextError> {
    let mut query = Query::read(route.entity, ast)?;
    for condition in &route.conditions {
        query.restrict(condition)?;
    }
    if route.is_for_active_nodes {
        query.default_to_active_nodes();
    }
    if parameters.flag("include_facts_expiration")? {
        query.include_fact_expiration()?;
    }
    parameters.apply_distinct(&mut query)?;
    parameters.apply_paging(&mut query)?;
    Ok(query)
}

fn read_event_counts(
    shape: &Shape,
    ast: Option<&Value>,
    parameters: &Parameters,
) -> Result<EventCountsRequest, TextError> {
    let subjects =
        parameters.text("summarize_by").ok_or_else(|| TextError::invalid("The parameter “summarize_by” is missing"))?;
    let is_aggregate = *shape == Shape::AggregateCounts;
    let mut counts = Vec::new();
    for subject in subjects.split(|character| character == ',' && is_aggregate).take(MAX_SUMMARY_SUBJECTS) {
        let way = EventCounts::new(subject, parameters.text("count_by").as_deref(), parameters.json("counts_filter")?)?;
        let mut query = way.query(ast)?;
        parameters.apply_distinct(&mut query)?;
        counts.push((way, query));
    }
    Ok(EventCountsRequest {
        counts,
        is_aggregate,
        orders: parameters.json("order_by")?,
        offset: parameters.whole_number("offset")?.unwrap_or(0),
        limit: parameters.whole_number("limit")?,
    })
}

/// Answers 404 in JSON, since only then does the terminus take it for "no such node".
fn not_found(what: &str) -> Response {
    (StatusCode::NOT_FOUND, Json(json!({ "error": format!("No information is known about {what}") }))).into_response()
}

/// Sends an answer as it is written. A failure breaks the connection, so that no client takes a part for the whole.
fn respond(Reply { total, chunks }: Reply) -> Response {
    let chunks = chunks.inspect_err(|error| tracing::warn!("A query's answer was cut short: {}", error.cause()));
    let content_type = [(header::CONTENT_TYPE, "application/json;charset=utf-8")];
    let records = total.map(|total| [("x-records", total.to_string())]);
    (content_type, records, Body::from_stream(chunks)).into_response()
}
