//! A node's Health tab: its current state in each check, and its health events.

use thenward_model::core::event::EventFilter;
use thenward_model::core::list::{DEFAULT_LIMIT, MAX_LIMIT};

use crate::pages::automation::event_rows;
use crate::pages::machines::health_table;
use crate::pages::prelude::*;

pub async fn tab(visit: &Visit, name: &str) -> Result<Markup> {
    let services = &visit.services;
    let checks = services.health_checks.health(&visit.actor, None, Some(name), &Paging::first(MAX_LIMIT)).await?;
    let kinds = Some("check.*,healing.*,machine.*,host.*".into());
    let filter = EventFilter { kinds, node: Some(name.to_owned()), ..EventFilter::default() };
    let history = services.events.newest_events(&visit.actor, &filter, &visit.query.paging(DEFAULT_LIMIT)).await?;
    Ok(html! {
        @if checks.items.is_empty() {
            (card(empty("No check covers this node", "Add one under Health checks. The node needs an agent or SSH.")))
        } @else {
            (card(health_table(visit, &checks.items)))
        }
        @if history.total > 0 {
            (titled_card("History", html! { (event_rows(visit, &history.items)) (pager(visit, &history)) }))
        }
    })
}
