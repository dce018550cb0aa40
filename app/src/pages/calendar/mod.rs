//! `/calendar`: one week of blackouts, timed starts, schedules and windows.

mod blackouts;

use chrono::{DateTime, Days, NaiveDate, Utc};
use thenward_model::executions::calendar::{CalendarEntry, EntryKind, Occurrence};

use crate::pages::prelude::*;

const PATH: &str = "/calendar";
const WEEK: Days = Days::new(7);

pub fn add_routes(routes: &mut Routes) {
    routes.page(PATH, page);
    routes.action("save-blackout", blackouts::save);
    routes.action("delete-blackout", blackouts::delete);
}

async fn page(visit: &Visit) -> Result<Page> {
    let all_blackouts = visit.services.blackouts.blackouts(&visit.actor).await?;
    let scheduled = visit.services.executions.scheduled_executions(&visit.actor).await?;
    let content = html! {
        (visit.show(week(visit).await, |card| card))
        @if !scheduled.is_empty() {
            (titled_card("Executions that begin later", super::executions::list(visit, &scheduled)))
        }
        (blackouts::list(visit, &all_blackouts))
        @if visit.may(Permission::Administer) { (blackouts::editor(visit, &all_blackouts)) }
    };
    Ok(Page::new("Calendar", content))
}

async fn week(visit: &Visit) -> Result<Markup> {
    let first: NaiveDate = visit.query.parse("from")?.unwrap_or(visit.now.with_timezone(&visit.zone).date_naive());
    let neighbours = first.checked_sub_days(WEEK).zip(first.checked_add_days(WEEK));
    let (earlier, later) = neighbours.ok_or_else(|| Failure::invalid("That date is out of range"))?;
    let axis = Axis { from: visit.start_of(first), to: visit.start_of(later) };
    let entries = visit.services.calendar.calendar(&visit.actor, Some(axis.from), Some(axis.to)).await?;
    let days: Vec<_> = first.iter_days().take(7).map(|day| (day, visit.start_of(day))).collect();
    let head = html! {
        th { "What" }
        th.time aria-label={ "Time, in " (visit.zone_name()) } {
            div.days aria-hidden="true" {
                @for (day, start) in &days { span style=(left(axis, *start)) { (day.format("%a %-d")) } }
            }
        }
    };
    let rows = entries.iter().enumerate().map(|(position, entry)| {
        let cells = html! {
            td.what { (title(entry)) (tag(label(entry.kind))) small.cause { (shorten(&entry.detail, 200)) } }
            td.time {
                div.track {
                    @for (_, start) in &days { i.midnight style=(left(axis, *start)) {} }
                    @for time in &entry.times { (bar(visit, axis, entry.kind, *time)) }
                    @if (axis.from..axis.to).contains(&visit.now) { i.now style=(left(axis, visit.now)) {} }
                }
            }
        };
        Row::new(format!("{} {} {position}", entry.kind, entry.name), cells)
    });
    let advice = "Blackouts, executions that begin later, and the schedules and windows of workflows appear here.";
    let table = Table::with_head(head, rows).class("calendar").or_empty(empty("Nothing in this week", advice));
    let step = |day: NaiveDate| visit.here_with(&[("from", &day.to_string())]);
    let paging = html! {
        div.actions {
            a.button href=(step(earlier)) data-noscroll { "Earlier" }
            a.button href=(visit.here_with(&[("from", "")])) data-noscroll { "Today" }
            a.button href=(step(later)) data-noscroll { "Later" }
        }
    };
    Ok(card_with(&format!("The week from {}, in {}", first.format("%-d %B %Y"), visit.zone.name()), paging, table))
}

fn title(entry: &CalendarEntry) -> Markup {
    html! {
        @match (entry.kind, entry.execution) {
            (_, Some(id)) => a.name href={ "/executions/" (id) } { (entry.name) " #" (id) },
            (EntryKind::Blackout, None) => b { (entry.name) },
            (_, None) => a.name href=(workflow_path(&entry.name)) { (entry.name) },
        }
    }
}

fn label(kind: EntryKind) -> &'static str {
    if kind == EntryKind::Start { "timed start" } else { kind.into() }
}

fn bar(visit: &Visit, axis: Axis, kind: EntryKind, Occurrence { from, to }: Occurrence) -> Markup {
    let tone: &str = match kind {
        EntryKind::Blackout => Tone::Bad,
        EntryKind::Start | EntryKind::Schedule => Tone::Changed,
        EntryKind::Window => Tone::Good,
    }
    .into();
    let mut words = visit.day_and_minute(from);
    if to > from {
        words = format!("{words} to {}", visit.day_and_minute(to));
    }
    html! { i.bar.(tone) role="img" style=(axis.place(from, to)) aria-label=(words) title=(words) {} }
}

fn left(axis: Axis, at: DateTime<Utc>) -> String {
    format!("left:{:.2}%", axis.percent(at))
}
