//! The card that a node's page opens with.

use thenward_model::ca::certificate::{Certificate, CertificateFilter, CertificateState};
use thenward_model::fleet::node::{Node, NodeDetail, NodeSummary, Presence, Tool};
use thenward_model::fleet::role::{Placement, RoleSource};

use crate::pages::fleet::{code_version, updates};
use crate::pages::prelude::*;

/// Finds the certificate that the node uses, or else its latest request.
pub async fn certificate_of(visit: &Visit, node: &Node) -> Result<Option<Certificate>> {
    let named = CertificateFilter::named(node.image.as_ref().unwrap_or(&node.name));
    let history = visit.services.certificates.certificates(&visit.actor, &named, &Paging::default()).await?;
    // Anyone can add a request to a name's history, so an issued certificate is preferred to the newest entry.
    Ok(history.items.into_iter().min_by_key(|certificate| (certificate.expires_at.is_none(), certificate.superseded)))
}

pub fn render(visit: &Visit, summary: &NodeSummary, certificate: Option<&Certificate>) -> Markup {
    let detail = &summary.detail;
    let node = &detail.node;
    let last_good_run = summary.last_good_run.as_ref().map(|run| {
        html! { a href=(run_path(&node.name, run.id)) { (visit.ago(run.at)) } }
    });
    let agent = (node.presence != Presence::Unknown).then(|| {
        html! { (badge(node.presence)) " " span.quiet { (visit.ago(node.presence_since)) } }
    });
    card(html! {
        dl.facts.node-summary {
            (labelled("State", badge(node.state)))
            (labelled("Last good run", or_dash(last_good_run)))
            (labelled("Role", role(summary)))
            (labelled("Environment", environment(detail)))
            (labelled("Operating system", or_dash(detail.operating_system.as_deref())))
            (labelled("Address", or_dash(detail.address.as_deref())))
            (labelled("Certificate", or_dash(certificate.map(|certificate| certificate_state(visit, certificate)))))
            (labelled("Agent", or_dash(agent)))
            (occasional_values(visit, detail))
        }
        (super::classification::render(summary))
    })
}

/// Renders the values that only some nodes have.
fn occasional_values(visit: &Visit, detail: &NodeDetail) -> Markup {
    let node = &detail.node;
    html! {
        @if !node.traits.is_empty() {
            (labelled("Traits", html! {
                span.names { @for name in &node.traits { a href=(trait_path(name)) { (name) } " " } }
            }))
        }
        @if let Some(tool) = node.tool { (labelled("Tool", html! { span.capital { (tool) } })) }
        @if let Some(version) = &node.code_version { (labelled("Code", code_version(version))) }
        @if let Some(summary) = &node.updates { (labelled("Updates", updates::counts(summary))) }
        @if detail.instance.is_some() || detail.machine_state.is_some() {
            (labelled("Machine", html! {
                @if let Some(instance) = &detail.instance { code { (instance) } " " }
                @if let Some(state) = detail.machine_state { (badge(state)) }
            }))
        }
        @if let Some(image) = &node.image {
            (labelled("Shares the certificate", link_if_unlimited(visit, "/certificates/images", html! { (image) })))
        }
        @if let Some(lock) = &node.disabled {
            (labelled("Puppet", html! {
                span.badge.warning { "disabled" } " " (lock)
                @if let Some(until) = lock.until { ", until " (visit.exact(until)) }
            }))
        }
        @if !detail.tasks.is_empty() { (labelled("Tasks", detail.tasks.join(", "))) }
    }
}

fn role(summary: &NodeSummary) -> Markup {
    let placement = &summary.detail.placement;
    html! {
        (role_link(summary.detail.node.role.as_deref()))
        @if let Some(source) = placement.source { " " span.quiet { (role_reason(source, placement)) } }
        @if summary.has_undefined_role { (tag("not defined")) }
    }
}

fn role_reason(source: RoleSource, placement: &Placement) -> &'static str {
    match source {
        RoleSource::Pin => "pinned",
        RoleSource::Certificate => "from its certificate",
        RoleSource::Rule if placement.is_claimed => "by a rule on untrusted facts",
        RoleSource::Rule => "by its rule",
        RoleSource::Fact => "from its role fact",
    }
}

fn environment(detail: &NodeDetail) -> Markup {
    let node = &detail.node;
    let reported = detail.reported_environment.as_ref();
    let reason = detail.placement.environment_source.map(|source| match source {
        RoleSource::Pin => "pinned",
        RoleSource::Certificate => "from its certificate",
        RoleSource::Rule if node.tool == Some(Tool::Chef) && reported.is_some() => "as Chef reports",
        RoleSource::Rule => "from its role",
        RoleSource::Fact => "chosen by the node",
    });
    html! {
        (or_dash(node.environment.as_deref()))
        @if let Some(reason) = reason {
            " "
            span.quiet {
                (reason)
                @if let Some(other) = reported.filter(|_| reported != node.environment.as_ref()) {
                    ", last ran in " (other)
                }
            }
        }
    }
}

fn certificate_state(visit: &Visit, certificate: &Certificate) -> Markup {
    html! {
        (link_if_unlimited(visit, &certificate_history_path(&certificate.name), badge(certificate.state)))
        @if let Some(at) = certificate.expires_at.filter(|_| certificate.state == CertificateState::Signed) {
            " " span.quiet { "until " time { (visit.date(at)) } }
        }
    }
}

/// Links to a page about the whole fleet, unless the visitor may not read such pages.
fn link_if_unlimited(visit: &Visit, path: &str, content: Markup) -> Markup {
    html! { @if visit.may(Permission::Read) { a href=(path) { (content) } } @else { (content) } }
}
