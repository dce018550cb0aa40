//! `/search`, and the box on every page that leads to it.

use leptos::ev::{KeyboardEvent, keydown};
use leptos::html::Input;
use leptos::wasm_bindgen::JsCast;
use leptos_router::NavigateOptions;
use leptos_router::components::{Form, Redirect};
use leptos_router::hooks::use_location;
use thenward_model::search::{FindKind, SearchResult};

use super::prelude::*;
use crate::failure::Result;

const MAX_SUGGESTIONS: usize = 8;

#[server(prefix = "/actions", endpoint = "search")]
async fn search(#[server(default)] text: String, cursor: Option<String>) -> Result<List<SearchResult>> {
    backend().search(&text, Paging { limit: Some(50), cursor }).await
}

#[component]
pub fn SearchPage() -> impl IntoView {
    let text = query::<String>("text");
    let cursor = query::<String>("cursor");
    let key = move || (text.get().unwrap_or_default(), cursor.get());
    let title = Signal::derive(move || text.get().map_or("Search".into(), |text| format!("Search for “{text}”")));
    view! { <PageHead title /> {show(Resource::new(key, |(text, cursor)| search(text, cursor)), content)} }
}

/// Renders the results, or redirects if there is only one result or one exact match.
fn content(finds: List<SearchResult>) -> AnyView {
    let exact: Vec<_> = finds.items.iter().filter(|find| find.is_exact).collect();
    if let Some(only) =
        if exact.len() == 1 { exact.first().copied() } else { finds.items.first().filter(|_| finds.total == 1) }
    {
        return view! { <Redirect path=path(only) options=NavigateOptions { replace: true, ..Default::default() } /> }
            .into_any();
    }
    let body = match finds.total {
        0 => empty(
            "Nothing has that name",
            "Search finds nodes, roles and workflows by part of a name, and executions by number.",
            None,
        ),
        _ => {
            view! { <div class="finds">{finds.items.iter().map(entry).collect_view()}</div> {pager(&finds)} }.into_any()
        }
    };
    view! { <Card title=format!("{} found", finds.total)>{body}</Card> }.into_any()
}

/// Renders the search box, which suggests as the user types. The `/` key focuses it from anywhere but another field.
pub fn jump_box() -> AnyView {
    let input = NodeRef::<Input>::new();
    let finds = RwSignal::new(Vec::<SearchResult>::new());
    let pathname = use_location().pathname;
    let suggest = move |typed: String| {
        leptos::task::spawn_local(async move {
            let found = search(typed.clone(), None).await.unwrap_or_default().items;
            if input.try_get_untracked().flatten().is_some_and(|input| input.value() == typed) {
                finds.set(found);
            }
        });
    };
    let clear = move || {
        input.get_untracked().iter().for_each(|input| input.set_value(""));
        finds.set(Vec::new());
    };
    Effect::watch(move || pathname.get(), move |_, _, _| clear(), false);
    Effect::new(move || {
        let listener = window_event_listener(keydown, move |event| {
            let is_typing =
                event_target::<web_sys::Element>(&event).matches("input, textarea, select").unwrap_or(false);
            if let Some(input) = input.get_untracked().filter(|_| event.key() == "/" && !is_typing) {
                event.prevent_default();
                let _ = input.focus();
            }
        });
        on_cleanup(move || listener.remove());
    });
    let on_keydown = move |event: KeyboardEvent| match event.key().as_str() {
        "Escape" => clear(),
        "ArrowDown" => move_focus(&event, web_sys::Element::next_element_sibling),
        "ArrowUp" => move_focus(&event, web_sys::Element::previous_element_sibling),
        _ => {}
    };
    view! {
        <Form action="/search" attr:class="jump" attr:role="search" attr:aria-label="Everything">
            <div on:keydown=on_keydown>
                <input name="text" aria-label="Jump to" placeholder="Jump to…" aria-keyshortcuts="/" autocomplete="off" spellcheck="false"
                    node_ref=input on:input=move |event| suggest(event_target_value(&event)) />
                {move || finds.read().iter().take(MAX_SUGGESTIONS).map(entry).collect_view()}
            </div>
        </Form>
    }
    .into_any()
}

fn move_focus(event: &KeyboardEvent, neighbour: fn(&web_sys::Element) -> Option<web_sys::Element>) {
    event.prevent_default();
    if let Some(next) = neighbour(&event_target(event)).and_then(|next| next.dyn_into::<web_sys::HtmlElement>().ok()) {
        let _ = next.focus();
    }
}

fn entry(find: &SearchResult) -> AnyView {
    let (icon, name) = match find.kind {
        FindKind::Node => (icon::NODES, find.name.clone()),
        FindKind::Role => (icon::ROLES, find.name.clone()),
        FindKind::Workflow => (icon::WORKFLOWS, find.name.clone()),
        FindKind::Execution => (icon::PLAY, format!("#{}", find.name)),
    };
    let about = find.about.as_ref().map(|about| format!(" · {}", shorten(about, 120))).unwrap_or_default();
    view! { <a href=path(find)>{icon.view()} <b>{name}</b> " " <span class="quiet clip">{format!("{}{about}", find.kind)}</span></a> }.into_any()
}

fn path(find: &SearchResult) -> String {
    format!("/{}s/{}", find.kind, encoded(&find.name))
}
