//! `/events/{id}`: one event, with the executions that led to it and those that it started.

use thenward_model::core::event::{Chain, Event, Link};
use thenward_model::executions::workflow::as_text;

use crate::pages::prelude::*;

const INDENT_PIXELS: u32 = 16;
const MAX_INDENTS: u32 = 5;

pub async fn page(visit: &Visit) -> Result<Page> {
    let id = visit.parts.text("id").parse().map_err(|_| Failure::not_found("There is no such event"))?;
    let Chain { event, causes, effects } = visit.services.events.event_chain(&visit.actor, id).await?;
    let before = html! {
        @if causes.is_empty() {
            (empty("No known cause", "No execution caused this event."))
        } @else {
            ol.rows.chain { @for cause in causes.iter().rev() { (execution(visit, cause, 0)) } }
        }
    };
    let after = html! {
        @if effects.is_empty() {
            (empty("Nothing", "No trigger, subscription, health check or group has acted on this event."))
        } @else {
            ol.rows.chain { @for effect in &effects { (execution(visit, effect, effect.distance - 1)) } }
        }
    };
    let content = html! {
        (card(summary(visit, &event)))
        div.columns.even {
            div { (titled_card("What led to it", before)) }
            div { (titled_card("What it led to", after)) }
        }
    };
    Ok(Page::new(format!("{} #{id}", event.what.kind), content).within("Events", "/events"))
}

fn summary(visit: &Visit, event: &Event) -> Markup {
    let details = event.what.details.iter().map(|(name, value)| (name, as_text(value)));
    let details: Vec<_> = details.filter(|(_, text)| !text.is_empty()).collect();
    html! {
        p.lead { (event.what.message) }
        dl.facts {
            (labelled("When", visit.exact(event.at)))
            @if let Some(node) = &event.what.node { (labelled("Node", node_link(node))) }
            @if let Some(actor) = &event.actor { (labelled("By", who(actor))) }
            @if !details.is_empty() {
                (labelled("Details", html! {
                    span.chips { @for (name, text) in details { code { (name) " = " (text) } } }
                }))
            }
        }
    }
}

/// Renders one execution in a chain of causes or effects.
fn execution(visit: &Visit, Link { execution, events, .. }: &Link, indents: u32) -> Markup {
    html! {
        li data-key=(execution.id) style={ "margin-left:" (indents.min(MAX_INDENTS) * INDENT_PIXELS) "px" } {
            (mark(execution.state))
            div {
                a.name href={ "/executions/" (execution.id) } { (execution.workflow) " #" (execution.id) }
                @if execution.failed_nodes > 0 { " (" (count(execution.failed_nodes, "node")) " failed)" }
                span.quiet {
                    @if let Some(parent) = execution.parent {
                        " a step of #" (parent)
                    } @else if execution.trigger.is_some() {
                        " automatic"
                    } @else {
                        " by " (who(&execution.started_by))
                    }
                    @if events.total > 0 { ", for" }
                }
                (some_events(events))
            }
            (visit.ago(execution.started_at))
        }
    }
}
