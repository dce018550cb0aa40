//! Parses YAML into a tree in which every value knows its position in the text.
//!
//! Serde would stop at the first problem and forget the lines, so this module builds the tree from the parser's events.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StructureStyle};
use serde_json::Value;

use crate::core::text::shorten;
use crate::executions::workflow::{Problem, from_text};

const MAX_VALUES: usize = 250_000;
/// Roughly the most memory that the copies made for anchors and aliases may take.
const MAX_COPIED_BYTES: usize = 4 << 20;
/// The size that each value is counted as, in addition to its text.
const BYTES_PER_VALUE: usize = 32;

/// A YAML value, and where it was written.
#[derive(Debug, Clone)]
pub struct Yaml {
    /// The position at which the value starts.
    pub place: Place,
    pub last_line: usize,
    /// The value's range of bytes in the text. The range is empty for an omitted value.
    pub span: Range<usize>,
    pub style: Style,
    pub content: Content,
}

/// How a value is written.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    /// The value has no brackets or braces of its own.
    Block,
    /// The value is a list in brackets, or a map in braces.
    Flow,
    /// The value is an alias, so its content is a copy of what is written elsewhere.
    Alias,
}

/// The data of a YAML value.
#[derive(Debug, Clone)]
pub enum Content {
    /// A single value. `plain` means that it has no quotes and no tag, so that `5` is a number and `true` a boolean.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Yaml>),
    /// A map's keys and values in the file's order, including any repeated keys.
    Map(Vec<(Yaml, Yaml)>),
}

/// A position in a file. Lines and columns start at 1.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

/// One key of a map, with its value.
pub struct Entry<'a> {
    pub key: &'a str,
    pub key_yaml: &'a Yaml,
    /// The position of the key.
    pub place: Place,
    pub value: &'a Yaml,
}

/// How large one kind of file may be.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// What messages call the file, such as `A workflow file`.
    pub subject: &'static str,
    pub bytes: usize,
    pub depth: usize,
}

/// Parses a file that holds one YAML document. The answer is `None` if the file holds no value.
pub fn parse(source: &str, limits: Limits) -> Result<Option<Yaml>, Problem> {
    if source.len() > limits.bytes {
        return Err(Place::TOP.problem(format!("{} may be at most {} KiB", limits.subject, limits.bytes >> 10)));
    }
    let mut builder = Builder::new(limits);
    for event in Parser::new_from_str(source) {
        let (event, span) = event.map_err(|error| syntax_problem(source, &error, limits))?;
        let place = Place::of(&span.start);
        let bytes = span.byte_range().unwrap_or_default();
        let written = source.get(bytes.clone()).unwrap_or_default().trim_end();
        // The parser may report an omitted value as `~`, although the text has none.
        let is_omitted = match &event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } => {
                value.is_empty() || (value == "~" && written != "~")
            }
            _ => false,
        };
        let length = if is_omitted { 0 } else { written.len() };
        let span = bytes.start..bytes.start + length;
        let last_line = place.line + written.matches('\n').count();
        let positioned = Yaml { place, last_line, span, style: Style::Block, content: Content::List(Vec::new()) };
        builder.handle(event, positioned)?;
    }
    Ok(builder.root)
}

fn too_deep(place: Place, limits: Limits) -> Problem {
    place.problem(format!("{} may nest at most {} levels deep", limits.subject, limits.depth))
}

/// Turns a parser's error into a problem. It suggests a fix for the mistakes that are hard to see: a Markdown fence,
/// text that needs quotes, and a no-break space.
fn syntax_problem(source: &str, error: &ScanError, limits: Limits) -> Problem {
    let place = Place::of(error.marker());
    // The parser looks ahead through brackets, and so can reach its own depth limit before ours is checked.
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return too_deep(place, limits);
    }
    let problem = place.problem(format!("This is not valid YAML: {}", error.info().trim_end_matches('.')));
    if source.trim_start().starts_with("```") {
        return problem.suggesting("Remove the ``` lines around it.");
    }
    let at_error = source.lines().nth(place.line.saturating_sub(1)).and_then(|line| line.chars().nth(place.column - 1));
    if let Some(first @ ('*' | '%' | '@' | '`')) = at_error {
        return problem.suggesting(format!("Text that starts with “{first}” needs quotes."));
    }
    match source.lines().take(place.line).position(|line| line.contains('\u{a0}')) {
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
        match &self.content {
            Content::Scalar { text, plain: true } => matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"),
            _ => false,
        }
    }

    /// Returns the text of a scalar.
    pub fn text(&self) -> Option<&str> {
        if let Content::Scalar { text, .. } = &self.content { Some(text) } else { None }
    }

    /// Returns a map's keys and values as they are written. Any other value has none.
    pub fn pairs(&self) -> &[(Yaml, Yaml)] {
        if let Content::Map(pairs) = &self.content { pairs } else { &[] }
    }

    /// Returns the value of the first entry with this key. Entries that `<<` merges in are not searched.
    pub fn get(&self, key: &str) -> Option<&Yaml> {
        self.pairs().iter().find(|(found, _)| found.text() == Some(key)).map(|(_, value)| value)
    }

    /// Returns a map's entries, followed by those that `<<` merges in. Each key appears once.
    ///
    /// A key that is written twice, or is not text, is passed to `report`.
    pub fn entries(&self, report: &mut dyn FnMut(Problem)) -> Vec<Entry<'_>> {
        let mut line_of_key = HashMap::new();
        let mut entries = Vec::new();
        let mut merged = Vec::new();
        for (key, value) in self.pairs() {
            let Content::Scalar { text, plain } = &key.content else {
                report(key.place.problem("A key must be text").suggesting("A value that starts with {{ needs quotes."));
                continue;
            };
            if *plain && text == "<<" {
                for map in value.one_or_many() {
                    if !matches!(map.content, Content::Map(_)) {
                        report(map.place.problem("What “<<” merges must be a map of “key: value” lines"));
                    }
                    merged.extend(map.entries(report));
                }
            } else if let Some(first) = line_of_key.get(text.as_str()) {
                let message = format!("“{}” is given twice; the first is on line {first}", shorten(text, 40));
                report(key.place.problem(message).suggesting("Keep one of them."));
            } else {
                line_of_key.insert(text.as_str(), key.place.line);
                entries.push(Entry { key: text, key_yaml: key, place: key.place, value });
            }
        }
        for entry in merged {
            let is_new_key = line_of_key.insert(entry.key, entry.place.line).is_none();
            if is_new_key {
                entries.push(entry);
            }
        }
        entries
    }

    /// Converts the value to JSON. Only an unquoted scalar can become a number or a boolean.
    pub fn to_json(&self) -> Value {
        match &self.content {
            _ if self.is_null() => Value::Null,
            Content::Scalar { text, plain: true } => from_text(text),
            Content::Scalar { text, plain: false } => text.as_str().into(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(_) => self.entries(&mut drop).iter().map(|entry| (entry.key, entry.value.to_json())).collect(),
        }
    }

    /// Returns the first and last line of each entry of a map, by its key.
    pub fn lines_of_entries(&self) -> BTreeMap<String, (usize, usize)> {
        let lines = |(key, value): &(Yaml, Yaml)| {
            Some((key.text()?.to_owned(), (key.place.line, value.last_line.max(key.place.line))))
        };
        self.pairs().iter().filter_map(lines).collect()
    }

    /// Gives this value and everything inside it the position `place`, so that their problems are reported there.
    pub fn move_to(&mut self, place: Place) {
        self.place = place;
        match &mut self.content {
            Content::Scalar { .. } => {}
            Content::List(items) => {
                for item in items {
                    item.move_to(place);
                }
            }
            Content::Map(pairs) => {
                for (key, value) in pairs {
                    key.move_to(place);
                    value.move_to(place);
                }
            }
        }
    }

    /// Returns the position of the first scalar within this value for which `wanted` is true. Keys are not searched.
    pub fn find_text(&self, wanted: &dyn Fn(&str) -> bool) -> Option<Place> {
        match &self.content {
            Content::Scalar { text, .. } => wanted(text).then_some(self.place),
            Content::List(items) => items.iter().find_map(|item| item.find_text(wanted)),
            Content::Map(pairs) => pairs.iter().find_map(|(_, value)| value.find_text(wanted)),
        }
    }

    /// Returns the items of a list. A null has no items, and any other value is its own only item.
    pub fn one_or_many(&self) -> &[Yaml] {
        match &self.content {
            Content::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// Returns the value's approximate size in bytes, and its depth.
    fn measure(&self) -> (usize, usize) {
        let add = |(bytes, depth): (usize, usize), child: &Yaml| {
            let (child_bytes, child_depth) = child.measure();
            (bytes + child_bytes, depth.max(child_depth + 1))
        };
        match &self.content {
            Content::Scalar { text, .. } => (BYTES_PER_VALUE + text.len(), 0),
            Content::List(items) => items.iter().fold((BYTES_PER_VALUE, 1), add),
            Content::Map(entries) => {
                entries.iter().flat_map(|(key, value)| [key, value]).fold((BYTES_PER_VALUE, 1), add)
            }
        }
    }
}

impl Place {
    pub const TOP: Self = Self { line: 1, column: 1 };

    fn of(marker: &Marker) -> Self {
        Self { line: marker.line(), column: marker.col() + 1 }
    }

    /// Makes a problem at this position.
    pub fn problem(self, message: impl Into<String>) -> Problem {
        Problem { line: self.line, column: self.column, step: None, message: message.into(), suggestion: None }
    }
}

impl Problem {
    pub(crate) fn suggesting(self, suggestion: impl Into<String>) -> Self {
        Self { suggestion: Some(suggestion.into()), ..self }
    }
}

/// Builds the tree from the parser's events.
struct Builder {
    limits: Limits,
    /// The lists and maps that contain the current position, outermost first.
    unclosed: Vec<Unclosed>,
    /// A copy of each anchored value, by the parser's id for the anchor.
    anchors: HashMap<usize, Yaml>,
    copied_bytes: usize,
    values: usize,
    root: Option<Yaml>,
}

/// A list or a map whose end has not been reached yet.
struct Unclosed {
    start: Yaml,
    /// The parser's id for the value's anchor, or 0 if it has none.
    anchor: usize,
    /// The items so far. For a map, keys and values alternate.
    children: Vec<Yaml>,
}

impl Builder {
    fn new(limits: Limits) -> Self {
        Self { limits, unclosed: Vec::new(), anchors: HashMap::new(), copied_bytes: 0, values: 0, root: None }
    }

    /// Adds one of the parser's events to the tree. `positioned` holds the event's position, and no content yet.
    fn handle(&mut self, event: Event<'_>, positioned: Yaml) -> Result<(), Problem> {
        let place = positioned.place;
        match event {
            Event::Scalar { tag: Some(tag), .. } if !tag.is_yaml_core_schema_tag("str") => Err(place
                .problem("YAML tags are not supported here")
                .suggesting("Text that starts with “!” needs quotes.")),
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                self.add(Yaml { content: Content::Scalar { text: value.into_owned(), plain }, ..positioned }, anchor_id)
            }
            Event::SequenceStart { anchor_id, style, .. } | Event::MappingStart { anchor_id, style, .. } => {
                let style = if style == StructureStyle::Flow { Style::Flow } else { Style::Block };
                self.unclosed.push(Unclosed {
                    start: Yaml { style, ..positioned },
                    anchor: anchor_id,
                    children: Vec::new(),
                });
                self.check_depth(0, place)
            }
            Event::SequenceEnd { .. } => self.close(&positioned, Content::List),
            Event::MappingEnd { .. } => self.close(&positioned, |children| {
                let mut children = children.into_iter();
                Content::Map(std::iter::from_fn(|| Some((children.next()?, children.next()?))).collect())
            }),
            Event::Alias { anchor_id, .. } => {
                let anchored =
                    self.anchors.get(&anchor_id).ok_or_else(|| place.problem("This alias is inside its own anchor"))?;
                let copy = Yaml { content: anchored.content.clone(), style: Style::Alias, ..positioned };
                self.count_copy(&copy)?;
                self.add(copy, 0)
            }
            _ => Ok(()),
        }
    }

    /// Ends the innermost list or map at `closer`. `content` turns its children into its content.
    fn close(&mut self, closer: &Yaml, content: fn(Vec<Yaml>) -> Content) -> Result<(), Problem> {
        let Some(Unclosed { start, anchor, children }) = self.unclosed.pop() else { return Ok(()) };
        // The parser reports a block's end at whatever follows the block, so its last member's end is used instead.
        let (end, last_line) = match children.as_slice() {
            _ if start.style == Style::Flow => (closer.span.start + 1, closer.place.line),
            [.., key, omitted] if omitted.span.is_empty() => (key.span.end + 1, key.last_line),
            [.., last] => (last.span.end, last.last_line),
            [] => (start.span.end, start.last_line),
        };
        self.add(Yaml { span: start.span.start..end, last_line, content: content(children), ..start }, anchor)
    }

    /// Adds a finished value to the innermost list or map, or makes it the root. An `anchor` of 0 means none.
    fn add(&mut self, value: Yaml, anchor: usize) -> Result<(), Problem> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(value.place.problem(format!("{} may hold at most {MAX_VALUES} values", self.limits.subject)));
        }
        if anchor != 0 {
            self.count_copy(&value)?;
            self.anchors.insert(anchor, value.clone());
        }
        match self.unclosed.last_mut() {
            Some(parent) => parent.children.push(value),
            // A stray `---` at either end makes an empty document, which does no harm.
            None if value.is_null() => {}
            None if self.root.is_some() => {
                return Err(value.place.problem("A file holds one document, but a second starts here"));
            }
            None => self.root = Some(value),
        }
        Ok(())
    }

    /// Counts a copy of `value` towards the limits on size and depth, so that aliases cannot expand without bound.
    fn count_copy(&mut self, value: &Yaml) -> Result<(), Problem> {
        let (bytes, depth) = value.measure();
        self.copied_bytes += bytes;
        if self.copied_bytes > MAX_COPIED_BYTES {
            return Err(value.place.problem(format!("Aliases may expand to at most {} MiB", MAX_COPIED_BYTES >> 20)));
        }
        self.check_depth(depth, value.place)
    }

    fn check_depth(&self, extra_depth: usize, place: Place) -> Result<(), Problem> {
        if self.unclosed.len() + extra_depth > self.limits.depth {
            return Err(too_deep(place, self.limits));
        }
        Ok(())
    }
}
