//! `/help` and `/help/{topic}`: the manual, rendered from the Markdown that the binary embeds.
//!
//! A topic is the name of a file without its folder, and without `.md`.

use maud::PreEscaped;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::pages::prelude::*;

const INDEX: &str = "README";

pub async fn page(visit: &Visit) -> Result<Page> {
    let topic = visit.parts.get("topic").unwrap_or(INDEX);
    let Some((name, text)) = find(visit, topic) else {
        return Err(Failure::not_found(format!("The manual has no page “{topic}”")));
    };
    let page = match text.strip_prefix("# ").and_then(|text| text.split_once('\n')) {
        Some((title, body)) if name.ends_with(".md") => Page::new(title.replace('`', ""), article(render(visit, body))),
        _ => Page::new(name, article(html! { pre tabindex="0" { (text) } })),
    };
    Ok(if topic == INDEX { page.still() } else { page.within("Help", "/help").still() })
}

fn find(visit: &Visit, topic: &str) -> Option<(&'static str, &'static str)> {
    visit.site.manual.iter().copied().find(|(name, _)| topic_of(name) == topic)
}

fn topic_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default().trim_end_matches(".md")
}

fn article(content: Markup) -> Markup {
    html! { article.card.manual { (content) } }
}

fn render(visit: &Visit, markdown: &str) -> Markup {
    let mut events: Vec<_> = Parser::new_ext(markdown, Options::ENABLE_TABLES).collect();
    for position in 0..events.len() {
        let (event, following) = events[position..].split_at_mut(1);
        match &mut event[0] {
            Event::Start(Tag::Heading { id, .. }) => *id = Some(anchor(following).into()),
            Event::Start(Tag::Image { dest_url, .. }) => {
                *dest_url = format!("{}/{}", visit.site.assets.folder, topic_of(dest_url)).into();
            }
            Event::Start(Tag::Link { dest_url, .. }) => {
                // A file of the repository that is not in the manual has no address here.
                let opening = html! { a href=[address(visit, dest_url)] {} }.into_string();
                event[0] = Event::InlineHtml(opening.trim_end_matches("</a>").to_owned().into());
            }
            _ => {}
        }
    }
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events.into_iter());
    // A keyboard can scroll a wide listing or table only if that takes the focus.
    PreEscaped(html.replace("<pre>", r#"<pre tabindex="0">"#).replace("<table>", r#"<table tabindex="0">"#))
}

/// Returns the id of the heading whose content starts `events`, which is the id that GitHub gives it.
fn anchor(events: &[Event]) -> String {
    let content = events.iter().take_while(|event| !matches!(event, Event::End(TagEnd::Heading(_))));
    let words = content.filter_map(|event| match event {
        Event::Text(text) | Event::Code(text) => Some(text.as_ref()),
        _ => None,
    });
    let id = words.collect::<String>().to_lowercase().replace(' ', "-");
    id.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
}

/// Converts a link between the manual's files into an address on this server.
fn address(visit: &Visit, link: &str) -> Option<String> {
    let (path, fragment) = link.split_at(link.find('#').unwrap_or(link.len()));
    if path.is_empty() || path.contains("://") {
        return Some(link.to_owned());
    }
    find(visit, topic_of(path)).map(|_| format!("/help/{}{fragment}", topic_of(path)))
}
