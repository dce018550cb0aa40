//! Checks the sizes, schedule and rules in a group's definition.

use chrono::{DateTime, Utc};
use thenward_core::{Error, Result};
use thenward_model::core::name::NameKind;
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::{Provision, Schedule};
use thenward_model::machines::group::{GroupDefinition, ScalingRule};

use crate::probes::MAX_METRIC_NAME_BYTES;
use crate::task_values;

const MAX_SIZE: u32 = 5000;
/// A group may have this many rules, and this many times in its schedule.
const MAX_ITEMS: usize = 20;

pub(super) fn check_definition(group: &GroupDefinition, now: DateTime<Utc>) -> Result<()> {
    let GroupDefinition { rules, schedule, .. } = group;
    if rules.len() > MAX_ITEMS || schedule.len() > MAX_ITEMS {
        return invalid(format!("A group may have at most {MAX_ITEMS} rules, and as many times in its schedule"));
    }
    check_sizes(group)?;
    group.drain.iter().chain(&group.ready).try_for_each(task_values::refuse_placeholders)?;
    if let Some(time) = schedule.iter().find(|time| time.next_after(now).is_none()) {
        let cron = shorten(&time.cron, 80);
        if let Some(why) = Schedule::why_foreign(&time.cron) {
            return invalid(format!("In the schedule “{cron}”: {why}"));
        }
        return invalid(format!("“{cron}” is not a valid schedule, is never due, or has an unknown time zone"));
    }
    rules.iter().try_for_each(check_rule)
}

pub(super) fn check_sizes(GroupDefinition { min, max, wanted, schedule, .. }: &GroupDefinition) -> Result<()> {
    if min > max || *max > MAX_SIZE {
        return invalid(format!("“min” must be no more than “max”, and “max” no more than {MAX_SIZE}"));
    }
    let mut sizes = wanted.iter().chain(schedule.iter().map(|time| &time.wanted));
    if let Some(size) = sizes.find(|size| !(min..=max).contains(size)) {
        return invalid(format!("“wanted” must be from {min} to {max}, and not {size}"));
    }
    Ok(())
}

fn check_rule(rule: &ScalingRule) -> Result<()> {
    match rule.metric.split_once(':') {
        Some((check, _)) => NameKind::Check.check(check)?,
        None => NameKind::Metric.check(&rule.metric)?,
    };
    if rule.metric.len() > MAX_METRIC_NAME_BYTES {
        return invalid(format!("A metric's name may have at most {MAX_METRIC_NAME_BYTES} bytes"));
    }
    if rule.below.is_some_and(|below| below >= rule.above) {
        return invalid(format!("For {}, “below” must be less than “above”", rule.metric));
    }
    if !(1..=Provision::MAX_COUNT).contains(&rule.step) {
        return invalid(format!("“step” must be from 1 to {}", Provision::MAX_COUNT));
    }
    Ok(())
}

fn invalid(why: String) -> Result<()> {
    Err(Error::Invalid(why))
}
