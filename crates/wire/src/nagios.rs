//! Reads the output of a Nagios plugin.

use thenward_model::core::text::shorten;
use thenward_model::machines::health::{MAX_METRICS, Metrics};

/// The size limit of a plugin's output.
pub const MAX_BYTES: usize = 16 << 10;

/// Returns the text of the output's first line, and the performance data without units.
///
/// Performance data follows a `|` on the first line, and the first `|` after that line.
pub fn read(output: &str) -> (String, Metrics) {
    let output = output.trim_start();
    let (first_line, later_lines) = output.split_once('\n').unwrap_or((output, ""));
    let (summary, first_data) = first_line.split_once('|').unwrap_or((first_line, ""));
    let (_, later_data) = later_lines.split_once('|').unwrap_or_default();
    let metrics = measurements(first_data).chain(measurements(later_data)).take(MAX_METRICS).collect();
    (shorten(summary.trim(), 300), metrics)
}

/// Reads each `label=value[unit];warn;crit;min;max`. A value that is not a number, such as `U` for unknown, is skipped.
fn measurements(mut data: &str) -> impl Iterator<Item = (String, f64)> {
    std::iter::from_fn(move || {
        loop {
            let (label, rest) = data.split_once('=')?;
            let (fields, rest) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            data = rest;
            if let Some(value) = read_value(fields) {
                return Some((unquote_label(label.trim()), value));
            }
        }
    })
}

/// Reads the number in the first of the `;`-separated fields. It may have a unit, and a comma for its decimal point.
fn read_value(fields: &str) -> Option<f64> {
    let with_unit = fields.split(';').next()?;
    let number = with_unit.trim_end_matches(|character: char| !character.is_ascii_digit());
    let value: f64 = number.replace(',', ".").parse().ok()?;
    value.is_finite().then_some(value)
}

/// Removes a label's single quotes, if it has them. Inside them, `''` stands for one quote.
fn unquote_label(label: &str) -> String {
    match label.strip_prefix('\'').and_then(|label| label.strip_suffix('\'')) {
        Some(quoted) => quoted.replace("''", "'"),
        None => label.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn performance_data_is_read_from_every_line_and_unknown_values_are_skipped() {
        let (summary, metrics) = super::read(
            "OK - fine | 'queue''s depth'=12;50;80;0 wait=0.25s lost=U;1\r\nmore text\r\n| used=-3,5%\r\nc=7c\r\n",
        );
        assert_eq!(summary, "OK - fine");
        let expected = [("c", 7.0), ("queue's depth", 12.0), ("used", -3.5), ("wait", 0.25)];
        assert_eq!(metrics, expected.map(|(label, value)| (label.to_owned(), value)).into());
    }
}
