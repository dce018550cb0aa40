//! The getting-started checklist, which the overview shows until a first workflow has run.

use thenward_model::overview::Overview;

use super::prelude::*;

struct Step {
    is_done: bool,
    title: &'static str,
    advice: &'static str,
    button: &'static str,
    path: &'static str,
}

pub fn first_steps(viewer: &Viewer, overview: &Overview) -> AnyView {
    let steps = [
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
            advice: "Workflows need one on each node. A token lets it join with nobody watching.",
            button: "Make a token",
            path: "/certificates/tokens",
        },
        Step {
            is_done: false,
            title: "Draw a workflow, and run it",
            advice: "Say which roles come after which. A preview shows what it would touch.",
            button: "Draw one",
            path: "/workflows",
        },
    ];
    let next = steps.iter().position(|step| !step.is_done);
    let step = |(position, Step { is_done, title, advice, button, path })| {
        let end = match is_done {
            true => view! { <span class="badge good">"done"</span> }.into_any(),
            false => {
                view! { <a class="button" class:primary={next == Some(position)} href=path>{button}</a> }.into_any()
            }
        };
        view! { <li><p><b>{title}</b> <span class="cause">{advice}</span></p> {end}</li> }
    };
    let steps = steps.into_iter().enumerate().map(step).collect_view();
    (overview.executions.is_empty() && viewer.may(Permission::Administer))
        .then(|| view! { <Card title="First steps"><ol class="rows">{steps}</ol></Card> })
        .into_any()
}
