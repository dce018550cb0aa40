//! The fleet listener. It must take clients with no certificate, so every route authorizes for itself.

mod agents;
mod body;
mod bootstrap;
mod connect;
mod ingest;
mod puppet_ca;
mod puppetdb;
mod recent_chains;
mod refusals;
pub mod tls;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::ca::recovery::OFFER_PATH;
use thenward_model::core::rights::Permission;
use thenward_model::executions::protocol;
use thenward_model::fleet::role::Classification;
use thenward_model::fleet::source::CompilerFault;
use thenward_services::{Actor, Application, Error, Services, TlsIdentity};
use thenward_store::Clock;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use self::body::BodyLimiter;
use super::operator::ApiError;
use super::refusals::Denial;
use super::{Caller, CertificateHook, DEFAULT_CLIENT_TIMEOUT, Listener, Shutdown};
use crate::ca::connections::{self, Connections};
use crate::config::Config;

/// The path of the node classifier. A node's name follows it.
pub const CLASSIFIER_PATH: &str = "/classifier/v1";
/// The root of PuppetDB's query API.
pub const PUPPETDB_QUERY_PATH: &str = "/pdb/query/v4";
/// The header in which Chef's data collector sends its token.
const CHEF_TOKEN_HEADER: &str = "x-data-collector-token";

/// The limit on HTTP connections. Agents' WebSockets do not count towards it.
const MAX_CONNECTIONS: usize = 8000;
const MAX_CONCURRENT_COMMANDS: usize = 32;
const MAX_CONCURRENT_CRLS: usize = 8;
/// Chef gets a higher limit than Puppet, since each node sends its own messages, and some do so over slow links.
const MAX_CONCURRENT_CHEF_MESSAGES: usize = 128;
/// The time between pings where there may be several servers. It is short, so that an agent soon moves to another.
const CLUSTER_PING_INTERVAL: Duration = Duration::from_secs(5);

/// Puppet renews a certificate 30 days before its end, so a compiler that shows one this late has not been reloaded.
const COMPILER_EXPIRY_WARNING: TimeDelta = TimeDelta::days(21);

/// What the handlers of the fleet listener share.
pub struct FleetContext {
    services: Services,
    connections: Arc<Connections>,
    clock: Clock,
    shutdown: Shutdown,
    /// The time between two pings to each agent.
    ping_interval: Duration,
    /// Limits how many agents may be sending their first message at once.
    hello_permits: Semaphore,
    /// Compilers and Chef nodes have separate limiters, so that no node can hold up a compiler.
    compiler_bodies: BodyLimiter,
    chef_bodies: BodyLimiter,
    crl_bodies: BodyLimiter,
    /// Lets only one archive be imported at a time.
    archive_permit: Arc<Semaphore>,
}

type FleetState = State<Arc<FleetContext>>;
type FleetRouter = Router<Arc<FleetContext>>;

/// Extracts the actor that the client's certificate stands for.
struct PeerActor(Actor);

/// An error that is answered in plain text, which Puppet and the agent print as it is.
struct TextError(ApiError);

pub async fn listener(
    application: &Application,
    config: &Config,
    connections: Arc<Connections>,
    tls: TlsAcceptor,
    shutdown: Shutdown,
) -> anyhow::Result<Listener> {
    let store = application.core.store();
    let backup_time = application.restored_from().await?;
    let default_ping_interval = if store.can_be_shared() { CLUSTER_PING_INTERVAL } else { protocol::HEARTBEAT };
    let context = FleetContext {
        services: application.services.clone(),
        connections,
        clock: store.clock().clone(),
        shutdown,
        ping_interval: config.presence.heartbeat.map_or(default_ping_interval, |interval| interval.0),
        hello_permits: Semaphore::new(agents::MAX_CONCURRENT_HELLOS),
        compiler_bodies: BodyLimiter::new(MAX_CONCURRENT_COMMANDS),
        chef_bodies: BodyLimiter::new(MAX_CONCURRENT_CHEF_MESSAGES),
        crl_bodies: BodyLimiter::new(MAX_CONCURRENT_CRLS),
        archive_permit: Arc::new(Semaphore::new(1)),
    };
    let context = Arc::new(context);
    let record_refusals = middleware::from_fn_with_state(context.clone(), refusals::record);
    Ok(Listener {
        router: routes(config).layer(record_refusals).with_state(context),
        tls: Some(tls),
        on_certificate: backup_time.map(|since| record_certificates_since(application.tls.clone(), since)),
        max_connections: MAX_CONNECTIONS,
        client_timeout: DEFAULT_CLIENT_TIMEOUT,
        body_timeout: body::BODY_TIMEOUT,
    })
}

pub fn routes(config: &Config) -> FleetRouter {
    Router::new()
        .nest("/puppet-ca/v1", puppet_ca::router())
        .nest(protocol::BOOTSTRAP_PATH, bootstrap::router(config.bootstrap.agent.clone()))
        .merge(ingest::router(config.commands.hides_refusals()))
        .merge(puppetdb::router())
        .route(&format!("{CLASSIFIER_PATH}/{{name}}"), get(classify))
        .route(&format!("{}/{{name}}", protocol::PATH), get(agents::connect))
        .route(connections::PATH, post(connect::add).delete(connect::remove))
        .route(protocol::IMAGE_PATH, get(agents::image_use))
        .route(OFFER_PATH, post(agents::take_crl))
}

/// A restored database lacks the certificates that were signed after its backup. This hook records each that is shown.
fn record_certificates_since(tls: Arc<TlsIdentity>, backup_time: DateTime<Utc>) -> CertificateHook {
    Box::new(move |der| {
        let tls = tls.clone();
        Box::pin(async move {
            if let Err(error) = tls.recognise_certificate(&der, backup_time).await {
                error.log();
            }
        })
    })
}

async fn classify(
    State(fleet): FleetState,
    PeerActor(actor): PeerActor,
    Path(name): Path<String>,
) -> Result<Json<Classification>, TextError> {
    fleet.require_compiler(&actor).await?;
    Ok(Json(fleet.services.roles.classification(&actor, &name).await?))
}

impl FleetContext {
    /// Fails unless the actor is a compiler. Any other caller is named on the overview, since its compiles may fail.
    async fn require_compiler(&self, actor: &Actor) -> Result<(), Error> {
        if let Actor::Node(name) | Actor::Reader(name) = actor {
            self.services.sources.note_compiler_fault(name, CompilerFault::NotNamed).await;
        }
        actor.require(Permission::Submit).map(drop)
    }
}

impl FromRequestParts<Arc<FleetContext>> for PeerActor {
    type Rejection = TextError;

    async fn from_request_parts(parts: &mut Parts, fleet: &Arc<FleetContext>) -> Result<Self, TextError> {
        let caller = Caller::of(parts)?;
        let peer = caller.certificate.as_ref();
        let actor = fleet.services.clients.actor_of_peer(peer, caller.address).await?;
        if let (Actor::Compiler(name, _), Some(peer)) = (&actor, peer)
            && peer.expires_at < fleet.clock.now() + COMPILER_EXPIRY_WARNING
        {
            fleet.services.sources.note_compiler_fault(name, CompilerFault::Expiring).await;
        }
        Ok(Self(actor))
    }
}

impl TextError {
    fn invalid(why: impl Into<String>) -> Self {
        Error::Invalid(why.into()).into()
    }
}

impl<E: Into<ApiError>> From<E> for TextError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for TextError {
    fn into_response(self) -> Response {
        let ApiError { status, detail, .. } = self.0;
        // A 503 has no `Retry-After`, since Puppet would wait that out instead of trying its next server.
        Denial::new(status, &detail).attach_to((status, detail).into_response())
    }
}
