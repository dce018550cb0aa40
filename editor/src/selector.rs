//! The input for a step's nodes, which lists the matching nodes as the user types.

use std::time::Duration;

use leptos::prelude::*;
use thenward_model::core::list::List;
use thenward_model::core::text::count;
use thenward_model::executions::workflow::as_text;
use thenward_ui::editor::{MatchNodes, MatchedNode};

use crate::fields::{Shape, text};
use crate::lens::Lens;
use crate::server::{Result, call};

pub fn selector(lens: Lens) -> AnyView {
    let typed = RwSignal::new(String::new());
    let found = RwSignal::new(None::<Result<List<MatchedNode>>>);
    Effect::new(move || typed.set(as_text(&lens.value.read())));
    let mut ask = debounce(Duration::from_millis(120), move |selector: String| {
        leptos::task::spawn_local(async move {
            let request = MatchNodes { selector };
            let answer = call(&request).await;
            if typed.try_get_untracked() == Some(request.selector) {
                found.set(Some(answer));
            }
        });
    });
    Effect::new(move || ask(typed.get()));
    let matches = move || match found.get() {
        _ if typed.read().contains("{{") => {
            view! { <small>"The nodes depend on a parameter. The preview shows them."</small> }.into_any()
        }
        Some(Ok(nodes)) if !typed.read().trim().is_empty() => matching_nodes(nodes),
        Some(Err(refusal)) => view! { <small>{refusal.message}</small> }.into_any(),
        _ => ().into_any(),
    };
    view! {
        <div class="selector" on:input=move |event| typed.set(event_target_value(&event))>
            {text("Nodes", lens, Shape::Text, r#"role = "web""#)}
        </div>
        <div class="matches" role="status" aria-label="Matching nodes">{matches}</div>
    }
    .into_any()
}

fn matching_nodes(nodes: List<MatchedNode>) -> AnyView {
    let more = (nodes.total > nodes.items.len() as u64).then_some("…");
    let chip = |MatchedNode { name, presence, tone }| {
        view! {
            <span>
                <span class=format!("mark {tone}") role="img" aria-label=presence.clone() title=presence />
                {name}
            </span>
        }
    };
    view! {
        <small>{format!("Matches {}", count(nodes.total, "node"))}</small>
        <p class="chips">{nodes.items.into_iter().map(chip).collect_view()} {more}</p>
    }
    .into_any()
}
