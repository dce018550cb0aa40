//! Triggers and subscriptions, and pausing them.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use thenward_model::automation::trigger::{Automation, Resumption, TriggerStatus, TriggerTrial};
use thenward_model::core::list::List;
use thenward_model::executions::checker;
use thenward_model::fleet::subscription::SubscriptionMap;
use thenward_services::Error;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, Query, etag};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(find_automation))
        .routes(routes!(pause_automation))
        .routes(routes!(resume_automation))
        .routes(routes!(list_triggers))
        .routes(routes!(resume_trigger))
        .routes(routes!(try_triggers))
        .routes(routes!(find_subscriptions))
        .routes(routes!(draft_workflow))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct DraftOptions {
    /// With `role`, draft instead a workflow that converges that role when exports of this type change.
    #[serde(rename = "type")]
    kind: Option<String>,
    role: Option<String>,
}

/// Whether automation is paused, a network partition is suspected, or any trigger is stopped.
#[utoipa::path(get, path = "/automation", responses((status = OK, body = Automation)))]
async fn find_automation(State(site): SiteState, Auth(actor): Auth) -> Result<impl IntoResponse> {
    let automation = site.services.pauses.automation(&actor).await?;
    Ok((automation.version.as_deref().map(etag), Json(automation)))
}

/// Pause every trigger, subscription and node expiry.
#[utoipa::path(post, path = "/automation/pause", responses((status = OK, body = Automation)))]
async fn pause_automation(State(site): SiteState, Auth(actor): Auth) -> Result<Json<Automation>> {
    Ok(Json(site.services.pauses.pause_automation(&actor).await?))
}

/// Resume triggers, subscriptions and node expiry.
#[utoipa::path(
    post, path = "/automation/resume",
    params(ExpectedHeaders),
    request_body = Option<Resumption>,
    responses((status = OK, body = Automation))
)]
async fn resume_automation(
    State(site): SiteState,
    Auth(actor): Auth,
    Expected(expected): Expected,
    body: Body,
) -> Result<Json<Automation>> {
    Ok(Json(site.services.pauses.resume_automation(&actor, body.json::<Resumption>()?.discard, &expected).await?))
}

/// Workflows' triggers and roles' subscriptions, and what each waits for.
#[utoipa::path(get, path = "/triggers", responses((status = OK, body = List<TriggerStatus>)))]
async fn list_triggers(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<TriggerStatus>>> {
    Ok(Json(List::whole(site.services.triggers.triggers(&actor).await?)))
}

/// Resume a stopped trigger.
#[utoipa::path(
    post, path = "/triggers/{name}/resume",
    params(("name" = String, Path), ExpectedHeaders),
    request_body = Option<Resumption>,
    responses((status = NO_CONTENT))
)]
async fn resume_trigger(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
    body: Body,
) -> Result<StatusCode> {
    site.services.triggers.resume_trigger(&actor, &name, body.json::<Resumption>()?.discard, &expected).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// What a workflow file's triggers would have done with past events. With no body, the saved file is used.
#[utoipa::path(
    post, path = "/workflows/{name}/trial", params(("name" = String, Path)),
    request_body(content((Object = "application/yaml"), (Object = "application/json"))),
    responses((status = OK, body = List<TriggerTrial>))
)]
async fn try_triggers(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Body(body): Body,
) -> Result<Json<List<TriggerTrial>>> {
    let source = match checker::decode(&body).map_err(|problem| Error::Problems(vec![problem]))? {
        blank if blank.trim().is_empty() => site.services.workflows.workflow(&actor, &name).await?.source,
        source => source,
    };
    Ok(Json(List::whole(site.services.triggers.try_triggers(&actor, &name, &source).await?)))
}

/// Which roles collect exported resources from which, and which nodes have yet to collect a change.
#[utoipa::path(get, path = "/subscriptions", responses((status = OK, body = SubscriptionMap)))]
async fn find_subscriptions(State(site): SiteState, Auth(actor): Auth) -> Result<Json<SubscriptionMap>> {
    Ok(Json(site.services.triggers.subscription_map(&actor).await?))
}

/// A workflow that converges each role after those that it collects from. Nothing is saved.
#[utoipa::path(
    get, path = "/subscriptions/workflow.yaml",
    params(DraftOptions),
    responses((status = OK, body = Object, content_type = "application/yaml"))
)]
async fn draft_workflow(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(draft): Query<DraftOptions>,
) -> Result<impl IntoResponse> {
    let source = match (draft.kind, draft.role) {
        (Some(kind), Some(role)) => site.services.triggers.draft_on_exports(&actor, &kind, &role)?,
        (None, None) => site.services.triggers.draft_from_flows(&actor).await?,
        _ => return Err(Error::Invalid("Give both “type” and “role”, or neither".into()).into()),
    };
    Ok(([(header::CONTENT_TYPE, "application/yaml")], source))
}
