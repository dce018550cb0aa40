//! Draws a workflow as boxes and arrows.

pub mod layout;

use leptos::prelude::*;
use thenward_model::executions::workflow::{Action, Layout, Rollout, Step, When, Work};

use self::layout::{Point, arrange, bounds, route};

/// Renders a read-only graph. `content` fills the box of the step at a position.
pub fn picture(label: &'static str, steps: &[Step], layout: &Layout, content: impl Fn(usize) -> AnyView) -> AnyView {
    let places = arrange(steps, layout);
    let (near, far) = bounds(&places);
    let shift = |place: Point| Point { x: place.x - near.x, y: place.y - near.y };
    let size = shift(far);
    let places: Vec<_> = places.into_iter().map(shift).collect();
    let edges =
        steps.iter().enumerate().flat_map(|(later, step)| step.after.iter().map(move |earlier| (*earlier, later)));
    let arrows =
        edges.map(|(earlier, later)| view! { <path class="edge" class:conditional={steps[later].when != When::Success} d=route(places[earlier], places[later], &places) /> });
    let boxes = places
        .iter()
        .enumerate()
        .map(|(step, place)| view! { <div class="place" style=at(*place)>{content(step)}</div> });
    view! {
        <div class="picture" tabindex="0" role="group" aria-label=label>
            <div class="sheet" style=format!("width:{}px;height:{}px", size.x, size.y)>
                <svg class="edges" aria-hidden="true">{arrowhead()} {arrows.collect_view()}</svg>
                {boxes.collect_view()}
            </div>
        </div>
    }
    .into_any()
}

/// Returns the inline style that puts a box at `place`.
pub fn at(place: Point) -> String {
    format!("transform:translate({}px,{}px)", place.x, place.y)
}

pub fn arrowhead() -> impl IntoView {
    view! {
        <marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="9" markerHeight="9" markerUnits="userSpaceOnUse" orient="auto">
            <path d="M0 .5L8 4 0 7.5z" />
        </marker>
    }
}

/// Renders the lines below a step's name, which say what the step does.
pub fn summary(step: &Step) -> AnyView {
    let line = |text: String| view! { <span title=text.clone()>{text.clone()}</span> };
    let condition = match step.when {
        When::Success => None,
        When::Failure => Some("on failure".to_owned()),
        When::Always => Some("always".to_owned()),
    };
    let details = |more: Vec<String>| line(condition.iter().cloned().chain(more).collect::<Vec<_>>().join(" · "));
    match &step.work {
        Work::Nodes(rollout) => {
            let (ready, actions) = match rollout.actions.split_last() {
                Some((ready @ Action::Ready(_), actions)) if !actions.is_empty() => (Some(ready), actions),
                _ => (None, &rollout.actions[..]),
            };
            let words: Vec<_> =
                actions.iter().map(|action| action.to_string().trim_start_matches("task ").to_owned()).collect();
            let more = batch_summary(rollout).into_iter().chain(ready.map(Action::to_string)).collect();
            view! { <code title=rollout.nodes.clone()>{rollout.nodes.clone()}</code> {line(words.join(" → "))} {details(more)} }.into_any()
        }
        Work::Approval(gate) => {
            (line(step.work.to_string()), line(gate.message.clone()), details(Vec::new())).into_any()
        }
        Work::Provision(it) => {
            let how_many = format!("{}{} {}", if it.is_total { "up to " } else { "" }, it.count, it.role);
            (line(format!("provision on {}", it.provider)), line(how_many), details(Vec::new())).into_any()
        }
        Work::Decommission(removal) | Work::Destroy(removal) => {
            view! { <code title=removal.nodes.clone()>{removal.nodes.clone()}</code> {line(step.work.to_string())} {details(vec![format!("at most {}", removal.at_most)])} }.into_any()
        }
        Work::Nothing(why) => line(why.clone()).into_any(),
        other => (line(other.to_string()), details(Vec::new())).into_any(),
    }
}

fn batch_summary(rollout: &Rollout) -> Option<String> {
    let sizes: Vec<_> = rollout.batch.iter().map(ToString::to_string).collect();
    (!sizes.is_empty()).then(|| format!("batch {}", sizes.join(", ")))
}
