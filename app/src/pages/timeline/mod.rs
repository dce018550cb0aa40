//! `/timeline`: the fleet's runs over time. The submodules hold its parts and the other tabs.

mod code;
mod lanes;
mod resources;
mod zoom;

use chrono::{DateTime, Utc};
use thenward_model::fleet::timeline::{Timeline, Window};

pub use self::code::CodePage;
pub use self::lanes::versions_by_environment;
pub use self::resources::ResourceChangesPage;
use super::prelude::*;
use crate::failure::Result;

const TABS: [(&str, &str); 3] =
    [("/timeline", "Runs"), ("/timeline/code", "Code versions"), ("/timeline/resources", "Resources")];
const SPANS: [(&str, &str); 6] =
    [("5", "5 minutes"), ("60", "Hour"), ("360", "6 hours"), ("", "Day"), ("10080", "Week"), ("20160", "2 weeks")];

#[server(prefix = "/actions", endpoint = "timeline", input = leptos::server_fn::codec::Json)]
async fn read_timeline(window: Window, minutes: Option<u16>) -> Result<Timeline> {
    let from = window.from.or(minutes.map(|minutes| Utc::now() - chrono::TimeDelta::minutes(minutes.max(1).into())));
    backend().timeline(&Window { from, ..window }).await
}

#[component]
pub fn TimelinePage() -> impl IntoView {
    let q = query::<String>("q");
    let open = query::<String>("open");
    let cursor = query::<String>("cursor");
    let from = query::<DateTime<Utc>>("from");
    let to = query::<DateTime<Utc>>("to");
    let minutes = query::<u16>("minutes");
    let key = move || {
        (Window { q: q.get(), from: from.get(), to: to.get(), open: open.get(), cursor: cursor.get() }, minutes.get())
    };
    let dragged = RwSignal::new(None);
    let content = move |timeline: Timeline| {
        let current = from
            .get_untracked()
            .is_none()
            .then(|| minutes.get_untracked().map(|minutes| minutes.to_string()).unwrap_or_default());
        let span = |(value, label): (&str, &'static str)| {
            view! { <a href=here_with(&[("minutes", value), ("from", ""), ("to", "")]) data-noscroll aria-current=(current.as_deref() == Some(value)).then_some("true")>{label}</a> }
        };
        let from = zoom::instant(timeline.from);
        let to = zoom::instant(timeline.to);
        let export = link(
            "/api/v1/timeline.csv",
            &[("q", &q.get_untracked().unwrap_or_default()), ("from", &from), ("to", &to)],
        );
        let controls = zoom::controls(Grid::of(&timeline).axis);
        let chart = lanes::chart(timeline, dragged);
        view! { <section class="card"><header><div class="tabs">{SPANS.map(span)}</div> {controls} <a class="button" href=export rel="external" download>"CSV"</a></header> {chart}</section> }.into_any()
    };
    view! { {head()} <SelectorBox /> {show(load(key, |(window, minutes)| read_timeline(window, minutes)), content)} }
}

fn head() -> AnyView {
    view! { <PageHead title="Timeline" /> {section_tabs("Timeline", &TABS)} }.into_any()
}
