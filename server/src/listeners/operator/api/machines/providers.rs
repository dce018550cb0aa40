//! Providers, their machines, and the hosts that are reached by SSH.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::executions::ssh::{Host, HostRequest, HostStatus};
use thenward_model::machines::machine::{Machine, Phase, ProviderStatus};
use thenward_services::version_of;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, Query, etag};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_providers))
        .routes(routes!(list_machines))
        .routes(routes!(find_machine, destroy_machine))
        .routes(routes!(list_hosts))
        .routes(routes!(find_host, put_host, delete_host))
        .routes(routes!(forget_host_key))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct MachineFilter {
    provider: Option<String>,
    role: Option<String>,
    /// Only the machines in this state. The default is every state but `gone`.
    state: Option<Phase>,
}

/// List the providers that the config file defines.
#[utoipa::path(get, path = "/providers", responses((status = OK, body = List<ProviderStatus>)))]
async fn list_providers(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<ProviderStatus>>> {
    Ok(Json(List::whole(site.services.machines.providers(&actor)?)))
}

/// The machines that Thenward has asked for, newest first.
#[utoipa::path(get, path = "/machines", params(MachineFilter, Paging), responses((status = OK, body = List<Machine>)))]
async fn list_machines(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(filter): Query<MachineFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Machine>>> {
    let MachineFilter { provider, role, state } = filter;
    Ok(Json(site.services.machines.machines(&actor, provider.as_deref(), role.as_deref(), state, &paging).await?))
}

/// One machine.
#[utoipa::path(
    get, path = "/machines/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = Machine))
)]
async fn find_machine(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<Json<Machine>> {
    Ok(Json(site.services.machines.machine(&actor, &name).await?))
}

/// Decommission a machine's node at once, and have its provider destroy the machine.
#[utoipa::path(
    delete, path = "/machines/{name}",
    params(("name" = String, Path)),
    responses((status = ACCEPTED, body = Machine))
)]
async fn destroy_machine(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
) -> Result<(StatusCode, Json<Machine>)> {
    Ok((StatusCode::ACCEPTED, Json(site.services.machines.destroy_machine(&actor, &name).await?)))
}

/// The nodes that are reached by SSH, by name.
#[utoipa::path(get, path = "/hosts", params(Paging), responses((status = OK, body = List<HostStatus>)))]
async fn list_hosts(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(paging): Query<Paging>,
) -> Result<Json<List<HostStatus>>> {
    Ok(Json(site.services.hosts.hosts(&actor, &paging).await?))
}

/// One SSH host's settings.
#[utoipa::path(
    get, path = "/hosts/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = Host))
)]
async fn find_host(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<impl IntoResponse> {
    let host = site.services.hosts.host(&actor, &name).await?;
    Ok((etag(&version_of(&host)), Json(host)))
}

/// Add or change an SSH host.
#[utoipa::path(
    put, path = "/hosts/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    request_body = Option<HostRequest>,
    responses((status = OK, body = Host))
)]
async fn put_host(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    actor.require(Permission::Administer)?;
    let host = site.services.hosts.put_host(&actor, &name, body.json()?, &expected).await?;
    Ok((etag(&version_of(&host)), Json(host)))
}

/// Delete an SSH host. Its node is kept.
#[utoipa::path(
    delete, path = "/hosts/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    responses((status = NO_CONTENT))
)]
async fn delete_host(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
) -> Result<StatusCode> {
    site.services.hosts.delete_host(&actor, &name, &expected).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Forget an address's pinned host key, so that its next key is pinned. `If-Match` takes the old fingerprint.
#[utoipa::path(
    delete, path = "/host-keys/{address}",
    params(("address" = String, Path), ExpectedHeaders),
    responses((status = NO_CONTENT))
)]
async fn forget_host_key(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(address): Path<String>,
    Expected(expected): Expected,
) -> Result<StatusCode> {
    site.services.hosts.forget_host_key(&actor, &address, &expected).await?;
    Ok(StatusCode::NO_CONTENT)
}
