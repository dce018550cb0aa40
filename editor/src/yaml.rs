//! The YAML pane: a plain textarea laid over a copy of the text that has colours, line numbers and highlights.

use std::time::Duration;

use leptos::prelude::*;

use super::{Change, Editor};
use crate::parts::problem_line;

/// The height of a line, in pixels. This and `PADDING` must match the stylesheet.
const LINE_HEIGHT: usize = 20;
const PADDING: usize = 8;

pub fn source(editor: Editor) -> AnyView {
    let scroller = NodeRef::<leptos::html::Div>::new();
    let scroll_to = move |line: usize| {
        scroller
            .get_untracked()
            .inspect(|pane| pane.set_scroll_top((line.saturating_sub(2) * LINE_HEIGHT + PADDING) as i32))
    };
    let chosen = Memo::new(move |_| {
        editor
            .selection
            .read()
            .iter()
            .filter_map(|step| editor.checked.read().lines.get(step).copied())
            .collect::<Vec<_>>()
    });
    let first_chosen = Memo::new(move |_| editor.selection.read().first().cloned());
    Effect::new(move || drop(first_chosen.read().as_ref().and_then(|_| scroll_to(chosen.read_untracked().first()?.0))));

    let band = |class: &'static str, (first, last): (usize, usize)| {
        let place = format!("top:{}px;height:{}px", (first - 1) * LINE_HEIGHT, (last + 1 - first) * LINE_HEIGHT);
        view! { <i class=class style=place /> }
    };
    let marks = move || {
        let faulty = editor
            .checked
            .read()
            .problems
            .iter()
            .map(|problem| band("bad", (problem.line, problem.line)))
            .collect::<Vec<_>>();
        (chosen.get().into_iter().map(|lines| band("chosen", lines)).collect_view(), faulty)
    };
    let problems = move || {
        let entry = |class: &'static str, problem: &thenward_model::executions::workflow::Problem| {
            let line = problem.line;
            let step = problem.step.clone();
            let go = move |_| {
                editor.select(step.clone());
                request_animation_frame(move || drop(scroll_to(line)));
            };
            view! { <li><button type="button" class=class on:click=go>{problem_line(problem)}</button></li> }
        };
        let checked = editor.checked.read();
        let problems = checked.problems.iter().map(|problem| entry("notice bad", problem));
        problems.chain(checked.warnings.iter().map(|warning| entry("notice warning", warning))).collect_view()
    };
    let mut check_soon = debounce(Duration::from_millis(250), move |()| editor.change(Change::Check));
    view! {
        <div class="source">
            <div class="yaml" node_ref=scroller>
                <div>
                    <div class="marks">{marks}</div>
                    <pre aria-hidden="true">{move || editor.text.read().split('\n').map(coloured).collect_view()}</pre>
                    <textarea
                        aria-label="YAML"
                        spellcheck="false"
                        wrap="off"
                        readonly=!editor.may_edit
                        prop:value=editor.text
                        on:input:target=move |event| {
                            editor.text.set(event.target().value());
                            editor.message.set(None);
                            check_soon(());
                        }
                    />
                </div>
            </div>
            <ul class="problems" aria-label="Problems" aria-live="polite">{problems}</ul>
        </div>
    }
    .into_any()
}

/// Highlights one line of YAML. The parsing is approximate, which is harmless because it only chooses colours.
fn coloured(line: &str) -> impl IntoView + use<> {
    let is_comment =
        |at: &usize| (*at == 0 || line[..*at].ends_with(' ')) && line[..*at].matches('"').count().is_multiple_of(2);
    let (code, comment) =
        line.split_at(line.match_indices('#').map(|(at, _)| at).find(is_comment).unwrap_or(line.len()));
    let is_key = |at: &usize| {
        code[..*at].chars().all(|c| c.is_alphanumeric() || " -_.".contains(c))
            && !code[at + 1..].starts_with(|c| c != ' ')
    };
    let (key, rest) = code.split_at(code.find(':').filter(is_key).unwrap_or(0));
    // Leptos writes empty text as a space, which would shift the line.
    let some = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    view! { <span><b>{some(key)}</b> {some(rest)} <em>{format!("{comment}\n")}</em></span> }
}
