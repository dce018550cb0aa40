//! The one form component. With `public/forms.js`, it keeps the rules for pages in
//! `docs/how-it-works/architecture.md`.

use std::hash::{DefaultHasher, Hash, Hasher};

use maud::{Markup, html};
use thenward_services::secret;

use super::hidden;
use crate::fields::{TOKEN_FIELD, VERSION_FIELD};

/// A form that is posted to an action. Its key, which a live update goes by, is the action and the subject.
pub struct Form {
    action: &'static str,
    kind: Kind,
    /// The hidden fields that say what the form is for.
    subject: Vec<(&'static str, String)>,
    version: Option<String>,
    saved_text: Option<String>,
    id: Option<&'static str>,
    class: &'static str,
    label: Option<String>,
}

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Kind {
    Edit,
    Create,
    Simple,
    Action,
}

impl Form {
    /// Makes a form that shows one record, at `version`, or at `None` if the record is not stored yet.
    ///
    /// Its text is kept as a draft. Its action must pass on [`Fields::precondition`](crate::Fields::precondition).
    pub fn edit(action: &'static str, version: Option<String>) -> Self {
        Self { version: Some(version.unwrap_or_default()), ..Self::new(action, Kind::Edit) }
    }

    /// Makes a blank form for a new record. Its text is kept as a draft, and cleared once it has been used.
    pub fn create(action: &'static str) -> Self {
        Self::new(action, Kind::Create)
    }

    /// Makes a form that keeps no draft, such as a sign-in. Enter presses its first button, which must be harmless.
    pub fn simple(action: &'static str) -> Self {
        Self::new(action, Kind::Simple)
    }

    /// Makes a form whose buttons act on what is on screen. Enter in a field presses none of them.
    pub fn action(action: &'static str) -> Self {
        Self::new(action, Kind::Action)
    }

    fn new(action: &'static str, kind: Kind) -> Self {
        Self { action, kind, subject: Vec::new(), version: None, saved_text: None, id: None, class: "", label: None }
    }

    /// Adds a hidden field that says what the form is for. Nothing that is typed or open passes to another subject.
    pub fn about(mut self, name: &'static str, value: impl ToString) -> Self {
        self.subject.push((name, value.to_string()));
        self
    }

    /// Gives the stored record as text, which a conflict then shows whole.
    ///
    /// A form with numbered rows needs this, because two people's changes to it cannot be merged field by field.
    pub fn saved_text(self, text: impl Into<String>) -> Self {
        Self { saved_text: Some(text.into()), ..self }
    }

    /// Gives the form an id, by which controls elsewhere on the page belong to it.
    pub fn id(self, id: &'static str) -> Self {
        Self { id: Some(id), ..self }
    }

    pub fn class(self, class: &'static str) -> Self {
        Self { class, ..self }
    }

    /// Names the form for screen readers.
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// Renders the form around its fields and buttons. The answer appears after them.
    pub fn around(self, content: Markup) -> Markup {
        html! {
            form method="post" action={ "/actions/" (self.action) } id=[self.id] class=(self.class)
                aria-label=[&self.label] data-kind=(<&str>::from(self.kind)) data-key=(self.key())
                data-saved-text=[&self.saved_text]
            {
                // Enter presses a form's first button. Outside a dialog, this one sends nothing.
                @if self.kind == Kind::Action { button formmethod="dialog" formnovalidate hidden {} }
                (hidden(TOKEN_FIELD, secret::generate()))
                @if let Some(version) = &self.version { (hidden(VERSION_FIELD, version)) }
                @for (name, value) in &self.subject { (hidden(name, value)) }
                (content)
                div.answer data-key="answer" data-keep {}
            }
        }
    }

    /// Renders the form as one button.
    pub fn button(self, label: &str) -> Markup {
        self.around(html! { button { (label) } })
    }

    /// Renders a button that asks `question` before it reveals the form. While it is open, no live update changes it.
    pub fn confirm(self, label: &str, question: &str, content: Markup) -> Markup {
        html! {
            details.confirm name="confirm" data-key={ "confirm " (self.key()) } {
                summary.button { (label) }
                div { p { (question) } (self.around(content)) }
            }
        }
    }

    /// Like [`Self::confirm`], with one red button.
    pub fn confirm_danger(self, label: &str, question: &str, button: &str) -> Markup {
        self.confirm(label, question, html! { button.danger { (button) } })
    }

    /// Like [`Self::confirm`], for taking over `what`, which is paused for its owner. `fields` precede the button.
    pub fn confirm_take_over(self, what: &str, fields: Markup) -> Markup {
        let content = html! { (fields) button.primary { "Take over and resume" } };
        self.confirm("Take over", &format!("You become the owner of {what}, and the pause ends."), content)
    }

    fn key(&self) -> String {
        let mut hasher = DefaultHasher::new();
        (&self.subject, <&str>::from(self.kind)).hash(&mut hasher);
        format!("{} {:x}", self.action, hasher.finish())
    }
}

/// Renders the checkbox that selects an item for the form with the id `form`, which gets it in the field `ticked`.
///
/// The script keeps a tick while its item is on another page of the list, or has left the list.
pub fn tick(form: &str, value: &str, label: &str) -> Markup {
    html! { input type="checkbox" form=(form) name="ticked" value=(value) aria-label=(label) data-key=(value); }
}

/// Renders the place in a form where the script says how many items are ticked.
pub fn tick_count() -> Markup {
    html! { span.tick-count data-key="tick-count" data-keep {} }
}
