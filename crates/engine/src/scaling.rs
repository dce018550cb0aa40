//! Decides how large a group of machines should be, from its metrics.

use std::collections::BTreeMap;

use thenward_model::machines::group::{GroupDefinition, ScalingRule, rounded};

use crate::rows::Time;

/// The current value of one metric for a group.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Measure {
    /// The mean over the group's nodes.
    pub mean: f64,
    /// Whether the mean includes a fresh value from every node.
    pub is_complete: bool,
}

/// The state of a group that is at its wanted size, with no change under way.
pub struct GroupStatus<'a> {
    pub group: &'a GroupDefinition,
    pub size: u32,
    /// The size that the group's schedule last asked for. Rules do not shrink the group below it.
    pub floor: u32,
    /// When the group's size last changed. Cooldowns count from then.
    pub changed_at: Time,
    /// The group's metrics by name, without the stale ones.
    pub metrics: &'a BTreeMap<String, Measure>,
}

/// A new size for a group, with the reason in words for the user.
#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    pub wanted: u32,
    pub reason: String,
}

/// Tracks how long each rule's metric has been past a threshold, by the rule's position in the group.
///
/// It is kept in memory only, since losing it merely delays a decision.
#[derive(Debug, Default)]
pub struct Scaler(BTreeMap<usize, Streak>);

/// An unbroken period in which a metric has been past one of its rule's thresholds.
#[derive(Debug, Clone, Copy)]
struct Streak {
    /// Whether the metric is above the upper threshold, and not below the lower one.
    is_above: bool,
    since: Time,
    /// The highest value within the period.
    peak: f64,
}

impl Scaler {
    /// Takes in the group's current metrics, and returns a new size or the reason for keeping the present one.
    ///
    /// A group grows when any rule calls for that, and shrinks only when every rule with a lower threshold does.
    pub fn observe(&mut self, status: &GroupStatus<'_>, now: Time) -> Result<Decision, String> {
        let GroupStatus { group, size, metrics, .. } = *status;
        for (position, rule) in group.rules.iter().enumerate() {
            self.update_streak(position, rule, metrics.get(&rule.metric).copied(), now);
        }
        let rules = || group.rules.iter().enumerate().map(|(position, rule)| (rule, self.0.get(&position).copied()));
        let rising = rules().filter_map(|(rule, streak)| Some((rule, streak.filter(|streak| streak.is_above)?)));
        let grow = |(rule, streak): (&ScalingRule, Streak)| {
            let reason = check_streak(status, rule, streak, now)?;
            let wanted = size.saturating_add(rule.step).min(group.max);
            if wanted > size {
                Ok(Decision { wanted, reason })
            } else {
                Err(format!("{reason}, but the group is at its maximum size"))
            }
        };
        // Any decision outranks a reason not to grow, and the largest size wins.
        let outcomes = rising.map(grow);
        if let Some(outcome) = outcomes.max_by_key(|outcome| outcome.as_ref().map(|decision| decision.wanted).ok()) {
            return outcome;
        }

        let is_incomplete = |rule: &&ScalingRule| metrics.get(&rule.metric).is_none_or(|measure| !measure.is_complete);
        if let Some(rule) = group.rules.iter().find(is_incomplete) {
            return Err(format!("{} is missing or stale, so the group will not shrink", rule.metric));
        }
        // This is `None` unless every rule with a lower threshold has a streak.
        let falling: Option<Vec<_>> =
            rules().filter(|(rule, _)| rule.below.is_some()).map(|(rule, streak)| Some((rule, streak?))).collect();
        match falling {
            Some(falling) if !falling.is_empty() => shrink(status, &falling, now),
            _ => Err("The group is at its wanted size".into()),
        }
    }

    /// Starts, continues or ends the streak of the rule at `position`.
    fn update_streak(&mut self, position: usize, rule: &ScalingRule, measure: Option<Measure>, now: Time) {
        let earlier = self.0.remove(&position);
        let Some(Measure { mean, is_complete }) = measure else { return };
        let is_above = mean > rule.above;
        let is_below = is_complete && rule.below.is_some_and(|below| mean < below);
        if !is_above && !is_below {
            return;
        }
        let streak = match earlier {
            Some(earlier) if earlier.is_above == is_above => Streak { peak: earlier.peak.max(mean), ..earlier },
            _ => Streak { is_above, since: now, peak: mean },
        };
        self.0.insert(position, streak);
    }
}

/// Chooses a smaller size for a group whose `falling` rules are all below their thresholds, or says why it cannot.
fn shrink(status: &GroupStatus<'_>, falling: &[(&ScalingRule, Streak)], now: Time) -> Result<Decision, String> {
    let GroupStatus { group, size, floor, metrics, .. } = *status;
    // An empty group reports no metrics, so it could only grow again through a metric that is posted from outside.
    let can_be_empty = group.rules.iter().any(ScalingRule::is_posted);
    let smallest = group.min.max(floor).max(if can_be_empty { 0 } else { 1 });
    if size <= smallest {
        let limit = if floor > group.min { "schedule" } else { "minimum" };
        return Err(format!("The group is as small as its {limit} allows"));
    }
    let reasons: Result<Vec<_>, _> =
        falling.iter().map(|(rule, streak)| check_streak(status, rule, *streak, now)).collect();
    let reason = reasons?.join(", and ");
    let step = falling.iter().map(|(rule, _)| rule.step).min().unwrap_or(1);
    // The same work on fewer machines must stay under every upper threshold, or the group would grow again.
    let is_large_enough = |smaller: &u32| {
        let fits = |rule: &ScalingRule, value: f64| value * f64::from(size) <= rule.above * f64::from(*smaller);
        falling.iter().all(|(rule, streak)| fits(rule, streak.peak))
            && group.rules.iter().all(|rule| fits(rule, metrics[&rule.metric].mean))
    };
    let mut candidates = size.saturating_sub(step).max(smallest)..size;
    match candidates.find(is_large_enough) {
        Some(wanted) => Ok(Decision { wanted, reason }),
        None => Err(format!("{reason}, but with fewer machines the metric would be too high")),
    }
}

/// Checks that a streak has lasted for the rule's window, and that the cooldown has passed.
///
/// Returns the reason for acting on the streak, or as the error the reason for waiting.
fn check_streak(status: &GroupStatus<'_>, rule: &ScalingRule, streak: Streak, now: Time) -> Result<String, String> {
    let (side, threshold) =
        if streak.is_above { ("above", rule.above) } else { ("below", rule.below.unwrap_or_default()) };
    let metric = &rule.metric;
    let window = rule.window;
    let value = rounded(status.metrics[&rule.metric].mean);
    if now < streak.since + window.0 {
        return Err(format!("{metric} is {value}, and must stay {side} {threshold} for {window}"));
    }
    let reason = format!("{metric} is {value}, and has been {side} {threshold} for {window}");
    if now < status.changed_at + rule.cooldown.0 {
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

    /// The load stays the same for an hour at a time, and nodes stop reporting now and then.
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
                    let status = GroupStatus { group: &group, size, floor: 0, changed_at, metrics: &metrics };
                    let Ok(Decision { wanted, .. }) = scaler.observe(&status, now) else { continue };
                    assert!((group.min..=group.max).contains(&wanted) && wanted != size, "seed {seed}");
                    assert!(wanted > size || is_complete, "seed {seed}");
                    assert!(group.rules.iter().any(|rule| now >= changed_at + rule.cooldown.0), "seed {seed}");
                    directions.push(wanted > size);
                    size = wanted;
                    changed_at = now;
                    scaler = Scaler::default();
                }
                // A group may grow too far and then shrink. But under the same load it never grows after it has shrunk.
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
            let status = GroupStatus { group: &group, size: 5, floor, changed_at: Time::UNIX_EPOCH, metrics };
            let mut scaler = Scaler::default();
            scaler.observe(&status, Time::UNIX_EPOCH).unwrap_err();
            scaler.observe(&status, Time::UNIX_EPOCH + chrono::TimeDelta::days(1)).map(|decision| decision.wanted)
        };
        let none = BTreeMap::new();
        assert_eq!(after_a_day(&none, 0), Err("load is missing or stale, so the group will not shrink".into()));
        assert_eq!(after_a_day(&idle, 5), Err("The group is as small as its schedule allows".into()));
        assert_eq!(after_a_day(&idle, 4), Ok(4));
    }
}
