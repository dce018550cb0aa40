//! `/timeline`: the fleet's runs over time, and the links that pan and zoom it.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::fleet::timeline::{Timeline, Window};

use super::{lanes, selector, timeline_tabs};
use crate::pages::prelude::*;

/// The spans that have a tab, as minutes and label.
const SPANS: [(&str, &str); 6] =
    [("5", "5 minutes"), ("60", "Hour"), ("360", "6 hours"), ("", "Day"), ("10080", "Week"), ("20160", "2 weeks")];
const MIN_SPAN: TimeDelta = TimeDelta::seconds(10);
/// The ruler has this many links, each of which zooms in on its own part.
const PARTS: u8 = 8;

pub async fn page(visit: &Visit) -> Result<Page> {
    let timeline = read(visit).await;
    let content = html! {
        (timeline_tabs(visit))
        (selector_box(visit).await)
        section.card data-key="timeline" {
            header {
                (span_tabs(visit))
                @if let Ok(timeline) = &timeline { (controls(visit, Grid::of(timeline).axis)) }
            }
            (visit.show(timeline, |timeline| chart(visit, &timeline)))
        }
    };
    Ok(Page::new("Timeline", content))
}

async fn read(visit: &Visit) -> Result<Timeline> {
    let minutes: Option<u16> = visit.query.parse("minutes")?;
    let span_start = minutes.map(|minutes| visit.now - TimeDelta::minutes(minutes.max(1).into()));
    let window = Window {
        q: selector(&visit.query),
        from: visit.query.parse("from")?.or(span_start),
        to: visit.query.parse("to")?,
        open: visit.query.owned("open"),
        cursor: visit.query.owned("cursor"),
    };
    Ok(visit.services.timeline.timeline(&visit.actor, &window).await?)
}

fn span_tabs(visit: &Visit) -> Markup {
    let current = visit.query.get("from").is_none().then(|| visit.query.text("minutes"));
    html! {
        div.tabs {
            @for (minutes, label) in SPANS {
                a href=(visit.here_with(&[("minutes", minutes), ("from", ""), ("to", "")])) data-noscroll
                    aria-current=[(current == Some(minutes)).then_some("true")] { (label) }
            }
        }
    }
}

fn controls(visit: &Visit, axis: Axis) -> Markup {
    let selector = selector(&visit.query).unwrap_or_default();
    let query = [("q", &*selector), ("from", &instant(axis.from)), ("to", &instant(axis.to))];
    html! {
        div.actions.steps {
            (step("Earlier", "←", &zoomed(visit, axis, -0.5, 0.5)))
            (step("Zoom out", "−", &zoomed(visit, axis, -1.0, 2.0)))
            (step("Zoom in", "+", &zoomed(visit, axis, 1.0 / 3.0, 2.0 / 3.0)))
            (step("Later", "→", &zoomed(visit, axis, 0.5, 1.5)))
        }
        a.button href=(link("/api/v1/timeline.csv", &query)) download { "CSV" }
    }
}

fn step(label: &str, sign: &str, address: &str) -> Markup {
    html! { a.button.plain href=(address) data-noscroll aria-label=(label) title=(label) { (sign) } }
}

/// Returns this page's address for the span between two fractions of the axis.
fn zoomed(visit: &Visit, axis: Axis, start: f64, end: f64) -> String {
    let from = time_at(axis, start);
    let to = time_at(axis, end).max(from + MIN_SPAN);
    visit.same_page_with(&[("minutes", ""), ("from", &instant(from)), ("to", &instant(to))])
}

fn time_at(axis: Axis, fraction: f64) -> DateTime<Utc> {
    axis.from + TimeDelta::milliseconds(((axis.to - axis.from).num_milliseconds() as f64 * fraction) as i64)
}

fn chart(visit: &Visit, timeline: &Timeline) -> Markup {
    if timeline.lanes.is_empty() && timeline.health.is_empty() {
        let advice = "Runs appear here as Puppet and Chef report them. Try a longer span or a wider selector.";
        return empty("No runs in this span", advice);
    }
    html! {
        div.lanes.zoomable data-from=(instant(timeline.from)) data-to=(instant(timeline.to)) {
            div.lane { span.quiet { (visit.zone_name()) } (ruler(visit, Grid::of(timeline).axis)) }
            (lanes::lanes(visit, timeline))
        }
        footer.pager {
            span {
                (visit.exact(timeline.from)) " to " (visit.exact(timeline.to)) ", in bars of "
                (length(TimeDelta::seconds(timeline.slot_seconds))) ". Drag to zoom."
                @if timeline.cut { " Not everything fits: narrow the selector or the span." }
            }
            (run_legend())
            span.legend { span { i.join {} "joined" } }
        }
    }
}

fn ruler(visit: &Visit, axis: Axis) -> Markup {
    let edge = |part: u8| f64::from(part) / f64::from(PARTS);
    html! {
        div.ruler {
            (axis.ticks(visit))
            div.parts {
                @for part in 1..=PARTS {
                    a href=(zoomed(visit, axis, edge(part - 1), edge(part))) data-noscroll draggable="false"
                        aria-label={ "Zoom in on part " (part) " of " (PARTS) } {}
                }
            }
        }
    }
}
