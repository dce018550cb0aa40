//! YAML that people write for roles, and YAML that Puppet reads.

use serde_json::Value;
use thenward_model::core::text::shorten;

use crate::Malformed;

const MAX_TEXT_BYTES: usize = 4 << 20;
const MAX_VALUES: usize = 250_000;

/// JSON is YAML too. `0644`, `yes` and `off` are text.
pub fn read(text: &str) -> Result<Value, Malformed> {
    let options = serde_saphyr::options! {
        // The ratio would refuse a hundred roles that share one anchor. The sizes bound what aliases can do.
        budget: serde_saphyr::budget! {
            max_nodes: MAX_VALUES, max_total_scalar_bytes: MAX_TEXT_BYTES, enforce_alias_anchor_ratio: false,
        },
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text.trim_start_matches('\u{feff}'), options).map_err(|error| {
        let size = format!("{} MiB and {MAX_VALUES} values", MAX_TEXT_BYTES >> 20);
        Malformed(format!("This is not valid YAML: {}", explain(&error.to_string(), &size)))
    })
}

/// Names the limit, where the library names its own counters.
pub(crate) fn explain(error: &str, size: &str) -> String {
    let breach = error.trim_start_matches("budget breached: ");
    let is_any_of = |starts: &[&str]| starts.iter().any(|start| breach.starts_with(*start));
    if is_any_of(&["Depth {", "recursion limit exceeded"]) {
        "it nests more than 64 levels deep".to_owned()
    } else if is_any_of(&["Nodes {", "Events {", "ScalarBytes {", "RecordedAnchor", "alias replay limit"]) {
        format!("once its aliases are written out, it is past the limit of {size}")
    } else {
        shorten(error, 200)
    }
}

/// Means the same to Ruby's reader, which takes `no`, `1:30` and `:a` for other things than text.
pub fn write(value: &Value) -> String {
    let mut yaml = String::new();
    write_block(value, 0, &mut yaml);
    yaml
}

fn write_block(value: &Value, depth: usize, yaml: &mut String) {
    let entries: Vec<(String, &Value)> = match value {
        Value::Object(map) if !map.is_empty() => {
            map.iter().map(|(key, value)| (format!("{}:", text(key)), value)).collect()
        }
        Value::Array(items) if !items.is_empty() => items.iter().map(|item| ("-".to_owned(), item)).collect(),
        leaf => return *yaml += &format!("{}\n", scalar(leaf)),
    };
    for (lead, value) in entries {
        let is_nested = value.as_object().is_some_and(|map| !map.is_empty())
            || value.as_array().is_some_and(|items| !items.is_empty());
        *yaml += &format!("{}{lead}{}", "  ".repeat(depth), if is_nested { "\n" } else { " " });
        write_block(value, depth + 1, yaml);
    }
}

fn scalar(value: &Value) -> String {
    match value {
        Value::String(content) => text(content),
        // Ruby reads `1e30` as text.
        Value::Number(number) if number.is_f64() => {
            let digits = number.as_f64().unwrap_or_default().to_string();
            if digits.contains('.') { digits } else { digits + ".0" }
        }
        other => other.to_string(),
    }
}

fn text(content: &str) -> String {
    let is_word = content.starts_with(|c: char| c.is_ascii_alphabetic())
        && !content.ends_with(':')
        && content.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:".contains(c))
        && !["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"]
            .contains(&content.to_ascii_lowercase().as_str());
    let is_awkward =
        |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if is_word {
        content.to_owned()
    } else if !content.contains(is_awkward) && !content.contains('\'') {
        format!("'{content}'")
    } else {
        let escape = |c: char| if is_awkward(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
        Value::from(content).to_string().chars().map(escape).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_written_is_read_back() {
        let words = ["no", "0644", "1:30", ":a", "a: b", "it's", "two\nlines\u{85}", "", "~", "apache::mod", "é"];
        let value =
            json!({ "words": words, "on": { "empty": {}, "none": null, "list": [[], { "a": [1, 0.5, 1e30, 1e-9] }] } });
        assert_eq!(read(&write(&value)), Ok(value));
    }

    #[test]
    fn one_anchor_may_be_used_often_within_the_limits() {
        let shared = |text: &str| format!("- &a {text}\n{}", "- *a\n".repeat(499));
        assert_eq!(read(&shared("x")), Ok(json!(vec!["x"; 500])));
        for (text, expected) in [
            (shared(&"x".repeat(10_000)), "limit of 4 MiB"),
            ("[".repeat(1000), "64 levels"),
            ("- ".repeat(1000) + "x", "64 levels"),
        ] {
            let error = read(&text).unwrap_err().0;
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn modes_and_switches_stay_text() {
        assert_eq!(read("\u{feff}mode: 0644\r\nswitch: off\r\n"), Ok(json!({ "mode": "0644", "switch": "off" })));
    }
}
