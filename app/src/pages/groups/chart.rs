//! The chart of a group's size over time and, below it, each rule's metric with its thresholds.

use std::fmt::Write;

use chrono::TimeDelta;
use thenward_model::machines::group::{Group, Sample, ScalingRule, rounded};

use crate::pages::prelude::*;

pub fn chart(group: &Group, history: &[Sample], axis: Axis) -> AnyView {
    let definition = &group.definition;
    // Samples further apart than this are not joined, because the server was down between them.
    let gap =
        ((axis.to - axis.from) / 100).max(TimeDelta::from_std(definition.sample_interval() * 3).unwrap_or_default());
    let plot = |title: String,
                now: String,
                limits: Vec<(&'static str, f64)>,
                is_stepped: bool,
                value: &dyn Fn(&Sample) -> Option<f64>| {
        let known = || history.iter().filter_map(value).chain(limits.iter().map(|(_, limit)| *limit));
        let bottom = known().fold(0.0, f64::min);
        let top = known().fold(f64::EPSILON, f64::max);
        let height = |value: f64| 92.0 - (value - bottom) / (top - bottom) * 76.0;
        let mut path = String::new();
        let mut last = None;
        for (at, value) in history.iter().map(|sample| (sample.at, value(sample))) {
            let is_joined = std::mem::replace(&mut last, value.map(|_| at)).is_some_and(|last| at - last <= gap);
            let Some((x, y)) = value.map(|value| (axis.percent(at), height(value))) else { continue };
            match (is_joined, is_stepped) {
                (false, _) => write!(path, "M{x:.2} {y:.1}h0"),
                (true, true) => write!(path, "H{x:.2}V{y:.1}"),
                (true, false) => write!(path, "L{x:.2} {y:.1}"),
            }
            .ok();
        }
        let limit = |(word, limit): &(&str, f64)| view! { <span class="limit" style=format!("top:{:.1}%", height(*limit))>{format!("{word} {}", rounded(*limit))}</span> };
        let words = format!("{title}: {now} now");
        view! {
            <div class="lane">
                <span><b>{title}</b> <span class="cause">{now}</span></span>
                <div class="plot" role="img" aria-label=words>
                    {limits.iter().map(limit).collect_view()}
                    <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true"><path d=path /></svg>
                </div>
            </div>
        }
        .into_any()
    };
    let metric = |rule: &ScalingRule| {
        let limits =
            [("grows above", rule.above)].into_iter().chain(rule.below.map(|below| ("shrinks below", below))).collect();
        let now = group.metrics.get(&rule.metric).map_or("no fresh value".into(), f64::to_string);
        plot(rule.metric.clone(), now, limits, false, &|sample| sample.metrics.get(&rule.metric).copied())
    };
    let bounds = vec![("max", definition.max.into()), ("min", definition.min.into())];
    let size = plot("Size".into(), count(group.size, "machine"), bounds, true, &|sample| Some(sample.size.into()));
    view! { <div class="lanes plots"><div class="lane"><span /> {axis.ticks()}</div> {size} {definition.rules.iter().map(metric).collect_view()}</div> }.into_any()
}
