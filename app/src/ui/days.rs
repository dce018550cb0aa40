//! Filters a list by a first and a last day, in the reader's time zone.

use chrono::{DateTime, NaiveDate, Utc};
use maud::{Markup, html};
use thenward_model::core::text::shorten;

use crate::failure::Result;
use crate::{Failure, Visit};

/// A start, which is included, and an end, which is not.
type Period = (Option<DateTime<Utc>>, Option<DateTime<Utc>>);

impl Visit {
    /// Renders the inputs of a filter form for the query parameters `from` and `to`.
    pub(crate) fn day_inputs(&self) -> Markup {
        html! {
            label { "First day " input type="date" name="from" value=(self.query.text("from")); }
            label { "Last day " input type="date" name="to" value=(self.query.text("to")); }
        }
    }

    /// Returns the period that was chosen in the [`Self::day_inputs`].
    pub(crate) fn chosen_days(&self) -> Result<Period> {
        let first_day = self.day("from")?;
        let last_day = self.day("to")?;
        if first_day.zip(last_day).is_some_and(|(first, last)| first > last) {
            return Err(Failure::invalid("The first day is after the last"));
        }
        let day_after = last_day.and_then(|day| day.succ_opt());
        Ok((first_day.map(|day| self.start_of(day)), day_after.map(|day| self.start_of(day))))
    }

    fn day(&self, name: &str) -> Result<Option<NaiveDate>> {
        let Some(text) = self.query.get(name) else { return Ok(None) };
        match text.parse() {
            Ok(day) if text.len() == "2026-01-31".len() => Ok(Some(day)),
            _ => Err(Failure::invalid(format!("“{}” is not a day, such as 2026-01-31", shorten(text, 40)))),
        }
    }
}
