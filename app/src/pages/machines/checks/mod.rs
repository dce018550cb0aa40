//! `/machines/checks`: the health checks, each node's health, and the state of healing.

pub mod actions;
mod form;

use thenward_model::machines::health::{Healing, Health, HealthCheck, HealthFilter};

use super::definition::{self, danger_button, probe};
use super::health::{check_path, health_table};
use crate::pages::prelude::*;

const PATH: &str = "/machines/checks";

pub async fn page(visit: &Visit) -> Result<Page> {
    let checks = visit.services.health_checks.health_checks(&visit.actor).await?;
    let filter = HealthFilter { check: visit.query.get("check"), node: None, state: visit.query.parse("state")? };
    let chosen = checks.iter().find(|check| filter.check == Some(&check.name));
    let settings = match (chosen, filter.check) {
        (None, Some(name)) => {
            visit.show_failure(Failure::not_found(format!("There is no check “{}”", shorten(name, 80))))
        }
        _ if visit.may(Permission::Operate) => form::card(visit, chosen)?,
        (Some(check), _) => definition::read_only(&check.source),
        (None, None) => html! {},
    };
    let content = html! {
        (card(check_table(visit, &checks)))
        div.columns.even {
            @if !checks.is_empty() { div data-key="nodes" { (nodes(visit, filter).await?) } }
            div data-key="settings" { (settings) }
        }
    };
    let new_check = html! {
        @if filter.check.is_some() && visit.may(Permission::Operate) {
            div.actions { a.button href=(PATH) { "New check" } }
        }
    };
    Ok(Page::new("Health checks", content).beside_heading(new_check).polled())
}

async fn nodes(visit: &Visit, filter: HealthFilter<'_>) -> Result<Markup> {
    let health = visit.services.health_checks.health_matching(&visit.actor, filter, &super::paging(visit)).await?;
    let title = filter.check.map_or("Nodes".to_owned(), |check| format!("Nodes of {}", shorten(check, 48)));
    let states = [Health::Failing, Health::Flapping, Health::Unknown, Health::Passing];
    let content = html! {
        (health_table(visit, &health.items))
        @if health.total == 0 { (empty("No such nodes", "A node is listed once the check has run on it.")) }
        (pager(visit, &health))
    };
    Ok(card_with(&title, state_tabs(visit, filter.state, &states), content))
}

fn check_table(visit: &Visit, checks: &[HealthCheck]) -> Table {
    let headings = ["Check", "Nodes", "Healing", ">Action"];
    let columns = if visit.may(Permission::Operate) { &headings[..] } else { &headings[..3] };
    Table::new(columns, checks.iter().map(|check| row(visit, check))).class("folding").or_empty(empty(
        "No health checks yet",
        "A health check runs at an interval, and can restart, converge, reboot or replace what fails.",
    ))
}

fn row(visit: &Visit, check: &HealthCheck) -> Row {
    let name = &check.name;
    let probe = check.definition.check.as_object().map(probe::describe).unwrap_or_default();
    let cells = html! {
        td.capped { a.name href=(check_path(name)) { (name) } " " span.cause { (shorten(&probe, 60)) } }
        td.capped {
            span.health-counts {
                @if check.owner_pause.is_some() { span.badge.warning { "paused" } " " }
                @for (state, nodes) in &check.states {
                    a href=(link(PATH, &[("check", name), ("state", (*state).into())])) {
                        span.badge.(state.class()) { (nodes) " " (state.label()) }
                    }
                    " "
                }
            }
            code.cause { (shorten(&check.definition.nodes, 80)) }
        }
        td.wide.prose {
            (or_dash(check.definition.heal.as_ref().map(|heal| healing(check, heal))))
            @if let Some(why) = &check.owner_pause { " " span.cause { "Checks and healing are paused. " (why) "." } }
            @if let Some(owner) = &check.owner { " " span.cause { "Owner: " (who(owner)) } }
        }
        @if visit.may(Permission::Operate) { td.end { (buttons(check)) } }
    };
    Row::new(name, cells).current(visit.query.get("check") == Some(name))
}

fn healing(check: &HealthCheck, heal: &Healing) -> Markup {
    let repairs: Vec<_> = heal.ladder.iter().map(ToString::to_string).collect();
    html! {
        @if check.is_stopped { span.badge.bad { "stopped" } " " }
        (repairs.join(" → "))
        " "
        span.cause {
            "At most " (heal.budget) " in " (heal.period)
            @if let Some(id) = check.last_execution { ". Last: " (execution_link(id)) }
        }
    }
}

fn buttons(HealthCheck { name, version, is_stopped, owner_pause, .. }: &HealthCheck) -> Markup {
    let resume = Form::action("resume-healing").about("name", name);
    html! {
        div.actions {
            @if owner_pause.is_some() {
                (resume.confirm_take_over("this check", html! {}))
            } @else if *is_stopped {
                (resume.button("Resume healing"))
            }
            (Form::action("delete-check").about("name", name).confirm(
                "Delete",
                "This check’s nodes are no longer checked or healed. Healing in progress is cancelled.",
                danger_button(version, "Delete it"),
            ))
        }
    }
}
