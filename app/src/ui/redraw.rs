//! Directives that reset a control when its row is reused. Rows are redrawn in place as a list changes, so an open
//! confirmation or a tick could otherwise pass to another item.

use leptos::prelude::*;
use leptos::wasm_bindgen::JsCast;
use web_sys::{Element, HtmlFormElement, HtmlInputElement};

const SUBJECT_ATTRIBUTE: &str = "data-subject";

/// Closes and resets a `details` element when its hidden fields, which identify what it acts on, have changed.
pub fn close_if_repurposed(details: Element) {
    // The check is deferred, because the element's children are redrawn after the element itself.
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

/// Clears a checkbox when it comes to stand for another subject.
pub fn untick_if_repurposed(checkbox: Element, subject: String) {
    if is_repurposed(&checkbox, &subject) {
        checkbox.unchecked_into::<HtmlInputElement>().set_checked(false);
    }
}

/// Records `subject` on the element, and returns whether the element had a different one before.
fn is_repurposed(element: &Element, subject: &str) -> bool {
    let before = element.get_attribute(SUBJECT_ATTRIBUTE);
    element.set_attribute(SUBJECT_ATTRIBUTE, subject).ok();
    before.is_some_and(|before| before != subject)
}
