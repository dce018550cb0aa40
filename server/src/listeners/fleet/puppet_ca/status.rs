//! The routes of Puppet's CA that `puppetserver ca` uses.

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

use crate::listeners::fleet::{FleetRouter, FleetState, PeerActor, TextError};

const MAX_NAMES_TO_CLEAN: usize = 10_000;
const MAX_TTL_SECONDS: i64 = 50 * 365 * 86_400;

pub fn router() -> FleetRouter {
    Router::new()
        .route("/certificate_status/{name}", get(find_status).put(change_status).delete(delete_status))
        .route("/certificate_statuses/{any}", get(list_statuses))
        .route("/clean", put(clean))
}

#[derive(Deserialize)]
struct StatusFilter {
    state: Option<String>,
}

#[derive(Deserialize)]
struct StatusChange {
    desired_state: DesiredState,
    /// The certificate's lifetime in seconds. `puppetserver ca sign --ttl` sends a number that has no unit as text.
    cert_ttl: Option<serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum DesiredState {
    Signed,
    Revoked,
}

#[derive(Deserialize)]
struct CleanRequest {
    certnames: Vec<String>,
}

/// Lists requests and certificates. As in Puppet, a state that is not known means all states.
async fn list_statuses(
    State(fleet): FleetState,
    PeerActor(actor): PeerActor,
    Query(filter): Query<StatusFilter>,
) -> Result<Json<Vec<Status>>, TextError> {
    Ok(Json(fleet.services.puppet_ca.statuses(&actor, filter.state.and_then(|state| state.parse().ok())).await?))
}

async fn find_status(
    State(fleet): FleetState,
    PeerActor(actor): PeerActor,
    Path(name): Path<String>,
) -> Result<Json<Status>, TextError> {
    Ok(Json(fleet.services.puppet_ca.status(&actor, &name).await?))
}

async fn change_status(
    State(fleet): FleetState,
    PeerActor(actor): PeerActor,
    Path(name): Path<String>,
    body: Bytes,
) -> Result<StatusCode, TextError> {
    let StatusChange { desired_state, cert_ttl } = authorize_and_parse(&actor, &body)?;
    match desired_state {
        DesiredState::Signed => {
            let lifetime = cert_ttl.as_ref().map(parse_ttl).transpose()?;
            fleet.services.puppet_ca.sign_by_name(&actor, &name, lifetime).await?;
        }
        DesiredState::Revoked => fleet.services.puppet_ca.revoke_by_name(&actor, &name).await?,
    }
    Ok(StatusCode::NO_CONTENT)
}

fn parse_ttl(ttl: &serde_json::Value) -> Result<TimeDelta, TextError> {
    match as_text(ttl).parse() {
        Ok(seconds @ 1..=MAX_TTL_SECONDS) => Ok(TimeDelta::seconds(seconds)),
        _ => Err(TextError::invalid("“cert_ttl” must be a number of seconds, up to 50 years")),
    }
}

async fn delete_status(
    State(fleet): FleetState,
    PeerActor(actor): PeerActor,
    Path(name): Path<String>,
) -> Result<StatusCode, TextError> {
    deletion_status(fleet.services.puppet_ca.forget_by_name(&actor, &name, true).await?)
}

pub async fn delete_request(
    State(fleet): FleetState,
    PeerActor(actor): PeerActor,
    Path(name): Path<String>,
) -> Result<StatusCode, TextError> {
    deletion_status(fleet.services.puppet_ca.forget_by_name(&actor, &name, false).await?)
}

/// Revokes and forgets each name's certificate.
async fn clean(State(fleet): FleetState, PeerActor(actor): PeerActor, body: Bytes) -> Result<String, TextError> {
    let CleanRequest { certnames } = authorize_and_parse(&actor, &body)?;
    if certnames.len() > MAX_NAMES_TO_CLEAN {
        return Err(TextError::invalid(format!("“certnames” may have at most {MAX_NAMES_TO_CLEAN} names")));
    }
    let mut missing = Vec::new();
    for name in certnames {
        match fleet.services.puppet_ca.revoke_by_name(&actor, &name).await {
            Ok(()) => {
                fleet.services.puppet_ca.forget_by_name(&actor, &name, true).await?;
            }
            Err(Error::NotFound(_) | Error::Conflict(_)) => missing.push(name),
            Err(other) => return Err(other.into()),
        }
    }
    Ok(if missing.is_empty() {
        "All the certificates were cleaned".into()
    } else {
        format!("These have no certificate: {}", missing.join(", "))
    })
}

/// Checks the permission before it parses, so that a caller who may not sign is told that, and not what is wrong with
/// the body.
fn authorize_and_parse<T: DeserializeOwned>(actor: &Actor, body: &[u8]) -> Result<T, TextError> {
    actor.require(Permission::Sign)?;
    Ok(json::read(&json::repair(body), "")?)
}

fn deletion_status(was_there: bool) -> Result<StatusCode, TextError> {
    if !was_there {
        return Err(Error::NotFound("There is no certificate or request of that name to delete".into()).into());
    }
    Ok(StatusCode::NO_CONTENT)
}
