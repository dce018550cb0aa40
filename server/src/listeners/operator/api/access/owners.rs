//! What users, service accounts and tokens own.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use thenward_model::access::ownership::{Handover, Owned, OwnedList};
use thenward_model::core::list::List;
use thenward_model::core::rights::{Access, Rights};
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Path, Query};
use crate::listeners::operator::api::{ApiError, Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_owned))
        .routes(routes!(list_owned_by_user))
        .routes(routes!(list_owned_by_token))
        .routes(routes!(hand_over))
}

/// The rights that a user might be given.
#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct ProposedRights {
    /// If given, each `effect` is that of giving the user these rights. Otherwise it is that of removing the user.
    access: Option<Access>,
    /// The selector that would limit the user's nodes.
    nodes: Option<String>,
    /// The workflows that the user would be limited to, separated by commas.
    workflows: Option<String>,
    /// Whether an operator may run commands.
    #[serde(default)]
    commands: bool,
}

impl ProposedRights {
    fn into_rights(self) -> Result<Option<Rights>> {
        let Self { access, nodes, workflows, commands } = self;
        if access.is_none() && (nodes.is_some() || workflows.is_some()) {
            return Err(ApiError::new(StatusCode::BAD_REQUEST, "“nodes” and “workflows” need “access”"));
        }
        let workflows = workflows.map(|names| names.split_terminator(',').map(|name| name.trim().to_owned()).collect());
        Ok(access.map(|access| Rights { access, nodes, workflows, commands }))
    }
}

/// The tokens and automation that have an owner. Items that are paused because of their owner come first.
#[utoipa::path(get, path = "/owned", responses((status = OK, body = List<Owned>)))]
async fn list_owned(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<Owned>>> {
    Ok(Json(List::whole(site.services.accounts.all_owned(&actor).await?)))
}

/// What a user or a service account owns, directly or through tokens, and what a removal or new rights would do to it.
#[utoipa::path(
    get, path = "/users/{name}/owned",
    params(("name" = String, Path), ProposedRights),
    responses((status = OK, body = OwnedList))
)]
async fn list_owned_by_user(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(proposed): Query<ProposedRights>,
) -> Result<Json<OwnedList>> {
    let rights = proposed.into_rights()?;
    Ok(Json(site.services.accounts.owned_by_user(&actor, &name, rights.as_ref()).await?))
}

/// What a token owns, directly or through other tokens, and what revoking it would do to that.
#[utoipa::path(
    get, path = "/tokens/{id}/owned",
    params(("id" = i64, Path)),
    responses((status = OK, body = OwnedList))
)]
async fn list_owned_by_token(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<i64>,
) -> Result<Json<OwnedList>> {
    Ok(Json(site.services.accounts.owned_by_token(&actor, id).await?))
}

/// Transfers ownership to a user or a service account. 409, and no change, if it lacks the rights for any item.
#[utoipa::path(post, path = "/owned/hand-over", request_body = Handover, responses((status = NO_CONTENT)))]
async fn hand_over(State(site): SiteState, Auth(actor): Auth, body: Body) -> Result<StatusCode> {
    site.services.accounts.hand_over(&actor, &body.json()?).await?;
    Ok(StatusCode::NO_CONTENT)
}
