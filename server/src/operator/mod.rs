//! The operator listener: pages, REST and the event stream.

mod api;
mod assets;
mod auth;
mod backend;
mod guard;
mod metrics;
mod oidc;
mod pages;
mod sessions;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{get, post};
use axum::{Router, middleware};
use thenward_services::Services;
use thenward_store::Store;

pub use self::api::{ApiError, RETRY_SOON};
pub use self::assets::{ASSETS, NO_BUNDLE};
use crate::config::Config;
use crate::config::web::{Network, Web};
use crate::listener::{Door, Lifetime, PATIENCE};

/// A workflow file at its own limit still fits when a form has encoded it.
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_CONNECTIONS: usize = 2000;

pub struct Site {
    services: Services,
    fleet_url: String,
    /// Whether browsers reach it by HTTPS, here or at a proxy.
    is_secure: bool,
    proxies: Vec<Network>,
    oidc: Option<oidc::Provider>,
    demo: Option<Demo>,
    lifetime: Lifetime,
}

pub struct Demo {
    /// Whoever has this may sign in as `user`.
    pub secret: String,
    pub user: &'static str,
    pub banner: &'static str,
}

type Shared = State<Arc<Site>>;

impl Site {
    pub fn new(
        services: &Services,
        config: &Config,
        [url, fleet_url]: [&str; 2],
        demo: Option<Demo>,
        lifetime: &Lifetime,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            services: services.clone(),
            fleet_url: fleet_url.to_owned(),
            is_secure: url.starts_with("https:"),
            proxies: config.web.proxies.clone(),
            oidc: config.oidc.clone().map(|settings| oidc::Provider::new(settings, url)).transpose()?,
            demo,
            lifetime: lifetime.clone(),
        })
    }
}

pub fn door(site: Site, store: Store, web: &Web) -> anyhow::Result<Door> {
    any_spawner::Executor::init_tokio().ok();
    let site = Arc::new(site);
    let patience = web.patience.map_or(PATIENCE, |length| length.0);
    let router = routes()
        .layer(sessions::layer(store, site.is_secure))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(site.clone(), guard::protect))
        .with_state(site);
    let max_connections = web.max_connections.map_or(MAX_CONNECTIONS, |most| most.get() as usize);
    Ok(Door {
        router,
        tls: crate::tls::for_operators(web)?,
        greeter: None,
        max_connections,
        patience,
        time_for_body: patience,
    })
}

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .merge(api::router())
        .route("/actions/{name}", post(pages::act))
        .route("/demo", get(auth::enter_demo))
        .route(oidc::START_PATH, get(oidc::start))
        .route(oidc::CALLBACK_PATH, get(oidc::finish))
        .route("/assets/{version}/{name}", get(assets::serve))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::serve))
        .fallback(get(pages::render))
}

async fn health(State(site): Shared) -> Result<&'static str, ApiError> {
    site.services.check_health().await?;
    Ok("ok\n")
}
