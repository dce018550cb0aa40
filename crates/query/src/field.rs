//! A field of an entity, or a place inside one, such as `facts.os.family`.

use serde_json::Value;
use thenward_model::core::text::shorten;

use crate::entity::Kind;
use crate::{Entity, Refused, Result, refuse};

#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) path: Vec<Segment>,
    /// As the query wrote it.
    pub(crate) label: String,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Segment {
    Key(String),
    Index(usize),
}

impl Field {
    pub(crate) fn plain(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, path: Vec::new(), label: name.to_owned() }
    }

    pub(crate) fn read(entity: Entity, text: &str) -> Result<Self> {
        let (top, mut rest) = text.split_at(text.find('.').unwrap_or(text.len()));
        let (name, kind) = entity.kind_of(top).ok_or_else(|| {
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

    pub(crate) fn first_key(&self) -> Option<&str> {
        if let Segment::Key(key) = self.path.first()? { Some(key) } else { None }
    }

    /// Its path, up to the first part that may be a position in a list.
    pub(crate) fn leading_keys(&self) -> impl Iterator<Item = &str> {
        self.path.iter().map_while(|segment| match segment {
            Segment::Key(key) if key.parse::<usize>().is_err() => Some(key.as_str()),
            _ => None,
        })
    }

    /// Digits after a dot are a position in a list only for `=`, as in PuppetDB.
    pub(crate) fn within<'a>(&self, top: &'a Value, digits_index: bool) -> Option<&'a Value> {
        self.path.iter().try_fold(top, |value, segment| match (segment, value) {
            (Segment::Key(digits), Value::Array(items)) if digits_index => items.get(digits.parse::<usize>().ok()?),
            (Segment::Key(key), _) => value.get(key),
            (Segment::Index(index), _) => value.get(index),
        })
    }

    pub(crate) fn has_index(&self) -> bool {
        self.path.iter().any(|segment| match segment {
            Segment::Key(key) => key.bytes().all(|byte| byte.is_ascii_digit()),
            Segment::Index(_) => true,
        })
    }
}

/// Gives what is left.
fn read_segment<'a>(text: &'a str, path: &mut Vec<Segment>) -> std::result::Result<&'a str, &'static str> {
    if text.starts_with("match(") {
        return Err("match() is not supported. Use fact_contents with ~>");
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
