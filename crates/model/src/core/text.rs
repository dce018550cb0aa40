//! Small helpers for text that people read.

use std::time::Duration;

/// Cuts `text` to at most `limit` characters. Text that was cut ends in `…`.
pub fn shorten(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// Drops each “(os error 111)” from an error's text. The words before that number already name the cause.
pub fn without_os_codes(text: &str) -> String {
    const OPENING: &str = " (os error ";
    let mut parts = text.split(OPENING);
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once(')').filter(|(code, _)| code.parse::<i32>().is_ok()) {
            Some((_, rest)) => plain.push_str(rest),
            None => plain.extend([OPENING, part]),
        }
    }
    plain
}

/// Puts `text` in double quotes, with the escapes that a selector needs.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Writes a number with its noun in the singular or the plural, such as "1 node" or "2 nodes".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or_default() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// Joins the first ten names with commas, and says how many more there are.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 10;
    let first = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{first} and {} more", names.len() - SHOWN) } else { first }
}

/// Writes a time to the minute, for a text that is stored and so cannot use the reader's zone.
pub fn utc_minute(at: chrono::DateTime<chrono::Utc>) -> String {
    at.format("%F %R UTC").to_string()
}

/// Writes a length of time in its two largest units, such as `1h 2m`, as a workflow file would spell it.
pub fn duration(length: Duration) -> String {
    let seconds = length.as_secs();
    let pair = |large: u64, large_unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit} {small}{small_unit}"),
    };
    match seconds {
        0 => format!("{}ms", length.as_millis()),
        1..10 if length.subsec_millis() >= 100 => format!("{seconds}.{}s", length.subsec_millis() / 100),
        1..60 => format!("{seconds}s"),
        60..3600 => pair(seconds / 60, "m", seconds % 60, "s"),
        3600..86_400 => pair(seconds / 3600, "h", seconds % 3600 / 60, "m"),
        _ => pair(seconds / 86_400, "d", seconds % 86_400 / 3600, "h"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortening_counts_characters() {
        assert_eq!(shorten("größe", 5), "größe");
        assert_eq!(shorten("größer", 5), "größ…");
    }

    #[test]
    fn an_error_keeps_its_words_and_loses_the_system_s_number() {
        let error = std::io::Error::from_raw_os_error(2);
        let plain = without_os_codes(&format!("a: {error}. b: {error}"));
        assert_eq!(plain, "a: No such file or directory. b: No such file or directory");
        assert_eq!(without_os_codes("a (os error codes) b"), "a (os error codes) b");
    }

    #[test]
    fn durations_show_two_units() {
        let shown = [40, 1000, 1250, 42_000, 600_000, 3_725_000, 90_000_000]
            .map(|millis| duration(Duration::from_millis(millis)));
        assert_eq!(shown, ["40ms", "1s", "1.2s", "42s", "10m", "1h 2m", "1d 1h"]);
    }
}
