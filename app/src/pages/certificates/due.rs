//! Shows when a certificate or a CRL expires.

use chrono::TimeDelta;
use thenward_model::ca::expiry::{Expiry, WARNING_DAYS};

use crate::pages::prelude::*;

/// Renders an expiry date, with the time that is left once that is short. It has a colour if someone needs to act.
pub fn due(visit: &Visit, expiry: &Expiry) -> Markup {
    let Some(at) = expiry.expires_at else { return html! { span.quiet { "unknown" } } };
    let left = at - visit.now;
    let tone = match expiry.alarm {
        Some(..=7) => Tone::Bad,
        Some(_) => Tone::Warning,
        None => Tone::Idle,
    };
    html! {
        span title=(visit.exact(at)) { (visit.date(at)) }
        @if left <= TimeDelta::days(WARNING_DAYS[0].into()) {
            " " span.badge.(<&str>::from(tone)) { (time_left(left)) }
        }
    }
}

fn time_left(left: TimeDelta) -> String {
    if left <= TimeDelta::zero() {
        "expired".to_owned()
    } else if left < TimeDelta::days(1) {
        "within a day".to_owned()
    } else {
        format!("in {}", count(left.num_days(), "day"))
    }
}
