//! The operator listener: pages, REST and the event stream.

mod api;
mod assets;
mod auth;
mod backend;
mod guard;
mod pages;
mod sessions;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{get, post};
use axum::{Router, middleware};
use thenward_services::Services;
use thenward_store::Store;

pub use self::api::ApiError;
pub use self::assets::{ASSETS, NO_BUNDLE};
use crate::listener::Lifetime;

/// A workflow file at its own limit still fits when a form has encoded it.
const MAX_BODY_BYTES: usize = 1 << 20;

pub struct Site {
    pub services: Services,
    pub fleet_url: String,
    pub demo: Option<Demo>,
    pub lifetime: Lifetime,
}

pub struct Demo {
    /// Whoever has this may sign in as `user`.
    pub secret: String,
    pub user: &'static str,
    pub banner: &'static str,
}

type Shared = State<Arc<Site>>;

pub fn router(site: Site, store: Store) -> Router {
    any_spawner::Executor::init_tokio().ok();
    Router::new()
        .merge(api::router())
        .route("/actions/{name}", post(pages::act))
        .route("/demo", get(auth::enter_demo))
        .fallback(get(pages::render))
        .layer(sessions::layer(store))
        .route("/assets/{version}/{name}", get(assets::serve))
        .route("/healthz", get(health))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn(guard::protect))
        .with_state(Arc::new(site))
}

async fn health(State(site): Shared) -> Result<&'static str, ApiError> {
    site.services.check_health().await?;
    Ok("ok\n")
}
