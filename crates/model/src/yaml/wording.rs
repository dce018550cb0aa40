//! Puts serde's names for types into a person's words.

use serde::de::{Expected, Unexpected};

use crate::core::text::shorten;

/// Describes what a type accepts. A type that describes itself keeps its own words.
pub fn describe_expected(expected: &dyn Expected) -> String {
    let expected = expected.to_string();
    let words = match expected.as_str() {
        "f32" | "f64" => "a number",
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number, 0 or more",
        "i8" | "i16" | "i32" | "i64" | "isize" => "a whole number",
        "a boolean" => "true or false",
        "a string" | "a borrowed string" | "path string" => "text",
        "a sequence" => "a list, such as [a, b]",
        "unit" => "nothing",
        other if other.starts_with("a nonzero") => "a whole number, 1 or more",
        other if other.starts_with("a tuple") || other.starts_with("tuple ") => "a list, such as [a, b]",
        other if other == "a map" || other.starts_with("struct ") => "a map of “key: value” lines",
        other if other.contains("enum") || other.contains("variant") => "one of the known words",
        other => other,
    };
    words.to_owned()
}

/// Describes the value that was written.
pub fn describe_found(found: Unexpected<'_>) -> String {
    match found {
        Unexpected::Bool(flag) => format!("“{flag}”"),
        Unexpected::Unsigned(number) => format!("“{number}”"),
        Unexpected::Signed(number) => format!("“{number}”"),
        Unexpected::Float(number) => format!("“{number}”"),
        Unexpected::Char(character) => format!("“{character}”"),
        Unexpected::Str(text) => format!("“{}”", shorten(text, 40)),
        Unexpected::Unit | Unexpected::Option => "nothing".to_owned(),
        Unexpected::Seq => "a list".to_owned(),
        Unexpected::Map => "a map".to_owned(),
        Unexpected::UnitVariant => "a word without a value".to_owned(),
        _ => "something else".to_owned(),
    }
}
