//! JSON as nodes really send it.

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

/// `within` is the path of `json` in what was sent.
pub fn read<'a, T: Deserialize<'a>>(json: &'a str, within: &str) -> Result<T, Malformed> {
    serde_json::from_str(json).map_err(|cause| {
        // Keeping track of the path is slow, so it is done only now.
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
        fault(within, &tracked.err().map(|error| error.path().to_string()).unwrap_or_default(), explain(json, &cause))
    })
}

pub fn convert<T: de::DeserializeOwned>(value: serde_json::Value, within: &str) -> Result<T, Malformed> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| fault(within, &error.path().to_string(), error.inner().to_string()))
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
            b'\\' => _ = bytes.next(),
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

fn fault(within: &str, path: &str, cause: String) -> Malformed {
    // Serde quotes a string that it did not expect, which may be a secret. Its error has no fields to go by.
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

/// For a field that may be `null` as well as missing.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// An object that is checked as parsing would check it, and not kept.
pub(crate) struct SoundObject;

struct Sound;

impl<'de> Deserialize<'de> for SoundObject {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Sound).map(|Sound| Self)
    }
}

impl<'de> Deserialize<'de> for Sound {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($type:ty)?)),+) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> Visitor<'de> for Sound {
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
        let fault_of = |json: String| read::<serde_json::Value>(&json, "").unwrap_err().0;
        assert!(fault_of("[".repeat(128)).contains("127 levels"));
        assert!(!fault_of(format!(r#"["\"{}", x]"#, "[".repeat(200))).contains("127 levels"));
        assert!(!fault_of("[".repeat(127) + "x").contains("127 levels"));
    }

    #[test]
    fn what_is_no_character_is_replaced_and_the_rest_is_kept() {
        let sent =
            b"\xef\xbb\xbf[\"caf\xe9\", \"\\ud83d\\ude00\", \"\\ud83d!\", \"\\ude00\", \"\\\\ud83d\", \"\\u0000\"]";
        let read: Vec<String> = read(&repair(sent), "").unwrap();
        assert_eq!(read, ["caf\u{fffd}", "😀", "\u{fffd}!", "\u{fffd}", "\\ud83d", "\0"]);
    }

    #[test]
    fn a_fault_has_its_path_and_not_the_value() {
        let error = read::<Vec<SoundObject>>(r#"[{}, "hunter2"]"#, "resources").err().unwrap().0;
        assert!(error.starts_with("In “resources[1]”: invalid type: string, expected an object"), "{error}");
        let deep = format!("{{\"a\": {}", "[".repeat(200));
        assert!(read::<SoundObject>(&deep, "values").err().unwrap().0.contains("127 levels"));
    }
}
