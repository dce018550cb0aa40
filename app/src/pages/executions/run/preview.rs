//! Shows the nodes that a workflow would run on, with the hidden fields that prove that this was previewed.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use thenward_model::departure::Impact;
use thenward_model::executions::start::{Preview, StepPreview};
use thenward_model::executions::workflow::{NOT_TRIED, When};
use thenward_model::fleet::node::{Node, NodeState, Presence};
use thenward_services::version_of;

use super::form::FORM_ID;
use crate::pages::fleet::consequences;
use crate::pages::prelude::*;

/// The number of nodes that a wave shows at once. Nodes with a problem come first, and the rest are folded away.
const NODES_SHOWN_IN_A_WAVE: usize = 60;

/// One part of what a preview showed.
pub struct Shown {
    /// The hidden field that carries it.
    pub field: &'static str,
    pub value: String,
    /// What a person is told if it is no longer so.
    pub when_changed: &'static str,
}

/// Returns what identifies the preview at `address`.
pub fn identity(preview: &Preview, address: &str) -> [Shown; 4] {
    let shown = |field, value, when_changed| Shown { field, value, when_changed };
    [
        shown("previewed[address]", address.to_owned(), "The form has changed since the preview"),
        shown("previewed[version]", preview.version.to_string(), "Another version of the workflow has been saved"),
        shown("previewed[digest]", preview.digest.clone(), "The workflow, or one that it uses, has changed"),
        shown("previewed[nodes]", version_of(&preview.frozen), "The nodes have changed since the preview"),
    ]
}

pub fn render(visit: &Visit, preview: &Preview, address: &str, begins_at: Option<DateTime<Utc>>) -> Markup {
    let all = preview.steps.iter().flat_map(|step| step.waves.iter().flatten());
    let nodes: BTreeMap<_, _> = all.map(|node| (&node.name, node)).collect();
    let troubled = nodes.values().filter(|node| problem(node).is_some()).count();
    // A built-in workflow has the version 0.
    let subject =
        if preview.version == 0 { "This workflow".to_owned() } else { format!("Version {}", preview.version) };
    html! {
        @for text in &preview.warnings { (warning(text)) }
        @if let Some(impact) = &preview.impact { (removals(visit, impact)) }
        section.card aria-label="Preview" data-key="preview" {
            header {
                h2 { (subject) " would run on " (count(nodes.len(), "node")) }
                @if let Some(at) = begins_at { span.badge.idle { "begins " (visit.day_and_minute(at)) } }
                @if troubled > 0 { span.badge.warning { (troubled) " unreachable, disabled or failing" } }
            }
            @for planned in &preview.steps { (step(planned)) }
        }
        @for Shown { field, value, .. } in identity(preview, address) {
            input type="hidden" form=(FORM_ID) name=(field) value=(value) data-key=(field);
        }
    }
}

fn removals(visit: &Visit, impact: &Impact) -> Markup {
    html! {
        section.card.asking aria-label="Impact" data-key="impact" {
            header { h2 { "This workflow removes " (count(impact.nodes, "node")) } }
            (consequences(impact))
            @if visit.may(Permission::Run) {
                label.way.confirming {
                    "To start the workflow, type how many nodes it removes"
                    input form=(FORM_ID) name="removes" inputmode="numeric" autocomplete="off" required;
                }
            }
        }
    }
}

fn step(step: &StepPreview) -> Markup {
    html! {
        article.planned aria-label=(step.name) data-key=(step.name) {
            p {
                b { (step.name) }
                @if !step.after.is_empty() {
                    span.quiet {
                        " after " (step.after.join(", "))
                        @if step.when != When::Success { ", when: " (step.when) }
                    }
                }
                @if step.refusal.is_none() && step.work != step.name { " " span.cause { (step.work) } }
            }
            @for text in step.commands.iter().filter(|text| !text.is_empty()) { pre.command tabindex="0" { (text) } }
            @if let Some(why) = &step.refusal { div.notice.bad { div { (why) } } }
            @for note in step.warning.iter().chain(&step.notes) {
                @if note.starts_with(NOT_TRIED) { p.quiet { (note) } } @else { (warning(note)) }
            }
            @for (number, nodes) in (1..).zip(&step.waves) { (wave(number, nodes)) }
        }
    }
}

fn wave(number: usize, nodes: &[Node]) -> Markup {
    let mut nodes: Vec<_> = nodes.iter().collect();
    if nodes.len() > NODES_SHOWN_IN_A_WAVE {
        nodes.sort_by_key(|node| problem(node).is_none());
    }
    let (first, rest) = nodes.split_at(nodes.len().min(NODES_SHOWN_IN_A_WAVE));
    let names: Vec<_> = rest.iter().map(|node| node.name.as_str()).collect();
    html! {
        div.wave {
            span.quiet { "Wave " (number) }
            div {
                p.chips { @for node in first { (chip(node)) } }
                @if !rest.is_empty() {
                    details data-key="more" { summary { "and " (rest.len()) " more" } p { (names.join(", ")) } }
                }
            }
        }
    }
}

fn chip(node: &Node) -> Markup {
    html! {
        a href=(node_path(&node.name)) {
            (node.name)
            @if let Some(problem) = problem(node) { " " span.badge.warning { (problem) } }
        }
    }
}

/// Returns the reason that a node might not do what is asked, if there is one.
fn problem(node: &Node) -> Option<String> {
    let is_unwell = matches!(node.state, NodeState::Failed | NodeState::StaleCatalog | NodeState::Silent);
    match (node.presence, &node.disabled) {
        (Presence::Unknown, _) => Some("no agent".into()),
        (Presence::Offline, _) => Some("offline".into()),
        (Presence::Online, Some(disabled)) => Some(format!("disabled: {disabled}")),
        (Presence::Online, None) => is_unwell.then(|| node.state.label()),
    }
}
