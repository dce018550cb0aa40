//! What a Nagios plugin prints.

use thenward_model::core::text::shorten;
use thenward_model::machines::health::{MAX_METRICS, Metrics};

pub const MAX_BYTES: usize = 16 << 10;

/// Its first line's text, and its performance data without units. A value of `U` is left out.
pub fn read(output: &str) -> (String, Metrics) {
    let output = output.trim_start();
    let (first, rest) = output.split_once('\n').unwrap_or((output, ""));
    let (summary, data) = first.split_once('|').unwrap_or((first, ""));
    let more = rest.split_once('|').unwrap_or_default().1;
    (shorten(summary.trim(), 300), items(data).chain(items(more)).take(MAX_METRICS).collect())
}

fn items(mut data: &str) -> impl Iterator<Item = (String, f64)> {
    let next = move || {
        let (label, rest) = data.split_once('=')?;
        let (fields, rest) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        data = rest;
        let label = label.trim();
        let quoted = label.strip_prefix('\'').and_then(|label| label.strip_suffix('\''));
        let label = quoted.map_or(label.to_owned(), |label| label.replace("''", "'"));
        let number = fields.split(';').next()?.trim_end_matches(|c: char| !c.is_ascii_digit()).replace(',', ".");
        Some(number.parse().ok().filter(|value: &f64| value.is_finite()).map(|value| (label, value)))
    };
    std::iter::from_fn(next).flatten()
}

#[cfg(test)]
mod tests {
    #[test]
    fn data_follows_either_bar_and_unknown_is_not_zero() {
        let (summary, metrics) = super::read(
            "OK - fine | 'queue''s depth'=12;50;80;0 wait=0.25s lost=U;1\r\nmore text\r\n| used=-3,5%\r\nc=7c\r\n",
        );
        assert_eq!(summary, "OK - fine");
        let expected = [("c", 7.0), ("queue's depth", 12.0), ("used", -3.5), ("wait", 0.25)];
        assert_eq!(metrics, expected.map(|(label, value)| (label.to_owned(), value)).into());
    }
}
