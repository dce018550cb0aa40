//! The operator listener: pages, REST and the event stream.

mod api;
mod assets;
mod auth;
mod event_stream;
mod guard;
mod health;
mod metrics;
mod oidc;
mod pages;
mod reads;
mod refusals;
mod sessions;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::get;
use axum::{Router, middleware};
use thenward_services::{Compiler, Services};
use thenward_store::Store;

pub use self::api::{ApiError, RETRY_SOON};
pub use self::assets::{ASSETS, NO_BUNDLE};
pub use self::health::{FailingTasks, HEALTH_PATH};
use super::{DEFAULT_CLIENT_TIMEOUT, Listener, Shutdown, tls};
use crate::config::Config;
use crate::config::web::{Network, Web};
use crate::outbound::oidc::Provider;
use crate::serve::Addresses;

/// The limit on a request's body. A workflow file at its own limit still fits after a form has encoded it.
const MAX_BODY_BYTES: usize = 1 << 20;
const DEFAULT_MAX_CONNECTIONS: usize = 2000;

/// What the handlers of the web site and its API share.
pub struct Site {
    services: Services,
    pages: Arc<thenward_app::Site>,
    /// Whether browsers reach the site by HTTPS, which this server or a proxy may provide.
    is_secure: bool,
    /// The proxies whose `X-Forwarded-For` is believed.
    proxies: Vec<Network>,
    oidc: Option<Provider>,
    demo: Option<Demo>,
    shutdown: Shutdown,
}

/// What `thenward demo` adds to the site: a link that signs in, a banner, and a stand-in compiler.
pub struct Demo {
    /// Whoever has this secret may sign in as `user`.
    pub secret: String,
    pub user: &'static str,
    pub banner: &'static str,
    /// What compiles impacts in place of a Puppet Server.
    pub compiler: Arc<dyn Compiler>,
}

type SiteState = State<Arc<Site>>;

impl Site {
    pub fn new(
        services: Services,
        config: &Config,
        addresses: &Addresses,
        demo: Option<Demo>,
        shutdown: Shutdown,
    ) -> anyhow::Result<Self> {
        let oidc = config.oidc.clone().map(|oidc| Provider::new(oidc, &config.outbound, &addresses.url)).transpose()?;
        let pages = thenward_app::Site {
            assets: ASSETS,
            fleet_url: addresses.fleet_url.clone(),
            oidc_label: oidc.as_ref().map(|provider| provider.label().to_owned()),
            banner: demo.as_ref().map(|demo| demo.banner),
            openapi: || &api::DOCUMENT,
            manual: assets::MANUAL,
            repeats: Default::default(),
        };
        Ok(Self {
            services,
            pages: Arc::new(pages),
            is_secure: addresses.url.starts_with("https:"),
            proxies: config.web.proxies.clone(),
            oidc,
            demo,
            shutdown,
        })
    }
}

/// `store` is only for the sessions.
pub fn listener(site: Site, store: Store, web: &Web) -> anyhow::Result<Listener> {
    let site = Arc::new(site);
    let router = routes()
        .layer(middleware::from_fn_with_state(site.clone(), reads::run_in_pool))
        .layer(middleware::from_fn(guard::refuse_other_sites))
        .layer(middleware::from_fn_with_state(site.clone(), refusals::record))
        .layer(sessions::layer(store, site.is_secure))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(site.clone(), guard::protect))
        .with_state(site);
    let client_timeout = web.client_timeout.map_or(DEFAULT_CLIENT_TIMEOUT, |timeout| timeout.0);
    Ok(Listener {
        router,
        tls: tls::operator_acceptor(web)?,
        on_certificate: None,
        max_connections: web.max_connections.map_or(DEFAULT_MAX_CONNECTIONS, |limit| limit.get() as usize),
        client_timeout,
        body_timeout: client_timeout,
    })
}

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .merge(api::router())
        .merge(pages::router())
        .route("/demo", get(auth::enter_demo))
        .route(oidc::START_PATH, get(oidc::start))
        .route(oidc::CALLBACK_PATH, get(oidc::finish))
        .route("/assets/{version}/{name}", get(assets::serve))
        .route(HEALTH_PATH, get(health::check))
        .route("/metrics", get(metrics::serve))
}
