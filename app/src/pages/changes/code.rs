//! `/timeline/code`: how long a code version took to reach the fleet, and how its nodes fared.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::fleet::node::Node;
use thenward_model::fleet::timeline::{CodeNodes, CodeVersion, Convergence, ConvergenceQuery};

use super::{list_nodes_link, timeline_tabs};
use crate::pages::code::commit_link;
use crate::pages::prelude::*;

const VERSIONS_ON_A_PAGE: u32 = 200;
const NODES_ON_A_PAGE: u32 = 100;

pub async fn page(visit: &Visit) -> Result<Page> {
    let paging = Paging { limit: Some(VERSIONS_ON_A_PAGE), cursor: visit.query.owned("older") };
    let versions = visit.services.timeline.code_versions(&visit.actor, None, &paging).await?;
    let listed = visit.query.parse("list")?.unwrap_or_default();
    let body = match chosen(visit, &versions.items) {
        None => no_versions(),
        Some((environment, version)) => {
            let query = ConvergenceQuery { arrival: visit.query.parse("arrival")?, list: Some(listed) };
            let paging = visit.query.paging(NODES_ON_A_PAGE);
            let spread = visit.services.timeline.convergence(&visit.actor, environment, version, query, &paging).await;
            html! {
                div.columns.narrow-first.explorer {
                    div { (picker(visit, &versions, spread.as_ref().ok().map(|spread| &spread.code))) }
                    div { (visit.show(spread, |spread| details(visit, &spread, listed))) }
                }
            }
        }
    };
    Ok(Page::new("Code versions", html! { (timeline_tabs(visit)) (body) }))
}

/// Gives the environment and the version to show. The default is production's newest, or else the newest of all.
fn chosen<'a>(visit: &'a Visit, versions: &'a [CodeVersion]) -> Option<(&'a str, &'a str)> {
    let newest = versions.iter().find(|code| code.environment == "production").or(versions.first());
    let named = visit.query.get("environment").map(|environment| (environment, visit.query.exact("version")));
    named.filter(|(_, version)| !version.is_empty()).or(newest.map(|code| (&*code.environment, &*code.version)))
}

fn no_versions() -> Markup {
    let advice = "By default, Puppet’s code version is only the time of the compile. Give each environment.conf \
        a line like this. For Chef, it is the revision of a Policyfile.";
    let setting = "config_version = /usr/bin/git -C $environmentpath/$environment rev-parse HEAD";
    card(empty_with_example("No code versions yet", advice, setting))
}

/// Returns the address of one arrival and one of its lists of nodes, on the same page of versions.
fn address(visit: &Visit, code: &CodeVersion, list: &str) -> String {
    let arrival = code.arrival.to_string();
    let changes =
        [("environment", &*code.environment), ("version", &code.version), ("arrival", &arrival), ("list", list)];
    visit.here_with(&changes)
}

fn picker(visit: &Visit, versions: &List<CodeVersion>, current: Option<&CodeVersion>) -> Markup {
    let is_first_page = visit.query.get("older").is_none();
    let content = html! {
        div.picker data-rows {
            @for code in &versions.items {
                a href=(address(visit, code, "")) data-key=(code_path(code)) data-noscroll
                    aria-current=[(Some(code) == current).then_some("true")]
                {
                    (short_version(&code.version)) " "
                    span.quiet { (code.environment) @if code.arrival > 1 { ", again" } } " "
                    (visit.ago(code.first_seen_at))
                }
            }
        }
        @if !is_first_page || versions.next.is_some() {
            footer.pager {
                span { (versions.items.len()) " of " (versions.total) }
                @if !is_first_page { a.button href=(visit.here_with(&[("older", "")])) { "Newest" } }
                @if let Some(next) = &versions.next { a.button href=(visit.here_with(&[("older", next)])) { "Older" } }
            }
        }
    };
    titled_card("Versions", content)
}

fn details(visit: &Visit, spread: &Convergence, listed: CodeNodes) -> Markup {
    let first = spread.code.first_seen_at;
    let end = spread.curve.last().map_or(first, |point| point.at);
    let axis = Axis { from: first, to: end + ((end - first) / 10).max(TimeDelta::seconds(10)) };
    let margin = TimeDelta::minutes(30);
    let until = axis.to.min(first + TimeDelta::hours(12)) + margin;
    let around = link("/timeline", &[("from", &instant(first - margin)), ("to", &instant(until))]);
    let title = format!("{} in {}", short_version(&spread.code.version), spread.code.environment);
    let changes = code_path(&spread.code).replacen('?', "/changes?", 1);
    let links = html! {
        div.actions { a.button href=(changes) { "What it changed" } a.button href=(around) { "On the timeline" } }
    };
    let content = html! { (summary(visit, spread, listed)) (curve(visit, spread, axis)) };
    html! {
        @if spread.failed > 0 {
            (warning(html! {
                "This version failed on " (spread.failed) " of the " (count(spread.ran, "node")) " that ran it. "
                a href=(address(visit, &spread.code, CodeNodes::Failed.into())) data-noscroll { "Show them" }
            }))
        }
        (card_with(&title, links, content))
        @if let Some(nodes) = spread.listed.as_ref().filter(|nodes| nodes.total > 0) {
            (node_list(visit, nodes, listed))
        }
    }
}

fn summary(visit: &Visit, spread: &Convergence, listed: CodeNodes) -> Markup {
    let first = spread.code.first_seen_at;
    let number = |nodes: CodeNodes, number: u64| {
        html! {
            a.number href=(address(visit, &spread.code, nodes.into())) data-noscroll
                aria-current=[(nodes == listed).then_some("true")] { (number) }
        }
    };
    let reached = html! { (number(CodeNodes::Reached, spread.reached)) " of " (count(spread.expected, "node")) };
    html! {
        dl.facts {
            (labelled(if spread.code.arrival > 1 { "Seen again" } else { "First seen" }, visit.exact(first)))
            @if visit.services.git.commit_url(&spread.code.version).is_some() {
                (labelled("Commit", commit_link(visit, &spread.code.version)))
            }
            (labelled("Ran it", number(CodeNodes::Ran, spread.ran)))
            (labelled("Failed on it", number(CodeNodes::Failed, spread.failed)))
            (labelled("Still on it", number(CodeNodes::Current, spread.current)))
            (labelled("Skipped it", number(CodeNodes::Passed, spread.passed)))
            (labelled("Lagging", number(CodeNodes::Lagging, spread.lagging.total)))
            (labelled("Reached", reached))
            (labelled("Reached 50%", time_after(first, spread.half_at)))
            (labelled("Reached 90%", time_after(first, spread.most_at)))
            (labelled("Reached 100%", time_after(first, spread.all_at)))
        }
    }
}

fn time_after(first: DateTime<Utc>, at: Option<DateTime<Utc>>) -> Markup {
    html! { @if let Some(at) = at { "after " (length(at - first)) } @else { span.quiet { "not yet" } } }
}

fn curve(visit: &Visit, spread: &Convergence, axis: Axis) -> Markup {
    let height = |nodes: u64| 100.0 - nodes as f64 / spread.expected.max(1) as f64 * 100.0;
    let steps: String =
        spread.curve.iter().map(|point| format!("H{:.2}V{:.2}", axis.percent(point.at), height(point.nodes))).collect();
    html! {
        div.curve {
            small.quiet { "All " (count(spread.expected, "node")) }
            svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img"
                aria-label="The share of nodes that had reached this version, over time"
            {
                path d={ "M0 100" (steps) "H100V100z" } {}
            }
            (axis.ticks(visit))
        }
    }
}

fn node_list(visit: &Visit, nodes: &List<Node>, listed: CodeNodes) -> Markup {
    let predicate = match listed {
        CodeNodes::Ran => "ran this version",
        CodeNodes::Reached => "ran this version successfully",
        CodeNodes::Failed => "failed on this version",
        CodeNodes::Current => "still on this version",
        CodeNodes::Passed => "skipped this version",
        CodeNodes::Lagging => "lagging",
    };
    let headings = ["Node", "State", "Role", "Last good run on", ">Last run"];
    let table = Table::paged(visit, &headings, nodes, |node| node_row(visit, node));
    card_with(&format!("{} {predicate}", count(nodes.total, "node")), list_nodes_link(nodes, |node| &node.name), table)
}

fn node_row(visit: &Visit, node: &Node) -> Row {
    let cells = html! {
        td.wide { (node_link(&node.name)) }
        td { (badge(node.state)) }
        td { (role_link(node.role.as_deref())) }
        td.code { (or_dash(node.code_version.as_deref().map(short_version))) }
        td.end { (or_dash(node.last_run_at.map(|at| visit.ago(at)))) }
    };
    Row::new(&node.name, cells)
}
