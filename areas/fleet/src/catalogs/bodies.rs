//! The part of a block that is read only when a query needs it.
//!
//! Each entry is one line. An edge's line is its JSON as PuppetDB's API gives it. A resource's line has its tags, file,
//! line number and parameters, each as JSON, with tabs between them. JSON as we write it has no control characters, so
//! an answer can be put together from a line without parsing it.

use std::ops::Range;
use std::sync::OnceLock;

use serde_json::{Value, json};
use thenward_core::{Error, Result};
use thenward_model::JsonObject;
use thenward_store::Packed;
use thenward_wire::catalog::{Edge, SentResource};
use thenward_wire::puppetdb_hash_of_json;

/// This stands in a list of tags for the name of the node whose catalog is read.
const CERTNAME_MARK: &str = "\u{1}";
/// This stands for the node's name up to its first dot.
const HOSTNAME_MARK: &str = "\u{2}";

pub(crate) struct Bodies {
    text: String,
    lines: Box<[Line]>,
}

struct Line {
    range: Range<usize>,
    /// PuppetDB's hash of the resource, once an answer has needed it.
    hash: OnceLock<Box<str>>,
}

/// The fields of one resource, each as JSON.
pub(crate) struct Body<'a> {
    marked_tags: &'a str,
    pub file: &'a str,
    pub line: &'a str,
    pub parameters: &'a str,
}

/// The names with which a `node` block tags every resource in it. They are stored as marks, so that nodes share those.
pub(crate) struct OwnNames<'a> {
    pub certname: &'a str,
    pub hostname: &'a str,
    /// Both names as JSON.
    quoted: OnceLock<[String; 2]>,
}

impl Bodies {
    /// The memory that a line takes beyond its text, once its hash has been needed.
    pub const BYTES_PER_LINE: usize = size_of::<Line>() + 48;

    pub fn unpack(packed: &Packed<()>) -> Result<Self> {
        let text = packed.json()?;
        let mut start = 0;
        let line_ending_at = |end| Line { range: std::mem::replace(&mut start, end + 1)..end, hash: OnceLock::new() };
        let lines = memchr::memchr_iter(b'\n', text.as_bytes()).map(line_ending_at).collect();
        Ok(Self { text, lines })
    }

    pub fn line(&self, position: usize) -> &str {
        &self.text[self.lines[position].range.clone()]
    }

    pub fn resource(&self, position: usize) -> Body<'_> {
        let mut fields = self.line(position).splitn(4, '\t');
        let mut next = || fields.next().unwrap_or("null");
        Body { marked_tags: next(), file: next(), line: next(), parameters: next() }
    }

    /// The hash that PuppetDB's API gives as a resource's `resource` field.
    pub fn resource_hash(&self, position: usize, kind: &str, title: &str) -> &str {
        self.lines[position].hash.get_or_init(|| {
            let parameters = self.resource(position).parameters;
            puppetdb_hash_of_json(&format!("[{},{},{parameters}]", Value::from(kind), Value::from(title))).into()
        })
    }
}

impl Body<'_> {
    /// Appends the resource's tags on one node, as JSON.
    pub fn write_tags(&self, names: &OwnNames<'_>, json: &mut String) {
        let mut rest = self.marked_tags;
        let [certname_mark, hostname_mark] = [CERTNAME_MARK, HOSTNAME_MARK].map(|mark| mark.as_bytes()[0]);
        while let Some(at) = memchr::memchr2(certname_mark, hostname_mark, rest.as_bytes()) {
            let [certname, hostname] = names.quoted();
            json.push_str(&rest[..at]);
            json.push_str(if rest.as_bytes()[at] == certname_mark { certname } else { hostname });
            rest = &rest[at + 1..];
        }
        json.push_str(rest);
    }

    pub fn read_tags(&self, names: &OwnNames<'_>) -> Result<Vec<String>> {
        let mut json = String::new();
        self.write_tags(names, &mut json);
        serde_json::from_str(&json).map_err(Error::internal)
    }
}

impl<'a> OwnNames<'a> {
    pub fn of(certname: &'a str) -> Self {
        let hostname = certname.split_once('.').map_or(certname, |(hostname, _)| hostname);
        Self { certname, hostname, quoted: OnceLock::new() }
    }

    /// The mark that is stored in place of a tag, if the tag is one of these names.
    pub(super) fn mark_for(&self, tag: &str) -> Option<&'static str> {
        if tag == self.certname { Some(CERTNAME_MARK) } else { (tag == self.hostname).then_some(HOSTNAME_MARK) }
    }

    fn quoted(&self) -> &[String; 2] {
        self.quoted.get_or_init(|| [self.certname, self.hostname].map(|name| Value::from(name).to_string()))
    }
}

/// The line for a resource. Its parameters are written with their keys in order, as PuppetDB hashes them.
pub(super) fn resource_line(resource: &SentResource<'_>, parameters: JsonObject, names: &OwnNames<'_>) -> String {
    let stored_tag = |tag: &str| names.mark_for(tag).map_or_else(|| Value::from(tag).to_string(), str::to_owned);
    let tags: Vec<_> = resource.tags.iter().map(|tag| stored_tag(tag.as_str())).collect();
    let file = Value::from(resource.file.as_ref().map(|file| file.as_str()));
    format!("[{}]\t{file}\t{}\t{}\n", tags.join(","), Value::from(resource.line), Value::from(parameters))
}

pub(super) fn edge_line(Edge { source, target, relationship }: &Edge<'_>) -> String {
    let edge = json!({
        "source_type": source.kind.as_str(),
        "source_title": source.title.as_str(),
        "target_type": target.kind.as_str(),
        "target_title": target.title.as_str(),
        "relationship": relationship.as_str(),
    });
    format!("{edge}\n")
}
