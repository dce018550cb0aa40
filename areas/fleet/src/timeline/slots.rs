//! Divides a span of time into equal slots, and counts what happened in each.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::{Error, Result};
use thenward_model::fleet::run::RunState;
use thenward_model::fleet::timeline::Slot;
use thenward_store::Slots;

/// The lengths that a slot can have.
const SLOT_SECONDS: [i64; 19] =
    [1, 2, 5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400, 172_800, 604_800];
const MAX_SLOTS: i64 = 120;
const MAX_SPAN: TimeDelta = TimeDelta::days(800);

/// The slots of one lane in which anything happened, by their index.
#[derive(Default)]
pub(super) struct SlotCounts(BTreeMap<i64, Slot>);

impl SlotCounts {
    pub fn add_runs(&mut self, index: i64, state: RunState, runs: u64) {
        *self.slot(index).runs.entry(state).or_default() += runs;
    }

    pub fn add_join(&mut self, index: i64) {
        self.slot(index).joins += 1;
    }

    pub fn into_slots(self) -> Vec<Slot> {
        self.0.into_values().collect()
    }

    fn slot(&mut self, index: i64) -> &mut Slot {
        self.0.entry(index).or_insert_with(|| Slot { index, ..Slot::default() })
    }
}

/// Chooses the shortest slots that are few enough, and widens the span to whole slots. The span is a day by default.
pub(super) fn divide_into_slots(from: Option<DateTime<Utc>>, to: DateTime<Utc>) -> Result<Slots> {
    let invalid = || {
        Error::Invalid(format!("“from” must be before “to”, by at most {} days, and after 1970", MAX_SPAN.num_days()))
    };
    let from = from.or(to.checked_sub_signed(TimeDelta::days(1))).ok_or_else(invalid)?;
    if from >= to || to - from > MAX_SPAN || from.timestamp() < 0 {
        return Err(invalid());
    }
    let from_seconds = from.timestamp();
    let to_seconds = (to.timestamp_millis() + 999) / 1000;
    let is_long_enough = |length: &i64| (to_seconds - from_seconds) / length <= MAX_SLOTS;
    let length = SLOT_SECONDS.into_iter().find(is_long_enough).ok_or_else(invalid)?;
    let start_of_slot = |seconds: i64| DateTime::from_timestamp(seconds - seconds % length, 0).ok_or_else(invalid);
    Ok(Slots {
        from: start_of_slot(from_seconds)?,
        to: start_of_slot(to_seconds + length - 1)?,
        length: TimeDelta::seconds(length),
    })
}
