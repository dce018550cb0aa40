//! Reads and builds URLs. Filters live in the URL, so that every view can be linked to.

use std::str::FromStr;

use leptos::prelude::*;
use leptos_router::hooks::{use_location, use_params_map, use_query_map};
use thenward_model::core::list::List;
use thenward_model::fleet::timeline::CodeVersion;

/// Tracks a query parameter. The value is `None` if the parameter is missing, empty or cannot be parsed.
pub fn query<T: FromStr + PartialEq + Send + Sync + 'static>(name: &'static str) -> Memo<Option<T>> {
    let map = use_query_map();
    Memo::new(move |_| map.read().get_str(name).filter(|text| !text.is_empty())?.parse().ok())
}

/// Tracks a path parameter. The memo keeps its last value while the page is being left.
pub fn path_part(name: &'static str) -> Memo<String> {
    let map = use_params_map();
    Memo::new(move |last| map.read().get(name).or_else(|| last.cloned()).unwrap_or_default())
}

/// Returns `path` with a query string, leaving out empty values.
pub fn link(path: &str, pairs: &[(&str, &str)]) -> String {
    let given = pairs.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

/// Returns this page's URL with some parameters changed. Paging restarts unless `cursor` is among the changes.
pub fn here_with(changes: &[(&str, &str)]) -> String {
    let location = use_location();
    let current = location.query.get_untracked();
    let is_kept = |(key, _): &(&str, &str)| *key != "cursor" && changes.iter().all(|(changed, _)| changed != key);
    let kept = current.latest_values().map(|(key, value)| (key.as_ref(), value)).filter(is_kept);
    link(&location.pathname.get_untracked(), &kept.chain(changes.iter().copied()).collect::<Vec<_>>())
}

/// Returns a selector that matches one value of a field.
pub fn selector_for(field: &str, value: Option<&str>) -> String {
    value.map_or_else(
        || format!("{field} is null"),
        |value| format!("{field} = {}", thenward_model::core::text::quoted(value)),
    )
}

/// Returns a selector that matches the named nodes.
pub fn selector_of<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| thenward_model::core::text::quoted(name)).collect();
    format!("name in [{}]", names.join(", "))
}

/// Percent-encodes any text as one segment of a path.
pub fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

pub fn node_path(name: &str) -> String {
    format!("/nodes/{}", encoded(name))
}

pub fn run_path(node: &str, id: i64) -> String {
    format!("{}/runs/{id}", node_path(node))
}

pub fn code_path(code: &CodeVersion) -> String {
    let arrival = code.arrival.to_string();
    link("/timeline/code", &[("environment", &code.environment), ("version", &code.version), ("arrival", &arrival)])
}

pub fn nodes_link(selector: &str) -> String {
    link("/nodes", &[("q", selector)])
}

/// Renders tabs that each set one query parameter. The empty value stands for no filter.
pub fn tabs(parameter: &str, current: &str, choices: impl IntoIterator<Item = (String, String)>) -> AnyView {
    let tab = |(value, label): (String, String)| {
        view! { <a href=here_with(&[(parameter, &value)]) data-noscroll aria-current=(value == current).then_some("true")>{label}</a> }
    };
    view! { <div class="tabs">{choices.into_iter().map(tab).collect_view()}</div> }.into_any()
}

pub fn state_tabs<S: super::State>(current: Option<S>, states: &[S]) -> AnyView {
    let choices = states.iter().map(|state| ((*state).into().to_owned(), state.label()));
    tabs("state", current.map_or("", Into::into), [(String::new(), "all".to_owned())].into_iter().chain(choices))
}

/// Renders links to a list's first and next pages, or nothing if the list fits on one page.
pub fn pager<T>(list: &List<T>) -> AnyView {
    let is_first = use_location().query.read_untracked().get_str("cursor").is_none();
    let words = format!("{} of {}", list.items.len(), list.total);
    let first = (!is_first).then(|| view! { <a class="button" href=here_with(&[])>"First page"</a> });
    let next =
        list.next.as_ref().map(|next| view! { <a class="button" href=here_with(&[("cursor", next)])>"Next page"</a> });
    (first.is_some() || next.is_some())
        .then(|| view! { <footer class="pager"><span>{words}</span> {first} {next}</footer> })
        .into_any()
}
