//! A node's Health tab: its current state in each check, and its health events.

use thenward_model::core::event::Event;
use thenward_model::machines::health::NodeHealth;

use crate::pages::events::event_rows;
use crate::pages::machines::health_table;
use crate::pages::prelude::*;

pub fn tab(now: Vec<NodeHealth>, history: List<Event>) -> AnyView {
    let now = match now.is_empty() {
        true => empty("No check covers it", "Add one under Machines, Health checks. It needs an agent, or SSH.", None),
        false => health_table(now),
    };
    let history = (history.total > 0)
        .then(|| view! { <Card title="History">{event_rows(history.items.clone())} {pager(&history)}</Card> });
    view! { <Card>{now}</Card> {history} }.into_any()
}
