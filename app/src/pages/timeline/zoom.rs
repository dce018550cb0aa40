//! Moving along the time axis: by links, or by dragging across the lanes.

use chrono::{DateTime, TimeDelta, Utc};
use leptos::ev::PointerEvent;
use leptos::html::Div;
use leptos_router::NavigateOptions;
use leptos_router::hooks::use_navigate;

use crate::pages::prelude::*;

const SHORTEST: TimeDelta = TimeDelta::seconds(10);
/// Of the axis. Less than this is a click.
const LEAST_DRAG: f64 = 0.008;
const PARTS: u8 = 8;

/// Where a drag began and is now, as shares of the axis. The page holds it, since new data may redraw the lanes meanwhile.
pub type Drag = RwSignal<Option<(f64, f64)>>;

pub fn instant(at: DateTime<Utc>) -> String {
    format!("{}T{}Z", date(at), clock(at))
}

/// This page, from one share of the axis to another.
fn address(axis: Axis, start: f64, end: f64) -> String {
    let at = |share: f64| {
        axis.from + TimeDelta::milliseconds(((axis.to - axis.from).num_milliseconds() as f64 * share) as i64)
    };
    let from = at(start);
    let cursor = leptos_router::hooks::use_location().query.read_untracked().get("cursor").unwrap_or_default();
    here_with(&[
        ("minutes", ""),
        ("from", &instant(from)),
        ("to", &instant(at(end).max(from + SHORTEST))),
        ("cursor", &cursor),
    ])
}

pub fn controls(axis: Axis) -> AnyView {
    let step = |label: &'static str, sign: &'static str, start, end| view! { <a class="button plain" href=address(axis, start, end) data-noscroll aria-label=label title=label>{sign}</a> };
    view! { <div class="actions steps">{step("Earlier", "←", -0.5, 0.5)} {step("Zoom out", "−", -1.0, 2.0)} {step("Zoom in", "+", 1.0 / 3.0, 2.0 / 3.0)} {step("Later", "→", 0.5, 1.5)}</div> }.into_any()
}

/// Puts the axis above `lanes`. Each eighth of it is a link to itself.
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
            .filter(|(start, end)| end - start > LEAST_DRAG)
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
