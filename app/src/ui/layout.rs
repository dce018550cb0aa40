//! Cards, notices, tabs and other blocks of a page.

use maud::{Markup, Render, html};
use thenward_ui::icon::Icon;

use crate::Visit;

pub fn icon(icon: Icon) -> Markup {
    html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(icon.path()) {} } }
}

/// Renders a boxed section of a page.
pub fn card(content: impl Render) -> Markup {
    html! { section.card { (content) } }
}

pub fn titled_card(title: &str, content: impl Render) -> Markup {
    card_with(title, html! {}, content)
}

/// Renders a card with a link or some buttons beside its title.
pub fn card_with(title: &str, beside_title: Markup, content: impl Render) -> Markup {
    html! { section.card { header { h2 { (title) } (beside_title) } (content) } }
}

pub fn warning(content: impl Render) -> Markup {
    html! { div.notice.warning { div { (content) } } }
}

/// Renders an empty state, with advice on how to fill the page.
pub fn empty(title: &str, advice: &str) -> Markup {
    html! { div.empty { b { (title) } p { (advice) } } }
}

/// Like [`empty`], with a command or a setting to copy.
pub fn empty_with_example(title: &str, advice: &str, example: &str) -> Markup {
    html! { div.empty { b { (title) } p { (advice) } pre.command tabindex="0" { (example) } } }
}

pub fn no_nodes_yet(visit: &Visit) -> Markup {
    let advice = "Point Puppet or Chef at this server, as the Sources page shows. Or copy ca.pem from the server’s \
                  data folder to a machine and start the agent there; its request then waits under \
                  Certificates.";
    let command = format!(
        "thenward-agent --server {} --ca-file ca.pem \\\n  \
        --data /var/lib/thenward-agent --name \"$(hostname -f)\" --fact role=web",
        visit.site.fleet_url
    );
    empty_with_example("No nodes yet", advice, &command)
}

/// Renders one way to set something up: what it is for, where it goes, and the lines to copy.
pub fn setup_snippet(title: &str, advice: &str, text: &str) -> Markup {
    html! { div.way { b { (title) } span.cause { (advice) } pre.command tabindex="0" { (text) } } }
}

/// Renders one labelled value of a `dl.facts`.
pub fn labelled(label: &str, value: impl Render) -> Markup {
    html! { div { dt { (label) } dd { (value) } } }
}

pub fn or_dash(value: Option<impl Render>) -> Markup {
    html! { @if let Some(value) = value { (value) } @else { span.quiet { "–" } } }
}

/// Renders a small label after other text.
pub fn tag(text: &str) -> Markup {
    html! { " " span.tag { (text) } }
}

/// Renders a unified diff. The signs are kept, so that colour is not the only mark of a change.
pub fn diff(text: &str) -> Markup {
    let class = |line: &str| match line.chars().next() {
        Some('+') => Some("good"),
        Some('-') => Some("bad"),
        Some('@') => Some("quiet"),
        _ => None,
    };
    html! { pre.diff tabindex="0" { @for line in text.lines() { span class=[class(line)] { (line) "\n" } } } }
}

/// Renders tabs that link to the pages of one section, which are given as path and label.
pub fn section_tabs(visit: &Visit, section: &str, tabs: &[(&str, &str)]) -> Markup {
    html! {
        nav.tabs aria-label=(section) {
            @for (path, label) in tabs {
                a href=(path) aria-current=[(*path == visit.path).then_some("page")] { (label) }
            }
        }
    }
}
