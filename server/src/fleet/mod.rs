//! The fleet listener. It must take clients with no certificate, so every route authorizes for itself.

mod agents;
mod body;
mod bootstrap;
mod intake;
mod puppet_ca;
mod puppetdb;
pub mod tls;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, Path, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures_util::FutureExt;
use thenward_model::executions::protocol;
use thenward_model::fleet::role::Classification;
use thenward_services::{Actor, Conductor, Error, Services};

use self::body::Room;
use crate::config::Config;
use crate::listener::{Caller, Door, Greeter, Lifetime, PATIENCE};
use crate::operator::{ApiError, RETRY_SOON};

/// Followed by a node's name.
pub const CLASSIFIER_PATH: &str = "/classifier/v1";

/// Connected agents come on top of these.
const MAX_CONNECTIONS: usize = 8000;
const COMMANDS_AT_ONCE: usize = 32;
/// More, since each node sends its own, and some over slow links.
const CHEF_MESSAGES_AT_ONCE: usize = 128;
/// Where an agent may have another server to go to.
const QUICK_HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Fleet {
    services: Services,
    conductor: Conductor,
    lifetime: Lifetime,
    /// Between pings to each agent.
    heartbeat: Duration,
    greetings: Arc<tokio::sync::Semaphore>,
    /// They are two, so that no node can hold up a compiler.
    room_for_compilers: Arc<Room>,
    room_for_chef: Arc<Room>,
}

/// Whoever the client certificate stands for.
struct Holder(Actor);

/// In plain text, which Puppet and the agent print as it is.
struct Refusal(ApiError);

pub async fn door(
    services: Services,
    conductor: Conductor,
    lifetime: Lifetime,
    config: &Config,
    tls: tokio_rustls::TlsAcceptor,
    may_have_company: bool,
) -> anyhow::Result<Door> {
    let greeter = services.restored_from().await?.map(|since| recogniser(services.clone(), since));

    let usual = if may_have_company { QUICK_HEARTBEAT } else { protocol::HEARTBEAT };
    let heartbeat = config.presence.heartbeat.map_or(usual, |length| length.0);
    let router = routes(config).with_state(Fleet {
        services,
        conductor,
        lifetime,
        heartbeat,
        greetings: tokio::sync::Semaphore::new(agents::GREETINGS_AT_ONCE).into(),
        room_for_compilers: Room::for_at_once(COMMANDS_AT_ONCE).into(),
        room_for_chef: Room::for_at_once(CHEF_MESSAGES_AT_ONCE).into(),
    });
    Ok(Door {
        router,
        tls: Some(tls),
        greeter,
        max_connections: MAX_CONNECTIONS,
        patience: PATIENCE,
        time_for_body: body::TIME_TO_SEND,
    })
}

pub fn routes(config: &Config) -> Router<Fleet> {
    Router::new()
        .nest("/puppet-ca/v1", puppet_ca::router())
        .nest(protocol::BOOTSTRAP_PATH, bootstrap::router(config.bootstrap.agent.clone()))
        .merge(intake::router(config.commands.beside_puppetdb))
        .merge(puppetdb::router())
        .route(&format!("{CLASSIFIER_PATH}/{{name}}"), get(classify))
        .route(&format!("{}/{{name}}", protocol::PATH), get(agents::connect))
        .route(protocol::IMAGE_PATH, get(agents::image_use))
}

/// For the certificates that were signed after the backup that this database came from.
fn recogniser(services: Services, since: chrono::DateTime<chrono::Utc>) -> Greeter {
    Box::new(move |der| {
        let services = services.clone();
        async move { services.recognise_certificate(&der, since).await.unwrap_or_else(|error| error.log()) }.boxed()
    })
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
        let caller = Caller::of(parts)?;
        Ok(Self(fleet.services.actor_of_peer(caller.certificate.as_ref(), caller.address).await?))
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
        let retry_after =
            Some(self.0.status).filter(|status| *status == StatusCode::SERVICE_UNAVAILABLE).map(|_| [RETRY_SOON]);
        (self.0.status, retry_after, self.0.detail).into_response()
    }
}
