//! The one table component. Every row has a key, so that a live update never turns one item's row into another's.

use maud::{Markup, Render, html};
use thenward_model::core::list::List;

use crate::Visit;

/// A table, with what it shows when it is empty, and what it says when it is cut.
pub struct Table {
    head: Markup,
    class: &'static str,
    rows: Vec<Row>,
    when_empty: Markup,
    footer: Markup,
}

pub struct Row {
    key: String,
    cells: Markup,
    class: Option<&'static str>,
    is_current: bool,
}

impl Table {
    /// A heading that starts with `>` marks a column that is aligned to the right.
    pub fn new(headings: &[&str], rows: impl IntoIterator<Item = Row>) -> Self {
        let head = html! {
            @for heading in headings { th.end[heading.starts_with('>')] { (heading.trim_start_matches('>')) } }
        };
        Self::with_head(head, rows)
    }

    /// Makes a table with heading cells of its own, such as links that sort it.
    pub fn with_head(head: Markup, rows: impl IntoIterator<Item = Row>) -> Self {
        Self { head, class: "", rows: rows.into_iter().collect(), when_empty: html! {}, footer: html! {} }
    }

    /// Makes a table of one page of a list, with links to the other pages.
    pub fn paged<T>(visit: &Visit, headings: &[&str], list: &List<T>, row: impl FnMut(&T) -> Row) -> Self {
        Self::new(headings, list.items.iter().map(row)).footer(pager(visit, list))
    }

    pub fn class(self, class: &'static str) -> Self {
        Self { class, ..self }
    }

    /// Sets what is shown in place of a table with no rows.
    pub fn or_empty(self, when_empty: Markup) -> Self {
        Self { when_empty, ..self }
    }

    /// Sets what follows the rows: a [`pager`], or a [`cut_note`].
    pub fn footer(self, footer: Markup) -> Self {
        Self { footer, ..self }
    }
}

impl Render for Table {
    fn render(&self) -> Markup {
        html! {
            @if self.rows.is_empty() {
                (self.when_empty)
            } @else {
                div.scroll tabindex="0" data-rows {
                    table class=(self.class) {
                        thead { tr { (self.head) } }
                        tbody {
                            @for row in &self.rows {
                                @let current = row.is_current.then_some("true");
                                tr data-key=(row.key) class=[row.class] aria-current=[current] { (row.cells) }
                            }
                        }
                    }
                }
            }
            (self.footer)
        }
    }
}

impl Row {
    /// `key` identifies the item among the table's others, and `cells` are its `td` elements.
    pub fn new(key: impl ToString, cells: Markup) -> Self {
        Self { key: key.to_string(), cells, class: None, is_current: false }
    }

    pub fn class(self, class: &'static str) -> Self {
        Self { class: Some(class), ..self }
    }

    /// Marks the row whose item the rest of the page shows.
    pub fn current(self, is_current: bool) -> Self {
        Self { is_current, ..self }
    }
}

/// Renders links to a list's first and next pages, or nothing if the list fits on one page.
pub fn pager<T>(visit: &Visit, list: &List<T>) -> Markup {
    let is_first = visit.query.get("cursor").is_none();
    html! {
        @if !is_first || list.next.is_some() {
            footer.pager {
                span { (list.items.len()) " of " (list.total) }
                @if !is_first { a.button href=(visit.here_with(&[])) { "First page" } }
                @if let Some(next) = &list.next { a.button href=(visit.here_with(&[("cursor", next)])) { "Next page" } }
            }
        }
    }
}

/// Says that only `shown` of `total` items are there, and links to them all. It renders nothing if none is missing.
pub fn cut_note(shown: usize, total: u64, all: &str) -> Markup {
    html! {
        @if total > shown as u64 {
            footer.pager { span { (shown) " of " (total) " are shown." } a.button href=(all) { "Show all" } }
        }
    }
}
