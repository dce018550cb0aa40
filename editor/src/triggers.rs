//! The panel's part for a workflow's triggers.

use leptos::prelude::*;
use serde_json::{Value, json};
use thenward_model::core::event::DETAILS;
use thenward_model::executions::workflow::EVENT_PARAMETERS;
use thenward_ui::editor::{Trial, TryTriggers};
use thenward_ui::icon;

use super::Editor;
use super::fields::{Shape, adder, icon_button, pair, suggested, text};
use super::lens::Lens;
use crate::parts::{Tone, datalist, notice};
use crate::server::{Result, call};

pub fn triggers(editor: Editor, all: Lens) -> AnyView {
    let list = all.list();
    // Triggers are written as a list even when there is only one.
    let add = move |trigger: Value| {
        let mut items = list.value.get_untracked().as_array().cloned().unwrap_or_default();
        items.push(trigger);
        all.set(items.into());
    };
    let length = Memo::new(move |_| list.value.read().as_array().map_or(0, Vec::len));
    let answer = RwSignal::new(None::<Result<Vec<Trial>>>);
    let try_now = move |_| {
        let request = TryTriggers { name: editor.name.get_value(), source: editor.text.get_untracked() };
        leptos::task::spawn_local(async move {
            // The panel may show a step by the time that the answer comes.
            answer.try_set(Some(call(&request).await));
        });
    };
    let trials = move || match answer.get()? {
        Ok(trials) => Some(trials.into_iter().map(trial).collect_view().into_any()),
        Err(failure) => Some(notice(Tone::Bad, failure.message)),
    };
    let item = move |position| trigger(editor, list, position);
    view! {
        <div class="items"><For each=move || 0..length.get() key=|position| *position children=item /></div>
        <div class="actions">
            <button on:click=move |_| add(json!({ "event": "node.joined" }))>"On an event"</button>
            <button on:click=move |_| add(json!({ "cron": "0 2 * * *" }))>"On a schedule"</button>
        </div>
        <Show when=move || length.get() != 0>
            <small>"Steps can use " <code>"name in {{ parameters.nodes }}"</code> "."</small>
            <button on:click=try_now>"Try on past events"</button>
            <div class="trials" role="status" aria-label="Trial">{trials}</div>
        </Show>
        {datalist("types", editor.catalog.read_value().events.clone())}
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
    let remove =
        icon_button(icon::CROSS, format!("Remove trigger {}", position + 1), move || list.remove_item(position));
    let argument = move |name: String| text(format!("With {name}"), lens.key("with").key(&name), Shape::Any, "");
    view! {
        <div role="group" aria-label=label.clone()>
            <header><b>{label.clone()}</b> {remove}</header>
            {own}
            {text("At most", lens.key("rate"), Shape::Text, "120/h")}
            <For each=declared key=Clone::clone children=argument />
        </div>
    }
    .into_any()
}

fn conditions(all: Lens) -> AnyView {
    let pattern = move |detail: String| text(format!("Where {detail} is"), all.key(&detail), Shape::Text, "");
    view! {
        <For each=move || all.keys() key=Clone::clone children=pattern />
        {adder("Add a condition", Some("details"), all, move |detail| all.key(&detail).set("*".into()))}
        {datalist("details", DETAILS.map(str::to_owned).into())}
    }
    .into_any()
}

fn trial(Trial { condition, outcome, starts }: Trial) -> AnyView {
    let start = |(at, cause)| view! { <li>{at} <small class="cause">{cause}</small></li> };
    view! {
        <p><b>{condition}</b> " " {outcome}</p>
        <ul class="causes">{starts.into_iter().map(start).collect_view()}</ul>
    }
    .into_any()
}
