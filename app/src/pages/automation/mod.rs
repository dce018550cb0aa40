//! Triggers, subscriptions, notifications and events.

mod destinations;
mod event;
mod events;
mod subscriptions;
mod triggers;

pub use self::events::event_rows;
pub use self::subscriptions::{converge_link, nodes_behind};
use crate::pages::prelude::*;

pub fn add_routes(routes: &mut Routes) {
    routes.page("/automation", triggers::page);
    routes.action("pause-automation", triggers::pause);
    routes.action("resume-automation", triggers::resume);
    routes.action("resume-trigger", triggers::resume_trigger);
    routes.action("end-partition", triggers::end_partition);

    routes.page("/automation/subscriptions", subscriptions::page);
    routes.action("subscribe-role", subscriptions::subscribe);
    routes.action("draft-workflow", subscriptions::draft_workflow);
    routes.action("draft-trigger", subscriptions::draft_trigger);

    routes.page("/automation/destinations", destinations::page);
    routes.action("save-destination", destinations::save);
    routes.action("delete-destination", destinations::delete);
    routes.action("test-destination", destinations::test);
    routes.action("retry-delivery", destinations::retry);

    routes.page("/events", events::page);
    routes.page("/events/{id}", event::page);
}

fn trigger_tabs(visit: &Visit) -> Markup {
    section_tabs(visit, "Triggers", &[("/automation", "Triggers"), ("/automation/subscriptions", "Subscriptions")])
}
