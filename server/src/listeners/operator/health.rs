//! `/healthz`, for load balancers and for `thenward doctor`. It needs no token.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use thenward_services::Unhealthy;

use super::api::ProblemDocument;
use super::{ApiError, SiteState};

pub const HEALTH_PATH: &str = "/healthz";

/// The field that an unhealthy server adds to its problem document when background tasks are the cause.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FailingTasks {
    pub failing_tasks: Vec<String>,
}

#[derive(Serialize)]
struct HealthProblem {
    #[serde(flatten)]
    problem: ProblemDocument,
    #[serde(flatten)]
    tasks: FailingTasks,
}

pub async fn check(State(site): SiteState) -> Response {
    let Err(unhealthy) = site.services.monitoring.check_health().await else { return "ok\n".into_response() };
    let unavailable = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, unhealthy.to_string());
    match unhealthy {
        Unhealthy::Draining => unavailable.into_response(),
        Unhealthy::Database(error) => ApiError::from(error).into_response(),
        Unhealthy::FailingTasks(failing_tasks) => {
            let status = unavailable.status;
            let document = HealthProblem { problem: unavailable.into(), tasks: FailingTasks { failing_tasks } };
            (status, [(header::CONTENT_TYPE, "application/problem+json")], axum::Json(document)).into_response()
        }
    }
}
