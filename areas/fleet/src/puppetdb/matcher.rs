//! Tries a query's condition once for each distinct resource, however many nodes have that resource.

use std::sync::Arc;

use foldhash::HashMap;
use thenward_query::{Filter, Query, Row};
use thenward_store::catalogs::{BlockId, Entries, Section};

use crate::catalogs::{Block, Bodies, OwnNames, Screen};

/// The fields of a resource that are in its block's summary.
const SUMMARY_FIELDS: [&str; 3] = ["type", "title", "exported"];
/// The fields of a resource that are in its block's bodies.
const BODY_FIELDS: [&str; 5] = ["resource", "file", "line", "tags", "parameters"];

/// Remembers, for each block that a search has met, which of its resources the condition may hold for.
pub(super) struct Matcher<'q> {
    filter: &'q Filter,
    screen: Screen<'q>,
    /// A row with the fields that the filter reads. Those of a node stay unknown.
    row: Row,
    pub needs_bodies: bool,
    findings: HashMap<BlockId, Finding>,
}

#[derive(Clone, Copy)]
pub(super) struct Finding {
    pub entries: Entries,
    /// Whether the filter itself has been tried on the entries, and not just the screen.
    pub is_final: bool,
}

impl<'q> Matcher<'q> {
    /// A matcher for all the nodes whose own names the filter does not look for among tags.
    pub fn shared(filter: &'q Filter) -> Self {
        Self::new(filter, Screen::new(filter, true))
    }

    /// A matcher for one node, which may be any.
    pub fn for_one_node(filter: &'q Filter) -> Self {
        Self::new(filter, Screen::new(filter, false))
    }

    fn new(filter: &'q Filter, screen: Screen<'q>) -> Self {
        let row = Row::for_filter(filter);
        Self { filter, screen, needs_bodies: has_body_field(&row), row, findings: HashMap::default() }
    }

    /// What is known of a block without reading anything.
    pub fn screen(&mut self, block: &Block) -> Finding {
        *self.findings.entry(block.id).or_insert_with(|| {
            let entries = self.screen.narrow(block, None, block.entries);
            Finding { entries, is_final: entries.is_empty() }
        })
    }

    /// The entries that the filter may hold for, whatever the node's own fields are.
    ///
    /// Unless the block's finding is final, the bodies must be given if the matcher needs them.
    pub fn matching(&mut self, block: &Block, bodies: Option<&Arc<Bodies>>, names: &OwnNames<'_>) -> Entries {
        let finding = self.screen(block);
        if finding.is_final {
            return finding.entries;
        }
        let bodies = bodies.map(Arc::as_ref).filter(|_| self.needs_bodies);
        let candidates =
            if bodies.is_some() { self.screen.narrow(block, bodies, finding.entries) } else { finding.entries };
        let entries = candidates.filter(|position| {
            describe_entry(&mut self.row, block, position, bodies, names);
            self.filter.may_hold(&self.row)
        });
        self.findings.insert(block.id, Finding { entries, is_final: true });
        entries
    }
}

/// Whether some part of the condition can be decided neither from a node alone nor from a resource alone.
pub(super) fn relates_nodes_to_resources(query: &Query) -> bool {
    query.filter.conjuncts().into_iter().any(|part| {
        let mut fields = Vec::new();
        part.add_fields(&mut fields);
        let is_of_resource = |name| SUMMARY_FIELDS.contains(name) || BODY_FIELDS.contains(name);
        let of_resource = fields.iter().filter(|field| is_of_resource(&field.name)).count();
        of_resource > 0 && of_resource < fields.len()
    })
}

pub(super) fn has_body_field(row: &Row) -> bool {
    BODY_FIELDS.iter().any(|name| row.has(name))
}

/// Sets the fields of a row that come from a stored resource. Without `bodies`, only those of its summary are set.
pub(super) fn describe_entry(
    row: &mut Row,
    block: &Block,
    position: usize,
    bodies: Option<&Bodies>,
    names: &OwnNames<'_>,
) {
    let (kind, title) = (block.kind(position), block.title(position));
    row.set_text("type", kind);
    row.set_text("title", title);
    row.set("exported", || block.section == Section::Exports);
    let Some(bodies) = bodies else { return };
    let body = bodies.resource(position);
    row.set_json("tags", |json| body.write_tags(names, json));
    row.set_json("file", |json| json.push_str(body.file));
    row.set_json("line", |json| json.push_str(body.line));
    row.set_json("parameters", |json| json.push_str(body.parameters));
    row.set_json("resource", |json| json.extend(["\"", bodies.resource_hash(position, kind, title), "\""]));
}
