//! Roles, and which node has which.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use thenward_model::core::list::List;
use thenward_model::fleet::node::NodeDetail;
use thenward_model::fleet::role::{Choice, Classification, Role, RoleChange, RoleStatus};
use thenward_services::{Actor, EditChecks, Error, RoleEdit, pin_version, version_of};
use utoipa_axum::routes;

use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, Query, etag};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;
use crate::listeners::operator::{Site, SiteState};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_roles))
        .routes(routes!(export_roles, import_roles))
        .routes(routes!(find_role, save_role, delete_role))
        .routes(routes!(find_classification))
        .routes(routes!(find_pin, pin_node, unpin_node))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct EditOptions {
    /// Change nothing, and report which nodes would be affected.
    #[serde(default)]
    pub preview: bool,
    /// Make the change even if it deletes a definition in use, or puts nodes in conflict. Otherwise that is a 409.
    #[serde(default)]
    force: bool,
    /// Make the change only if its effect still matches the preview with this `digest`. Otherwise that is a 409.
    digest: Option<String>,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct ImportOptions {
    /// Also delete the roles that the file does not have.
    #[serde(default)]
    replace: bool,
}

impl EditOptions {
    /// Makes the edit, or only previews it.
    pub async fn apply(
        &self,
        site: &Site,
        actor: &Actor,
        edit: RoleEdit,
        versions: EditChecks,
    ) -> Result<Json<RoleChange>> {
        let checks = EditChecks { force: self.force, digest: self.digest.clone(), ..versions };
        Ok(Json(if self.preview {
            site.services.roles.preview_roles(actor, &edit, &checks).await?
        } else {
            site.services.roles.edit_roles_if(actor, &edit, &checks).await?
        }))
    }
}

/// Every role that is defined or that a node has, by name.
#[utoipa::path(get, path = "/roles", responses((status = OK, body = List<RoleStatus>)))]
async fn list_roles(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<RoleStatus>>> {
    Ok(Json(List::whole(site.services.roles.roles(&actor).await?)))
}

/// All definitions, as a map of names to roles.
///
/// A viewer gets `(hidden)` for each secret, and such a file cannot be imported.
#[utoipa::path(get, path = "/roles.yaml", responses((status = OK, body = Object, content_type = "application/yaml")))]
async fn export_roles(State(site): SiteState, Auth(actor): Auth) -> Result<Response> {
    let headers = [
        (header::CONTENT_TYPE, "application/yaml"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"roles.yaml\""),
    ];
    let yaml = site.services.roles.export_roles(&actor).await?;
    Ok((headers, etag(&version_of(&yaml)), yaml).into_response())
}

/// Saves all the roles in a file, or none.
#[utoipa::path(
    put, path = "/roles.yaml",
    params(EditOptions, ImportOptions, ExpectedHeaders),
    request_body(content = Object, content_type = "application/yaml"),
    responses((status = OK, body = RoleChange))
)]
async fn import_roles(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(options): Query<EditOptions>,
    Query(import): Query<ImportOptions>,
    Expected(expected): Expected,
    body: Body,
) -> Result<Json<RoleChange>> {
    let roles = RoleEdit::read_all(&actor, &body.text()?)?;
    let edit = if import.replace { RoleEdit::ReplaceAll(roles) } else { RoleEdit::Put(roles) };
    options.apply(&site, &actor, edit, EditChecks { all_roles: expected, ..EditChecks::default() }).await
}

/// A role's definition, and the state of its nodes. Only a role that is defined has an `ETag`.
#[utoipa::path(
    get, path = "/roles/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = RoleStatus))
)]
async fn find_role(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<impl IntoResponse> {
    let role = site.services.roles.role(&actor, &name).await?;
    Ok((role.definition.as_ref().map(|definition| etag(&version_of(definition))), Json(role)))
}

/// Saves a role, given in JSON or YAML. `base` applies to every node.
#[utoipa::path(
    put, path = "/roles/{name}",
    params(("name" = String, Path), EditOptions, ExpectedHeaders),
    request_body = Role,
    responses((status = OK, body = RoleChange))
)]
async fn save_role(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(options): Query<EditOptions>,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    let role = RoleEdit::read_one(&actor, &body.text()?)?;
    let tag = (!options.preview).then(|| etag(&version_of(&role)));
    let checks = EditChecks::for_role(&name, expected);
    Ok((tag, options.apply(&site, &actor, RoleEdit::Put([(name, role)].into()), checks).await?))
}

/// Deletes a role's definition.
#[utoipa::path(
    delete, path = "/roles/{name}",
    params(("name" = String, Path), EditOptions, ExpectedHeaders),
    responses((status = OK, body = RoleChange))
)]
async fn delete_role(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(options): Query<EditOptions>,
    Expected(expected): Expected,
) -> Result<Json<RoleChange>> {
    let checks = EditChecks::for_role(&name, expected);
    options.apply(&site, &actor, RoleEdit::Delete(name), checks).await
}

/// The ENC classification of a name, even if it is not a known node. 409 if several roles' rules match it.
///
/// 403 if a parameter's name marks it as secret, and the caller is not an operator or an admin.
#[utoipa::path(
    get, path = "/nodes/{name}/classification",
    params(("name" = String, Path)),
    responses((status = OK, body = Classification))
)]
async fn find_classification(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
) -> Result<Json<Classification>> {
    Ok(Json(site.services.roles.classification(&actor, &name).await?))
}

/// A node's pin. 404 if it has none.
#[utoipa::path(
    get, path = "/nodes/{name}/pin",
    params(("name" = String, Path)),
    responses((status = OK, body = Choice))
)]
async fn find_pin(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<impl IntoResponse> {
    let pin = site.services.nodes.node_summary(&actor, &name).await?.detail.pin;
    let version = pin_version(&pin).ok_or_else(|| Error::no_such("pin of", &name))?;
    Ok((etag(&version), Json(pin)))
}

/// Pins a node to a role, an environment or both, overriding all rules.
#[utoipa::path(
    put, path = "/nodes/{name}/pin",
    params(("name" = String, Path), ExpectedHeaders),
    request_body = Choice,
    responses((status = OK, body = NodeDetail))
)]
async fn pin_node(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    let detail = site.services.roles.pin_node(&actor, &name, body.json()?, &expected).await?;
    Ok((pin_version(&detail.pin).map(|version| etag(&version)), Json(detail)))
}

/// Removes a node's pin.
#[utoipa::path(
    delete, path = "/nodes/{name}/pin",
    params(("name" = String, Path), ExpectedHeaders),
    responses((status = NO_CONTENT))
)]
async fn unpin_node(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
) -> Result<StatusCode> {
    site.services.roles.pin_node(&actor, &name, Choice::default(), &expected).await?;
    Ok(StatusCode::NO_CONTENT)
}
