//! The function `to_string`, which formats a time or a number as PostgreSQL's `to_char` does. Times are in UTC.

use chrono::{DateTime, Utc};
use serde_json::Value;

use crate::entity::Kind;
use crate::{Field, Result, excerpt, refuse};

/// The key of the function's result in an answer.
pub(crate) const LABEL: &str = "to_string";
const MAX_PATTERN_BYTES: usize = 200;
/// PostgreSQL pads the name of a day or a month to this width.
const NAME_WIDTH: usize = 9;
/// The patterns for parts of a time, each with chrono's. A pattern comes before any other that it starts with.
const TIME_PARTS: [(&str, &str); 19] = [
    ("yyyy", "%Y"),
    ("iyyy", "%G"),
    ("yy", "%y"),
    ("month", "%B"),
    ("mon", "%b"),
    ("mm", "%m"),
    ("iw", "%V"),
    ("day", "%A"),
    ("dy", "%a"),
    ("ddd", "%j"),
    ("dd", "%d"),
    ("hh24", "%H"),
    ("hh12", "%I"),
    ("hh", "%I"),
    ("mi", "%M"),
    ("ss", "%S"),
    ("ms", "%3f"),
    ("am", "%p"),
    ("pm", "%p"),
];

/// One call of `to_string`, whose pattern has been checked.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Formatting {
    pub source: Field,
    pattern: String,
}

impl Formatting {
    pub fn new(source: Field, pattern: &str) -> Result<Self> {
        let is_supported = match source.kind {
            _ if pattern.len() > MAX_PATTERN_BYTES => false,
            Kind::Time => format_time(DateTime::UNIX_EPOCH, pattern).is_some(),
            Kind::Number | Kind::Value => format_number(0.0, pattern).is_some(),
            _ => false,
        };
        if !is_supported {
            let pattern = excerpt(&pattern.into());
            return refuse(format!("to_string() with {pattern} is not supported on “{}”", source.label));
        }
        Ok(Self { source, pattern: pattern.to_owned() })
    }

    /// The field that stands for the result in a row.
    pub fn result_field() -> Field {
        Field::plain(LABEL, Kind::Text)
    }

    /// Formats the source's value. The result is `None`, for NULL, if that is neither a time nor a number.
    pub fn apply(&self, value: &Value) -> Option<String> {
        match self.source.kind {
            Kind::Time => format_time(value.as_str()?.parse().ok()?, &self.pattern),
            _ => format_number(value.as_f64()?, &self.pattern),
        }
    }
}

/// The result is `None` if the pattern has a letter that is neither in quotes nor part of one of [`TIME_PARTS`].
fn format_time(at: DateTime<Utc>, pattern: &str) -> Option<String> {
    let mut text = String::new();
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        if first == '"' {
            let (quoted, after) = rest[1..].split_once('"')?;
            text.push_str(quoted);
            rest = after;
        } else if first.is_ascii_alphabetic() {
            let (is_padded, part) = without_fill_mode(rest);
            let lower = part.to_ascii_lowercase();
            let (name, format) = TIME_PARTS.iter().find(|(name, _)| lower.starts_with(name))?;
            let (written, after) = part.split_at(name.len());
            text.push_str(&shape(&at.format(format).to_string(), written, is_padded));
            rest = after;
        } else {
            text.push(first);
            rest = &rest[first.len_utf8()..];
        }
    }
    Some(text)
}

/// Gives a part of a time the letter case of the pattern that was `written` for it, and its padding or none.
fn shape(part: &str, written: &str, is_padded: bool) -> String {
    if let Ok(number) = part.parse::<u32>() {
        return if is_padded { part.to_owned() } else { number.to_string() };
    }
    let cased = match written.chars().filter(char::is_ascii_uppercase).count() {
        0 => part.to_lowercase(),
        1 => part.to_owned(),
        _ => part.to_uppercase(),
    };
    let is_whole_name = ["day", "month"].iter().any(|name| written.eq_ignore_ascii_case(name));
    if is_padded && is_whole_name { format!("{cased:NAME_WIDTH$}") } else { cased }
}

/// Formats a whole number. The result is `None` unless the pattern has only the digits 9 and 0.
fn format_number(number: f64, pattern: &str) -> Option<String> {
    let (is_padded, mask) = without_fill_mode(pattern);
    if mask.is_empty() || !mask.bytes().all(|byte| matches!(byte, b'9' | b'0')) {
        return None;
    }
    let least_digits = mask.trim_start_matches('9').len();
    let digits = format!("{:0least_digits$}", number.round().abs());
    let digits = if digits.len() > mask.len() { "#".repeat(mask.len()) } else { digits };
    let signed = if number.round() < 0.0 { format!("-{digits}") } else { digits };
    Some(if is_padded { format!("{signed:>width$}", width = mask.len() + 1) } else { signed })
}

/// Takes off the prefix `FM`, which turns padding off, and says whether padding stays on.
fn without_fill_mode(pattern: &str) -> (bool, &str) {
    let stripped = pattern.strip_prefix("FM").or_else(|| pattern.strip_prefix("fm"));
    (stripped.is_none(), stripped.unwrap_or(pattern))
}

#[cfg(test)]
mod tests {
    use super::{format_number, format_time};

    #[test]
    fn times_and_numbers_are_formatted_as_postgresql_does() {
        let at = "2026-03-06T14:05:09.120Z".parse().unwrap();
        for (pattern, expected) in [
            ("DAY", Some("FRIDAY   ")),
            ("month|FMMonth FMDD, YY", Some("march    |March 6, 26")),
            ("YYYY-MM-DD\"T\"HH24:MI:SS.MS am", Some("2026-03-06T14:05:09.120 pm")),
            ("TZ", None),
        ] {
            assert_eq!(format_time(at, pattern).as_deref(), expected, "{pattern}");
        }
        for (number, pattern, expected) in [(42.0, "9999", "   42"), (-4.5, "FM000", "-005"), (123.0, "99", " ##")] {
            assert_eq!(format_number(number, pattern).unwrap(), expected);
        }
    }
}
