//! The link from each page to the part of the manual that explains it.

use maud::{Markup, html};

/// Each path, in which `*` stands for any one part, with the topic for that page and the pages below it.
/// The first entry that fits a page applies.
const TOPICS: [(&str, &str); 32] = [
    ("/access/suspended", "recover"),
    ("/access", "access"),
    ("/account", "access"),
    ("/applied", "apply"),
    ("/automation/destinations", "notifications"),
    ("/automation", "automation"),
    ("/calendar", "calendar"),
    ("/certificates", "certificates"),
    ("/code", "code-changes"),
    ("/events", "automation"),
    ("/executions", "executions"),
    ("/groups", "groups"),
    ("/machines/checks", "groups"),
    ("/machines/hosts", "ssh"),
    ("/machines", "machines"),
    ("/nodes/*/catalogs", "code-changes"),
    ("/nodes/*/decommission", "decommissioning"),
    ("/nodes/*", "fleet"),
    ("/nodes", "selectors"),
    ("/packages", "queries"),
    ("/query", "queries"),
    ("/reference", "api"),
    ("/roles", "roles"),
    ("/run", "run-now"),
    ("/search", "pages"),
    ("/servers", "servers"),
    ("/sources", "join-a-site"),
    ("/timeline/code", "code-changes"),
    ("/traits", "roles"),
    ("/updates", "patching"),
    ("/workflows/*/run", "executions"),
    ("/workflows", "workflows"),
];
/// The topic of every other page, such as the overview, the facts and the timeline.
const DEFAULT_TOPIC: &str = "fleet";

pub fn help_link(path: &str) -> Markup {
    html! {
        @if !is_within(path, "/help") { a.help href={ "/help/" (topic_for(path)) } { "Help" } }
    }
}

fn topic_for(path: &str) -> &'static str {
    let path = if crate::pages::is_run_now(path) { "/run" } else { path };
    TOPICS.iter().find(|(pattern, _)| is_within(path, pattern)).map_or(DEFAULT_TOPIC, |(_, topic)| topic)
}

fn is_within(path: &str, pattern: &str) -> bool {
    let mut parts = path.split('/');
    pattern.split('/').all(|wanted| parts.next().is_some_and(|part| wanted == "*" || part == wanted))
}

#[cfg(test)]
mod tests {
    use super::topic_for;

    #[test]
    fn a_page_has_the_topic_of_its_most_specific_entry() {
        assert_eq!(topic_for("/"), "fleet");
        assert_eq!(topic_for("/nodes"), "selectors");
        assert_eq!(topic_for("/nodes/web1/catalogs/3"), "code-changes");
        assert_eq!(topic_for("/machines/checks"), "groups");
    }
}
