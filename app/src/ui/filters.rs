//! Tabs and search boxes, which filter a page through its URL, so that every view can be linked to.

use maud::{Markup, html};

use super::{State, hidden, warning};
use crate::Visit;

/// Renders a form that sets the query parameters in `names`, and keeps the page's others.
pub fn filter_form(visit: &Visit, names: &[&str], content: Markup) -> Markup {
    let kept = visit.query.pairs().filter(|(name, _)| *name != "cursor" && !names.contains(name));
    html! {
        form.search action=(visit.path) role="search" data-key={ "filter " (names.join(" ")) } data-noscroll {
            (content)
            @for (name, value) in kept { (hidden(name, value)) }
        }
    }
}

/// Renders the input of a [`filter_form`] for one query parameter.
pub fn filter_input(visit: &Visit, name: &str, label: &str, placeholder: &str) -> Markup {
    html! {
        input name=(name) value=(visit.query.exact(name)) aria-label=(label) placeholder=(placeholder)
            autocomplete="off" spellcheck="false";
    }
}

/// Renders a form that sets the query parameter `search`.
pub fn search_box(visit: &Visit, label: &str, placeholder: &str) -> Markup {
    filter_form(visit, &["search"], html! { (filter_input(visit, "search", label, placeholder)) button { "Search" } })
}

/// Renders a node selector input with completion, which sets the query parameter `q`, and warns of likely mistakes.
pub async fn selector_box(visit: &Visit) -> Markup {
    // The page itself reports a selector that cannot be parsed.
    let warnings = visit.services.nodes.selector_warnings(&visit.actor, visit.query.get("q")).await.unwrap_or_default();
    let content = html! {
        input name="q" value=(visit.query.exact("q")) aria-label="Selector" list="selectors" autocomplete="off"
            spellcheck="false" placeholder=r#"Part of a name, or role = "web" and facts.os.family = "Debian""#;
        button { "Filter" }
    };
    html! {
        (filter_form(visit, &["q"], content))
        @for text in warnings { (warning(text)) }
    }
}

/// Renders tabs that each set one query parameter. They are pairs of value and label, and the empty value is no filter.
pub fn tabs<V: AsRef<str>, L: AsRef<str>>(
    visit: &Visit,
    parameter: &str,
    current: &str,
    choices: impl IntoIterator<Item = (V, L)>,
) -> Markup {
    html! {
        div.tabs {
            @for (value, label) in choices {
                a href=(visit.here_with(&[(parameter, value.as_ref())])) data-noscroll
                    aria-current=[(value.as_ref() == current).then_some("true")] { (label.as_ref()) }
            }
        }
    }
}

/// Renders tabs that set the query parameter `state`.
pub fn state_tabs<S: State>(visit: &Visit, current: Option<S>, states: &[S]) -> Markup {
    let choices = states.iter().map(|state| ((*state).into(), state.label()));
    tabs(visit, "state", current.map_or("", Into::into), [("", "all".to_owned())].into_iter().chain(choices))
}
