//! A page: its heading, its content, and how it keeps up to date.

use maud::{Markup, html};

use crate::document::{Document, standalone};
use crate::help_link::help_link;
use crate::{Failure, Visit, frame};

/// What a page's function returns.
pub struct Page {
    title: String,
    /// The label and path of the list that this page is an item of.
    parent: Option<(String, String)>,
    beside_heading: Markup,
    content: Markup,
    layout: Layout,
    updates: Updates,
    has_editor: bool,
}

enum Layout {
    Framed,
    Standalone,
    Redirect(String),
}

/// When the script fetches an open page again.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Updates {
    /// The page is fetched after each event, and now and then without one.
    Live,
    /// The page is also fetched every few seconds, because its data changes without an event.
    Polled,
    /// The page changes only when its reader does something.
    Still,
}

/// The response to a request for a page.
pub enum Rendered {
    Document { status: u16, html: String },
    Redirect(String),
}

impl Page {
    pub(crate) fn new(title: impl Into<String>, content: Markup) -> Self {
        Self {
            title: title.into(),
            parent: None,
            beside_heading: html! {},
            content,
            layout: Layout::Framed,
            updates: Updates::Live,
            has_editor: false,
        }
    }

    /// Makes a page without the menu, for someone who may not have signed in.
    pub(crate) fn standalone(title: impl Into<String>, content: Markup) -> Self {
        Self { layout: Layout::Standalone, ..Self::new(title, content) }
    }

    pub(crate) fn redirect(location: impl Into<String>) -> Self {
        Self { layout: Layout::Redirect(location.into()), ..Self::new("", html! {}) }
    }

    pub(crate) fn failed(visit: &Visit, failure: Failure) -> Self {
        let title = match failure.status {
            403 => "Not allowed",
            404 => "Not found",
            _ => "This page cannot be shown",
        };
        Self::new(title, visit.show_failure(failure))
    }

    /// Puts a link to the list that this page is an item of before the title.
    pub(crate) fn within(self, label: impl Into<String>, path: impl Into<String>) -> Self {
        Self { parent: Some((label.into(), path.into())), ..self }
    }

    /// Puts a state or a `div.actions` beside the heading.
    pub(crate) fn beside_heading(self, markup: Markup) -> Self {
        Self { beside_heading: markup, ..self }
    }

    pub(crate) fn polled(self) -> Self {
        Self { updates: Updates::Polled, ..self }
    }

    pub(crate) fn still(self) -> Self {
        Self { updates: Updates::Still, ..self }
    }

    /// Loads the editor, which takes the place of the element with the id `editor`.
    pub(crate) fn with_editor(self) -> Self {
        Self { has_editor: true, ..self.still() }
    }

    pub async fn render(self, visit: &Visit) -> Rendered {
        let (body, updates) = match self.layout {
            Layout::Redirect(location) => return Rendered::Redirect(location),
            Layout::Framed if visit.is_signed_in() => {
                let content = html! {
                    header.page-head {
                        h1 {
                            @if let Some((label, path)) = &self.parent { a href=(path) { (label) } }
                            span { (self.title) }
                        }
                        (self.beside_heading)
                        (help_link(&visit.path))
                    }
                    (self.content)
                };
                (frame::around(visit, content).await, Some(self.updates))
            }
            Layout::Framed | Layout::Standalone => (standalone(&self.title, self.content), None),
        };
        let document = Document { title: &self.title, updates, has_editor: self.has_editor, body };
        Rendered::Document { status: visit.status(), html: document.render(visit.site.assets) }
    }
}
