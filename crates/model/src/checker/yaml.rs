//! YAML as a tree that remembers where everything was written.
//!
//! Serde would stop at the first fault and forget lines, so this builds on the parser's events.

use std::collections::HashMap;

use granit_parser::{Event, Marker, Parser, ScalarStyle};

use super::MAX_FILE_BYTES;
use crate::workflow::Problem;

const MAX_DEPTH: usize = 32;
/// Roughly the bytes that the tree may take, with every alias written out.
const MAX_WEIGHT: usize = 4 << 20;
const WEIGHT_OF_A_VALUE: usize = 32;

#[derive(Debug, Clone)]
pub struct Yaml {
    pub place: Place,
    pub content: Content,
}

#[derive(Debug, Clone)]
pub enum Content {
    /// `plain` is true without quotes, where `5` is a number and `true` a flag.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Yaml>),
    /// In the file's order, with any repeated keys.
    Map(Vec<(Yaml, Yaml)>),
}

#[derive(Debug, Clone, Copy)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

pub fn parse(source: &str) -> Result<Yaml, Problem> {
    let top = Place { line: 1, column: 1 };
    if source.len() > MAX_FILE_BYTES {
        return Err(top.problem(format!("A workflow file may be at most {} KiB", MAX_FILE_BYTES >> 10)));
    }
    let mut builder = Builder::default();
    for event in Parser::new_from_str(source.trim_start_matches('\u{feff}')) {
        let (event, span) = event
            .map_err(|error| Place::of(error.marker()).problem(format!("This is not valid YAML: {}", error.info())))?;
        builder.handle(event, Place::of(&span.start))?;
    }
    builder.root.ok_or_else(|| top.problem("The file is empty"))
}

impl Yaml {
    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar { text, plain: true } if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    /// The items of a list, or else this one value.
    pub fn one_or_many(&self) -> &[Yaml] {
        match &self.content {
            Content::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// Its weight and its depth.
    fn measure(&self) -> (usize, usize) {
        let add = |(weight, depth): (usize, usize), child: &Yaml| {
            let (child_weight, child_depth) = child.measure();
            (weight + child_weight, depth.max(child_depth + 1))
        };
        match &self.content {
            Content::Scalar { text, .. } => (WEIGHT_OF_A_VALUE + text.len(), 0),
            Content::List(items) => items.iter().fold((WEIGHT_OF_A_VALUE, 1), add),
            Content::Map(entries) => {
                entries.iter().flat_map(|(key, value)| [key, value]).fold((WEIGHT_OF_A_VALUE, 1), add)
            }
        }
    }
}

impl Place {
    fn of(marker: &Marker) -> Self {
        Self { line: marker.line(), column: marker.col() + 1 }
    }

    pub fn problem(self, message: impl Into<String>) -> Problem {
        Problem { line: self.line, column: self.column, step: None, message: message.into(), suggestion: None }
    }
}

impl Problem {
    pub(super) fn suggesting(self, suggestion: impl Into<String>) -> Self {
        Self { suggestion: Some(suggestion.into()), ..self }
    }
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Yaml>,
    copied_weight: usize,
    root: Option<Yaml>,
}

/// A list or map whose end has not come.
struct Open {
    place: Place,
    anchor: usize,
    children: Vec<Yaml>,
}

impl Builder {
    fn handle(&mut self, event: Event<'_>, place: Place) -> Result<(), Problem> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                self.add(Yaml { place, content: Content::Scalar { text: value.into_owned(), plain } }, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.open.push(Open { place, anchor: anchor_id, children: Vec::new() });
                self.check_depth(0, place)
            }
            Event::SequenceEnd { .. } => self.close(Content::List),
            Event::MappingEnd { .. } => self.close(|children| {
                let mut children = children.into_iter();
                Content::Map(std::iter::from_fn(|| Some((children.next()?, children.next()?))).collect())
            }),
            Event::Alias { anchor_id, .. } => {
                let anchored =
                    self.anchors.get(&anchor_id).ok_or_else(|| place.problem("This alias is inside its own anchor"))?;
                let copy = Yaml { place, content: anchored.content.clone() };
                self.charge_for_copy(&copy)?;
                self.add(copy, 0)
            }
            _ => Ok(()),
        }
    }

    fn close(&mut self, content: fn(Vec<Yaml>) -> Content) -> Result<(), Problem> {
        match self.open.pop() {
            Some(open) => self.add(Yaml { place: open.place, content: content(open.children) }, open.anchor),
            None => Ok(()),
        }
    }

    fn add(&mut self, value: Yaml, anchor: usize) -> Result<(), Problem> {
        if anchor != 0 {
            self.charge_for_copy(&value)?;
            self.anchors.insert(anchor, value.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(value),
            // A stray `---` at either end makes an empty document, which does no harm.
            None if value.is_null() => {}
            None if self.root.is_some() => {
                return Err(value.place.problem("A file holds one workflow, but a second document starts here"));
            }
            None => self.root = Some(value),
        }
        Ok(())
    }

    fn charge_for_copy(&mut self, value: &Yaml) -> Result<(), Problem> {
        let (weight, depth) = value.measure();
        self.copied_weight += weight;
        if self.copied_weight > MAX_WEIGHT {
            return Err(value.place.problem(format!("Aliases may expand to at most {} MiB", MAX_WEIGHT >> 20)));
        }
        self.check_depth(depth, value.place)
    }

    fn check_depth(&self, below: usize, place: Place) -> Result<(), Problem> {
        if self.open.len() + below > MAX_DEPTH {
            return Err(place.problem(format!("A workflow file may nest at most {MAX_DEPTH} levels deep")));
        }
        Ok(())
    }
}
