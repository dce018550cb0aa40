//! Writes an event as the body of a webhook.

use serde_json::json;

use super::destination::Format;
use crate::core::event::Event;
use crate::core::text::shorten;

/// These replacements stop text that came from a node from becoming a mention or a link in a chat.
const CHAT_ESCAPES: [(&str, &str); 5] =
    [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("@", "@\u{200b}"), ("](", "]\u{200b}(")];

impl Format {
    /// The body of the webhook that reports an event.
    pub fn body(self, event: &Event) -> String {
        match self {
            Self::Json => json!(event).to_string(),
            Self::Chat => json!({ "text": chat_line(event) }).to_string(),
        }
    }
}

fn chat_line(event: &Event) -> String {
    let mut line = shorten(&event.what.message, 2000);
    if let Some(actor) = &event.actor {
        line = format!("{line} · {actor}");
    }
    for (from, to) in CHAT_ESCAPES {
        line = line.replace(from, to);
    }
    format!("`{}` {line}", event.what.kind)
}
