//! The panel's part for a workflow's triggers.

use leptos::prelude::*;
use serde_json::{Value, json};
use thenward_model::automation::trigger::{TrialStart, TriggerTrial};
use thenward_model::core::text::count;
use thenward_model::executions::workflow::{EVENT_PARAMETERS, as_text};

use super::Editor;
use super::fields::{Shape, adder, icon_button, pair, suggested, text};
use super::lens::Lens;
use crate::failure::Result;
use crate::ui::{exact, failure, icon};

/// Reports when the triggers in `source` would have fired on past events.
#[server(prefix = "/actions", endpoint = "try-triggers")]
async fn try_triggers(name: String, source: String) -> Result<Vec<TriggerTrial>> {
    crate::backend::backend().try_triggers(&name, &source).await
}

pub fn triggers(editor: Editor, all: Lens) -> AnyView {
    let list = all.list();
    // Triggers are written as a list even when there is only one.
    let add = move |trigger: Value| {
        let mut items = list.value.get_untracked().as_array().cloned().unwrap_or_default();
        items.push(trigger);
        all.set(items.into());
    };
    let length = Memo::new(move |_| list.value.read().as_array().map_or(0, Vec::len));
    let trying = ServerAction::<TryTriggers>::new();
    let try_now = move |_| {
        drop(trying.dispatch(TryTriggers { name: editor.name.get_value(), source: editor.text.get_untracked() }))
    };
    let trials = move || {
        trying
            .value()
            .get()
            .map(|answer| answer.map_or_else(failure, |all| all.into_iter().map(trial).collect_view().into_any()))
    };
    view! {
        <div class="items"><For each=move || 0..length.get() key=|position| *position children=move |position| trigger(editor, list, position) /></div>
        <div class="actions">
            <button on:click=move |_| add(json!({ "event": "node.joined" }))>"On an event"</button>
            <button on:click=move |_| add(json!({ "cron": "0 2 * * *" }))>"On a schedule"</button>
        </div>
        <Show when=move || length.get() != 0>
            <small>"Steps can use " <code>"name in {{ parameters.nodes }}"</code> "."</small>
            <button on:click=try_now>"Try on past events"</button>
            <div class="trials" role="status" aria-label="Trial">{trials}</div>
        </Show>
        {crate::pages::types_list()}
    }
    .into_any()
}

fn trigger(editor: Editor, list: Lens, position: usize) -> AnyView {
    let lens = list.item(position);
    let is_schedule = Memo::new(move |_| lens.value.read().get("cron").is_some());
    let own = move || match is_schedule.get() {
        true => pair(
            text("Cron", lens.retained_key("cron"), Shape::Text, "30 2 * * *"),
            text("Time zone", lens.key("zone"), Shape::Text, "UTC"),
        ),
        false => (
            suggested("Event", lens.retained_key("event"), Shape::List, "node.joined", Some("types")),
            text("Of these nodes", lens.key("nodes"), Shape::Text, "any"),
            conditions(lens.key("where")),
            pair(
                text("Debounce", lens.key("debounce"), Shape::Text, "2s"),
                text("Longest wait", lens.key("longest_wait"), Shape::Text, "1m"),
            ),
            pair(
                text("Quorum", lens.key("quorum"), Shape::Any, "none"),
                text("Deadline", lens.key("deadline"), Shape::Text, "none"),
            ),
        )
            .into_any(),
    };
    let declared = move || {
        let names = editor
            .checked
            .read()
            .workflow
            .parameters
            .iter()
            .map(|parameter| parameter.name.clone())
            .collect::<Vec<_>>();
        names
            .into_iter()
            .filter(|name| EVENT_PARAMETERS.iter().all(|(implied, ..)| implied != name))
            .collect::<Vec<_>>()
    };
    let label = format!("Trigger {}", position + 1);
    view! {
        <div role="group" aria-label=label.clone()>
            <header><b>{label.clone()}</b> {icon_button(icon::CROSS, format!("Remove trigger {}", position + 1), move || list.change_list(|items| drop(items.drain(position..items.len().min(position + 1)))))}</header>
            {own}
            {text("At most", lens.key("rate"), Shape::Text, "120/h")}
            <For each=declared key=Clone::clone children=move |name| text(format!("With {name}"), lens.key("with").key(&name), Shape::Any, "") />
        </div>
    }
    .into_any()
}

fn conditions(all: Lens) -> AnyView {
    let pattern = move |detail: String| text(format!("Where {detail} is"), all.key(&detail), Shape::Text, "");
    let options = thenward_model::core::event::DETAILS.map(|detail| view! { <option value=detail /> });
    view! {
        <For each=move || all.keys() key=Clone::clone children=pattern />
        {adder("Add a condition", Some("details"), move |detail| all.key(&detail).set("*".into()))}
        <datalist id="details">{options}</datalist>
    }
    .into_any()
}

fn trial(TriggerTrial { condition, since, starts }: TriggerTrial) -> AnyView {
    let start = |TrialStart { at, events, nodes }: TrialStart| {
        let more = if nodes.total > nodes.items.len() as u64 { "…" } else { "" };
        view! { <li>{exact(at)} <small class="cause">{format!("{} {}{more}", count(events, "event"), as_text(&nodes.items.into()))}</small></li> }
    };
    view! {
        <p><b>{condition}</b> {format!(" would have started it {} since {}.", count(starts.total, "time"), exact(since))}</p>
        <ul class="causes">{starts.items.into_iter().take(10).map(start).collect_view()}</ul>
    }
    .into_any()
}
