//! Reads the name of a field, which may go on with dots into the field's value, as in `facts.os.family`.

use serde_json::Value;
use thenward_model::core::text::shorten;

use crate::entity::Kind;
use crate::{Entity, Refused, Result, refuse};

/// A field of an entity, or a part of that field's value.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    /// The entity's own field, which is `facts` in `facts.os.family`.
    pub name: &'static str,
    pub(crate) kind: Kind,
    /// The steps that follow the name. This is empty for the whole field.
    pub(crate) path: Vec<Segment>,
    /// The whole name as the query wrote it, which is also the field's key in an answer.
    pub(crate) label: String,
}

/// One step into a JSON value.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Segment {
    /// A part after a dot.
    Key(String),
    /// A position in an array, written as `[0]`.
    Index(usize),
    /// Any key or position that a regular expression matches, written as `match("…")`.
    Pattern(String),
}

impl Field {
    /// Returns a whole field, with no path.
    pub(crate) fn plain(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, path: Vec::new(), label: name.to_owned() }
    }

    pub(crate) fn read(entity: Entity, text: &str) -> Result<Self> {
        let (top, mut rest) = text.split_at(text.find('.').unwrap_or(text.len()));
        let (name, kind) = entity.find_field(top).ok_or_else(|| {
            let known: Vec<_> = entity.fields().map(|(name, _)| name).collect();
            Refused(format!("“{}” is not a field of {entity}. It has {}", shorten(top, 60), known.join(", ")))
        })?;
        let mut path = Vec::new();
        while let Some(after_dot) = rest.strip_prefix('.') {
            rest = read_segment(after_dot, &mut path)
                .map_err(|why| Refused(format!("In the field “{}”: {why}", shorten(text, 120))))?;
        }
        if !path.is_empty() && kind != Kind::Document {
            return refuse(format!("Dots are not supported after “{name}” of {entity}"));
        }
        Ok(Self { name, kind, path, label: text.to_owned() })
    }

    /// How many steps follow the name.
    pub fn depth(&self) -> usize {
        self.path.len()
    }

    pub fn first_key(&self) -> Option<&str> {
        if let Segment::Key(key) = self.path.first()? { Some(key) } else { None }
    }

    /// Returns the keys of the path, up to the first segment that may be a position in an array.
    pub(crate) fn leading_keys(&self) -> impl Iterator<Item = &str> {
        self.path.iter().map_while(|segment| match segment {
            Segment::Key(key) if key.parse::<usize>().is_err() => Some(key.as_str()),
            _ => None,
        })
    }

    /// Follows the path into `top`, which is the value of the whole field.
    ///
    /// With `digits_are_positions`, digits after a dot also select a position in an array. PuppetDB allows that only
    /// for `=`.
    pub(crate) fn follow_path<'a>(&self, top: &'a Value, digits_are_positions: bool) -> Option<&'a Value> {
        self.path.iter().try_fold(top, |value, segment| match (segment, value) {
            (Segment::Key(digits), Value::Array(items)) if digits_are_positions => {
                items.get(digits.parse::<usize>().ok()?)
            }
            (Segment::Key(key), _) => value.get(key),
            (Segment::Index(index), _) => value.get(index),
            (Segment::Pattern(_), _) => None,
        })
    }

    /// Whether any segment of the path may be a position in an array.
    pub(crate) fn has_index(&self) -> bool {
        self.path.iter().any(|segment| match segment {
            Segment::Key(key) => key.bytes().all(|byte| byte.is_ascii_digit()),
            Segment::Index(_) | Segment::Pattern(_) => true,
        })
    }

    pub(crate) fn has_pattern(&self) -> bool {
        self.path.iter().any(|segment| matches!(segment, Segment::Pattern(_)))
    }
}

/// Reads the segment at the start of `text` into `path`, and returns the rest. `key[0]` gives two segments.
fn read_segment<'a>(text: &'a str, path: &mut Vec<Segment>) -> std::result::Result<&'a str, &'static str> {
    if let Some(quoted) = text.strip_prefix("match(\"") {
        let end = quoted.find("\").").or_else(|| quoted.strip_suffix("\")").map(str::len));
        let (pattern, rest) = quoted.split_at(end.ok_or("a match() is not closed")?);
        path.push(Segment::Pattern(pattern.to_owned()));
        return Ok(&rest["\")".len()..]);
    }
    if let Some(quoted) = text.strip_prefix('"') {
        let end =
            quoted.find("\".").or_else(|| quoted.strip_suffix('"').map(str::len)).ok_or("a quote is not closed")?;
        path.push(Segment::Key(quoted[..end].to_owned()));
        return Ok(&quoted[end + 1..]);
    }
    let (part, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
    let indexed = part.strip_suffix(']').and_then(|part| part.rsplit_once('['));
    match indexed.and_then(|(key, digits)| Some((key, digits.parse().ok()?))) {
        Some((key, index)) => path.extend([Segment::Key(key.to_owned()), Segment::Index(index)]),
        None if part.is_empty() => return Err("a part is empty"),
        None => path.push(Segment::Key(part.to_owned())),
    }
    Ok(rest)
}
