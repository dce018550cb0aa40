//! Lets serde read a type from the YAML tree, with errors that give the line, the cause and the right form.

use std::fmt::Display;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Expected, Unexpected, Visitor};

use super::wording::{describe_expected, describe_found};
use super::{Content, Entry, Place, Yaml};
use crate::core::suggest::did_you_mean;
use crate::core::text::shorten;
use crate::executions::workflow::{Problem, from_text};

/// What is wrong with a value. The lists and maps around the value add its place and its keys as the error passes them.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    suggestion: Option<String>,
    place: Option<Place>,
    /// The keys that lead to the value, innermost first.
    keys: Vec<String>,
}

type Result<T> = std::result::Result<T, Error>;

impl Error {
    fn new(message: String, suggestion: Option<String>) -> Self {
        Self { message, suggestion, place: None, keys: Vec::new() }
    }

    fn unknown(what: &str, word: &str, known: &[&str]) -> Self {
        let hint = did_you_mean(word, known.iter().copied());
        let hint = hint.unwrap_or_else(|| format!("Valid here: {}.", known.join(", ")));
        Self::new(format!("Unknown {what} “{}”", shorten(word, 40)), Some(hint))
    }

    /// Sets the error's place, unless a value further in has set it.
    fn at(self, place: Place) -> Self {
        Self { place: self.place.or(Some(place)), ..self }
    }

    fn under(mut self, entry: &Entry<'_>) -> Self {
        self.keys.push(shorten(entry.key, 40));
        self.at(if entry.value.is_null() { entry.place } else { entry.value.place })
    }

    /// Converts the error, which is put at `fallback` if it has no place.
    pub(super) fn into_problem(mut self, fallback: Place) -> Problem {
        self.keys.reverse();
        let within = if self.keys.is_empty() { String::new() } else { format!("In “{}”: ", self.keys.join(".")) };
        let problem = self.place.unwrap_or(fallback).problem(format!("{within}{}", self.message));
        Problem { suggestion: self.suggestion, ..problem }
    }
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message.to_string(), None)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format!("Expected {}, but found {}", describe_expected(expected), describe_found(found)))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn invalid_length(length: usize, _: &dyn Expected) -> Self {
        Self::custom(format!("The number of items cannot be {length} here"))
    }

    fn duplicate_field(key: &'static str) -> Self {
        Self::new(format!("“{key}” is given twice, under two names"), Some("Keep one of them.".into()))
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("value", word, known)
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("key", key, known)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("“{key}” is missing"))
    }
}

impl Yaml {
    /// Makes the error for a value that is not what was `expected`.
    fn mismatch(&self, expected: &str) -> Error {
        let found = match &self.content {
            _ if self.is_null() => "nothing".to_owned(),
            Content::Scalar { text, .. } => format!("“{}”", shorten(text, 40)),
            Content::List(_) => "a list".to_owned(),
            Content::Map(_) => "a map".to_owned(),
        };
        de::Error::custom(format!("Expected {expected}, but found {found}"))
    }

    fn parsed<T>(&self, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        self.text().filter(|_| !self.is_null()).and_then(parse).ok_or_else(|| self.mismatch(expected))
    }

    /// Returns a map's entries, or the first problem with its keys.
    fn checked_entries(&self) -> Result<Vec<Entry<'_>>> {
        let mut problems = Vec::new();
        let entries = self.entries(&mut |problem| problems.push(problem));
        match problems.into_iter().next() {
            Some(Problem { line, column, message, suggestion, .. }) => {
                Err(Error::new(message, suggestion).at(Place { line, column }))
            }
            None => Ok(entries),
        }
    }
}

/// Defines the methods that read an integer of each type.
macro_rules! integers {
    ($($method:ident $visit:ident $type:ty),+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let expected = if <$type>::MIN == 0 { "a whole number, 0 or more" } else { "a whole number" };
            visitor.$visit(self.parsed(expected, |text| text.parse().ok())?)
        }
    )+};
}

/// Visits an unquoted value as the type that it looks like.
fn visit_plain<'de, V: Visitor<'de>>(text: &str, visitor: V) -> Result<V::Value> {
    let value = from_text(text);
    match (value.as_bool(), value.as_u64(), value.as_i64(), value.as_f64()) {
        (Some(flag), ..) => visitor.visit_bool(flag),
        (_, Some(count), ..) => visitor.visit_u64(count),
        (_, _, Some(negative), _) => visitor.visit_i64(negative),
        (.., Some(fraction)) => visitor.visit_f64(fraction),
        _ => visitor.visit_str(text),
    }
}

impl<'de> Deserializer<'de> for &Yaml {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &self.content {
            _ if self.is_null() => visitor.visit_unit(),
            Content::Scalar { text, plain: true } => visit_plain(text, visitor),
            Content::Scalar { text, plain: false } => visitor.visit_str(text),
            Content::List(_) => self.deserialize_seq(visitor),
            Content::Map(_) => self.deserialize_map(visitor),
        }
    }

    integers!(
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_i32 visit_i32 i32, deserialize_i64 visit_i64 i64
    );

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_f64(self.parsed("a number", |text| text.parse().ok().filter(|number: &f64| number.is_finite()))?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(self.parsed("true or false", |text| from_text(text).as_bool())?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_string(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_string(self.parsed("text", |text| Some(text.to_owned()))?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let Content::List(items) = &self.content else { return Err(self.mismatch("a list, such as [a, b]")) };
        visitor.visit_seq(Items(items.iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if !matches!(self.content, Content::Map(_)) {
            return Err(self.mismatch("a map of “key: value” lines"));
        }
        visitor.visit_map(Entries { rest: self.checked_entries()?.into_iter(), current: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let variant = match (&self.checked_entries()?[..], self.text()) {
            ([entry], _) => Variant { name: entry.key, value: Some(entry.value) },
            (_, Some(name)) if !self.is_null() => Variant { name, value: None },
            _ => return Err(self.mismatch(&format!("one of {}", variants.join(", ")))),
        };
        visitor.visit_enum(variant)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 f32 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::slice::Iter<'a, Yaml>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        self.0.next().map(|item| seed.deserialize(item).map_err(|error| error.at(item.place))).transpose()
    }
}

struct Entries<'a> {
    rest: std::vec::IntoIter<Entry<'a>>,
    /// The entry whose key has been read.
    current: Option<Entry<'a>>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.current = self.rest.next();
        let Some(entry) = &self.current else { return Ok(None) };
        seed.deserialize(StrDeserializer::<Error>::new(entry.key)).map(Some).map_err(|error| error.at(entry.place))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        let entry = self.current.as_ref().expect("serde reads a key before its value");
        seed.deserialize(entry.value).map_err(|error| error.under(entry))
    }
}

/// A variant of an enum, which is written as a word, or as a map of that word to its value.
struct Variant<'a> {
    name: &'a str,
    value: Option<&'a Yaml>,
}

impl<'a> Variant<'a> {
    fn required_value(&self) -> Result<&'a Yaml> {
        let name = self.name;
        let missing = || Error::new(format!("“{name}” needs a value"), Some(format!("Write {{ {name}: NAME }}.")));
        self.value.filter(|value| !value.is_null()).ok_or_else(missing)
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self)> {
        Ok((seed.deserialize(StrDeserializer::<Error>::new(self.name))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<()> {
        if self.value.is_none_or(Yaml::is_null) {
            return Ok(());
        }
        Err(Error::new(format!("“{}” takes no value", self.name), Some(format!("Write {} alone.", self.name))))
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        seed.deserialize(self.required_value()?)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.required_value()?.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &'static [&'static str], visitor: V) -> Result<V::Value> {
        self.required_value()?.deserialize_map(visitor)
    }
}
