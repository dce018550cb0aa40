//! The side panel's inputs. Each input commits its text when it loses the focus, or on Enter.

use leptos::prelude::*;
use serde_json::Value;
use thenward_model::executions::workflow::{as_text, from_text};
use thenward_ui::icon::Icon;

use super::lens::Lens;
use crate::parts::draw;

/// The rule by which typed text is parsed into a value.
#[derive(Clone, Copy)]
pub enum Shape {
    Text,
    /// The text is parsed as a number, a boolean or JSON, and otherwise stays text.
    Any,
    /// The text is a comma-separated list.
    List,
}

pub fn text(label: impl Into<String>, lens: Lens, shape: Shape, example: impl Into<String>) -> AnyView {
    suggested(label, lens, shape, example, None)
}

/// Renders a text input with suggestions. `options` is the id of the `datalist` that holds them.
pub fn suggested(
    label: impl Into<String>,
    lens: Lens,
    shape: Shape,
    example: impl Into<String>,
    options: Option<&'static str>,
) -> AnyView {
    let shown = Memo::new(move |_| match (&*lens.value.read(), shape) {
        (list @ Value::Array(_), Shape::Any) => list.to_string(),
        (value, _) => as_text(value),
    });
    let read = move |typed: &str| match shape {
        _ if typed.is_empty() => Value::Null,
        Shape::Text => typed.into(),
        Shape::Any if typed.starts_with(['[', '{']) => serde_json::from_str(typed).unwrap_or_else(|_| typed.into()),
        Shape::List if typed.contains(',') => {
            typed.split(',').map(str::trim).filter(|item| !item.is_empty()).map(from_text).collect()
        }
        Shape::Any | Shape::List => from_text(typed),
    };
    view! {
        <label>
            {label.into()}
            <input
                placeholder=example.into()
                list=options
                autocomplete="off"
                spellcheck="false"
                value=shown.get_untracked()
                prop:value=shown
                on:change:target=move |event| lens.set(read(event.target().value().trim()))
            />
        </label>
    }
    .into_any()
}

/// Renders an input for text that may have several lines.
pub fn area(label: &'static str, lens: Lens) -> AnyView {
    let shown = Memo::new(move |_| as_text(&lens.value.read()));
    view! {
        <label>
            {label}
            <textarea
                class="code"
                rows="3"
                aria-label=label
                spellcheck="false"
                prop:value=shown
                on:change:target=move |event| lens.set(event.target().value().into())
            />
        </label>
    }
    .into_any()
}

pub fn flag(label: &'static str, lens: Lens) -> AnyView {
    let is_set = move || matches!(as_text(&lens.value.read()).to_lowercase().as_str(), "true" | "yes" | "on");
    let change = move |is_set: bool| lens.set(if is_set { true.into() } else { Value::Null });
    view! {
        <label class="check">
            <input type="checkbox" prop:checked=is_set on:change:target=move |event| change(event.target().checked()) />
            {label}
        </label>
    }
    .into_any()
}

/// Renders a choice among `words`, given as value and label. The first is the default, which the file omits.
pub fn word(label: &'static str, lens: Lens, words: &'static [(&'static str, &'static str)]) -> AnyView {
    let current = move || {
        Some(as_text(&lens.value.read()).to_lowercase())
            .filter(|word| !word.is_empty())
            .unwrap_or_else(|| words[0].0.to_owned())
    };
    let select = select(label, words.to_vec(), Signal::derive(current), move |word| {
        lens.set(if word == words[0].0 { Value::Null } else { word.into() })
    });
    view! { <label>{label} {select}</label> }.into_any()
}

pub fn select(
    label: &'static str,
    options: Vec<(&'static str, &'static str)>,
    current: Signal<String>,
    choose: impl Fn(&str) + 'static,
) -> AnyView {
    let option = move |(value, words): (&'static str, &'static str)| {
        view! { <option value=value prop:selected=move || *current.read() == value>{words}</option> }
    };
    view! {
        <select aria-label=label on:change:target=move |event| choose(&event.target().value())>
            {options.into_iter().map(option).collect_view()}
        </select>
    }
    .into_any()
}

/// Renders an input for the name of a new item of the map `items`. The input clears itself after each entry.
///
/// A name that the map has already is refused, since adding it again would replace its value.
pub fn adder(
    label: &'static str,
    options: Option<&'static str>,
    items: Lens,
    add: impl Fn(String) + 'static,
) -> AnyView {
    let refusal = RwSignal::new(None);
    let enter = move |input: web_sys::HtmlInputElement| {
        let name = input.value().trim().to_owned();
        let is_taken = items.value.read_untracked().get(&name).is_some();
        refusal.set(is_taken.then(|| format!("“{name}” exists already.")));
        input.set_value("");
        if !is_taken && !name.is_empty() {
            add(name);
        }
    };
    view! {
        <input
            class="adder"
            aria-label=label
            placeholder=format!("{label}…")
            list=options
            autocomplete="off"
            on:input=move |_| refusal.set(None)
            on:change:target=move |event| enter(event.target())
        />
        {move || refusal.get().map(|text| view! { <small role="alert">{text}</small> })}
    }
    .into_any()
}

pub fn icon_button(icon: Icon, label: String, press: impl Fn() + 'static) -> AnyView {
    view! {
        <button class="plain" aria-label=label.clone() title=label on:click=move |_| press()>{draw(icon)}</button>
    }
    .into_any()
}

/// Lays three fields out side by side.
pub fn triple(fields: [AnyView; 3]) -> AnyView {
    view! { <div class="pair">{fields}</div> }.into_any()
}

pub fn pair(left: AnyView, right: AnyView) -> AnyView {
    view! { <div class="pair">{left} {right}</div> }.into_any()
}

/// Renders a collapsible section that starts open if any of `lenses` has a value. Its summary counts those values.
pub fn section(title: &'static str, is_open: bool, lenses: &[Lens], content: impl IntoAny) -> AnyView {
    let lenses = lenses.to_vec();
    let used = Memo::new(move |_| lenses.iter().filter(|lens| !lens.value.read().is_null()).count());
    view! {
        <details open=is_open || used.get_untracked() != 0>
            <summary>{title} <small>{move || (used.get() > 0).then(|| format!("{} set", used.get()))}</small></summary>
            <div>{content.into_any()}</div>
        </details>
    }
    .into_any()
}
