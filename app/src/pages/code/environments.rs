//! `/code`: the environments, with their impacts and rollouts.

use thenward_model::changes::environment::{Environment, Environments};
use thenward_model::changes::impact::{Impact, ImpactState};
use thenward_model::executions::execution::Execution;
use thenward_model::fleet::role::DEFAULT_ENVIRONMENT;
use thenward_model::fleet::timeline::CodeVersion;

use super::{impact, pins, rollout_path};
use crate::pages::prelude::*;

const IMPACTS_PER_PAGE: u32 = 10;
const ROLLOUTS_SHOWN: u32 = 10;

pub async fn page(visit: &Visit) -> Result<Page> {
    let (services, actor) = (&visit.services, &visit.actor);
    let environments = services.environments.environments(actor).await?;
    let pins = services.environments.pins(actor).await?;
    let impacts = services.impacts.impacts(actor, &visit.query.paging(IMPACTS_PER_PAGE)).await?;
    let rollouts = services.executions.executions(actor, Some("rollout"), None, &Paging::first(ROLLOUTS_SHOWN)).await?;
    let content = html! {
        @if let Some(problem) = &environments.problem { (warning(problem)) }
        @for left in pins.iter().filter(|pins| pins.state.has_ended()) { (pins::left_pins_warning(visit, left)) }
        (environments_card(visit, &environments))
        @if !pins.is_empty() { (pins::card(visit, &pins)) }
        (impacts_card(visit, &environments, &impacts))
        (rollouts_card(visit, &rollouts))
    };
    let links = html! { div.actions { a.button href="/timeline/code" { "Code versions" } } };
    let page = Page::new("Code", content).beside_heading(links);
    Ok(if impacts.items.iter().any(|impact| impact.state == ImpactState::Running) { page.polled() } else { page })
}

fn environments_card(visit: &Visit, environments: &Environments) -> Markup {
    let may_roll_out = visit.may(Permission::Write) && may_run(visit, "rollout");
    let version_link = |code: &CodeVersion| html! { a.code href=(code_path(code)) { (short_version(&code.version)) } };
    let row = |Environment { name, nodes, is_deployed, code }: &Environment| {
        let is_missing = *is_deployed == Some(false);
        let selector = format!(r#"{} and not tool = "chef""#, selector_for("environment", Some(name)));
        let cells = html! {
            td.wide { (name) @if is_missing { " " span.badge.bad { "not on Puppet Server" } } }
            td { (or_dash(code.as_ref().map(version_link))) }
            td.end { (or_dash(code.as_ref().map(|code| visit.ago(code.first_seen_at)))) }
            td.end { a.number href=(nodes_path(&selector)) { (nodes) } }
            td.end {
                @if may_roll_out && !is_missing && name != DEFAULT_ENVIRONMENT {
                    a.button href=(rollout_path(name, "")) { "Roll out…" }
                }
            }
        };
        Row::new(name, cells)
    };
    let headings = ["Environment", "Last version run", ">First run", ">Nodes", ">Action"];
    let none = empty("No environments yet", "Environments appear once Puppet reports, or [puppet_server] is set.");
    titled_card("Environments", Table::new(&headings, environments.items.iter().map(row)).or_empty(none))
}

fn impacts_card(visit: &Visit, environments: &Environments, impacts: &List<Impact>) -> Markup {
    let row = |impact: &Impact| {
        let cells = html! {
            td { a href=(impact::path(impact.id)) { (impact.environment) " #" (impact.id) } }
            td { (impact::state_badge(impact)) }
            td.wide { (impact::headline(impact)) @if impact.is_sample { (tag("sample")) } }
            td { (who(&impact.started_by)) }
            td.end { (visit.ago(impact.started_at)) }
        };
        Row::new(impact.id, cells)
    };
    let is_set_up = visit.services.impacts.is_set_up();
    let none = match is_set_up {
        true => empty("No impacts yet", "An impact compiles your nodes in a branch, and shows what would change."),
        false => empty_with_example(
            "An impact needs a Puppet Server",
            "Add this to the config file, and let this server use /puppet/v4/catalog in Puppet Server’s auth.conf.",
            "[puppet_server]\nurl = \"https://puppet.example.com:8140\"",
        ),
    };
    let deployed = environments.items.iter().filter(|it| it.is_deployed != Some(false)).map(|it| &it.name);
    let fields = html! {
        (Input::text("Environment", "environment").list("environments").required())
        (datalist("environments", deployed))
        (Input::selector("Only these nodes", "nodes").placeholder("every node"))
        (checkbox("Compile every node", "all", false, ""))
        button.primary { "Show the impact" }
    };
    let content = html! {
        @if is_set_up && visit.may(Permission::Write) { (Form::create("start-impact").class("fields").around(fields)) }
        (Table::paged(visit, &["Impact", "State", "Result", "By", ">Started"], impacts, row).or_empty(none))
    };
    titled_card("Impacts", content)
}

fn rollouts_card(visit: &Visit, rollouts: &List<Execution>) -> Markup {
    let row = |rollout: &Execution| {
        let environment = rollout.parameters.get("environment").and_then(|name| name.as_str()).unwrap_or("rollout");
        let step = rollout.steps.iter().find(|step| !step.state.has_ended()).and_then(|step| step.reason.as_ref());
        let cells = html! {
            td { a href={ "/executions/" (rollout.id) } { (environment) " #" (rollout.id) (rollout.mode.describe()) } }
            td { (execution_badge(rollout.state, rollout.failed_nodes)) }
            td.wide { (shorten(step.or(rollout.reason.as_ref()).map_or("", String::as_str), 200)) }
            td { (who(&rollout.started_by)) }
            td.end { (visit.ago(rollout.started_at)) }
        };
        Row::new(rollout.id, cells)
    };
    let none = empty("No rollouts yet", "A rollout moves nodes to a branch in waves, and back if a wave fails.");
    let table = Table::new(&["Rollout", "State", "Progress", "By", ">Started"], rollouts.items.iter().map(row));
    let more = cut_note(rollouts.items.len(), rollouts.total, "/executions?workflow=rollout");
    titled_card("Rollouts", table.footer(more).or_empty(none))
}
