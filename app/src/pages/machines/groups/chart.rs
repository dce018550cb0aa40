//! The chart of a group's size over time and, below it, each rule's metric with its thresholds.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::machines::group::{Group, Sample, ScalingRule, rounded};

use crate::pages::prelude::*;

/// The distance of the lowest value from the top of a plot, in percent.
const BOTTOM_PERCENT: f64 = 92.0;
/// The distance between the lowest value and the highest, in percent.
const HEIGHT_PERCENT: f64 = 76.0;

/// One value over time.
struct Plot<'a> {
    title: &'a str,
    /// The present value, in words.
    now: String,
    /// The thresholds, each with its label.
    limits: Vec<(&'static str, f64)>,
    /// Whether a value holds until the next one, as a size does.
    is_stepped: bool,
    points: Vec<(DateTime<Utc>, Option<f64>)>,
}

pub fn chart(visit: &Visit, group: &Group, history: &[Sample], axis: Axis) -> Markup {
    // Samples further apart than this are not joined, because the server was down between them.
    let three_samples = TimeDelta::from_std(group.definition.sample_interval() * 3).unwrap_or_default();
    let gap = ((axis.to - axis.from) / 100).max(three_samples);
    html! {
        div.lanes.plots {
            div.lane { span {} (axis.ticks(visit)) }
            (Plot::of_size(group, history).lane(axis, gap))
            @for rule in &group.definition.rules { (Plot::of_metric(group, rule, history).lane(axis, gap)) }
        }
    }
}

impl<'a> Plot<'a> {
    fn of_size(group: &Group, history: &[Sample]) -> Self {
        let min = f64::from(group.definition.min);
        let max = f64::from(group.definition.max);
        Self {
            title: "Size",
            now: count(group.size, "machine"),
            limits: if min < max { vec![("max", max), ("min", min)] } else { vec![("min and max", max)] },
            is_stepped: true,
            points: history.iter().map(|sample| (sample.at, Some(sample.size.into()))).collect(),
        }
    }

    fn of_metric(group: &Group, rule: &'a ScalingRule, history: &[Sample]) -> Self {
        let mut limits = vec![("grows above", rule.above)];
        limits.extend(rule.below.map(|below| ("shrinks below", below)));
        Self {
            title: &rule.metric,
            now: group.metrics.get(&rule.metric).map_or("no recent value".into(), f64::to_string),
            limits,
            is_stepped: false,
            points: history.iter().map(|sample| (sample.at, sample.metrics.get(&rule.metric).copied())).collect(),
        }
    }

    fn lane(&self, axis: Axis, gap: TimeDelta) -> Markup {
        let values = self.points.iter().filter_map(|(_, value)| *value);
        let values = values.chain(self.limits.iter().map(|(_, limit)| *limit));
        let lowest = values.clone().fold(0.0, f64::min);
        let highest = values.fold(f64::EPSILON, f64::max);
        let top_of = |value: f64| BOTTOM_PERCENT - (value - lowest) / (highest - lowest) * HEIGHT_PERCENT;
        html! {
            div.lane {
                span { b { (self.title) } " " span.cause { (self.now) } }
                div.plot role="img" aria-label={ (self.title) ": " (self.now) " now" } {
                    @for (label, limit) in &self.limits {
                        span.limit style=(format!("top:{:.1}%", top_of(*limit))) { (label) " " (rounded(*limit)) }
                    }
                    svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true" {
                        path d=(self.path(axis, gap, top_of)) {}
                    }
                }
            }
        }
    }

    /// Gives the SVG path of the line, which is broken where a value is missing.
    fn path(&self, axis: Axis, gap: TimeDelta, top_of: impl Fn(f64) -> f64) -> String {
        let mut path = String::new();
        let mut previous = None;
        for &(at, value) in &self.points {
            let is_joined = previous.is_some_and(|previous| at - previous <= gap);
            previous = value.map(|_| at);
            let Some(y) = value.map(&top_of) else { continue };
            let x = axis.percent(at);
            path += &match (is_joined, self.is_stepped) {
                (false, _) => format!("M{x:.2} {y:.1}h0"),
                (true, true) => format!("H{x:.2}V{y:.1}"),
                (true, false) => format!("L{x:.2} {y:.1}"),
            };
        }
        path
    }
}
