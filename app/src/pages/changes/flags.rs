//! The flags that mark the arrivals of code versions on a time axis.

use thenward_model::fleet::timeline::CodeVersion;

use crate::pages::prelude::*;

/// A version is labelled only if the next is at least this many percent of the axis away.
const MIN_LABEL_GAP_PERCENT: f64 = 7.5;
/// A label may reach this far along the axis, which has a margin after its end.
const LAST_LABEL_END_PERCENT: f64 = 104.0;
const MAX_ROWS: usize = 4;

/// The arrivals that share one row, newest first.
pub struct FlagRow<'a> {
    environment: &'a str,
    versions: Vec<&'a CodeVersion>,
}

/// Gives each environment a row, so that no environment's flags cover another's.
///
/// Production comes first, and then those with the newest versions. The last row has all that are left.
pub fn by_environment(versions: &[CodeVersion]) -> Vec<FlagRow<'_>> {
    let mut rows = Vec::<FlagRow>::new();
    let (production, others): (Vec<_>, Vec<_>) = versions.iter().partition(|code| code.environment == "production");
    for code in production.into_iter().chain(others) {
        match rows.iter().position(|row| row.environment == code.environment) {
            Some(own) => rows[own].versions.push(code),
            None if rows.len() == MAX_ROWS => rows[MAX_ROWS - 1].versions.push(code),
            None => rows.push(FlagRow { environment: &code.environment, versions: vec![code] }),
        }
    }
    rows
}

impl FlagRow<'_> {
    pub fn label(&self) -> String {
        let is_mixed = self.versions.iter().any(|code| code.environment != self.environment);
        format!("Code in {}", if is_mixed { "others" } else { self.environment })
    }

    /// Renders the flags oldest first, so that no label lies under the flag before it.
    pub fn flags(&self, visit: &Visit, axis: Axis) -> Markup {
        let places: Vec<_> = self.versions.iter().rev().map(|code| axis.percent(code.first_seen_at)).collect();
        html! {
            @for (position, code) in self.versions.iter().rev().enumerate() {
                @let next = places.get(position + 1).copied().unwrap_or(LAST_LABEL_END_PERCENT);
                (flag(visit, code, places[position], next))
            }
        }
    }
}

/// `place` and `next` are the positions of this flag and the one after it, in percent of the axis.
fn flag(visit: &Visit, code: &CodeVersion, place: f64, next: f64) -> Markup {
    let version = short_version(&code.version);
    let verb = if code.arrival > 1 { "seen again" } else { "first seen" };
    let words = format!("{version} in {}, {verb} at {}", code.environment, visit.exact(code.first_seen_at));
    html! {
        a.flag href=(code_path(code)) draggable="false" style=(format!("left:{place:.2}%")) title=(words)
            aria-label=(words)
        {
            @if next - place >= MIN_LABEL_GAP_PERCENT { span { (shorten(&version, 9)) } }
        }
    }
}
