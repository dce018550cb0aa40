//! Reads JSON as nodes really send it, with errors that name the faulty field and do not quote its text.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use thenward_model::core::text::shorten;

use crate::Malformed;

/// The deepest nesting that `serde_json` reads.
const MAX_DEPTH: usize = 127;

/// Decodes a JSON document, and replaces bytes and escapes that stand for no character.
pub fn repair(bytes: &[u8]) -> Cow<'_, str> {
    let mut text = thenward_files::decode_lossy(bytes);
    let unit = |text: &str, at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut paired_until = 0;
    let mut lone = Vec::new();
    for at in memchr::memmem::find_iter(text.as_bytes(), b"\\u") {
        let is_escape = || text.as_bytes()[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0;
        match unit(&text, at).filter(|_| at >= paired_until && is_escape()) {
            Some(0xd800..0xdc00) if matches!(unit(&text, at + 6), Some(0xdc00..0xe000)) => paired_until = at + 12,
            Some(0xd800..0xe000) => lone.push(at),
            _ => {}
        }
    }
    lone.into_iter().for_each(|at| text.to_mut().replace_range(at..at + 6, "\\ufffd"));
    text
}

/// Decodes a JSON document as [`repair`] does, and masks our own secrets in it.
pub fn repair_and_mask(bytes: &[u8]) -> Cow<'_, str> {
    let text = repair(bytes);
    match crate::mask::json(&text) {
        Cow::Owned(masked) => masked.into(),
        Cow::Borrowed(_) => text,
    }
}

/// Parses JSON text. `within` is the path of `json` in the whole message, for errors, and is empty for the body itself.
pub fn read<'a, T: Deserialize<'a>>(json: &'a str, within: &str) -> Result<T, Malformed> {
    serde_json::from_str(json).map_err(|cause| {
        // Tracking the path is slow, so it is done in a second pass, and only after an error.
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
        let path = tracked.err().map(|error| error.path().to_string()).unwrap_or_default();
        malformed(within, &path, explain(json, &cause))
    })
}

/// Converts JSON that is already parsed. `within` is the path of `value` in the whole message, for errors.
pub fn convert<T: de::DeserializeOwned>(value: serde_json::Value, within: &str) -> Result<T, Malformed> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| malformed(within, &error.path().to_string(), error.inner().to_string()))
}

/// Says why `json` was not read. For nesting it names the limit, which the library's message does not.
pub fn explain(json: &str, error: &serde_json::Error) -> String {
    if error.is_syntax() && nests_too_deep(json) {
        return format!(
            "it nests more than {MAX_DEPTH} levels deep at line {} column {}",
            error.line(),
            error.column()
        );
    }
    error.to_string()
}

fn nests_too_deep(json: &str) -> bool {
    let mut depth = 0_usize;
    let mut is_in_string = false;
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => {
                // The escaped character cannot end the string.
                bytes.next();
            }
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return true;
        }
    }
    false
}

/// Builds the error for the field at `path`, which is relative to `within`.
fn malformed(within: &str, path: &str, cause: String) -> Malformed {
    // Serde quotes a string that it did not expect, which may be a secret. Its error has no structured fields, so the
    // string is cut out of the message.
    let cause = match (cause.split_once("string \""), cause.rsplit_once("\", expected")) {
        (Some((before, _)), Some((_, after))) => format!("{before}string, expected{after}"),
        _ => cause,
    };
    let path = path.trim_matches(['.', '?']);
    let cause = shorten(&cause, 300);
    let dot = if within.is_empty() || path.is_empty() || path.starts_with('[') { "" } else { "." };
    match format!("{within}{dot}{path}").as_str() {
        "" => Malformed(format!("In the body: {cause}")),
        path => Malformed(format!("In “{}”: {cause}", shorten(path, 200))),
    }
}

/// Deserializes `null` as the default value. `#[serde(default)]` alone covers only a missing field.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Deserializes any JSON object and keeps nothing. Unlike `IgnoredAny`, it refuses whatever a full parse would refuse.
pub(crate) struct ValidObject;

/// Checks and discards a JSON value of any type. It is its own visitor.
struct ValidValue;

impl<'de> Deserialize<'de> for ValidObject {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(ValidValue).map(|ValidValue| Self)
    }
}

impl<'de> Deserialize<'de> for ValidValue {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self)
    }
}

/// Defines visitor methods that accept a scalar and discard it.
macro_rules! accept {
    ($($method:ident($($type:ty)?)),+) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> Visitor<'de> for ValidValue {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        while entries.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_brackets_outside_strings_count_as_nesting() {
        let error_of = |json: String| read::<serde_json::Value>(&json, "").unwrap_err().0;
        assert!(error_of("[".repeat(128)).contains("127 levels"));
        assert!(!error_of(format!(r#"["\"{}", x]"#, "[".repeat(200))).contains("127 levels"));
        assert!(!error_of("[".repeat(127) + "x").contains("127 levels"));
    }

    #[test]
    fn invalid_bytes_and_lone_surrogates_are_replaced() {
        let sent =
            b"\xef\xbb\xbf[\"caf\xe9\", \"\\ud83d\\ude00\", \"\\ud83d!\", \"\\ude00\", \"\\\\ud83d\", \"\\u0000\"]";
        let read: Vec<String> = read(&repair(sent), "").unwrap();
        assert_eq!(read, ["caf\u{fffd}", "😀", "\u{fffd}!", "\u{fffd}", "\\ud83d", "\0"]);
    }

    #[test]
    fn an_error_names_the_path_and_not_the_value() {
        let error = read::<Vec<ValidObject>>(r#"[{}, "hunter2"]"#, "resources").err().unwrap().0;
        assert!(error.starts_with("In “resources[1]”: invalid type: string, expected an object"), "{error}");
        let deep = format!("{{\"a\": {}", "[".repeat(200));
        assert!(read::<ValidObject>(&deep, "values").err().unwrap().0.contains("127 levels"));
    }
}
