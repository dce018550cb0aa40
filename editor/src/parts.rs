//! Small pieces of markup, which match those that the server renders.

use leptos::prelude::*;
use thenward_model::core::text::quoted;
use thenward_model::executions::workflow::{Problem, Step};
use thenward_ui::icon::Icon;
use thenward_ui::summary::Summary;

/// The look of a message.
#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Good,
    Warning,
    Bad,
    Idle,
}

pub fn notice(tone: Tone, text: String) -> AnyView {
    let class = match tone {
        Tone::Good => "notice good",
        Tone::Warning => "notice warning",
        Tone::Bad => "notice bad",
        Tone::Idle => "notice idle",
    };
    view! { <p class=class>{text}</p> }.into_any()
}

pub fn draw(icon: Icon) -> AnyView {
    view! { <svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=icon.path() /></svg> }.into_any()
}

pub fn arrowhead() -> AnyView {
    view! {
        <marker
            id="arrow"
            viewBox="0 0 8 8"
            refX="7"
            refY="4"
            markerWidth="9"
            markerHeight="9"
            markerUnits="userSpaceOnUse"
            orient="auto"
        >
            <path d="M0 .5L8 4 0 7.5z" />
        </marker>
    }
    .into_any()
}

/// Renders the lines below a step's name, which say what the step does.
pub fn summary(step: &Step) -> AnyView {
    let Summary { selector, lines } = Summary::of(step);
    let selector = selector.map(|selector| view! { <code title=selector.clone()>{selector.clone()}</code> });
    let lines = lines.into_iter().map(|line| view! { <span title=line.clone()>{line.clone()}</span> });
    (selector, lines.collect_view()).into_any()
}

/// Renders a unified diff. The signs are kept, so that colour is not the only mark of a change.
pub fn diff(text: &str) -> AnyView {
    let line = |line: &str| {
        let class = match line.chars().next() {
            Some('+') => "good",
            Some('-') => "bad",
            Some('@') => "quiet",
            _ => "",
        };
        view! { <span class=class>{format!("{line}\n")}</span> }
    };
    view! { <pre class="diff" tabindex="0">{text.lines().map(line).collect_view()}</pre> }.into_any()
}

pub fn datalist(id: &'static str, values: Vec<String>) -> AnyView {
    let options = values.into_iter().map(|value| view! { <option value=value /> }).collect_view();
    view! { <datalist id=id>{options}</datalist> }.into_any()
}

pub fn problem_line(problem: &Problem) -> String {
    format!("Line {}: {problem}", problem.line)
}

/// Returns a selector that matches one value of a field.
pub fn selector_for(field: &str, value: &str) -> String {
    format!("{field} = {}", quoted(value))
}
