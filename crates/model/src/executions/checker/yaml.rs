//! YAML as a tree that remembers where everything was written.
//!
//! Serde would stop at the first fault and forget lines, so this builds on the parser's events.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StructureStyle};

use super::MAX_FILE_BYTES;
use crate::executions::workflow::Problem;

const MAX_DEPTH: usize = 32;
/// Roughly the bytes that the tree may take, with every alias written out.
const MAX_WEIGHT: usize = 4 << 20;
const WEIGHT_OF_A_VALUE: usize = 32;

#[derive(Debug, Clone)]
pub struct Yaml {
    pub place: Place,
    pub last_line: usize,
    /// In bytes. It is empty for a value that is left out.
    pub span: Range<usize>,
    pub style: Style,
    pub content: Content,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    Block,
    /// In brackets or braces.
    Flow,
    /// The content is a copy of what is written elsewhere.
    Alias,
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
    for event in Parser::new_from_str(source) {
        let (event, span) = event.map_err(|error| syntax_problem(source, &error))?;
        let place = Place::of(&span.start);
        let bytes = span.byte_range().unwrap_or_default();
        let written = source.get(bytes.clone()).unwrap_or_default().trim_end();
        let is_left_out = matches!(&event, Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if value.is_empty() || (value == "~" && written != "~"));
        let span = bytes.start..bytes.start + if is_left_out { 0 } else { written.len() };
        let last_line = place.line + written.matches('\n').count();
        builder
            .handle(event, Yaml { place, last_line, span, style: Style::Block, content: Content::List(Vec::new()) })?;
    }
    builder.root.ok_or_else(|| top.problem("The file is empty"))
}

fn too_deep(place: Place) -> Problem {
    place.problem(format!("A workflow file may nest at most {MAX_DEPTH} levels deep"))
}

/// Names the faults that come from pasting, and that cannot be seen.
fn syntax_problem(source: &str, error: &ScanError) -> Problem {
    let place = Place::of(error.marker());
    // The parser looks ahead through brackets, and so meets its own limit before ours.
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return too_deep(place);
    }
    let problem = place.problem(format!("This is not valid YAML: {}", error.info().trim_end_matches('.')));
    match source.lines().take(place.line).position(|line| line.contains('\u{a0}')) {
        _ if source.trim_start().starts_with("```") => problem.suggesting("Remove the ``` lines around it."),
        Some(line) => {
            problem.suggesting(format!("Line {} has a no-break space: replace it with a plain one.", line + 1))
        }
        None => problem,
    }
}

impl Yaml {
    /// Makes a null to stand for a value that was left out at `place`.
    pub fn null(place: Place) -> Self {
        let content = Content::Scalar { text: String::new(), plain: true };
        Self { place, last_line: place.line, span: 0..0, style: Style::Block, content }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar { text, plain: true } if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn text(&self) -> Option<&str> {
        if let Content::Scalar { text, .. } = &self.content { Some(text) } else { None }
    }

    /// A map's entries as they are written, or else none.
    pub fn pairs(&self) -> &[(Yaml, Yaml)] {
        if let Content::Map(pairs) = &self.content { pairs } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Yaml> {
        self.pairs().iter().find(|(found, _)| found.text() == Some(key)).map(|(_, value)| value)
    }

    pub fn lines_of_entries(&self) -> BTreeMap<String, (usize, usize)> {
        let lines = |(key, value): &(Yaml, Yaml)| {
            Some((key.text()?.to_owned(), (key.place.line, value.last_line.max(key.place.line))))
        };
        self.pairs().iter().filter_map(lines).collect()
    }

    pub fn move_to(&mut self, place: Place) {
        self.place = place;
        match &mut self.content {
            Content::Scalar { .. } => {}
            Content::List(items) => items.iter_mut().for_each(|item| item.move_to(place)),
            Content::Map(pairs) => {
                pairs.iter_mut().flat_map(|(key, value)| [key, value]).for_each(|part| part.move_to(place))
            }
        }
    }

    /// Where the first text is that `wanted` answers true for.
    pub fn find_text(&self, wanted: &dyn Fn(&str) -> bool) -> Option<Place> {
        match &self.content {
            Content::Scalar { text, .. } => wanted(text).then_some(self.place),
            Content::List(items) => items.iter().find_map(|item| item.find_text(wanted)),
            Content::Map(pairs) => pairs.iter().find_map(|(_, value)| value.find_text(wanted)),
        }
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
    start: Yaml,
    anchor: usize,
    children: Vec<Yaml>,
}

impl Builder {
    /// `here` has the event's position, and no content yet.
    fn handle(&mut self, event: Event<'_>, here: Yaml) -> Result<(), Problem> {
        let place = here.place;
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                self.add(Yaml { content: Content::Scalar { text: value.into_owned(), plain }, ..here }, anchor_id)
            }
            Event::SequenceStart { anchor_id, style, .. } | Event::MappingStart { anchor_id, style, .. } => {
                let style = if style == StructureStyle::Flow { Style::Flow } else { Style::Block };
                self.open.push(Open { start: Yaml { style, ..here }, anchor: anchor_id, children: Vec::new() });
                self.check_depth(0, place)
            }
            Event::SequenceEnd { .. } => self.close(&here, Content::List),
            Event::MappingEnd { .. } => self.close(&here, |children| {
                let mut children = children.into_iter();
                Content::Map(std::iter::from_fn(|| Some((children.next()?, children.next()?))).collect())
            }),
            Event::Alias { anchor_id, .. } => {
                let anchored =
                    self.anchors.get(&anchor_id).ok_or_else(|| place.problem("This alias is inside its own anchor"))?;
                let copy = Yaml { content: anchored.content.clone(), style: Style::Alias, ..here };
                self.charge_for_copy(&copy)?;
                self.add(copy, 0)
            }
            _ => Ok(()),
        }
    }

    fn close(&mut self, closer: &Yaml, content: fn(Vec<Yaml>) -> Content) -> Result<(), Problem> {
        let Some(Open { start, anchor, children }) = self.open.pop() else { return Ok(()) };
        // A block's end is only noticed at whatever follows it, so it ends with its last member instead.
        let (end, last_line) = match children.as_slice() {
            _ if start.style == Style::Flow => (closer.span.start + 1, closer.place.line),
            [.., key, left_out] if left_out.span.is_empty() => (key.span.end + 1, key.last_line),
            [.., last] => (last.span.end, last.last_line),
            [] => (start.span.end, start.last_line),
        };
        self.add(Yaml { span: start.span.start..end, last_line, content: content(children), ..start }, anchor)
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
            return Err(too_deep(place));
        }
        Ok(())
    }
}
