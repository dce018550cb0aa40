//! Nodes that leave: decommissioning, notices from clouds, and partitions.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use thenward_model::departure::{Impact, MachineNotice, NoticeReceipt};
use thenward_model::fleet::node::NodeDetail;
use thenward_services::version_of;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, etag};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(find_impact, decommission_node))
        .routes(routes!(submit_notice))
        .routes(routes!(end_partition))
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct Farewell {
    reason: Option<String>,
}

/// What decommissioning a node would affect. Send the `ETag` as `If-Match` when decommissioning it.
#[utoipa::path(
    get, path = "/nodes/{name}/decommission",
    params(("name" = String, Path)),
    responses((status = OK, body = Impact))
)]
async fn find_impact(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<impl IntoResponse> {
    let impact = site.services.departures.decommission_impact(&actor, &name).await?;
    Ok((etag(&version_of(&impact)), Json(impact)))
}

/// Revoke a node's certificate, withdraw its exported resources and hide it. A record of the node is kept.
#[utoipa::path(
    post, path = "/nodes/{name}/decommission",
    params(("name" = String, Path), ExpectedHeaders),
    request_body = Option<Farewell>,
    responses((status = OK, body = NodeDetail))
)]
async fn decommission_node(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
    body: Body,
) -> Result<Json<NodeDetail>> {
    let Farewell { reason } = body.json()?;
    Ok(Json(site.services.departures.decommission_node(&actor, &name, reason.as_deref(), &expected).await?))
}

/// Report that a machine was launched, parked or terminated. AWS Auto Scaling's notices are accepted too.
#[utoipa::path(post, path = "/notices", request_body = MachineNotice, responses((status = OK, body = NoticeReceipt)))]
async fn submit_notice(State(site): SiteState, Auth(actor): Auth, Body(body): Body) -> Result<Json<NoticeReceipt>> {
    Ok(Json(site.services.ingest.submit_notice(&actor, &body).await?))
}

/// Confirm that the nodes of a suspected network partition are gone, so that the held actions go ahead.
#[utoipa::path(post, path = "/partition/end", responses((status = NO_CONTENT)))]
async fn end_partition(State(site): SiteState, Auth(actor): Auth) -> Result<StatusCode> {
    site.services.departures.end_partition(&actor, &thenward_services::Precondition::None).await?;
    Ok(StatusCode::NO_CONTENT)
}
