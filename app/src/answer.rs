//! What an action says, and where it leads.

use maud::{Markup, Render, html};
use thenward_services::Ticket;

/// The result of an action that was not refused.
#[derive(Clone)]
pub struct Answer {
    message: Option<String>,
    /// What is shown below the message, such as a preview or a new token.
    details: Option<Markup>,
    is_warning: bool,
    /// Whether the form has served its purpose. Otherwise nothing was changed, and the form keeps what was typed.
    pub is_done: bool,
    /// The address to go to. Without one, the page stays and is brought up to date.
    pub location: Option<String>,
    pub session: Option<SessionChange>,
}

/// Signs the browser in or out.
#[derive(Clone, Copy)]
pub enum SessionChange {
    Begin(Ticket),
    End,
}

impl Answer {
    const SILENT: Self =
        Self { message: None, details: None, is_warning: false, is_done: true, location: None, session: None };

    /// Says what was changed.
    pub(crate) fn done(message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..Self::SILENT }
    }

    /// Goes to another page, with no message.
    pub(crate) fn go(location: impl Into<String>) -> Self {
        Self::SILENT.then_go(location)
    }

    /// Says what would be changed. A button in its details submits the same form again.
    pub(crate) fn preview(message: impl Into<String>) -> Self {
        Self { is_done: false, ..Self::done(message) }
    }

    /// Like [`Self::preview`], as a warning.
    pub(crate) fn ask(message: impl Into<String>) -> Self {
        Self::preview(message).as_warning()
    }

    /// Shows the page at another address, and keeps what was typed.
    pub(crate) fn show(location: impl Into<String>) -> Self {
        Self { is_done: false, ..Self::go(location) }
    }

    pub(crate) fn then_go(self, location: impl Into<String>) -> Self {
        Self { location: Some(location.into()), ..self }
    }

    #[expect(clippy::wrong_self_convention, reason = "it is a step of a builder")]
    pub(crate) fn as_warning(self) -> Self {
        Self { is_warning: true, ..self }
    }

    /// Adds markup below the message.
    pub(crate) fn with(self, more: Markup) -> Self {
        let details = html! { @if let Some(earlier) = &self.details { (earlier) } (more) };
        Self { details: Some(details), ..self }
    }

    /// Adds text that is to be read or copied verbatim. `title` may be empty, and empty `text` adds nothing.
    pub(crate) fn with_listing(self, title: &str, text: &str) -> Self {
        if text.is_empty() {
            return self;
        }
        self.with(html! { @if !title.is_empty() { b.listing { (title) } } pre.command tabindex="0" { (text) } })
    }

    pub(crate) fn with_session(self, change: SessionChange) -> Self {
        Self { session: Some(change), ..self }
    }

    /// Whether the answer holds something that no page shows, so that a plain form must not be redirected past it.
    pub fn must_be_read(&self) -> bool {
        self.details.is_some() || self.is_warning || (!self.is_done && self.message.is_some())
    }
}

impl Render for Answer {
    fn render(&self) -> Markup {
        let tone = match (self.is_warning, self.is_done) {
            (true, _) => "warning",
            (false, true) => "good",
            (false, false) => "changed",
        };
        html! {
            @if let Some(message) = &self.message {
                div.notice.(tone) role="status" {
                    div { (message) @if let Some(details) = &self.details { div.details { (details) } } }
                }
            }
        }
    }
}
