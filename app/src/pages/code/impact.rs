//! `/code/impacts/{id}`: what another environment would change, with the nodes grouped by their difference.

use thenward_model::changes::impact::{Impact, ImpactGroup, ImpactRequest, ImpactState};

use super::{changes, node_list, rollout_path};
use crate::pages::prelude::*;

const GROUPS_PER_PAGE: u32 = 25;

pub fn path(id: i64) -> String {
    format!("/code/impacts/{id}")
}

pub async fn page(visit: &Visit) -> Result<Page> {
    let id = visit.parts.require("id").map_err(|_| Failure::not_found("There is no such impact"))?;
    let mut impact = visit.services.impacts.impact(&visit.actor, id).await?;
    let groups =
        List::slice(std::mem::take(&mut impact.groups), visit.query.parse("cursor")?.unwrap_or(0), GROUPS_PER_PAGE);
    let content = html! {
        @if let Some(reason) = &impact.reason {
            div.notice.warning[impact.state == ImpactState::Cancelled].bad[impact.state == ImpactState::Failed] {
                div { (reason) }
            }
        }
        (summary(visit, &impact))
        @for group in &groups.items { (group_card(group)) }
        @if groups.total > u64::from(GROUPS_PER_PAGE) { (card(pager(visit, &groups))) }
        @if !visit.may(Permission::ReadOutput) { p.quiet { "Only operators and admins see values and diffs." } }
    };
    let page = Page::new(format!("Impact of {}", impact.environment), content).within("Code", "/code");
    let page = page.beside_heading(html! { (state_badge(&impact)) (buttons(visit, &impact)) });
    Ok(if impact.state == ImpactState::Running { page.polled() } else { page.still() })
}

/// An impact that has found a failure is not shown in green.
pub fn state_badge(impact: &Impact) -> Markup {
    match impact.state {
        ImpactState::Succeeded if impact.counts.failing > 0 => html! { span.badge.bad { "fails" } },
        ImpactState::Succeeded if impact.counts.not_compared > 0 => html! { span.badge.warning { "partly compared" } },
        ImpactState::Succeeded => html! { span.badge.good { "compiles" } },
        other => badge(other),
    }
}

pub fn headline(impact: &Impact) -> String {
    match impact.state {
        ImpactState::Succeeded => impact.counts.describe(),
        _ => format!("{} of {} compared", impact.counts.done, count(impact.counts.nodes, "node")),
    }
}

fn summary(visit: &Visit, impact: &Impact) -> Markup {
    let counts = &impact.counts;
    card(html! {
        dl.facts {
            (labelled("Result", html! {
                (headline(impact))
                @if impact.state == ImpactState::Running { (meter(counts.done as f64, counts.nodes as f64)) }
            }))
            (labelled("Nodes", html! {
                @if let Some(selector) = &impact.nodes { code { (selector) } } @else { "All" }
            }))
            (labelled("Compiles", counts.compiles))
            (labelled("Started", html! { (visit.exact(impact.started_at)) " by " (who(&impact.started_by)) }))
            (labelled("Took", visit.took(Some(impact.started_at), impact.finished_at)))
        }
        @if impact.is_sample {
            p.quiet.group-nodes {
                "This is a sample. One node was compiled for each combination of role, traits, classes and family of "
                "operating system, so data that only some nodes have may be missed."
            }
        }
        @if counts.without_facts > 0 {
            p.quiet.group-nodes {
                "This impact leaves out " (count(counts.without_facts, "node")) " for which Puppet has sent no facts."
            }
        }
    })
}

fn buttons(visit: &Visit, impact: &Impact) -> Markup {
    let only = impact.nodes.as_deref().unwrap_or_default();
    let again = |label: &str, all: bool| {
        let form = Form::action("start-impact").about("environment", &impact.environment).about("nodes", only);
        form.about("all", if all { "true" } else { "" }).button(label)
    };
    html! {
        @if visit.may(Permission::Write) {
            div.actions {
                @if impact.state == ImpactState::Running {
                    (Form::action("cancel-impact").about("id", impact.id).button("Cancel"))
                } @else {
                    (again("Compile again", !impact.is_sample))
                    @if impact.is_sample { (again("Compile every node", true)) }
                    @if impact.state == ImpactState::Succeeded && may_run(visit, "rollout") {
                        @let rollout = rollout_path(&impact.environment, only);
                        a.button href={ (rollout) "&noop=true" } { "Try it as a noop…" }
                        a.button.primary[impact.counts.failing == 0] href=(rollout) { "Roll out…" }
                    }
                }
            }
        }
    }
}

fn group_card(ImpactGroup { nodes, example, effect }: &ImpactGroup) -> Markup {
    let has_values = effect.changes.iter().any(|change| !change.parameters.is_empty());
    let shown_on = html! {
        @if let Some(example) = example.as_ref().filter(|_| has_values && nodes.len() > 1) {
            span.quiet { "Values from " (shorten(example, 60)) }
        }
    };
    let content = html! {
        div.group-nodes { (node_list(nodes)) }
        @if let Some(error) = effect.error.as_ref().or(effect.own_error.as_ref()) {
            pre.command.compile-error tabindex="0" { (error) }
        }
        @for name in &effect.missing_sources {
            div.group-nodes { "The environment has no source for " code { (name) } }
        }
        (changes::table(&effect.changes, effect.omitted_changes))
        @if !effect.restarts.is_empty() {
            div.group-nodes { b { "Restarts " } @for name in &effect.restarts { code { (name) } " " } }
        }
        @if !effect.collectors.is_empty() {
            div.group-nodes { b { "The changed exports are collected by " } (node_list(&effect.collectors)) }
        }
    };
    card_with(&shorten(&format!("{}: {}", count(nodes.len(), "node"), effect.describe()), 200), shown_on, content)
}

pub async fn start(visit: &Visit, form: Fields) -> Result<Answer> {
    let environment = form.text("environment").to_owned();
    let request = ImpactRequest { environment, nodes: form.owned("nodes"), all: form.flag("all") };
    Ok(Answer::go(path(visit.services.impacts.start_impact(&visit.actor, request).await?.id)))
}

pub async fn cancel(visit: &Visit, form: Fields) -> Result<Answer> {
    let impact = visit.services.impacts.cancel_impact(&visit.actor, form.require("id")?).await?;
    Ok(Answer::done(format!("Impact #{} is cancelled.", impact.id)))
}
