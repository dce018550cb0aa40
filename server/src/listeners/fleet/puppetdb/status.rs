//! What PuppetDB says of itself: its version, its time, its status, and the metrics of its population.

use axum::extract::{Path, State};
use axum::routing::get;
use axum::{Json, Router};
use futures_util::TryStreamExt;
use serde_json::{Value, json};
use thenward_model::JsonObject;
use thenward_model::core::rights::Permission;
use thenward_query::Query;
use thenward_services::{Actor, Error, ReplyForm, Services};

use crate::listeners::fleet::{FleetRouter, FleetState, PeerActor, TextError};

/// The release of PuppetDB whose answers ours are compared with. Puppetboard will not start without a version.
const PUPPETDB_VERSION: &str = "7.12.1-thenward";
const SERVICE_NAME: &str = "puppetdb-status";
const METRICS_DOMAIN: &str = "puppetlabs.puppetdb.population";
const METRICS: [&str; 5] =
    ["num-nodes", "num-active-nodes", "num-inactive-nodes", "num-resources", "avg-resources-per-node"];

type Answer = Result<Json<Value>, TextError>;

pub fn router() -> FleetRouter {
    Router::new()
        .route("/pdb/meta/v1/version", get(find_version))
        .route("/pdb/meta/v1/server-time", get(find_server_time))
        .route("/status/v1/services", get(list_statuses))
        .route(&format!("/status/v1/services/{SERVICE_NAME}"), get(find_status))
        .route("/metrics/v2/list", get(list_metrics))
        .route("/metrics/v2/read/{name}", get(read_metric))
}

async fn find_version(PeerActor(actor): PeerActor) -> Answer {
    actor.require(Permission::Query)?;
    Ok(Json(json!({ "version": PUPPETDB_VERSION })))
}

async fn find_server_time(State(fleet): FleetState, PeerActor(actor): PeerActor) -> Answer {
    actor.require(Permission::Query)?;
    Ok(Json(json!({ "server_time": thenward_wire::puppetdb_time(fleet.clock.now()) })))
}

/// The list has no CA, since `puppetserver ca` would take a version of one to promise routes that we lack.
async fn list_statuses(actor: PeerActor) -> Answer {
    Ok(Json(json!({ SERVICE_NAME: find_status(actor).await?.0 })))
}

/// Authenticating the caller has read from the database. No command waits, since each is stored before its answer.
async fn find_status(PeerActor(actor): PeerActor) -> Answer {
    actor.require(Permission::Query)?;
    Ok(Json(json!({
        "service_name": SERVICE_NAME,
        "service_version": PUPPETDB_VERSION,
        "service_status_version": 1,
        "detail_level": "info",
        "state": "running",
        "status": { "maintenance_mode?": false, "queue_depth": 0, "read_db_up?": true, "write_db_up?": true },
        "active_alerts": [],
    })))
}

async fn list_metrics(PeerActor(actor): PeerActor) -> Answer {
    actor.require(Permission::Query)?;
    let description = json!({ "attr": { "Value": { "type": "java.lang.Object", "rw": false } } });
    let metrics = JsonObject::from_iter(METRICS.map(|name| (format!("name={name}"), description.clone())));
    Ok(Json(json!({ "status": 200, "request": { "type": "list" }, "value": { METRICS_DOMAIN: metrics } })))
}

/// Answers as Jolokia does, which gives the status of a failure in the body.
async fn read_metric(State(fleet): FleetState, PeerActor(actor): PeerActor, Path(name): Path<String>) -> Answer {
    actor.require(Permission::Query)?;
    let count = |entity, state| count_rows(&fleet.services, &actor, entity, state);
    let request = json!({ "type": "read", "mbean": name });
    let value = match name.strip_prefix(&format!("{METRICS_DOMAIN}:name=")) {
        Some("num-nodes" | "num-active-nodes") => json!(count("nodes", "active").await?),
        Some("num-inactive-nodes") => json!(count("nodes", "inactive").await?),
        Some("num-resources") => json!(count("resources", "active").await?),
        Some("avg-resources-per-node") => {
            json!(count("resources", "active").await? as f64 / count("nodes", "active").await?.max(1) as f64)
        }
        _ => {
            let error = "There is no such metric. /metrics/v2/list has those that are served";
            return Ok(Json(json!({ "status": 404, "request": request, "error": error })));
        }
    };
    let timestamp = fleet.clock.now().timestamp();
    Ok(Json(json!({ "status": 200, "request": request, "timestamp": timestamp, "value": { "Value": value } })))
}

async fn count_rows(services: &Services, actor: &Actor, entity: &str, state: &str) -> Result<u64, Error> {
    let ast = json!(["from", entity, ["extract", [["function", "count"]], ["=", "node_state", state]]]);
    let reply = services.puppetdb.query_puppetdb(actor, Query::read(None, Some(&ast))?, ReplyForm::FirstRow).await?;
    let row: Value = serde_json::from_slice(&reply.chunks.try_concat().await?).map_err(Error::internal)?;
    Ok(row["count"].as_u64().unwrap_or_default())
}
