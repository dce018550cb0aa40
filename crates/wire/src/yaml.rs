//! YAML that people write for roles, and YAML that Puppet reads.

use serde_json::Value;
use thenward_model::text::shorten;

use crate::Malformed;

/// JSON is YAML too. `0644`, `yes` and `off` are text.
pub fn read(text: &str) -> Result<Value, Malformed> {
    let options =
        serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text.trim_start_matches('\u{feff}'), options)
        .map_err(|error| Malformed(format!("This is not valid YAML: {}", shorten(&error.to_string(), 200))))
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
    fn modes_and_switches_stay_text() {
        assert_eq!(read("\u{feff}mode: 0644\r\nswitch: off\r\n"), Ok(json!({ "mode": "0644", "switch": "off" })));
    }
}
