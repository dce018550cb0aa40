//! Thenward's own servers, the Puppet Servers, and the SRV records that lead to both.

use axum::Json;
use axum::extract::State;
use thenward_model::core::list::List;
use thenward_model::core::server::{Compiler, Discovery, Server};
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::Path;
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_servers))
        .routes(routes!(drain_server))
        .routes(routes!(resume_server))
        .routes(routes!(list_compilers))
        .routes(routes!(find_discovery))
}

/// The servers on this database, by name.
#[utoipa::path(get, path = "/servers", responses((status = OK, body = List<Server>)))]
async fn list_servers(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<Server>>> {
    Ok(Json(List::whole(site.services.servers.servers(&actor).await?)))
}

/// Moves a server's agents to the other servers. It can be stopped once it has no agents and is not on duty.
#[utoipa::path(
    post, path = "/servers/{name}/drain",
    params(("name" = String, Path)),
    responses((status = OK, body = Server))
)]
async fn drain_server(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<Json<Server>> {
    Ok(Json(site.services.servers.drain(&actor, &name).await?))
}

/// Lets a drained server accept agents again.
#[utoipa::path(
    post, path = "/servers/{name}/resume",
    params(("name" = String, Path)),
    responses((status = OK, body = Server))
)]
async fn resume_server(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<Json<Server>> {
    Ok(Json(site.services.servers.resume(&actor, &name).await?))
}

/// The Puppet Servers, the busiest first.
#[utoipa::path(get, path = "/compilers", responses((status = OK, body = List<Compiler>)))]
async fn list_compilers(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<Compiler>>> {
    Ok(Json(List::whole(site.services.discovery.compilers(&actor).await?)))
}

/// The SRV records and settings that this site needs, and what DNS returns now.
#[utoipa::path(get, path = "/discovery", responses((status = OK, body = Discovery)))]
async fn find_discovery(State(site): SiteState, Auth(actor): Auth) -> Result<Json<Discovery>> {
    Ok(Json(site.services.discovery.discovery(&actor).await?))
}
