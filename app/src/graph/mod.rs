//! A workflow drawn as boxes and arrows.

pub mod layout;

use leptos::prelude::*;
use thenward_model::workflow::{Action, Step};

use self::layout::{Point, extent, route, tidy};

/// A graph that is only looked at. `content` fills the box of the step at a position.
pub fn picture(steps: &[Step], content: impl Fn(usize) -> AnyView) -> AnyView {
    let places = tidy(steps);
    let size = extent(&places);
    let edges =
        steps.iter().enumerate().flat_map(|(later, step)| step.after.iter().map(move |earlier| (*earlier, later)));
    let arrows =
        edges.map(|(earlier, later)| view! { <path class="edge" d=route(places[earlier], places[later], &places) /> });
    let boxes = places
        .iter()
        .enumerate()
        .map(|(step, place)| view! { <div class="place" style=at(*place)>{content(step)}</div> });
    view! {
        <div class="picture" tabindex="0" role="group" aria-label="The workflow’s steps">
            <div class="sheet" style=format!("width:{}px;height:{}px", size.x, size.y)>
                <svg class="edges" aria-hidden="true">{arrowhead()} {arrows.collect_view()}</svg>
                {boxes.collect_view()}
            </div>
        </div>
    }
    .into_any()
}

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

/// What a step does, in the lines below its name.
pub fn summary(step: &Step) -> AnyView {
    let words = |wanted: bool| {
        let actions = step.actions.iter().filter(|action| matches!(action, Action::Ready(_)) == wanted);
        actions.map(ToString::to_string).collect::<Vec<_>>().join(" → ")
    };
    let line = |text: String| view! { <span title=text.clone()>{text.clone()}</span> };
    view! { <code title=step.nodes.clone()>{step.nodes.clone()}</code> {line(words(false))} {line(words(true))} }
        .into_any()
}
