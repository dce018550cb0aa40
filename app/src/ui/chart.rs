//! Charts of runs over time. There may be thousands of shapes, so they are written as raw markup, which must hold no
//! user-supplied text.

use std::fmt::Write;

use chrono::{DateTime, TimeDelta, Utc};
use leptos::prelude::*;
use thenward_model::fleet::run::RunState;
use thenward_model::fleet::timeline::{Slot, Timeline};

use super::{Axis, State, exact};

/// The baseline's distance from the top, in percent. Failures hang below it, so that colour is not their only sign.
const BASELINE_PERCENT: f64 = 68.0;
/// The least height of a bar, so that one run among thousands is still visible.
const MIN_BAR_PIXELS: f64 = 3.0;
const STATES_ABOVE_BASELINE: [RunState; 4] =
    [RunState::Corrected, RunState::Changed, RunState::Pending, RunState::Unchanged];
const STATES_BELOW_BASELINE: [RunState; 2] = [RunState::Failed, RunState::StaleCatalog];

/// A time axis divided into slots of equal length.
#[derive(Clone, Copy)]
pub struct Grid {
    pub axis: Axis,
    pub slot_seconds: i64,
}

impl Grid {
    pub fn of(timeline: &Timeline) -> Self {
        Self { axis: Axis { from: timeline.from, to: timeline.to }, slot_seconds: timeline.slot_seconds }
    }

    fn start(self, slot: &Slot) -> DateTime<Utc> {
        self.axis.from + TimeDelta::seconds(slot.index * self.slot_seconds)
    }

    /// Renders a histogram of runs that is `pixels` high, scaled to the fullest slot.
    pub fn histogram(self, slots: &[Slot], pixels: u8) -> AnyView {
        let thinnest = MIN_BAR_PIXELS / f64::from(pixels) * 100.0;
        let sum =
            |slot: &Slot, states: &[RunState]| states.iter().filter_map(|state| slot.runs.get(state)).sum::<u64>();
        let tallest = slots.iter().map(|slot| slot.runs.values().sum()).max().unwrap_or(1_u64).max(1) as f64;
        let mut shapes = String::new();
        for slot in slots {
            let counts: Vec<_> = slot.runs.iter().map(|(state, runs)| format!("{runs} {}", state.label())).collect();
            let joins = if slot.joins > 0 { format!("; {} joined", slot.joins) } else { String::new() };
            write!(shapes, "<g><title>{}: {}{joins}</title>", exact(self.start(slot)), counts.join(", ")).ok();
            for (states, room, direction) in [
                (&STATES_ABOVE_BASELINE[..], BASELINE_PERCENT - 6.0, -1.0),
                (&STATES_BELOW_BASELINE[..], 96.0 - BASELINE_PERCENT, 1.0),
            ] {
                let mut edge = BASELINE_PERCENT + direction * 1.5;
                let total = sum(slot, states) as f64;
                let mut left = (total / tallest * room).max(thinnest);
                for (state, runs) in states.iter().filter_map(|state| Some((state, *slot.runs.get(state)? as f64))) {
                    let height = (runs / tallest * room).max(if direction > 0.0 { 1.5 * thinnest } else { thinnest });
                    let height = if *state == RunState::Unchanged { left.max(0.0) } else { height.min(room) };
                    write!(
                        shapes,
                        r#"<path class="{}" d="M{}.1 {edge:.1}h.8v{:.1}h-.8z"/>"#,
                        state.class(),
                        slot.index,
                        direction * height
                    )
                    .ok();
                    edge += direction * height;
                    left -= height;
                }
            }
            if slot.joins > 0 {
                write!(shapes, r#"<path class="join" d="M{} 0h1l-.5 22z"/>"#, slot.index).ok();
            }
            shapes.push_str("</g>");
        }
        let width = (self.axis.to - self.axis.from).num_seconds() / self.slot_seconds;
        let (runs, failures): (u64, u64) = slots.iter().fold((0, 0), |(runs, failures), slot| {
            (runs + slot.runs.values().sum::<u64>(), failures + sum(slot, &STATES_BELOW_BASELINE))
        });
        let svg =
            format!(r#"<svg viewBox="0 0 {width} 100" preserveAspectRatio="none" aria-hidden="true">{shapes}</svg>"#);
        view! { <div class="histogram" style=format!("height:{pixels}px") role="img" aria-label=format!("{runs} runs, of which {failures} failed") inner_html=svg /> }.into_any()
    }
}

pub fn run_legend() -> AnyView {
    let key = |class: &'static str, words: &'static str| view! { <span><i class=class /> {words}</span> };
    view! { <span class="legend">{key("good", "unchanged")} {key("changed", "changed")} {key("warning", "pending or stale")} {key("bad", "failed, below the line")}</span> }.into_any()
}

/// Renders a bar whose length is `number`'s share of `most`.
pub fn meter(number: f64, most: f64) -> AnyView {
    view! { <span class="meter" aria-hidden="true"><i style=format!("width:{:.1}%", (number / most * 100.0).clamp(0.0, 100.0)) /></span> }.into_any()
}
