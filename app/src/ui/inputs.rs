//! The controls inside forms.

use maud::{Markup, Render, html};

pub fn hidden(name: &str, value: impl ToString) -> Markup {
    html! { input type="hidden" name=(name) value=(value.to_string()); }
}

/// A text input, a text area or a choice, with its label.
///
/// It does not turn `autocomplete` off, because without scripts that is how Back returns to what was typed.
pub struct Input<'a> {
    label: &'a str,
    name: String,
    control: Control<'a>,
    value: String,
    placeholder: &'a str,
    hint: &'a str,
    class: &'a str,
    is_required: bool,
    /// The id of the `datalist` with its suggestions.
    list: Option<&'a str>,
}

enum Control<'a> {
    Line { kind: &'static str, autocomplete: Option<&'a str> },
    Selector,
    Area { rows: usize },
    Choice(Vec<(String, String)>),
}

impl<'a> Input<'a> {
    pub fn text(label: &'a str, name: impl Into<String>) -> Self {
        Self::new(label, name.into(), Control::Line { kind: "text", autocomplete: None })
    }

    /// Makes an input for a whole number that is not negative.
    pub fn number(label: &'a str, name: impl Into<String>) -> Self {
        Self::new(label, name.into(), Control::Line { kind: "number", autocomplete: None })
    }

    /// Makes an input for a date and a time of day, which [`Visit::read_time`](crate::Visit::read_time) reads.
    pub fn time(label: &'a str, name: impl Into<String>) -> Self {
        Self::new(label, name.into(), Control::Line { kind: "datetime-local", autocomplete: None })
    }

    /// Makes an input for a secret, which no draft keeps. `autocomplete` tells a password manager what it is for.
    pub fn password(label: &'a str, name: impl Into<String>, autocomplete: &'a str) -> Self {
        Self::new(label, name.into(), Control::Line { kind: "password", autocomplete: Some(autocomplete) })
    }

    /// Makes an input for a node selector, with completion.
    pub fn selector(label: &'a str, name: impl Into<String>) -> Self {
        Self::new(label, name.into(), Control::Selector)
    }

    /// Makes a text area for YAML or other code.
    pub fn area(label: &'a str, name: impl Into<String>, rows: usize) -> Self {
        Self::new(label, name.into(), Control::Area { rows })
    }

    /// Makes a choice among options, which are pairs of value and label.
    pub fn choice<V: ToString, L: ToString>(
        label: &'a str,
        name: impl Into<String>,
        options: impl IntoIterator<Item = (V, L)>,
    ) -> Self {
        let options = options.into_iter().map(|(value, label)| (value.to_string(), label.to_string())).collect();
        Self::new(label, name.into(), Control::Choice(options))
    }

    fn new(label: &'a str, name: String, control: Control<'a>) -> Self {
        let value = String::new();
        Self { label, name, control, value, placeholder: "", hint: "", class: "", is_required: false, list: None }
    }

    pub fn value(self, value: impl ToString) -> Self {
        Self { value: value.to_string(), ..self }
    }

    pub fn optional_value(self, value: Option<impl ToString>) -> Self {
        Self { value: value.map(|value| value.to_string()).unwrap_or_default(), ..self }
    }

    pub fn placeholder(self, placeholder: &'a str) -> Self {
        Self { placeholder, ..self }
    }

    /// Adds a line of explanation below the control.
    pub fn hint(self, hint: &'a str) -> Self {
        Self { hint, ..self }
    }

    /// Sets the class of the label, which is the outer element.
    pub fn class(self, class: &'a str) -> Self {
        Self { class, ..self }
    }

    pub fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    /// Offers the values of the [`datalist`] that has this id.
    pub fn list(self, id: &'a str) -> Self {
        Self { list: Some(id), ..self }
    }

    fn control(&self) -> Markup {
        let Self { name, value, placeholder, is_required, list, .. } = self;
        html! {
            @match &self.control {
                Control::Line { kind, autocomplete } => {
                    input type=(kind) name=(name) value=(value) placeholder=(placeholder) required[*is_required]
                        list=[list] min=[(*kind == "number").then_some(0)] autocomplete=[autocomplete]
                        spellcheck="false";
                }
                Control::Selector => {
                    input.code name=(name) value=(value) placeholder=(placeholder) required[*is_required]
                        list="selectors" spellcheck="false";
                }
                Control::Area { rows } => {
                    // A browser drops the first line break of a text area, which must not be the text's own.
                    textarea.code name=(name) rows=(rows) placeholder=(placeholder) required[*is_required]
                        aria-label=(self.label) spellcheck="false" { "\n" (value) }
                }
                Control::Choice(options) => {
                    select name=(name) required[*is_required] aria-label=(self.label) {
                        @for (option, label) in options { option value=(option) selected[option == value] { (label) } }
                        // A stored value that is no longer offered must not silently become the first option.
                        @if !value.is_empty() && options.iter().all(|(option, _)| option != value) {
                            option value=(value) selected { (value) }
                        }
                    }
                }
            }
        }
    }
}

impl Render for Input<'_> {
    fn render(&self) -> Markup {
        html! {
            label class=(self.class) {
                (self.label) " " (self.control())
                @if !self.hint.is_empty() { small { (self.hint) } }
            }
        }
    }
}

/// Renders a checkbox, which [`Fields::flag`](crate::Fields::flag) reads. `hint` may be empty.
pub fn checkbox(label: &str, name: &str, is_ticked: bool, hint: &str) -> Markup {
    html! {
        label.check {
            input type="checkbox" name=(name) value="true" checked[is_ticked];
            span { (label) @if !hint.is_empty() { " " small.cause { (hint) } } }
        }
    }
}

/// Renders the checkbox `force`, with which a form makes a change that would otherwise be refused.
pub fn force_box(label: &str) -> Markup {
    checkbox(label, "force", false, "")
}

pub fn datalist(id: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> Markup {
    html! { datalist id=(id) { @for value in values { option value=(value.as_ref()) {} } } }
}
