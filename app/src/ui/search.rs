//! Search and selector boxes, which filter a page through its URL.

use leptos::prelude::*;
use leptos_router::components::Form;
use leptos_router::hooks::use_query_map;

use super::{hidden, query, warning};
use crate::failure::Result;

/// Returns the completions of a partly typed selector.
#[server(prefix = "/actions", endpoint = "complete")]
async fn complete(#[server(default)] typed: String) -> Result<Vec<String>> {
    crate::backend::backend().complete_selector(&typed).await
}

/// Returns a sentence for each part of a selector that is probably a mistake.
#[server(prefix = "/actions", endpoint = "selector-warnings")]
async fn read_warnings(#[server(default)] selector: String) -> Result<Vec<String>> {
    crate::backend::backend().selector_warnings(&selector).await
}

/// Renders the page's query parameters, apart from `except` and the cursor, as hidden fields so that a form keeps them.
pub fn kept(except: &'static [&'static str]) -> AnyView {
    let map = use_query_map();
    let fields = move || {
        let map = map.read();
        let others = map.latest_values().filter(|(name, _)| *name != "cursor" && !except.contains(&name.as_ref()));
        others
            .map(|(name, value)| view! { <input type="hidden" name=name.to_string() value=value.to_owned() /> })
            .collect_view()
    };
    fields.into_any()
}

/// Returns a `datalist` with the id `id`, and a function that fills it with the completions of a partly typed selector.
/// `shown` turns a completion into an option.
pub fn completions(id: &'static str, shown: fn(&str) -> &str) -> (AnyView, impl Fn(String) + Copy) {
    let options = RwSignal::new(Vec::<String>::new());
    let asked = StoredValue::new(0_u32);
    let ask = move |typed: String| {
        asked.update_value(|count| *count += 1);
        let request_number = asked.get_value();
        leptos::task::spawn_local(async move {
            let found = complete(typed).await.unwrap_or_default();
            if asked.try_get_value() == Some(request_number) {
                options.set(found);
            }
        });
    };
    let list =
        move || options.read().iter().map(|text| view! { <option value=shown(text).to_owned() /> }).collect_view();
    (view! { <datalist id=id>{list}</datalist> }.into_any(), ask)
}

/// A node selector input with completion, which sets the query parameter `q`.
#[component]
pub fn SelectorBox() -> impl IntoView {
    let selector = query::<String>("q");
    let (list, ask) = completions("selectors", |text| text);
    // The page itself reports a selector that cannot be parsed.
    let warnings = Resource::new(
        move || selector.get(),
        async |selector| match selector {
            Some(selector) => read_warnings(selector).await.unwrap_or_default(),
            None => Vec::new(),
        },
    );
    view! {
        <Form action="" attr:class="search" attr:role="search">
            <input
                name="q"
                aria-label="Selector"
                placeholder=r#"role = "web" and facts.os.family = "Debian""#
                autocomplete="off"
                spellcheck="false"
                list="selectors"
                value=selector
                prop:value=move || selector.get().unwrap_or_default()
                on:focus=move |event| ask(event_target_value(&event))
                on:input=move |event| ask(event_target_value(&event))
            />
            {list}
            {kept(&["q"])}
            <button>"Filter"</button>
        </Form>
        <Transition>{move || Suspend::new(async move { warnings.await.into_iter().map(warning).collect_view() })}</Transition>
    }
}

/// Renders a search form that sets the query parameter `search`.
pub fn search_box(label: &'static str, placeholder: &'static str) -> AnyView {
    let search = query::<String>("search");
    view! {
        <Form action="" noscroll=true attr:class="search">
            <input name="search" type="search" aria-label=label placeholder=placeholder autocomplete="off" spellcheck="false" value=search prop:value=move || search.get().unwrap_or_default() />
            {kept(&["search"])}
            <button>"Search"</button>
        </Form>
    }
    .into_any()
}

/// Renders a hidden field for each pair that has a value.
pub fn hidden_fields(pairs: &[(&'static str, &Option<String>)]) -> AnyView {
    pairs.iter().filter_map(|(name, value)| Some(hidden(name, value.as_ref()?))).collect_view().into_any()
}
