//! Traits, which add classes and parameters to nodes by rule.

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use thenward_model::core::list::List;
use thenward_model::fleet::role::RoleChange;
use thenward_model::fleet::traits::{Trait, TraitStatus};
use thenward_services::{EditChecks, RoleEdit, version_of};
use utoipa_axum::routes;

use super::roles::EditOptions;
use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, Query, etag};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_traits)).routes(routes!(find_trait, save_trait, delete_trait))
}

/// Every trait, by name.
#[utoipa::path(get, path = "/traits", responses((status = OK, body = List<TraitStatus>)))]
async fn list_traits(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<TraitStatus>>> {
    Ok(Json(List::whole(site.services.roles.traits(&actor).await?)))
}

/// One trait, in the form that `PUT` takes.
#[utoipa::path(get, path = "/traits/{name}", params(("name" = String, Path)), responses((status = OK, body = Trait)))]
async fn find_trait(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<impl IntoResponse> {
    let definition = site.services.roles.find_trait(&actor, &name).await?.definition;
    Ok((etag(&version_of(&definition)), Json(definition)))
}

/// Saves a trait, given in JSON or YAML. 409 if a node would have two traits that set one parameter differently.
#[utoipa::path(
    put, path = "/traits/{name}",
    params(("name" = String, Path), EditOptions, ExpectedHeaders),
    request_body = Trait,
    responses((status = OK, body = RoleChange))
)]
async fn save_trait(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(options): Query<EditOptions>,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    let definition = RoleEdit::read_trait(&actor, &body.text()?)?;
    let tag = (!options.preview).then(|| etag(&version_of(&definition)));
    let checks = EditChecks::for_trait(&name, expected);
    Ok((tag, options.apply(&site, &actor, RoleEdit::PutTrait(name, definition), checks).await?))
}

/// Deletes a trait.
#[utoipa::path(
    delete, path = "/traits/{name}",
    params(("name" = String, Path), EditOptions, ExpectedHeaders),
    responses((status = OK, body = RoleChange))
)]
async fn delete_trait(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(options): Query<EditOptions>,
    Expected(expected): Expected,
) -> Result<Json<RoleChange>> {
    let checks = EditChecks::for_trait(&name, expected);
    options.apply(&site, &actor, RoleEdit::DeleteTrait(name), checks).await
}
