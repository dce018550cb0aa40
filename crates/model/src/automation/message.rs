//! Words events for people, in the forms of chat, Teams and mail. A burst of events is one message.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::core::event::Event;
use crate::core::text::shorten;

/// The most events that one message spells out. With [`MAX_LINE_CHARS`], a card stays under Teams' limit of 28 KB.
const MAX_LINES: usize = 10;
const MAX_LINE_CHARS: usize = 400;
const MAX_SUBJECT_CHARS: usize = 120;
/// These replacements stop text that came from a node from becoming a mention or a link in a chat.
const CHAT_ESCAPES: [(&str, &str); 5] =
    [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("@", "@\u{200b}"), ("](", "]\u{200b}(")];

/// One message about one or more events. It is stored with its delivery, so that later events can join it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// The address at which people reach the pages.
    site: String,
    lines: Vec<Line>,
    /// How many events have no line.
    left_out: u32,
}

/// One event: what happened, to what and why, and the page on which to act on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Line {
    event: i64,
    kind: String,
    text: String,
    label: String,
    path: String,
}

impl Message {
    pub fn new(site: &str) -> Self {
        Self { site: site.trim_end_matches('/').to_owned(), ..Self::default() }
    }

    /// Adds an event. A full message still makes room for the first of another type, such as a request for approval.
    pub fn add(&mut self, event: &Event) {
        let line = Line::of(event);
        if self.lines.len() == MAX_LINES {
            self.left_out += 1;
            let count = |kind: &str| self.lines.iter().filter(|line| line.kind == kind).count();
            let repeated = self.lines.iter().rposition(|other| count(&other.kind) > 1);
            match repeated.filter(|_| count(&line.kind) == 0) {
                Some(position) => self.lines.remove(position),
                None => return,
            };
        }
        self.lines.push(line);
    }

    /// Replaces the line of an event that has been rewritten, if it has one.
    pub fn reword(&mut self, event: &Event) {
        if let Some(line) = self.lines.iter_mut().find(|line| line.event == event.id) {
            *line = Line::of(event);
        }
    }

    pub fn event_count(&self) -> u32 {
        self.lines.len() as u32 + self.left_out
    }

    /// The body for Slack, Mattermost or Google Chat.
    pub fn for_chat(&self) -> Value {
        let escaped = |text: &str| CHAT_ESCAPES.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
        let line = |line: &Line| {
            format!("`{}` {} <{}{}|{}>", line.kind, escaped(&line.text), self.site, line.path, line.label)
        };
        let rest = self.rest().map(|(text, url)| format!("{text} <{url}|All events>"));
        json!({ "text": self.lines.iter().map(line).chain(rest).collect::<Vec<_>>().join("\n") })
    }

    /// The body for a webhook of Teams. Its text is in `TextRun`s, which unlike `TextBlock`s read no Markdown.
    pub fn for_teams(&self) -> Value {
        let paragraph = |text: &str, label: &str, url: String| {
            let action = json!({ "type": "Action.OpenUrl", "title": label, "url": url });
            let text = json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": text }] });
            [text, json!({ "type": "ActionSet", "actions": [action] })]
        };
        let lines = self.lines.iter().map(|line| paragraph(&line.text, &line.label, self.url_of(line)));
        let rest = self.rest().map(|(text, url)| paragraph(&text, "All events", url));
        let body: Vec<_> = lines.chain(rest).flatten().collect();
        let card = json!({ "type": "AdaptiveCard", "version": "1.2", "body": body });
        let attachment = json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card });
        json!({ "type": "message", "attachments": [attachment] })
    }

    /// A mail's subject, which is one line.
    pub fn subject(&self) -> String {
        let first = self.lines.first().map(|line| shorten(&line.text, MAX_SUBJECT_CHARS)).unwrap_or_default();
        match self.event_count() {
            ..2 => format!("[Thenward] {first}"),
            count => format!("[Thenward] {count} events: {first}"),
        }
    }

    /// A mail's plain text.
    pub fn for_mail(&self) -> String {
        let lines = self.lines.iter().map(|line| format!("{}\n{}: {}\n", line.text, line.label, self.url_of(line)));
        let rest = self.rest().map(|(text, url)| format!("{text}\n{url}\n"));
        lines.chain(rest).collect::<Vec<_>>().join("\n")
    }

    fn url_of(&self, line: &Line) -> String {
        format!("{}{}", self.site, line.path)
    }

    /// The sentence about the events that have no line, and the address of the event log.
    fn rest(&self) -> Option<(String, String)> {
        (self.left_out > 0).then(|| (format!("And {} more.", self.left_out), format!("{}/events", self.site)))
    }
}

impl Line {
    fn of(event: &Event) -> Self {
        let what = &event.what;
        let is_of_execution = matches!(what.kind.subject(), "execution" | "step" | "approval" | "job" | "blackout");
        let execution = what.execution.filter(|_| is_of_execution);
        let workflow = what.details.get("workflow").and_then(Value::as_str).unwrap_or("Execution");
        let mut text = match (execution, what.message.strip_prefix(&format!("{workflow} "))) {
            (Some(id), Some(predicate)) => format!("{workflow} #{id} {predicate}"),
            (Some(id), None) => format!("{workflow} #{id}: {}", what.message),
            (None, _) => what.message.clone(),
        };
        text = shorten(&text, MAX_LINE_CHARS);
        text.extend(event.actor.iter().map(|actor| format!(" · {actor}")));
        let run = what.node.as_ref().zip(what.details.get("run"));
        let (label, path) = match (execution, run, what.kind.as_str()) {
            (Some(id), _, "approval.requested") => ("Approve or refuse", format!("/executions/{id}")),
            (Some(id), ..) => ("Open the execution", format!("/executions/{id}")),
            (_, Some((node, run)), _) => ("Open the run", format!("/nodes/{node}/runs/{run}")),
            (.., "certificate.requested") => ("Open the requests", "/certificates".to_owned()),
            (.., "destination.test") => ("Open Notifications", "/automation/destinations".to_owned()),
            _ => ("Open the event", format!("/events/{}", event.id)),
        };
        // A line break would let a node's text pass for another event, or for a mail's header.
        let text = text.replace(|character: char| character.is_control(), " ");
        Self { event: event.id, kind: what.kind.to_string(), text, label: label.into(), path }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::event::{EventKind, NewEvent};
    use crate::executions::execution::ExecutionId;

    fn message(events: impl IntoIterator<Item = NewEvent>) -> Message {
        let mut message = Message::new("https://t.test/");
        for what in events {
            message.add(&Event { id: 7, at: Default::default(), actor: None, what });
        }
        message
    }

    fn in_patch(kind: EventKind, text: &str) -> NewEvent {
        NewEvent::new(kind, text).in_execution(ExecutionId(12)).with("workflow", "patch")
    }

    #[test]
    fn a_failure_names_its_execution_and_links_to_it() {
        let failed = message([in_patch(EventKind::ExecutionFailed, "patch failed. web1: <!here>\r\nBcc: a@b.test")]);
        let text = "`execution.failed` patch #12 failed. web1: &lt;!here&gt;  Bcc: a@\u{200b}b.test \
            <https://t.test/executions/12|Open the execution>";
        assert_eq!(failed.for_chat(), json!({ "text": text }));
        assert_eq!(failed.subject(), "[Thenward] patch #12 failed. web1: <!here>  Bcc: a@b.test");
    }

    #[test]
    fn a_burst_does_not_hide_a_request_for_approval_and_fits_into_teams() {
        let failure = NewEvent::new(EventKind::RunFailed, "𝕩".repeat(5000)).on_node("web1").with("run", 3);
        let burst = message(vec![failure; 400].into_iter().chain([in_patch(EventKind::ApprovalRequested, "Go?")]));
        assert_eq!(burst.event_count(), 401);
        let mail = burst.for_mail();
        assert!(mail.contains("Open the run: https://t.test/nodes/web1/runs/3\n"));
        assert!(mail.contains("patch #12: Go?\nApprove or refuse: https://t.test/executions/12\n\nAnd 391 more."));
        assert!(burst.for_teams().to_string().len() < 28_000);
    }
}
