use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use thenward_model::core::list::List;
use thenward_model::fleet::node::NodeDetail;
use thenward_model::fleet::role::{Choice, Classification, Role, RoleChange, RoleStatus};
use thenward_services::{Actor, RoleEdit};
use utoipa_axum::routes;

use super::extract::{Body, Path, Query};
use super::{Result, Routes};
use crate::operator::auth::Who;
use crate::operator::{Shared, Site};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_roles))
        .routes(routes!(export_roles, import_roles))
        .routes(routes!(find_role, save_role, delete_role))
        .routes(routes!(find_classification))
        .routes(routes!(pin_node, unpin_node))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Trial {
    /// Change nothing, and say which nodes would move.
    #[serde(default)]
    preview: bool,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Extent {
    /// Also delete the roles that the file does not have.
    #[serde(default)]
    replace: bool,
}

impl Trial {
    async fn run(&self, site: &Site, actor: &Actor, edit: RoleEdit) -> Result<Json<RoleChange>> {
        Ok(Json(if self.preview {
            site.services.preview_roles(actor, &edit).await?
        } else {
            site.services.edit_roles(actor, &edit).await?
        }))
    }
}

/// Every role that is defined or that a node has, by name.
#[utoipa::path(get, path = "/roles", responses((status = OK, body = List<RoleStatus>)))]
async fn list_roles(State(site): Shared, Who(actor): Who) -> Result<Json<List<RoleStatus>>> {
    Ok(Json(List::whole(site.services.roles(&actor).await?)))
}

/// All definitions, as a map of names to roles.
#[utoipa::path(get, path = "/roles.yaml", responses((status = OK, body = Object, content_type = "application/yaml")))]
async fn export_roles(State(site): Shared, Who(actor): Who) -> Result<Response> {
    let headers = [
        (header::CONTENT_TYPE, "application/yaml"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"roles.yaml\""),
    ];
    Ok((headers, site.services.export_roles(&actor).await?).into_response())
}

/// Saves all the roles in a file, or none.
#[utoipa::path(put, path = "/roles.yaml", params(Trial, Extent), request_body(content = Object, content_type = "application/yaml"), responses((status = OK, body = RoleChange)))]
async fn import_roles(
    State(site): Shared,
    Who(actor): Who,
    Query(trial): Query<Trial>,
    Query(extent): Query<Extent>,
    body: Body,
) -> Result<Json<RoleChange>> {
    let roles = RoleEdit::read_all(&actor, &body.text()?)?;
    trial.run(&site, &actor, if extent.replace { RoleEdit::ReplaceAll(roles) } else { RoleEdit::Put(roles) }).await
}

/// What a role gives, and how its nodes are.
#[utoipa::path(get, path = "/roles/{name}", params(("name" = String, Path)), responses((status = OK, body = RoleStatus)))]
async fn find_role(State(site): Shared, Who(actor): Who, Path(name): Path<String>) -> Result<Json<RoleStatus>> {
    Ok(Json(site.services.role(&actor, &name).await?))
}

/// Saves a role, given in JSON or YAML. `base` applies to every node.
#[utoipa::path(put, path = "/roles/{name}", params(("name" = String, Path), Trial), request_body = Role, responses((status = OK, body = RoleChange)))]
async fn save_role(
    State(site): Shared,
    Who(actor): Who,
    Path(name): Path<String>,
    Query(trial): Query<Trial>,
    body: Body,
) -> Result<Json<RoleChange>> {
    trial.run(&site, &actor, RoleEdit::Put([(name, RoleEdit::read_one(&actor, &body.text()?)?)].into())).await
}

/// Deletes a role's definition.
#[utoipa::path(delete, path = "/roles/{name}", params(("name" = String, Path), Trial), responses((status = OK, body = RoleChange)))]
async fn delete_role(
    State(site): Shared,
    Who(actor): Who,
    Path(name): Path<String>,
    Query(trial): Query<Trial>,
) -> Result<Json<RoleChange>> {
    trial.run(&site, &actor, RoleEdit::Delete(name)).await
}

/// What an ENC gives for a name, known or not. 409 while several roles' rules match the node.
#[utoipa::path(get, path = "/nodes/{name}/classification", params(("name" = String, Path)), responses((status = OK, body = Classification)))]
async fn find_classification(
    State(site): Shared,
    Who(actor): Who,
    Path(name): Path<String>,
) -> Result<Json<Classification>> {
    Ok(Json(site.services.classification(&actor, &name).await?))
}

/// Gives a node a role, an environment or both, whatever else says.
#[utoipa::path(put, path = "/nodes/{name}/pin", params(("name" = String, Path)), request_body = Choice, responses((status = OK, body = NodeDetail)))]
async fn pin_node(
    State(site): Shared,
    Who(actor): Who,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<NodeDetail>> {
    Ok(Json(site.services.pin_node(&actor, &name, body.json()?).await?))
}

/// Removes a node's pin.
#[utoipa::path(delete, path = "/nodes/{name}/pin", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn unpin_node(State(site): Shared, Who(actor): Who, Path(name): Path<String>) -> Result<StatusCode> {
    site.services.pin_node(&actor, &name, Choice::default()).await?;
    Ok(StatusCode::NO_CONTENT)
}
