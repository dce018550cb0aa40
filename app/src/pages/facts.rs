//! `/facts`: the known facts, and the distribution of each one's values over the fleet.

use thenward_model::fleet::facts::shown;
use thenward_model::fleet::inventory::{Distribution, ValueCount};

use super::prelude::*;
use crate::failure::Result;

#[server(prefix = "/actions", endpoint = "fact-paths")]
async fn read_paths(search: Option<String>, cursor: Option<String>) -> Result<List<String>> {
    backend().fact_paths(&search.unwrap_or_default(), Paging { limit: Some(200), cursor }).await
}

#[server(prefix = "/actions", endpoint = "distribution")]
async fn read_distribution(path: Option<String>, selector: Option<String>) -> Result<Option<Distribution>> {
    let Some(path) = path else { return Ok(None) };
    backend().distribution(&path, selector.as_deref()).await.map(Some)
}

#[component]
pub fn FactsPage() -> impl IntoView {
    let search = query::<String>("search");
    let cursor = query::<String>("cursor");
    let path = query::<String>("path");
    let selector = query::<String>("q");
    let key = move || (search.get(), cursor.get(), path.get(), selector.get());
    let paths = load(key, |(search, cursor, ..)| read_paths(search, cursor));
    let spread = load(move || (path.get(), selector.get()), |(path, selector)| read_distribution(path, selector));
    let list = move |paths: List<String>| {
        let chosen = path.get_untracked();
        let cursor = cursor.get_untracked().unwrap_or_default();
        let entry = |path: &String| {
            let href = here_with(&[("path", path), ("cursor", &cursor)]);
            view! { <a href=href data-noscroll aria-current=(chosen.as_ref() == Some(path)).then_some("true")>{path.clone()}</a> }
        };
        let entries = match paths.total {
            0 => empty("No such fact", "Facts appear here as Puppet, Chef or the agent reports them.", None),
            _ => view! { <div class="picker">{paths.items.iter().map(entry).collect_view()}</div> }.into_any(),
        };
        let pager = pager(&paths);
        view! { <Card title=count(paths.total, "fact")>{entries} {pager}</Card> }.into_any()
    };
    let chart = move |spread: Option<Distribution>| {
        match spread {
        Some(spread) => distribution(spread, selector.get_untracked()),
        None => view! { <Card>{empty("Choose a fact", "Its values are counted over all nodes, or over those that a selector matches.", None)}</Card> }.into_any(),
    }
    };
    view! {
        <PageHead title="Facts" />
        <div class="columns narrow-first explorer">
            <div>{search_box("Search the facts", "kernel")} {show(paths, list)}</div>
            <div><SelectorBox /> {show(spread, chart)}</div>
        </div>
    }
}

fn distribution(
    Distribution { path, nodes, missing, distinct, values }: Distribution,
    among: Option<String>,
) -> AnyView {
    let most = values.first().map_or(0, |value| value.nodes).max(missing) as f64;
    let row = |label: AnyView, number: u64, selector: Option<String>| {
        let selector = selector
            .map(|selector| among.as_ref().map_or(selector.clone(), |among| format!("({among}) and {selector}")));
        let number_view = match selector {
            Some(selector) => {
                view! { <a class="number" href=link("/nodes", &[("q", &selector), ("columns", &path)])>{number}</a> }
                    .into_any()
            }
            None => number.into_any(),
        };
        let share = format!("{:.1}%", number as f64 / nodes as f64 * 100.0);
        view! { <tr><td class="code value">{label}</td><td class="wide">{meter(number as f64, most)}</td><td class="end">{number_view}</td><td class="end quiet">{share}</td></tr> }.into_any()
    };
    let rest = (distinct > values.len() as u64).then(|| view! { <footer class="pager">{format!("The {} commonest of {distinct} values are shown.", values.len())}</footer> });
    let has_lists = values.iter().map(|value| value.nodes).sum::<u64>() + missing > nodes;
    let lists =
        has_lists.then(|| view! { <footer class="pager">"A node counts under each element of its list."</footer> });
    let absent = (missing > 0).then(|| {
        row(view! { <span class="quiet">"not set"</span> }.into_any(), missing, Some(format!("facts.{path} is null")))
    });
    let rows: Vec<_> = values
        .into_iter()
        .map(|ValueCount { value, nodes, selector }| row(shown(&value).into_any(), nodes, selector))
        .chain(absent)
        .collect();
    let more = ("Show as a column", link("/nodes", &[("q", among.as_deref().unwrap_or_default()), ("columns", &path)]));
    view! { <Card title=format!("{path}: {}", count(distinct, "value")) more>{table(&["Value", "Spread", ">Nodes", ">Share"], rows)} {rest} {lists}</Card> }.into_any()
}
