//! Charts of runs over time.

use chrono::{DateTime, TimeDelta, Utc};
use maud::{Markup, html};
use thenward_model::fleet::run::RunState;
use thenward_model::fleet::timeline::{Slot, Timeline};

use super::{Axis, State};
use crate::Visit;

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
    pub fn histogram(self, visit: &Visit, slots: &[Slot], pixels: u8) -> Markup {
        let thinnest = MIN_BAR_PIXELS / f64::from(pixels) * 100.0;
        let tallest = slots.iter().map(|slot| slot.runs.values().sum()).max().unwrap_or(1_u64).max(1) as f64;
        let width = (self.axis.to - self.axis.from).num_seconds() / self.slot_seconds;
        let runs: u64 = slots.iter().flat_map(|slot| slot.runs.values()).sum();
        let failures: u64 = slots.iter().map(|slot| runs_in(slot, &STATES_BELOW_BASELINE)).sum();
        html! {
            div.histogram style={ "height:" (pixels) "px" } role="img"
                aria-label={ (runs) " runs, of which " (failures) " failed" }
            {
                svg viewBox={ "0 0 " (width) " 100" } preserveAspectRatio="none" aria-hidden="true" {
                    @for slot in slots {
                        g {
                            title { (visit.exact(self.start(slot))) ": " (describe(slot)) }
                            @for (state, path) in bars(slot, tallest, thinnest) {
                                path class=(state.class()) d=(path) {}
                            }
                            @if slot.joins > 0 { path.join d={ "M" (slot.index) " 0h1l-.5 22z" } {} }
                        }
                    }
                }
            }
        }
    }
}

fn runs_in(slot: &Slot, states: &[RunState]) -> u64 {
    states.iter().filter_map(|state| slot.runs.get(state)).sum()
}

fn describe(slot: &Slot) -> String {
    let counts: Vec<_> = slot.runs.iter().map(|(state, runs)| format!("{runs} {}", state.label())).collect();
    let joins = if slot.joins > 0 { format!("; {} joined", slot.joins) } else { String::new() };
    format!("{}{joins}", counts.join(", "))
}

/// Returns the SVG path of each state's part of one slot's bar. `thinnest` is a percentage of the chart's height.
fn bars(slot: &Slot, tallest: f64, thinnest: f64) -> Vec<(RunState, String)> {
    let mut bars = Vec::new();
    for (states, room, direction) in [
        (&STATES_ABOVE_BASELINE[..], BASELINE_PERCENT - 6.0, -1.0),
        (&STATES_BELOW_BASELINE[..], 96.0 - BASELINE_PERCENT, 1.0),
    ] {
        let mut edge = BASELINE_PERCENT + direction * 1.5;
        let mut left = (runs_in(slot, states) as f64 / tallest * room).max(thinnest);
        for (state, runs) in states.iter().filter_map(|state| Some((*state, *slot.runs.get(state)? as f64))) {
            let height = (runs / tallest * room).max(if direction > 0.0 { 1.5 * thinnest } else { thinnest });
            let height = if state == RunState::Unchanged { left.max(0.0) } else { height.min(room) };
            bars.push((state, format!("M{}.1 {edge:.1}h.8v{:.1}h-.8z", slot.index, direction * height)));
            edge += direction * height;
            left -= height;
        }
    }
    bars
}

pub fn run_legend() -> Markup {
    const KEYS: [(&str, &str); 4] = [
        ("good", "unchanged"),
        ("changed", "changed"),
        ("warning", "pending or stale"),
        ("bad", "failed, below the line"),
    ];
    html! { span.legend { @for (class, words) in KEYS { span { i class=(class) {} (words) } } } }
}

/// Renders a bar whose length is `number`'s share of `most`.
pub fn meter(number: f64, most: f64) -> Markup {
    let width = (number / most * 100.0).clamp(0.0, 100.0);
    html! { span.meter aria-hidden="true" { i style=(format!("width:{width:.1}%")) {} } }
}
