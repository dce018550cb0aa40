//! The frame around every page after sign-in: the menu, the search box, the banners and the account.

use maud::{Markup, html};
use thenward_model::automation::trigger::{Automation, Pause};
use thenward_model::ca::certificate::{CertificateFilter, CertificateState};
use thenward_model::core::list::Paging;
use thenward_model::core::rights::{Identity, Permission};
use thenward_model::core::text::some_of;
use thenward_model::fleet::source::Following;
use thenward_services::{Actor, RESTORE};
use thenward_ui::icon::BRAND;

use crate::Visit;
use crate::failure::Result;
use crate::menu::menu;
use crate::ui::{Form, icon, link};

/// What every page shows about the whole fleet.
#[derive(Default)]
struct FleetStatus {
    waiting_requests: u64,
    automation: Automation,
    following: Option<Following>,
    site_ca_error: Option<String>,
    /// The number of users and tokens that a restore has suspended.
    suspended: u64,
    /// Whether a restore still waits for a newer CRL. Only an admin is told.
    is_crl_missing: bool,
}

pub async fn around(visit: &Visit, content: Markup) -> Markup {
    let Actor::Known { identity, .. } = &visit.actor else { return content };
    // A failure here would hide the page, which reports an outage itself.
    let status = fleet_status(visit).await.unwrap_or_default();
    html! {
        div.frame data-user=(identity.name) {
            a.skip href="#page" { "Skip to the page" }
            header.side {
                a.brand href="/" { (icon(BRAND)) "Thenward" }
                (jump_box())
                (menu(visit, status.waiting_requests))
                (account(visit, identity))
            }
            main #page {
                div.banners { (connection_banners(visit)) (banners(visit, &status)) }
                (content)
            }
        }
    }
}

async fn fleet_status(visit: &Visit) -> Result<FleetStatus> {
    if !visit.may(Permission::Read) {
        return Ok(FleetStatus::default());
    }
    let Visit { services, actor, .. } = visit;
    let waiting = CertificateFilter::in_state(CertificateState::Requested);
    Ok(FleetStatus {
        waiting_requests: services.certificates.certificates(actor, &waiting, &Paging::first(1)).await?.total,
        automation: services.triggers.automation(actor).await?,
        following: services.sources.following(actor).await?,
        site_ca_error: services.authorities.remote_status(actor)?.and_then(|remote| remote.error),
        suspended: services.suspensions.suspended_count(actor).await?,
        is_crl_missing: visit.may(Permission::Administer)
            && services.recovery.crl_missing_since(actor).await?.is_some(),
    })
}

/// Renders the search box, which the script fills with suggestions.
fn jump_box() -> Markup {
    html! {
        form.jump action="/search" role="search" aria-label="Everything" data-key="jump" data-keep {
            div {
                input name="text" aria-label="Jump to" placeholder="Jump to…" aria-keyshortcuts="/"
                    autocomplete="off" spellcheck="false";
            }
        }
    }
}

/// Renders the banners that the stylesheet shows only while the script reports that state of the connection.
fn connection_banners(visit: &Visit) -> Markup {
    let sign_in = link("/sign-in", &[("next", &visit.same_page_with(&[]))]);
    html! {
        p.banner.lost role="alert" {
            "The connection to the server is lost, so this page may be out of date. Trying again…"
        }
        p.banner.signed-out role="alert" {
            "You are signed out. " a href=(sign_in) { "Sign in" } " to go on. What you have typed is kept."
        }
    }
}

fn banners(visit: &Visit, status: &FleetStatus) -> Markup {
    let Automation { paused, partition, stopped, .. } = &status.automation;
    let plain = [
        visit.site.banner.map(str::to_owned),
        status.following.as_ref().and_then(|following| import_banner(visit, following)),
        status.site_ca_error.as_ref().map(|error| format!("The site’s CA cannot be read. {error}")),
    ];
    let holds = [
        partition.as_ref().map(|partition| {
            format!("A partition is suspected, so nothing is decommissioned automatically. {}.", partition.reason)
        }),
        paused.as_ref().map(pause_banner),
        (!stopped.is_empty()).then(|| stopped_banner(stopped)),
    ];
    html! {
        @for text in plain.iter().flatten() { p.banner { (text) } }
        @if status.suspended > 0 {
            p.banner.held {
                "Users and tokens are suspended since a backup was restored: " (status.suspended) ". "
                @if visit.may(Permission::Administer) {
                    (link_unless_here(visit, "/access/suspended", "Decide what comes back"))
                }
            }
        }
        @if status.is_crl_missing {
            p.banner.held {
                "Certificates that were revoked since the backup may be valid again. "
                (link_unless_here(visit, "/access/suspended#crl-form", "Present a newer CRL"))
            }
        }
        @for text in holds.iter().flatten() {
            p.banner.held { (text) " " (link_unless_here(visit, "/automation", "Review")) }
        }
    }
}

fn link_unless_here(visit: &Visit, address: &str, label: &str) -> Markup {
    let is_here = address.split('#').next() == Some(visit.path.as_str());
    html! { @if !is_here { a href=(address) { (label) } } }
}

fn pause_banner(pause: &Pause) -> String {
    match pause.by.as_str() {
        RESTORE => "All automation is paused, because a backup was restored.".into(),
        person => format!("{person} has paused all automation."),
    }
}

fn stopped_banner(triggers: &[String]) -> String {
    let described: Vec<_> = triggers.iter().map(|name| describe_trigger(name)).collect();
    format!("Stopped, and waiting for a person: {}.", some_of(&described))
}

/// Puts into words a trigger's name, which is `workflow:NAME:POSITION` or `role:NAME`.
fn describe_trigger(name: &str) -> String {
    if let Some((workflow, position)) = name.strip_prefix("workflow:").and_then(|rest| rest.rsplit_once(':')) {
        return format!("trigger {position} of the workflow {workflow}");
    }
    name.strip_prefix("role:").map_or_else(|| name.to_owned(), |role| format!("the subscription of the role {role}"))
}

/// Gives the banner for an import from PuppetDB that is unfinished or failing.
fn import_banner(visit: &Visit, following: &Following) -> Option<String> {
    let as_of = following.synced_at.map(|at| format!(" Its nodes are shown as they were at {}.", visit.exact(at)));
    match (&following.error, as_of) {
        (Some(error), as_of) => Some(format!("PuppetDB is not answering.{} {error}", as_of.unwrap_or_default())),
        (None, None) => {
            Some(format!("Importing from PuppetDB: {} of {} nodes so far.", following.imported, following.nodes))
        }
        (None, Some(_)) => None,
    }
}

fn account(visit: &Visit, Identity { name, rights }: &Identity) -> Markup {
    html! {
        div.account {
            a href="/account" {
                b { (name) } " "
                small { @if rights.is_limited() { "limited " } (rights.access) }
            }
            (Form::action("sign-out").around(html! { button.plain { "Sign out" } }))
            button.plain.zone type="button" title="Switch between UTC and your own time zone" {
                span { "Times in " } (visit.zone_name())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stopped_triggers_are_named_in_words() {
        assert_eq!(
            stopped_banner(&["workflow:deploy:2".into(), "role:web".into()]),
            "Stopped, and waiting for a person: trigger 2 of the workflow deploy, the subscription of the role web."
        );
    }
}
