//! The fleet listener. It must take clients with no certificate, so every route authorizes for itself.

mod agents;
mod body;
mod bootstrap;
mod intake;
mod puppet_ca;
mod puppetdb;
pub mod tls;

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use thenward_model::protocol;
use thenward_model::role::Classification;
use thenward_services::{Actor, Conductor, Error, Services};
use tokio::sync::Semaphore;

use crate::listener::{Caller, Lifetime};
use crate::operator::ApiError;

/// Followed by a node's name.
pub const CLASSIFIER_PATH: &str = "/classifier/v1";

#[derive(Clone)]
struct Fleet {
    services: Services,
    conductor: Conductor,
    lifetime: Lifetime,
    /// These bound how many large bodies are in memory. They are two, so that no node can hold up a compiler.
    large_from_compilers: Arc<Semaphore>,
    large_from_chef: Arc<Semaphore>,
}

/// Whoever the client certificate stands for.
struct Holder(Actor);

/// In plain text, which Puppet and the agent print as it is.
struct Refusal(ApiError);

pub fn router(services: Services, conductor: Conductor, lifetime: Lifetime, config: &crate::config::Config) -> Router {
    let [large_from_compilers, large_from_chef] = [(); 2].map(|()| Semaphore::new(body::LARGE_AT_ONCE).into());
    Router::new()
        .nest("/puppet-ca/v1", puppet_ca::router())
        .nest(protocol::BOOTSTRAP_PATH, bootstrap::router(config.bootstrap.agent.clone()))
        .merge(intake::router(config.commands.beside_puppetdb))
        .merge(puppetdb::router())
        .route(&format!("{CLASSIFIER_PATH}/{{name}}"), get(classify))
        .route(&format!("{}/{{name}}", protocol::PATH), get(agents::connect))
        .route(protocol::IMAGE_PATH, get(agents::image_use))
        .with_state(Fleet { services, conductor, lifetime, large_from_compilers, large_from_chef })
}

async fn classify(
    State(fleet): State<Fleet>,
    Holder(actor): Holder,
    Path(name): Path<String>,
) -> Result<Json<Classification>, Refusal> {
    Ok(Json(fleet.services.classification(&actor, &name).await?))
}

impl FromRequestParts<Fleet> for Holder {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, fleet: &Fleet) -> Result<Self, Refusal> {
        let peer = parts.extensions.get::<Caller>().and_then(|caller| caller.certificate.as_ref());
        Ok(Self(fleet.services.actor_of_peer(peer).await?))
    }
}

impl Refusal {
    fn invalid(why: impl Into<String>) -> Self {
        Error::Invalid(why.into()).into()
    }
}

impl<E: Into<ApiError>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0.status, self.0.detail).into_response()
    }
}
