//! Rows are redrawn in place as a list changes, so what a person began in one could pass to another's subject.

use leptos::prelude::*;
use leptos::wasm_bindgen::JsCast;
use web_sys::{Element, HtmlFormElement, HtmlInputElement};

const SUBJECT: &str = "data-subject";

/// For a `details`, whose hidden fields say what it would act on.
pub fn close_if_repurposed(details: Element) {
    // Its children are redrawn after it.
    queue_microtask(move || {
        if !is_repurposed(&details, &hidden_values(&details).join("\n")) {
            return;
        }
        details.remove_attribute("open").ok();
        if let Ok(Some(form)) = details.query_selector("form") {
            form.unchecked_into::<HtmlFormElement>().reset();
        }
    });
}

fn hidden_values(within: &Element) -> Vec<String> {
    let Ok(fields) = within.query_selector_all("input[type=hidden]") else { return Vec::new() };
    (0..fields.length())
        .filter_map(|index| fields.item(index))
        .map(|field| field.unchecked_into::<HtmlInputElement>().value())
        .collect()
}

pub fn untick_if_repurposed(checkbox: Element, subject: String) {
    if is_repurposed(&checkbox, &subject) {
        checkbox.unchecked_into::<HtmlInputElement>().set_checked(false);
    }
}

fn is_repurposed(element: &Element, subject: &str) -> bool {
    let before = element.get_attribute(SUBJECT);
    element.set_attribute(SUBJECT, subject).ok();
    before.is_some_and(|before| before != subject)
}
