//! Typed values out of YAML. Each method records what is wrong and answers `None`.

use std::collections::HashMap;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use serde_json::Value;
use strum::VariantArray;

use super::yaml::{Content, Place, Yaml};
use crate::JsonObject;
use crate::core::name::NameKind;
use crate::core::suggest::did_you_mean;
use crate::core::text::shorten;
use crate::executions::workflow::{Problem, from_text};

const MAX_PROBLEMS: usize = 200;
const LONGEST_DURATION: Duration = Duration::from_secs(7 * 86_400);

#[derive(Default)]
pub struct Reader {
    pub problems: Vec<Problem>,
    /// The step being read, which problems are marked with.
    pub step: Option<String>,
    pub compiled_pattern_bytes: usize,
}

pub struct Entry<'a> {
    pub key: &'a str,
    pub key_yaml: &'a Yaml,
    pub place: Place,
    pub value: &'a Yaml,
}

/// The known keys of a map.
pub struct Fields<'a> {
    pub place: Place,
    entries: Vec<Entry<'a>>,
    has_unknown_keys: bool,
}

impl<'a> Fields<'a> {
    pub fn empty(place: Place) -> Self {
        Self { place, entries: Vec::new(), has_unknown_keys: false }
    }

    pub fn get(&self, key: &str) -> Option<&'a Yaml> {
        self.entries.iter().find(|entry| entry.key == key).map(|entry| entry.value)
    }

    /// Reads a key's value, if the key is there.
    pub fn read<T>(
        &self,
        reader: &mut Reader,
        key: &str,
        read: impl FnOnce(&mut Reader, &'a Yaml, &str) -> Option<T>,
    ) -> Option<T> {
        read(reader, self.get(key)?, &format!("“{key}”"))
    }

    pub fn parse<T>(
        &self,
        reader: &mut Reader,
        key: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        self.read(reader, key, |reader, yaml, what| reader.parsed(yaml, what, expected, parse))
    }

    /// Reports the keys that are known, but belong with another `kind`.
    pub fn only(&self, reader: &mut Reader, allowed: &[&str], kind: &str) {
        for entry in self.entries.iter().filter(|entry| !allowed.contains(&entry.key)) {
            reader.report(entry.place.problem(format!("“{}” does not go with “{kind}”", entry.key)));
        }
    }
}

impl Reader {
    pub fn report(&mut self, problem: Problem) {
        if !self.has_enough() {
            self.problems.push(Problem { step: self.step.clone(), ..problem });
        }
    }

    pub fn has_enough(&self) -> bool {
        self.problems.len() >= MAX_PROBLEMS
    }

    pub fn refuse<T>(&mut self, problem: Problem) -> Option<T> {
        self.report(problem);
        None
    }

    /// Reports a missing key, unless it is probably the misspelled one already reported.
    pub fn missing<T>(&mut self, fields: &Fields<'_>, message: &str) -> Option<T> {
        if fields.has_unknown_keys { None } else { self.refuse(fields.place.problem(message)) }
    }

    /// A map's entries, each key once, with those that `<<` merges in.
    pub fn entries<'a>(&mut self, yaml: &'a Yaml, what: &str) -> Option<Vec<Entry<'a>>> {
        let Content::Map(pairs) = &yaml.content else {
            return self.refuse(yaml.place.problem(format!("{what} must be a map of “key: value” lines")));
        };
        let mut lines = HashMap::new();
        let mut entries = Vec::new();
        let mut merged = Vec::new();
        for (key, value) in pairs {
            let Content::Scalar { text, plain } = &key.content else {
                self.report(
                    key.place.problem("A key must be text").suggesting("A value that starts with {{ needs quotes."),
                );
                continue;
            };
            if *plain && text == "<<" {
                merged.extend(
                    value.one_or_many().iter().filter_map(|map| self.entries(map, "What “<<” merges")).flatten(),
                );
            } else if let Some(first) = lines.get(text.as_str()) {
                self.report(
                    key.place.problem(format!("“{}” is given twice; the first is on line {first}", shorten(text, 40))),
                );
            } else {
                lines.insert(text.as_str(), key.place.line);
                entries.push(Entry { key: text, key_yaml: key, place: key.place, value });
            }
        }
        entries.extend(merged.into_iter().filter(|entry| lines.insert(entry.key, entry.place.line).is_none()));
        Some(entries)
    }

    pub fn fields<'a>(&mut self, yaml: &'a Yaml, what: &str, known: &[&str]) -> Option<Fields<'a>> {
        let (entries, unknown): (Vec<_>, Vec<_>) =
            self.entries(yaml, what)?.into_iter().partition(|entry| known.contains(&entry.key));
        for entry in &unknown {
            self.report(unknown_word(entry.place, "key", entry.key, known));
        }
        Some(Fields { place: yaml.place, entries, has_unknown_keys: !unknown.is_empty() })
    }

    /// Reads a map that is of exactly one of `kinds`. Each kind comes with its keys, of which the first is its name.
    pub fn choice<'a, Kind: Copy>(
        &mut self,
        yaml: &'a Yaml,
        what: &str,
        kinds: &[(Kind, &[&str])],
        common: &[&str],
    ) -> Option<(Kind, &'a Yaml, Fields<'a>)> {
        let known: Vec<_> = kinds.iter().flat_map(|(_, keys)| *keys).chain(common).copied().collect();
        let fields = self.fields(yaml, what, &known)?;
        let given: Vec<_> =
            kinds.iter().filter_map(|(kind, keys)| Some((*kind, *keys, fields.get(keys[0])?))).collect();
        let names: Vec<_> = kinds.iter().map(|(_, keys)| keys[0]).collect();
        let needs_one = format!("{what} needs exactly one of: {}", names.join(", "));
        match given[..] {
            [] => self.missing(&fields, &needs_one),
            [(kind, keys, value)] => {
                fields.only(self, &[keys, common].concat(), keys[0]);
                Some((kind, value, fields))
            }
            _ => self.refuse(yaml.place.problem(needs_one)),
        }
    }

    pub fn string(&mut self, yaml: &Yaml, what: &str) -> Option<String> {
        self.text(yaml, what).map(|text| text.trim().to_owned())
    }

    /// Text that may be left empty.
    pub fn remark(&mut self, yaml: &Yaml, what: &str) -> Option<String> {
        if yaml.is_null() { None } else { self.string(yaml, what) }
    }

    pub fn word<T: FromStr + VariantArray + Display>(&mut self, yaml: &Yaml, what: &str) -> Option<T> {
        let words: Vec<_> = T::VARIANTS.iter().map(T::to_string).collect();
        self.parsed(yaml, what, &format!("one of {}", words.join(", ")), |text| text.to_ascii_lowercase().parse().ok())
    }

    pub fn text<'a>(&mut self, yaml: &'a Yaml, what: &str) -> Option<&'a str> {
        match &yaml.content {
            _ if yaml.is_null() => self.refuse(yaml.place.problem(format!("{what} has no value"))),
            Content::Scalar { text, .. } => Some(text),
            _ => self.refuse(yaml.place.problem(format!("{what} must be one value, not a list or a map"))),
        }
    }

    /// Reads a scalar with `parse`, or reports that it must be `expected`.
    pub fn parsed<T>(
        &mut self,
        yaml: &Yaml,
        what: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let text = self.text(yaml, what)?;
        parse(text.trim()).or_else(|| {
            self.refuse(yaml.place.problem(format!("{what} must be {expected}, not “{}”", shorten(text, 40))))
        })
    }

    pub fn name<'a>(&mut self, yaml: &'a Yaml, kind: NameKind) -> Option<&'a str> {
        let name = self.text(yaml, "The name")?;
        match kind.check(name) {
            Ok(()) => Some(name),
            Err(error) => self.refuse(yaml.place.problem(error.to_string())),
        }
    }

    pub fn flag(&mut self, yaml: &Yaml, what: &str) -> Option<bool> {
        self.parsed(yaml, what, "true or false", |text| match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        })
    }

    pub fn duration(&mut self, yaml: &Yaml, what: &str) -> Option<Duration> {
        self.parsed(yaml, what, "a time of up to 7 days with its unit, such as 30s, 10m or 2h", |text| {
            humantime::parse_duration(text).ok().filter(|length| !length.is_zero() && *length <= LONGEST_DURATION)
        })
    }

    pub fn object(&mut self, yaml: &Yaml, what: &str) -> Option<JsonObject> {
        let entries = self.entries(yaml, what)?;
        Some(entries.into_iter().map(|entry| (entry.key.to_owned(), self.json(entry.value))).collect())
    }

    pub fn json(&mut self, yaml: &Yaml) -> Value {
        match &yaml.content {
            _ if yaml.is_null() => Value::Null,
            Content::Scalar { text, plain: true } => from_text(text),
            Content::Scalar { text, plain: false } => text.as_str().into(),
            Content::List(items) => items.iter().map(|item| self.json(item)).collect(),
            Content::Map(_) => self.object(yaml, "This").unwrap_or_default().into(),
        }
    }
}

pub fn unknown_word(place: Place, what: &str, word: &str, known: &[&str]) -> Problem {
    let hint =
        did_you_mean(word, known.iter().copied()).unwrap_or_else(|| format!("Known here: {}.", known.join(", ")));
    place.problem(format!("Unknown {what} “{}”", shorten(word, 40))).suggesting(hint)
}
