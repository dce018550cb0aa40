//! The getting-started checklist, which the overview shows until a first workflow has run.

use thenward_model::overview::Overview;

use crate::pages::prelude::*;

struct Step {
    is_done: bool,
    title: &'static str,
    advice: &'static str,
    button: &'static str,
    path: &'static str,
}

pub fn first_steps(visit: &Visit, overview: &Overview) -> Markup {
    if !overview.executions.is_empty() || !visit.may(Permission::Administer) {
        return html! {};
    }
    let steps = steps(overview);
    let next = steps.iter().position(|step| !step.is_done);
    let list = html! {
        ol.rows {
            @for (position, step) in steps.iter().enumerate() {
                li {
                    p { b { (step.title) } " " span.cause { (step.advice) } }
                    @if step.is_done {
                        span.badge.good { "done" }
                    } @else {
                        a.button.primary[next == Some(position)] href=(step.path) { (step.button) }
                    }
                }
            }
        }
    };
    titled_card("First steps", list)
}

fn steps(overview: &Overview) -> [Step; 3] {
    [
        Step {
            is_done: overview.nodes > 0,
            title: "See your nodes",
            advice: "Point Puppet or Chef here, or read the PuppetDB that you have.",
            button: "Sources",
            path: "/sources",
        },
        Step {
            is_done: overview.online + overview.offline > 0,
            title: "Connect an agent",
            advice: "Workflows need an agent on each node. Thenward's Puppet module installs it.",
            button: "Show how",
            path: "/help/join-a-site#install-the-agent",
        },
        Step {
            is_done: false,
            title: "Draw a workflow, and run it",
            advice: "Say which roles come after which. A preview shows the nodes that it would run on.",
            button: "Draw one",
            path: "/workflows",
        },
    ]
}
