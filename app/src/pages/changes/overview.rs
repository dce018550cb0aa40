//! `/`: the overview of the fleet, which leads with whatever needs attention.

use std::cmp::Reverse;

use strum::VariantArray;
use thenward_model::ca::certificate::Certificate;
use thenward_model::ca::expiry::Expiry;
use thenward_model::core::event::Event;
use thenward_model::executions::blackout::NamedBlackout;
use thenward_model::fleet::node::NodeState;
use thenward_model::fleet::subscription::Subscriber;
use thenward_model::fleet::timeline::Timeline;
use thenward_model::overview::{Overview, RoleHealth};

use super::first_steps::first_steps;
use super::{failures, flags};
use crate::pages::code::left_pins_warning;
use crate::pages::prelude::*;
use crate::pages::{automation, certificates, executions, machines};

const BLACKOUTS_SHOWN: usize = 3;
const ROLES_SHOWN: usize = 30;
const ALWAYS_SHOWN: [NodeState; 4] = [NodeState::Failed, NodeState::Silent, NodeState::Changed, NodeState::Unchanged];

pub async fn page(visit: &Visit) -> Result<Page> {
    let overview = visit.services.overview.overview(&visit.actor).await?;
    let all_executions = html! { a href="/executions" { "All executions" } };
    let content = html! {
        (warnings(&overview))
        @if !overview.blackouts.is_empty() { (active_blackouts(visit, &overview.blackouts)) }
        @for pins in &overview.left_pins { (left_pins_warning(visit, pins)) }
        @if overview.nodes == 0 {
            (first_steps(visit, &overview))
            (card(no_nodes_yet(visit)))
        } @else {
            (tiles(&overview))
            (last_day(visit, &overview.runs))
        }
        div.columns.overview data-key="columns" {
            div {
                @if overview.requests.total > 0 { (requests(visit, &overview.requests)) }
                @if !overview.unwell.is_empty() { (failing_checks(visit, &overview)) }
                @if overview.causes.total > 0 { (failures::first_causes(visit, &overview.causes)) }
                @if !overview.suggestions.is_empty() { (behind_on_exports(visit, &overview.suggestions)) }
                @if overview.expiries.total > 0 { (expiries(visit, &overview.expiries)) }
                // Once there are nodes, their problems come before the checklist.
                @if overview.nodes > 0 { (first_steps(visit, &overview)) }
                (activity(visit, &overview.events))
            }
            @if !overview.roles.is_empty() { div { (roles(&overview.roles)) } }
        }
        (card_with("Executions", all_executions, executions::list(visit, &overview.executions)))
    };
    Ok(Page::new("Overview", content))
}

fn warnings(overview: &Overview) -> Markup {
    html! {
        @if overview.conflicts.total > 0 {
            (warning(html! {
                "The roles or the traits of these nodes conflict, so their compiles fail: "
                (some_nodes(&overview.conflicts, Some("conflict is not null")))
            }))
        }
        @for fault in &overview.compiler_warnings {
            (warning(html! { (fault) " " a href="/sources" { "Sources" } }))
        }
        @if !overview.failing_destinations.is_empty() {
            (warning(html! {
                "Notifications are not reaching " (overview.failing_destinations.join(", ")) ". "
                a href="/automation/destinations" { "Deliveries" }
            }))
        }
        @if !overview.stopped_healing.is_empty() {
            (warning(html! {
                "Healing has reached its repair limit for " (overview.stopped_healing.join(", ")) ". "
                a href="/machines/checks" { "Health checks" }
            }))
        }
    }
}

fn active_blackouts(visit: &Visit, blackouts: &[NamedBlackout]) -> Markup {
    let others = blackouts.len().saturating_sub(BLACKOUTS_SHOWN);
    warning(html! {
        @for NamedBlackout { name, blackout } in blackouts.iter().take(BLACKOUTS_SHOWN) {
            "The blackout “" (name) "” is active on "
            @match &blackout.nodes {
                Some(selector) => a href=(nodes_path(selector)) title=(selector) { "its nodes" },
                None => "all nodes",
            }
            @if let Some(end) = blackout.end_after(visit.now) { ", until " (visit.day_and_minute(end)) }
            ". "
        }
        @if others > 0 { "Others that are active: " (others) ". " }
        a href="/calendar" { "Calendar" }
    })
}

fn tiles(overview: &Overview) -> Markup {
    html! {
        div.tiles {
            (tile("", overview.nodes, html! { span.quiet { "nodes" } }))
            @if overview.online + overview.offline > 0 {
                (tile(r#"presence = "offline""#, overview.offline, html! { span.quiet { "agents offline" } }))
            }
            @for state in NodeState::VARIANTS {
                @let number = overview.states.get(state).copied().unwrap_or(0);
                @if number > 0 || ALWAYS_SHOWN.contains(state) {
                    (tile(&selector_for("state", Some((*state).into())), number, badge(*state)))
                }
            }
        }
    }
}

fn tile(selector: &str, number: u64, label: Markup) -> Markup {
    let path = nodes_path(selector);
    html! { a.tile.zero[number == 0] href=(path) data-key=(path) { b { (number) } " " (label) } }
}

fn last_day(visit: &Visit, runs: &Timeline) -> Markup {
    let grid = Grid::of(runs);
    let slots = runs.lanes.first().map_or(&[][..], |lane| &lane.slots);
    let chart = html! {
        div.day {
            // There is room for one environment's versions, which is production if it has any.
            @if let Some(row) = flags::by_environment(&runs.versions).first() {
                div.track { (row.flags(visit, grid.axis)) }
            }
            (grid.histogram(visit, slots, 110))
            (grid.axis.ticks(visit))
        }
    };
    let title = format!("Runs in the last day, in {}", visit.zone_name());
    card_with(&title, html! { (run_legend()) a href="/timeline" { "Timeline" } }, chart)
}

fn requests(visit: &Visit, requests: &List<Certificate>) -> Markup {
    let rows = html! {
        ul.rows {
            @for request in &requests.items {
                li {
                    (mark(request.state))
                    p {
                        b { (request.name) }
                        @if let Some(source) = &request.source { span.quiet { " from " (source) } }
                    }
                    (visit.ago(request.requested_at))
                }
            }
        }
        (cut_note(requests.items.len(), requests.total, "/certificates"))
    };
    let title = format!("{} waiting", count(requests.total, "certificate request"));
    card_with(&title, html! { a href="/certificates" { "Review" } }, rows)
}

fn failing_checks(visit: &Visit, overview: &Overview) -> Markup {
    let all = html! { @if visit.may(Permission::Read) { a href="/machines/checks" { "All checks" } } };
    card_with("Failing checks", all, machines::health_table(visit, &overview.unwell))
}

fn behind_on_exports(visit: &Visit, roles: &[Subscriber]) -> Markup {
    let rows = html! {
        ul.rows data-rows {
            @for role in roles {
                li data-key=(role.role.as_deref().unwrap_or_default()) {
                    p { (role_link(role.role.as_deref())) (automation::nodes_behind(role)) }
                    (automation::converge_link(visit, role))
                }
            }
        }
    };
    card_with("Behind on exports", html! { a href="/automation/subscriptions" { "Subscriptions" } }, rows)
}

fn expiries(visit: &Visit, expiries: &List<Expiry>) -> Markup {
    let rows = html! {
        ul.rows {
            @for expiry in &expiries.items {
                li { p { (expiry.subject()) } span { (certificates::due(visit, expiry)) } }
            }
        }
        (cut_note(expiries.items.len(), expiries.total, "/certificates/expiry"))
    };
    card_with(&format!("{} to renew", expiries.total), html! { a href="/certificates/expiry" { "Expiry" } }, rows)
}

/// Renders the roles by name. If not all fit, those with failing nodes are kept first, and then the largest.
fn roles(all: &[RoleHealth]) -> Markup {
    let mut shown: Vec<_> = all.iter().collect();
    shown.sort_by_key(|role| Reverse((role.states.contains_key(&NodeState::Failed), size(role))));
    shown.truncate(ROLES_SHOWN);
    shown.sort_by_key(|role| &role.role);
    let note = cut_note(shown.len(), all.len() as u64, "/roles");
    let table = Table::new(&["Role", "Last runs", ">Nodes"], shown.into_iter().map(role_row));
    card_with("Roles", html! { a href="/roles" { "All roles" } }, table.class("role-health").footer(note))
}

fn size(role: &RoleHealth) -> u64 {
    role.states.values().sum()
}

fn role_row(role: &RoleHealth) -> Row {
    let path = nodes_path(&selector_for("role", role.role.as_deref()));
    let cells = html! {
        td { a.name href=(path) { (role.role.as_deref().unwrap_or("no role")) } }
        td { (share_bar(role.states.iter().rev().map(|(state, nodes)| (*state, *nodes)))) }
        td.end { a href=(path) { (size(role)) } }
    };
    Row::new(role.role.as_deref().unwrap_or_default(), cells)
}

fn activity(visit: &Visit, events: &[Event]) -> Markup {
    let rows = html! {
        ul.rows data-rows {
            @for event in events {
                li data-key=(event.id) {
                    p.clip {
                        @if let Some(execution) = event.what.execution { (execution_link(execution)) " " }
                        (event_link(event))
                        @if let Some(actor) = &event.actor { span.quiet { " · " (who(actor)) } }
                    }
                    (visit.ago(event.at))
                }
            }
        }
    };
    let content = if events.is_empty() { empty("No events yet", "Events appear here as they happen.") } else { rows };
    card_with("Activity", html! { a href="/events" { "All events" } }, content)
}
