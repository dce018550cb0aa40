//! Puppet's CA, as `puppetserver ca` uses it.

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use chrono::TimeDelta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::as_text;
use thenward_services::{Actor, Error};
use thenward_wire::json;
use thenward_wire::puppet_ca::Status;

use crate::fleet::{Fleet, Holder, Refusal};

const MAX_NAMES: usize = 10_000;
const LONGEST_SECONDS: i64 = 50 * 365 * 86_400;

pub fn router() -> Router<Fleet> {
    Router::new()
        .route("/certificate_status/{name}", get(find_status).put(change_status).delete(delete_status))
        .route("/certificate_statuses/{any}", get(list_statuses))
        .route("/clean", put(clean))
}

#[derive(Deserialize)]
struct Filter {
    state: Option<String>,
}

#[derive(Deserialize)]
struct Change {
    desired_state: Desire,
    /// In seconds. `puppetserver ca sign --ttl` sends a number with no unit as text.
    cert_ttl: Option<serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Desire {
    Signed,
    Revoked,
}

#[derive(Deserialize)]
struct Cleaning {
    certnames: Vec<String>,
}

/// Puppet takes a state that it does not know for all of them.
async fn list_statuses(
    State(fleet): State<Fleet>,
    Holder(actor): Holder,
    Query(filter): Query<Filter>,
) -> Result<Json<Vec<Status>>, Refusal> {
    Ok(Json(fleet.services.statuses(&actor, filter.state.and_then(|state| state.parse().ok())).await?))
}

async fn find_status(
    State(fleet): State<Fleet>,
    Holder(actor): Holder,
    Path(name): Path<String>,
) -> Result<Json<Status>, Refusal> {
    Ok(Json(fleet.services.status(&actor, &name).await?))
}

async fn change_status(
    State(fleet): State<Fleet>,
    Holder(actor): Holder,
    Path(name): Path<String>,
    body: Bytes,
) -> Result<StatusCode, Refusal> {
    let Change { desired_state, cert_ttl } = read(&actor, &body)?;
    let lifetime = cert_ttl.map(|seconds| {
        let seconds = as_text(&seconds).parse().ok().filter(|seconds| (1..=LONGEST_SECONDS).contains(seconds));
        seconds
            .map(TimeDelta::seconds)
            .ok_or_else(|| Refusal::invalid("“cert_ttl” must be a number of seconds, up to 50 years"))
    });
    match desired_state {
        Desire::Signed => fleet.services.sign_by_name(&actor, &name, lifetime.transpose()?).await?,
        Desire::Revoked => fleet.services.revoke_by_name(&actor, &name).await?,
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn delete_status(
    State(fleet): State<Fleet>,
    Holder(actor): Holder,
    Path(name): Path<String>,
) -> Result<StatusCode, Refusal> {
    deleted(fleet.services.forget_by_name(&actor, &name, true).await?)
}

pub async fn delete_request(
    State(fleet): State<Fleet>,
    Holder(actor): Holder,
    Path(name): Path<String>,
) -> Result<StatusCode, Refusal> {
    deleted(fleet.services.forget_by_name(&actor, &name, false).await?)
}

async fn clean(State(fleet): State<Fleet>, Holder(actor): Holder, body: Bytes) -> Result<String, Refusal> {
    let Cleaning { certnames } = read(&actor, &body)?;
    let mut missing = Vec::new();
    if certnames.len() > MAX_NAMES {
        return Err(Refusal::invalid(format!("“certnames” may have at most {MAX_NAMES} names")));
    }
    for name in certnames {
        match fleet.services.revoke_by_name(&actor, &name).await {
            Ok(()) => drop(fleet.services.forget_by_name(&actor, &name, true).await?),
            Err(Error::NotFound(_) | Error::Conflict(_)) => missing.push(name),
            Err(other) => return Err(other.into()),
        }
    }
    Ok(if missing.is_empty() {
        "All were cleaned".into()
    } else {
        format!("These have no certificate: {}", missing.join(", "))
    })
}

/// So that someone who may not ask is told that, and not what is wrong with the body.
fn read<T: DeserializeOwned>(actor: &Actor, body: &[u8]) -> Result<T, Refusal> {
    actor.require(Permission::Sign)?;
    Ok(json::read(&json::repair(body), "")?)
}

fn deleted(was_there: bool) -> Result<StatusCode, Refusal> {
    was_there
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(|| Error::NotFound("There is nothing of that name to delete".into()).into())
}
