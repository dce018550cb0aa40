//! Pans and zooms the time axis, by links or by dragging across the lanes.

use chrono::{DateTime, TimeDelta, Utc};
use leptos::ev::PointerEvent;
use leptos::html::Div;
use leptos_router::NavigateOptions;
use leptos_router::hooks::use_navigate;

use crate::pages::prelude::*;

const MIN_SPAN: TimeDelta = TimeDelta::seconds(10);
/// The shortest drag that zooms, as a fraction of the axis. Anything shorter is a click.
const MIN_DRAG_FRACTION: f64 = 0.008;
const PARTS: u8 = 8;

/// The start and current position of a drag, as fractions of the axis. The page owns this signal, since new data may
/// redraw the lanes during a drag.
pub type Drag = RwSignal<Option<(f64, f64)>>;

/// Formats a time for a query string, to the second.
pub fn instant(at: DateTime<Utc>) -> String {
    format!("{}T{}Z", date(at), clock(at))
}

/// Returns this page's URL for the span between two fractions of the axis.
fn address(axis: Axis, start: f64, end: f64) -> String {
    let at = |share: f64| {
        axis.from + TimeDelta::milliseconds(((axis.to - axis.from).num_milliseconds() as f64 * share) as i64)
    };
    let from = at(start);
    let cursor = leptos_router::hooks::use_location().query.read_untracked().get("cursor").unwrap_or_default();
    here_with(&[
        ("minutes", ""),
        ("from", &instant(from)),
        ("to", &instant(at(end).max(from + MIN_SPAN))),
        ("cursor", &cursor),
    ])
}

pub fn controls(axis: Axis) -> AnyView {
    let step = |label: &'static str, sign: &'static str, start, end| view! { <a class="button plain" href=address(axis, start, end) data-noscroll aria-label=label title=label>{sign}</a> };
    view! { <div class="actions steps">{step("Earlier", "←", -0.5, 0.5)} {step("Zoom out", "−", -1.0, 2.0)} {step("Zoom in", "+", 1.0 / 3.0, 2.0 / 3.0)} {step("Later", "→", 0.5, 1.5)}</div> }.into_any()
}

/// Renders the axis above `lanes`. Each eighth of the axis is a link that zooms in on that eighth.
pub fn surface(axis: Axis, dragged: Drag, lanes: AnyView) -> AnyView {
    let ruler = NodeRef::<Div>::new();
    let share = move |event: &PointerEvent| {
        let bounds = ruler.get_untracked()?.get_bounding_client_rect();
        Some((f64::from(event.client_x()) - bounds.left()) / bounds.width())
    };
    let chosen = move || {
        dragged
            .get()
            .map(|(one, other)| (one.min(other), one.max(other)))
            .filter(|(start, end)| end - start > MIN_DRAG_FRACTION)
    };
    let navigate = use_navigate();
    let owner = Owner::current();
    let release = move |_| {
        if let Some(((start, end), owner)) = chosen().zip(owner.as_ref()) {
            navigate(
                &owner.with(|| address(axis, start, end)),
                NavigateOptions { scroll: false, ..NavigateOptions::default() },
            );
        }
        dragged.set(None);
    };
    let part = |number: u8| {
        let [start, end] = [number, number + 1].map(|edge| f64::from(edge) / f64::from(PARTS));
        view! { <a href=address(axis, start, end) data-noscroll draggable="false" aria-label=format!("Zoom in on part {} of {PARTS}", number + 1) /> }
    };
    let band = move || {
        chosen().map(|(start, end)| view! { <i class="band" style=format!("left:{:.2}%;width:{:.2}%", start * 100.0, (end - start) * 100.0) /> })
    };
    view! {
        <div class="lanes zoomable"
            on:pointerdown=move |event| dragged.set(share(&event).filter(|share| *share >= 0.0 && event.button() == 0).map(|share| (share, share)))
            on:pointermove=move |event| if let Some(((start, _), now)) = dragged.get_untracked().zip(share(&event)) { dragged.set(Some((start, now.clamp(0.0, 1.0)))) }
            on:pointerup=release
            on:pointerleave=move |_| dragged.set(None)
        >
            <div class="lane"><span class="quiet">"UTC"</span> <div class="ruler" node_ref=ruler>{axis.ticks()} <div class="parts">{(0..PARTS).map(part).collect_view()}</div> {band}</div></div>
            {lanes}
        </div>
    }
    .into_any()
}
