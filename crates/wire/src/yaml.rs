//! Writes YAML for Puppet to read, and explains why Puppet's own YAML was not read.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{DoubleQuoted, Error, ExternalMessageSource, SingleQuoted};
use thenward_model::core::text::shorten;

/// Says why YAML was not read. If a limit was exceeded, the message names that limit and not the library's internal
/// counters. `size` describes the caller's limit on size.
pub(crate) fn explain(error: &Error, size: &str) -> String {
    match exceeded_limit(error) {
        Some(Limit::Depth) => "it nests more than 64 levels deep".to_owned(),
        Some(Limit::Size) => format!("with its aliases expanded, it exceeds the limit of {size}"),
        None => shorten(&error.to_string(), 200),
    }
}

/// A limit that a YAML document can exceed.
enum Limit {
    Depth,
    Size,
}

fn exceeded_limit(error: &Error) -> Option<Limit> {
    match error {
        Error::AliasError { error, .. } => exceeded_limit(error),
        Error::AliasReplayLimitExceeded { .. } => Some(Limit::Size),
        Error::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => Some(Limit::Depth),
            BudgetBreach::Nodes { .. }
            | BudgetBreach::Events { .. }
            | BudgetBreach::ScalarBytes { .. }
            | BudgetBreach::RecordedAnchorEvents { .. }
            | BudgetBreach::RecordedAnchorBytes { .. } => Some(Limit::Size),
            _ => None,
        },
        Error::ExternalMessage { source, .. } => {
            let ExternalMessageSource::Parser(fault) = &**source else { return None };
            matches!(fault.kind(), ErrorKind::RecursionLimitExceeded).then_some(Limit::Depth)
        }
        _ => None,
    }
}

/// Writes YAML that means the same to Ruby's reader as to ours.
pub fn write(value: &Value) -> String {
    let options = serde_saphyr::ser_options! { compact_list_indent: false, prefer_block_scalars: false };
    serde_saphyr::to_string_with_options(&ForRuby(value), options).expect("every JSON value can be written as YAML")
}

/// Serializes a value with quotes around all text but plain words.
///
/// The library quotes what the YAML specification takes for another type. Ruby also takes `80,443` and `08:30` for
/// numbers.
struct ForRuby<'a>(&'a Value);

impl Serialize for ForRuby<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(map) => serializer.collect_map(map.iter().map(|(key, value)| (key, ForRuby(value)))),
            Value::Array(items) => serializer.collect_seq(items.iter().map(ForRuby)),
            Value::String(text) if is_plain_word(text) => text.serialize(serializer),
            Value::String(text) if text.chars().all(needs_no_escape) => SingleQuoted(text).serialize(serializer),
            Value::String(text) => DoubleQuoted(text).serialize(serializer),
            other => other.serialize(serializer),
        }
    }
}

fn is_plain_word(text: &str) -> bool {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "_-./:".contains(character))
        && !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text))
}

fn needs_no_escape(character: char) -> bool {
    character != '\'' && (matches!(character, ' '..='~') || character.is_alphanumeric())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use thenward_model::yaml::read;

    use super::*;

    #[test]
    fn what_is_written_is_read_back() {
        let words = ["no", "0644", "1:30", ":a", "a: b", "it's", "two\nlines\u{85}", "", "~", "apache::mod", "é"];
        let value =
            json!({ "words": words, "on": { "empty": {}, "none": null, "list": [[], { "a": [1, 0.5, 1e30, 1e-9] }] } });
        assert_eq!(read(&write(&value)), Ok(value));
    }

    #[test]
    fn an_item_starts_on_the_line_of_its_dash() {
        let value = json!({ "rules": [{ "above": 1, "metric": "load" }, [1, 2]] });
        assert_eq!(write(&value), "rules:\n  - above: 1\n    metric: load\n  - - 1\n    - 2\n");
    }

    #[test]
    fn what_ruby_would_take_for_another_type_is_quoted() {
        let value = json!({ "80,443": ["80,443", "08:30", "no", ":a", "ntp::server"], "empty": {} });
        let expected = "\"80,443\":\n  - '80,443'\n  - '08:30'\n  - 'no'\n  - ':a'\n  - ntp::server\nempty: {}\n";
        assert_eq!(write(&value), expected);
    }
}
