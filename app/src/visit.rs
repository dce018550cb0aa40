//! One request from a browser, and the site that it is for.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use maud::{Markup, Render};
use serde_json::Value;
use thenward_model::core::rights::Permission;
use thenward_services::{Actor, Services};

use crate::repeats::Repeats;
use crate::ui::link;
use crate::{Assets, Failure, Fields};

/// What the pages know about the server, apart from its use cases.
pub struct Site {
    pub assets: Assets,
    /// The URL at which agents reach this server.
    pub fleet_url: String,
    /// The name of the OIDC provider, if there is one.
    pub oidc_label: Option<String>,
    /// A message to show on every page.
    pub banner: Option<&'static str>,
    /// Gives the API's OpenAPI document.
    pub openapi: fn() -> &'static Value,
    /// The file name and the text of each page of the manual, and of each example.
    pub manual: &'static [(&'static str, &'static str)],
    pub repeats: Repeats,
}

/// What a browser asks for, and how.
pub struct Request {
    /// The browser's IP address.
    pub sender: IpAddr,
    pub path: String,
    /// The values of the route's `{placeholders}`.
    pub parts: Fields,
    pub query: Fields,
    /// The time zone in which the visitor reads times.
    pub zone: Tz,
    /// Whether the script asks, in order to bring an open page up to date.
    pub is_update: bool,
}

/// A [`Request`], with its actor and all that a page needs in order to answer it.
pub struct Visit {
    pub(crate) site: Arc<Site>,
    pub(crate) services: Services,
    pub(crate) actor: Actor,
    pub(crate) sender: IpAddr,
    pub(crate) path: String,
    pub(crate) parts: Fields,
    pub(crate) query: Fields,
    pub(crate) zone: Tz,
    pub(crate) is_update: bool,
    pub(crate) now: DateTime<Utc>,
    /// The first failure that the page shows.
    failure: OnceLock<Failure>,
}

impl Visit {
    pub fn new(site: Arc<Site>, services: Services, actor: Actor, request: Request) -> Self {
        let Request { sender, path, parts, query, zone, is_update } = request;
        let failure = OnceLock::new();
        Self { site, services, actor, sender, path, parts, query, zone, is_update, now: Utc::now(), failure }
    }

    pub fn is_signed_in(&self) -> bool {
        self.actor != Actor::Nobody
    }

    /// Returns whether to offer a control to this user. The use cases, not this check, decide what is allowed.
    pub(crate) fn may(&self, permission: Permission) -> bool {
        self.actor.may(permission)
    }

    /// Returns this page's URL with some parameters changed. Paging restarts unless `cursor` is among the changes.
    pub(crate) fn here_with(&self, changes: &[(&str, &str)]) -> String {
        let is_kept = |name: &str| name != "cursor" && changes.iter().all(|(changed, _)| *changed != name);
        let kept = self.query.pairs().filter(|(name, _)| is_kept(name));
        link(&self.path, &kept.chain(changes.iter().copied()).collect::<Vec<_>>())
    }

    /// Like [`Self::here_with`], but stays on the same page of the list.
    pub(crate) fn same_page_with(&self, changes: &[(&str, &str)]) -> String {
        self.here_with(&[changes, &[("cursor", self.query.exact("cursor"))]].concat())
    }

    /// Renders one part of a page, or else its failure, so that the rest of the page stays usable.
    pub(crate) fn show<T>(&self, part: Result<T, impl Into<Failure>>, render: impl FnOnce(T) -> Markup) -> Markup {
        part.map_or_else(|cause| self.show_failure(cause.into()), render)
    }

    /// Renders a failure, and makes its status the page's.
    pub(crate) fn show_failure(&self, failure: Failure) -> Markup {
        self.failure.get_or_init(|| failure.clone());
        failure.render()
    }

    /// Returns the failure that gave a rendered page its status.
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.get()
    }

    pub(crate) fn status(&self) -> u16 {
        self.failure().map_or(200, |failure| failure.status)
    }
}
