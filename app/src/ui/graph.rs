//! Draws a workflow as boxes and arrows.

use maud::{Markup, html};
use thenward_model::executions::workflow::{Layout, Step, When};
use thenward_ui::layout::{Point, arrange, at, bounds, route};
use thenward_ui::summary::Summary;

/// Renders a read-only graph. `content` fills the box of the step at a position.
pub fn picture(label: &str, steps: &[Step], layout: &Layout, content: impl Fn(usize) -> Markup) -> Markup {
    let places = arrange(steps, layout);
    let (near, far) = bounds(&places);
    let shift = |place: Point| Point { x: place.x - near.x, y: place.y - near.y };
    let size = shift(far);
    let places: Vec<_> = places.into_iter().map(shift).collect();
    html! {
        div.picture tabindex="0" role="group" aria-label=(label) {
            div.sheet style={ "width:" (size.x) "px;height:" (size.y) "px" } {
                svg.edges aria-hidden="true" {
                    marker #arrow viewBox="0 0 8 8" refX="7" refY="4" markerWidth="9" markerHeight="9"
                        markerUnits="userSpaceOnUse" orient="auto" { path d="M0 .5L8 4 0 7.5z" {} }
                    @for (step, place) in steps.iter().zip(&places) {
                        @for earlier in &step.after {
                            path.edge.conditional[step.when != When::Success]
                                d=(route(places[*earlier], *place, &places)) {}
                        }
                    }
                }
                @for (position, place) in places.iter().enumerate() {
                    div.place style=(at(*place)) { (content(position)) }
                }
            }
        }
    }
}

/// Renders the lines below a step's name, which say what the step does.
pub fn summary(step: &Step) -> Markup {
    let Summary { selector, lines } = Summary::of(step);
    html! {
        @if let Some(selector) = &selector { code title=(selector) { (selector) } }
        @for line in &lines { span title=(line) { (line) } }
    }
}
