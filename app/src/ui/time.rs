//! Formats times and durations, and lays out time axes. Every time is in UTC, and is shown as such.

use chrono::{DateTime, Datelike, TimeDelta, Timelike, Utc};
use leptos::prelude::*;
use thenward_model::core::text;

use crate::live::Live;

pub fn date(at: DateTime<Utc>) -> String {
    format!("{}-{:02}-{:02}", at.year(), at.month(), at.day())
}

pub fn clock(at: DateTime<Utc>) -> String {
    format!("{:02}:{:02}:{:02}", at.hour(), at.minute(), at.second())
}

pub fn exact(at: DateTime<Utc>) -> String {
    format!("{} {} UTC", date(at), clock(at))
}

pub fn length(span: TimeDelta) -> String {
    text::duration(span.to_std().unwrap_or_default())
}

/// Renders a relative time such as "5m ago", kept current, with the exact time as its tooltip.
pub fn ago(at: DateTime<Utc>) -> AnyView {
    let now = Live::get().now;
    let words = move || match now.get() - at {
        span if span.num_seconds() < 5 => "just now".to_owned(),
        span => format!("{} ago", length(TimeDelta::seconds(span.num_seconds())).split(' ').next().unwrap_or_default()),
    };
    view! { <time title=exact(at)>{words}</time> }.into_any()
}

/// Renders how long something took, or has taken so far.
pub fn took(from: Option<DateTime<Utc>>, to: Option<DateTime<Utc>>) -> AnyView {
    let now = Live::get().now;
    match (from, to) {
        (Some(from), Some(to)) => length(to - from).into_any(),
        (Some(from), None) => (move || length(TimeDelta::seconds((now.get() - from).num_seconds().max(1)))).into_any(),
        (None, _) => ().into_any(),
    }
}

/// A span of time laid out from 0% to 100%.
#[derive(Clone, Copy)]
pub struct Axis {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
}

impl Axis {
    pub fn percent(self, at: DateTime<Utc>) -> f64 {
        let whole = (self.to - self.from).num_milliseconds().max(1);
        ((at - self.from).num_milliseconds() as f64 / whole as f64 * 100.0).clamp(0.0, 100.0)
    }

    /// Returns the inline style that makes a bar span `from` to `to`.
    pub fn place(self, from: DateTime<Utc>, to: DateTime<Utc>) -> String {
        format!("left:{:.2}%;width:{:.2}%", self.percent(from), self.percent(to) - self.percent(from))
    }

    /// Renders the axis labels, at round times.
    pub fn ticks(self) -> AnyView {
        const STEPS: [i64; 19] = [
            1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400, 172_800, 604_800,
        ];
        let seconds = (self.to - self.from).num_seconds();
        // Labels with seconds are wider, so fewer of them fit.
        let fits = |step: &i64| seconds / step < if *step < 60 { 6 } else { 9 };
        let step = STEPS.into_iter().find(fits).unwrap_or(seconds / 4);
        let first = self.from.timestamp().div_euclid(step) * step + step;
        let times =
            (0..).map_while(|count| DateTime::from_timestamp(first + count * step, 0).filter(|at| *at <= self.to));
        let tick = |at: DateTime<Utc>| {
            let label = match step {
                ..60 => clock(at),
                60..86_400 if at.timestamp() % 86_400 != 0 => clock(at)[..5].to_owned(),
                _ => date(at)[5..].to_owned(),
            };
            view! { <span style=format!("left:{:.2}%", self.percent(at))>{label}</span> }
        };
        view! { <div class="ticks" aria-hidden="true">{times.map(tick).collect_view()}</div> }.into_any()
    }
}
