//! Reads what a Puppet run did to each resource.
//!
//! A report may list thousands of resources to which nothing happened. Each is checked as strictly as any other, but
//! in buffers that all of them share, so it costs no allocation.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use thenward_model::fleet::report::{EventStatus, ResourceEvent};

/// The length of a time up to its seconds, as in `2024-05-01T12:30:`.
const MINUTE_BYTES: usize = 17;

/// The events of a list of resources' statuses.
#[derive(Default)]
pub(crate) struct ListedEvents(pub Vec<ResourceEvent>);

/// The events of one resource's status.
pub(crate) struct StatusEvents(pub Vec<ResourceEvent>);

/// Reads one status after another, and collects their events.
#[derive(Default)]
struct StatusReader {
    resource_type: Text,
    title: Text,
    time: Time,
    file: Text,
    path: Path,
    events: Vec<ResourceEvent>,
}

/// The fields of a status. The aliases are the names that a YAML report uses.
#[derive(Clone, Copy, Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum Field {
    ResourceType,
    #[serde(alias = "title")]
    ResourceTitle,
    #[serde(alias = "time")]
    Timestamp,
    Skipped,
    File,
    Line,
    ContainmentPath,
    Events,
    #[serde(other)]
    Other,
}

/// The name of each [`Field`], in the same order.
const FIELD_NAMES: &[&str] =
    &["resource_type", "resource_title", "timestamp", "skipped", "file", "line", "containment_path", "events"];
const REQUIRED_FIELDS: [Field; 3] = [Field::ResourceType, Field::ResourceTitle, Field::Timestamp];

/// What a run did to one property of a resource.
#[derive(Deserialize)]
struct RawEvent {
    status: EventStatus,
    #[serde(alias = "time")]
    timestamp: DateTime<Utc>,
    name: Option<String>,
    property: Option<String>,
    #[serde(default, alias = "previous_value")]
    old_value: Value,
    #[serde(default, alias = "desired_value")]
    new_value: Value,
    message: Option<String>,
    corrective_change: Option<bool>,
}

/// A buffer for a text.
#[derive(Default)]
struct Text(String);

/// A buffer for a containment path, which is the first `length` of `parts`.
#[derive(Default)]
struct Path {
    parts: Vec<Text>,
    length: usize,
}

/// A buffer for a time, which holds only valid ones.
#[derive(Default)]
struct Time(String);

/// Reads a value into a buffer, or reads null. It gives whether there was a value.
struct Nullable<Buffer>(Buffer);

impl<'de> Deserialize<'de> for ListedEvents {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for ListedEvents {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut statuses: A) -> Result<Self, A::Error> {
        let mut reader = StatusReader::default();
        while statuses.next_element_seed(&mut reader)?.is_some() {}
        Ok(Self(reader.events))
    }
}

impl<'de> Deserialize<'de> for StatusEvents {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut reader = StatusReader::default();
        (&mut reader).deserialize(from)?;
        Ok(Self(reader.events))
    }
}

/// Lets a buffer be read into, by the given method of the deserializer.
macro_rules! read_by {
    ($($buffer:ty: $method:ident),+) => {$(
        impl<'de> DeserializeSeed<'de> for &mut $buffer {
            type Value = ();

            fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
                from.$method(self)
            }
        }
    )+};
}

read_by!(StatusReader: deserialize_map, Text: deserialize_string, Time: deserialize_str, Path: deserialize_seq);

impl<'de> Visitor<'de> for &mut StatusReader {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the status of a resource")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut is_given = [false; FIELD_NAMES.len()];
        let mut is_skipped = false;
        let mut has_file = false;
        let mut has_path = false;
        let mut line = None;
        let mut events = Vec::<RawEvent>::new();
        while let Some(field) = fields.next_key::<Field>()? {
            if is_given.get_mut(field as usize).is_some_and(|is_given| std::mem::replace(is_given, true)) {
                return Err(de::Error::duplicate_field(FIELD_NAMES[field as usize]));
            }
            match field {
                Field::ResourceType => fields.next_value_seed(&mut self.resource_type)?,
                Field::ResourceTitle => fields.next_value_seed(&mut self.title)?,
                Field::Timestamp => fields.next_value_seed(&mut self.time)?,
                Field::Skipped => is_skipped = fields.next_value::<Option<_>>()?.unwrap_or_default(),
                Field::File => has_file = fields.next_value_seed(Nullable(&mut self.file))?,
                Field::Line => line = fields.next_value()?,
                Field::ContainmentPath => has_path = fields.next_value_seed(Nullable(&mut self.path))?,
                Field::Events => events = fields.next_value::<Option<_>>()?.unwrap_or_default(),
                Field::Other => fields.next_value().map(|IgnoredAny| ())?,
            }
        }
        if let Some(missing) = REQUIRED_FIELDS.into_iter().find(|field| !is_given[*field as usize]) {
            return Err(de::Error::missing_field(FIELD_NAMES[missing as usize]));
        }

        let bare_event = |status, at| ResourceEvent {
            file: has_file.then(|| self.file.0.clone()),
            line,
            containment_path: has_path.then(|| self.path.to_vec()),
            ..ResourceEvent::bare(&self.resource_type.0, &self.title.0, status, at)
        };
        // A skipped resource gives a single event that says so.
        if is_skipped {
            self.events.push(bare_event(EventStatus::Skipped, self.time.0.parse().map_err(de::Error::custom)?));
            return Ok(());
        }
        self.events.extend(events.into_iter().map(|event| ResourceEvent {
            name: event.name,
            property: event.property,
            old_value: event.old_value,
            new_value: event.new_value,
            message: event.message,
            corrective: event.corrective_change == Some(true),
            ..bare_event(event.status, event.timestamp)
        }));
        Ok(())
    }
}

impl Visitor<'_> for &mut Text {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        text.clone_into(&mut self.0);
        Ok(())
    }
}

impl Visitor<'_> for &mut Time {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an RFC 3339 formatted date and time string")
    }

    /// A time that differs from the last one only in its seconds is valid too, so it is not parsed.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        if minute_and_zone(text).is_none_or(|parts| Some(parts) != minute_and_zone(&self.0)) {
            text.parse::<DateTime<Utc>>().map_err(E::custom)?;
        }
        text.clone_into(&mut self.0);
        Ok(())
    }
}

/// What comes before and after the seconds of a time, if they are valid and in their usual place.
fn minute_and_zone(time: &str) -> Option<(&[u8], &[u8])> {
    let (minute @ [.., b'T', _, _, b':', _, _, b':'], seconds) = time.as_bytes().split_at_checked(MINUTE_BYTES)? else {
        return None;
    };
    let [b'0'..=b'5', b'0'..=b'9', rest @ ..] = seconds else { return None };
    let [b'.', fraction @ ..] = rest else { return Some((minute, rest)) };
    let digits = fraction.iter().position(|byte| !byte.is_ascii_digit()).filter(|digits| *digits > 0)?;
    Some((minute, &fraction[digits..]))
}

impl Path {
    fn to_vec(&self) -> Vec<String> {
        self.parts[..self.length].iter().map(|part| part.0.clone()).collect()
    }
}

impl<'de> Visitor<'de> for &mut Path {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<(), A::Error> {
        self.length = 0;
        loop {
            if self.length == self.parts.len() {
                self.parts.push(Text::default());
            }
            if parts.next_element_seed(&mut self.parts[self.length])?.is_none() {
                return Ok(());
            }
            self.length += 1;
        }
    }
}

impl<'de, Buffer: DeserializeSeed<'de>> DeserializeSeed<'de> for Nullable<Buffer> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<bool, D::Error> {
        from.deserialize_option(self)
    }
}

impl<'de, Buffer: DeserializeSeed<'de>> Visitor<'de> for Nullable<Buffer> {
    type Value = bool;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value or null")
    }

    fn visit_none<E>(self) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<bool, D::Error> {
        self.0.deserialize(from).map(|_| true)
    }
}

#[cfg(test)]
mod tests;
