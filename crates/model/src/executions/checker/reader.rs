//! Reads typed values out of YAML, and collects the problems that it finds.
//!
//! A method that fails records the problem and returns `None`, so that its caller can continue with the next value. The
//! argument `what` is the name of the value in messages, such as `“timeout”` or `A tag`.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use serde_json::Value;
use strum::VariantArray;

use crate::JsonObject;
use crate::core::name::NameKind;
use crate::core::suggest::did_you_mean;
use crate::core::text::shorten;
use crate::executions::workflow::{Problem, from_text};
use crate::yaml::{Content, Entry, Place, Yaml};

const MAX_PROBLEMS: usize = 200;
const MAX_DURATION: Duration = Duration::from_secs(7 * 86_400);

/// Reads the values of one workflow file, and collects its problems.
#[derive(Default)]
pub struct Reader {
    pub problems: Vec<Problem>,
    /// The name of the step that is being read. Each problem is marked with it.
    pub step: Option<String>,
    /// The total size of the regular expressions in the file's selectors so far, which is limited.
    pub compiled_pattern_bytes: usize,
}

/// The entries of a YAML map whose keys are known to the checker.
pub struct Fields<'a> {
    /// The position at which a missing key is reported.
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

    /// Returns the items under a key that takes one value or a list. A missing key has no items.
    pub fn items(&self, key: &str) -> &'a [Yaml] {
        self.get(key).map(Yaml::one_or_many).unwrap_or_default()
    }

    /// Reads a key's value with `read`, if the key is there.
    pub fn read<T>(
        &self,
        reader: &mut Reader,
        key: &str,
        read: impl FnOnce(&mut Reader, &'a Yaml, &str) -> Option<T>,
    ) -> Option<T> {
        read(reader, self.get(key)?, &format!("“{key}”"))
    }

    /// Parses a key's scalar value with `parse`, if the key is there. A failure reports that it must be `expected`.
    pub fn parse<T>(
        &self,
        reader: &mut Reader,
        key: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        self.read(reader, key, |reader, yaml, what| reader.parsed(yaml, what, expected, parse))
    }

    /// Reports each key that is not in `allowed`, as one that does not go with `kind`.
    pub fn report_keys_outside(&self, reader: &mut Reader, allowed: &[&str], kind: &str) {
        for entry in self.entries.iter().filter(|entry| !allowed.contains(&entry.key)) {
            reader.report(entry.place.problem(format!("“{}” cannot be used with “{kind}”", entry.key)));
        }
    }
}

impl Reader {
    /// Records a problem, unless the limit on problems has been reached.
    pub fn report(&mut self, problem: Problem) {
        if !self.is_full() {
            self.problems.push(Problem { step: self.step.clone(), ..problem });
        }
    }

    /// Whether the limit on problems has been reached.
    pub fn is_full(&self) -> bool {
        self.problems.len() >= MAX_PROBLEMS
    }

    /// Records a problem and returns `None`, for use as the result of a failed read.
    pub fn refuse<T>(&mut self, problem: Problem) -> Option<T> {
        self.report(problem);
        None
    }

    /// Reports a missing key and returns `None`. Nothing is reported if the map has an unknown key, because that is
    /// probably a misspelling of the missing one and has been reported already.
    pub fn missing<T>(&mut self, fields: &Fields<'_>, message: &str) -> Option<T> {
        if fields.has_unknown_keys { None } else { self.refuse(fields.place.problem(message)) }
    }

    /// Returns a map's entries, followed by those that `<<` merges in. Each key appears once, and a key that is written
    /// twice is reported.
    pub fn entries<'a>(&mut self, yaml: &'a Yaml, what: &str) -> Option<Vec<Entry<'a>>> {
        if !matches!(yaml.content, Content::Map(_)) {
            return self.refuse(yaml.place.problem(format!("{what} must be a map of “key: value” lines")));
        }
        Some(yaml.entries(&mut |problem| self.report(problem)))
    }

    /// Reads a map, and reports each key that is not in `known`.
    pub fn fields<'a>(&mut self, yaml: &'a Yaml, what: &str, known: &[&str]) -> Option<Fields<'a>> {
        let (entries, unknown): (Vec<_>, Vec<_>) =
            self.entries(yaml, what)?.into_iter().partition(|entry| known.contains(&entry.key));
        for entry in &unknown {
            self.report(unknown_word(entry.place, "key", entry.key, known));
        }
        Some(Fields { place: yaml.place, entries, has_unknown_keys: !unknown.is_empty() })
    }

    /// Reads a map that must be of exactly one of `kinds`. Each kind comes with its keys, of which the first is its
    /// name, and the keys in `common` go with every kind. Returns the kind, the value of its first key, and all of the
    /// fields.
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
                fields.report_keys_outside(self, &[keys, common].concat(), keys[0]);
                Some((kind, value, fields))
            }
            _ => self.refuse(yaml.place.problem(needs_one)),
        }
    }

    /// Reads a scalar as trimmed text.
    pub fn string(&mut self, yaml: &Yaml, what: &str) -> Option<String> {
        self.text(yaml, what).map(|text| text.trim().to_owned())
    }

    /// Reads a scalar as trimmed text. An empty value gives `None`, and is not a problem.
    pub fn optional_string(&mut self, yaml: &Yaml, what: &str) -> Option<String> {
        if yaml.is_null() { None } else { self.string(yaml, what) }
    }

    /// Reads the name of one of an enum's variants, in any letter case.
    pub fn word<T: FromStr + VariantArray + Display>(&mut self, yaml: &Yaml, what: &str) -> Option<T> {
        let words: Vec<_> = T::VARIANTS.iter().map(T::to_string).collect();
        self.parsed(yaml, what, &format!("one of {}", words.join(", ")), |text| text.to_ascii_lowercase().parse().ok())
    }

    /// Reads a scalar's text without trimming it.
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

    /// Reads a name, which must follow the rules of its `kind`.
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
            humantime::parse_duration(text).ok().filter(|length| !length.is_zero() && *length <= MAX_DURATION)
        })
    }

    /// Converts a map to a JSON object.
    pub fn object(&mut self, yaml: &Yaml, what: &str) -> Option<JsonObject> {
        let entries = self.entries(yaml, what)?;
        Some(entries.into_iter().map(|entry| (entry.key.to_owned(), self.json(entry.value))).collect())
    }

    /// Converts any value to JSON. Only an unquoted scalar can become a number or a boolean.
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

/// Makes the problem for a word that is not in `known`. It suggests the nearest known word, or else lists them all.
pub fn unknown_word(place: Place, what: &str, word: &str, known: &[&str]) -> Problem {
    let hint =
        did_you_mean(word, known.iter().copied()).unwrap_or_else(|| format!("Valid here: {}.", known.join(", ")));
    place.problem(format!("Unknown {what} “{}”", shorten(word, 40))).suggesting(hint)
}
