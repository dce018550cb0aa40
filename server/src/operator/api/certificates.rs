use axum::Json;
use axum::extract::State;
use thenward_model::access::Permission;
use thenward_model::certificate::{Approval, Certificate, CertificateState};
use thenward_model::list::{List, Paging};
use utoipa_axum::routes;

use super::extract::{Body, Path, Query};
use super::{Result, Routes};
use crate::operator::Shared;
use crate::operator::auth::Who;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_certificates))
        .routes(routes!(sign_request))
        .routes(routes!(reject_request))
        .routes(routes!(revoke_certificate))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    #[param(inline)]
    state: Option<CertificateState>,
    name: Option<String>,
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
struct Rejection {
    /// Reject only if this is the request that is waiting.
    fingerprint: Option<String>,
}

/// Requests and certificates, newest first.
#[utoipa::path(get, path = "/certificates", params(Filter, Paging), responses((status = OK, body = List<Certificate>)))]
async fn list_certificates(
    State(site): Shared,
    Who(actor): Who,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Certificate>>> {
    Ok(Json(site.services.certificates(&actor, filter.state, filter.name.as_deref(), &paging).await?))
}

/// Sign the waiting request, if it has this fingerprint. 409 otherwise.
#[utoipa::path(post, path = "/certificates/{name}/sign", params(("name" = String, Path)), request_body = Approval, responses((status = OK, body = Certificate)))]
async fn sign_request(
    State(site): Shared,
    Who(actor): Who,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<Certificate>> {
    // So that someone who may not sign is told that, and not what is wrong with the body.
    actor.require(Permission::Sign)?;
    Ok(Json(site.services.sign_request(&actor, &name, &body.json()?).await?))
}

/// Reject the waiting request. Its key cannot ask for that name again.
#[utoipa::path(post, path = "/certificates/{name}/reject", params(("name" = String, Path)), request_body = Option<Rejection>, responses((status = OK, body = Certificate)))]
async fn reject_request(
    State(site): Shared,
    Who(actor): Who,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<Certificate>> {
    let Rejection { fingerprint } = body.json()?;
    Ok(Json(site.services.reject_request(&actor, &name, fingerprint.as_deref()).await?))
}

/// Revoke the name's certificate, and disconnect its agent.
#[utoipa::path(post, path = "/certificates/{name}/revoke", params(("name" = String, Path)), responses((status = OK, body = Certificate)))]
async fn revoke_certificate(
    State(site): Shared,
    Who(actor): Who,
    Path(name): Path<String>,
) -> Result<Json<Certificate>> {
    Ok(Json(site.services.revoke_certificate(&actor, &name).await?))
}
