//! How large a group should be, by its metrics.

use std::collections::BTreeMap;

use thenward_model::machines::group::{GroupDefinition, ScalingRule, rounded};

use crate::rows::Time;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Measure {
    pub mean: f64,
    /// Whether every node has a fresh value in it.
    pub is_complete: bool,
}

/// A group that is at its wanted size, with no change under way.
pub struct GroupStatus<'a> {
    pub group: &'a GroupDefinition,
    pub size: u32,
    /// What its schedule last asked for.
    pub floor: u32,
    pub changed_at: Time,
    /// Without the stale ones.
    pub metrics: &'a BTreeMap<String, Measure>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    pub wanted: u32,
    pub reason: String,
}

/// How long each rule's metric has been past a threshold. Losing it only delays a decision.
#[derive(Debug, Default)]
pub struct Scaler(BTreeMap<usize, Streak>);

#[derive(Debug, Clone, Copy)]
struct Streak {
    is_above: bool,
    since: Time,
    peak: f64,
}

impl Scaler {
    /// It grows when any rule says so, and shrinks only when all do. Otherwise it says why not.
    pub fn observe(&mut self, standing: &GroupStatus<'_>, now: Time) -> Result<Decision, String> {
        let GroupStatus { group, size, metrics, .. } = *standing;
        for (position, rule) in group.rules.iter().enumerate() {
            self.note(position, rule, metrics.get(&rule.metric).copied(), now);
        }
        let rules = || group.rules.iter().enumerate().map(|(position, rule)| (rule, self.0.get(&position).copied()));
        let rising = rules().filter_map(|(rule, streak)| Some((rule, streak.filter(|streak| streak.is_above)?)));
        let grow = |(rule, streak): (&ScalingRule, Streak)| {
            let reason = ripe(standing, rule, streak, now)?;
            let wanted = size.saturating_add(rule.step).min(group.max);
            if wanted > size {
                Ok(Decision { wanted, reason })
            } else {
                Err(format!("{reason}, and it is at its maximum"))
            }
        };
        if let Some(verdict) = rising.map(grow).max_by_key(|verdict| verdict.as_ref().map(|it| it.wanted).ok()) {
            return verdict;
        }
        if let Some(rule) = group.rules.iter().find(|rule| metrics.get(&rule.metric).is_none_or(|it| !it.is_complete)) {
            return Err(format!("{} is missing or stale, so it will not shrink", rule.metric));
        }
        let falling: Option<Vec<_>> =
            rules().filter(|(rule, _)| rule.below.is_some()).map(|(rule, streak)| Some((rule, streak?))).collect();
        shrink(standing, &falling.filter(|falling| !falling.is_empty()).ok_or("It is at its wanted size")?, now)
    }

    fn note(&mut self, position: usize, rule: &ScalingRule, measure: Option<Measure>, now: Time) {
        let is_low = |it: Measure| it.is_complete && rule.below.is_some_and(|below| it.mean < below);
        let earlier = self.0.remove(&position);
        let Some(Measure { mean, .. }) = measure.filter(|it| it.mean > rule.above || is_low(*it)) else { return };
        let fresh = Streak { is_above: mean > rule.above, since: now, peak: mean };
        let streak = earlier.filter(|earlier| earlier.is_above == fresh.is_above).unwrap_or(fresh);
        self.0.insert(position, Streak { peak: streak.peak.max(mean), ..streak });
    }
}

fn shrink(standing: &GroupStatus<'_>, falling: &[(&ScalingRule, Streak)], now: Time) -> Result<Decision, String> {
    let GroupStatus { group, size, floor, metrics, .. } = *standing;
    // With no node left, only a metric that is posted could make it grow again.
    let least = group.min.max(floor).max(u32::from(!group.rules.iter().any(ScalingRule::is_posted)));
    if size <= least {
        return Err(format!("It is as small as its {} allows", if floor > group.min { "schedule" } else { "minimum" }));
    }
    let reasons: Result<Vec<_>, _> = falling.iter().map(|(rule, streak)| ripe(standing, rule, *streak, now)).collect();
    let reason = reasons?.join(", and ");
    let step = falling.iter().map(|(rule, _)| rule.step).min().unwrap_or(1);
    // The same work on fewer machines must not make it grow again.
    let can_bear = |smaller: &u32| {
        let bears = |rule: &ScalingRule, value: f64| value * f64::from(size) <= rule.above * f64::from(*smaller);
        falling.iter().all(|(rule, streak)| bears(rule, streak.peak))
            && group.rules.iter().all(|rule| bears(rule, metrics[&rule.metric].mean))
    };
    let wanted = (size.saturating_sub(step).max(least)..size).find(can_bear);
    wanted
        .map(|wanted| Decision { wanted, reason: reason.clone() })
        .ok_or(format!("{reason}, but with fewer machines it would be too high"))
}

/// Why a streak is to be acted on, or why not yet.
fn ripe(standing: &GroupStatus<'_>, rule: &ScalingRule, streak: Streak, now: Time) -> Result<String, String> {
    let (side, threshold) =
        if streak.is_above { ("above", rule.above) } else { ("below", rule.below.unwrap_or_default()) };
    let metric = &rule.metric;
    let window = rule.window;
    let value = rounded(standing.metrics[&rule.metric].mean);
    if now < streak.since + window.0 {
        return Err(format!("{metric} is {value}, and must stay {side} {threshold} for {window}"));
    }
    let reason = format!("{metric} is {value}, and has been {side} {threshold} for {window}");
    if now < standing.changed_at + rule.cooldown.0 {
        return Err(format!("{reason}, but the cooldown of {} has not passed", rule.cooldown));
    }
    Ok(reason)
}

#[cfg(test)]
mod tests {
    use thenward_model::core::span::Span;

    use super::*;

    const TICK: i64 = 10;

    fn group(random: &mut fastrand::Rng) -> GroupDefinition {
        let mut rule = |metric: &str| ScalingRule {
            metric: metric.into(),
            above: 70.0,
            below: (metric == "load" || random.bool()).then(|| random.f64() * 69.0),
            window: Span::seconds(random.u64(1..120)),
            cooldown: Span::seconds(random.u64(1..200)),
            step: random.u32(1..4),
        };
        let rules = vec![rule("load"), rule("memory")];
        let min = random.u32(1..4);
        GroupDefinition { rules, min, max: min + random.u32(0..20), ..GroupDefinition::default() }
    }

    /// Work holds steady for an hour at a time, and nodes stop reporting now and then.
    #[test]
    fn a_steady_load_moves_a_group_one_way_within_its_bounds_and_its_cooldown() {
        let mut grown = 0;
        let mut shrunk = 0;
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let group = group(&mut random);
            let mut size = group.min;
            let mut changed_at = Time::UNIX_EPOCH;
            let mut scaler = Scaler::default();
            for hour in 0..6 {
                let work = [random.f64() * 1200.0, random.f64() * 300.0];
                let mut directions = Vec::new();
                for now in (0..3600 / TICK).map(|tick| Time::from_timestamp(hour * 3600 + tick * TICK, 0).unwrap()) {
                    let is_complete = random.u8(0..40) > 0;
                    let measure = |(name, work): (&str, f64)| {
                        (name.to_owned(), Measure { mean: work / f64::from(size), is_complete })
                    };
                    let metrics = ["load", "memory"].into_iter().zip(work).map(measure).collect();
                    let standing = GroupStatus { group: &group, size, floor: 0, changed_at, metrics: &metrics };
                    let Ok(Decision { wanted, .. }) = scaler.observe(&standing, now) else { continue };
                    assert!((group.min..=group.max).contains(&wanted) && wanted != size, "seed {seed}");
                    assert!(wanted > size || is_complete, "seed {seed}");
                    assert!(group.rules.iter().any(|rule| now >= changed_at + rule.cooldown.0), "seed {seed}");
                    directions.push(wanted > size);
                    size = wanted;
                    changed_at = now;
                    scaler = Scaler::default();
                }
                // A large step may overshoot, and be given back. But what was given back is never needed again.
                assert!(directions.is_sorted_by(|one, next| one >= next), "seed {seed}: {directions:?}");
                assert!(size == group.max || work.iter().all(|work| work / f64::from(size) <= 70.0), "seed {seed}");
                grown += directions.iter().filter(|is_up| **is_up).count();
                shrunk += directions.iter().filter(|is_up| !**is_up).count();
            }
        }
        assert!(grown > 500 && shrunk > 100, "{grown} {shrunk}");
    }

    #[test]
    fn with_no_metric_or_at_its_schedule_s_floor_it_never_shrinks() {
        let group = GroupDefinition { min: 1, max: 9, ..group(&mut fastrand::Rng::with_seed(1)) };
        let idle = ["load", "memory"].map(|name| (name.to_owned(), Measure { mean: 0.0, is_complete: true })).into();
        let after_a_day = |metrics, floor| {
            let standing = GroupStatus { group: &group, size: 5, floor, changed_at: Time::UNIX_EPOCH, metrics };
            let mut scaler = Scaler::default();
            scaler.observe(&standing, Time::UNIX_EPOCH).unwrap_err();
            scaler.observe(&standing, Time::UNIX_EPOCH + chrono::TimeDelta::days(1)).map(|decision| decision.wanted)
        };
        let none = BTreeMap::new();
        assert_eq!(after_a_day(&none, 0), Err("load is missing or stale, so it will not shrink".into()));
        assert_eq!(after_a_day(&idle, 5), Err("It is as small as its schedule allows".into()));
        assert_eq!(after_a_day(&idle, 4), Ok(4));
    }
}
