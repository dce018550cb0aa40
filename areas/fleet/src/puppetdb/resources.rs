//! Searches resources, which is also how compiles collect exports.

use std::sync::Arc;

use serde_json::Value;
use thenward_core::Result;
use thenward_query::Row;
use thenward_store::NodeRow;
use thenward_store::catalogs::Section;

use super::matcher::{Matcher, describe_entry, has_body_field, relates_nodes_to_resources};
use super::read_bodies::ReadBodies;
use super::search::{Search, describe_node};
use crate::catalogs::{IndexedCatalog, IndexedPart, OwnNames};

/// The bodies for several nodes are read together, until they are in this many blocks.
const BLOCKS_PER_BATCH: usize = 64;
/// Blocks are read and offered in groups of about this size, however large a batch is.
const BYTES_PER_GROUP: usize = 1 << 20;

/// The state of a search for resources.
struct ResourceSearch<'s, 'a> {
    search: &'s mut Search<'a>,
    /// The sections of a catalog in which the query may find a match.
    sections: &'static [Section],
    /// Whether a resource that passes the matcher must still be tried together with each node that has it.
    tries_each_row: bool,
    rows_need_bodies: bool,
    bodies: ReadBodies,
}

/// The parts of some nodes' catalogs that may have a match, and that have not been offered yet.
type Batch<'c> = Vec<(&'c NodeRow, &'c IndexedPart)>;

impl Search<'_> {
    pub(super) async fn resources(&mut self) -> Result<()> {
        let query = self.query;
        let nodes = self.take_nodes_with(|record| record.catalog.as_ref());
        let tries_each_row = relates_nodes_to_resources(query);
        if !tries_each_row {
            self.row = Row::for_answer(query);
        }
        let sections: &[_] = match query.filter.required("exported").as_deref() {
            Some([Value::Bool(true)]) => &[Section::Exports],
            Some([Value::Bool(false)]) => &[Section::Resources],
            _ => &[Section::Resources, Section::Exports],
        };
        let catalogs = self.catalogs.catalogs_of(&nodes, sections).await?;
        let rows_need_bodies = has_body_field(&self.row);
        let bodies = ReadBodies::new(self)?;
        let mut search = ResourceSearch { search: self, sections, tries_each_row, rows_need_bodies, bodies };
        search.offer_catalogs(&nodes, &catalogs).await
    }
}

impl ResourceSearch<'_, '_> {
    async fn offer_catalogs(&mut self, nodes: &[Arc<NodeRow>], catalogs: &[Arc<IndexedCatalog>]) -> Result<()> {
        let filter = &self.search.query.filter;
        let tests_tags = Row::for_filter(filter).has("tags");
        let mut shared = Matcher::shared(filter);
        let mut batch = Batch::new();
        for (node, catalog) in nodes.iter().zip(catalogs) {
            self.search.checkpoint()?;
            let names = OwnNames::of(&node.node.name);
            // Nodes share a resource that is tagged with each one's name, so a test for that name tells them apart.
            if tests_tags && [names.certname, names.hostname].iter().any(|name| filter.may_find_in_list("tags", name)) {
                self.offer_batch(&mut shared, &mut batch).await?;
                let mut own = Matcher::for_one_node(filter);
                self.add_to_batch(&mut own, &mut batch, node, catalog);
                self.offer_batch(&mut own, &mut batch).await?;
            } else {
                self.add_to_batch(&mut shared, &mut batch, node, catalog);
            }
            if batch.len() >= BLOCKS_PER_BATCH {
                self.offer_batch(&mut shared, &mut batch).await?;
            }
            if self.search.is_done() {
                return Ok(());
            }
        }
        self.offer_batch(&mut shared, &mut batch).await
    }

    fn add_to_batch<'c>(
        &self,
        matcher: &mut Matcher<'_>,
        batch: &mut Batch<'c>,
        node: &'c NodeRow,
        catalog: &'c IndexedCatalog,
    ) {
        for part in self.sections.iter().flat_map(|section| catalog.parts(*section)) {
            if !(matcher.screen(&part.block).entries & part.entries).is_empty() {
                batch.push((node, part));
            }
        }
    }

    /// Offers the matching resources of the batch, and leaves it empty.
    async fn offer_batch(&mut self, matcher: &mut Matcher<'_>, batch: &mut Batch<'_>) -> Result<()> {
        let batch = std::mem::take(batch);
        for parts in groups_of(&batch) {
            if self.search.is_done() {
                break;
            }
            let mut blocks: Vec<_> = parts.iter().map(|(_, part)| &*part.block).collect();
            blocks.retain(|block| self.rows_need_bodies || (matcher.needs_bodies && !matcher.screen(block).is_final));
            self.bodies.read(self.search, blocks).await?;
            for of_node in parts.chunk_by(|(one, _), (next, _)| one.node.id == next.node.id) {
                self.offer_parts(matcher, of_node[0].0, of_node.iter().map(|(_, part)| *part))?;
            }
        }
        Ok(())
    }

    fn offer_parts<'c>(
        &mut self,
        matcher: &mut Matcher<'_>,
        node: &NodeRow,
        parts: impl Iterator<Item = &'c IndexedPart>,
    ) -> Result<()> {
        let search = &mut *self.search;
        let names = OwnNames::of(&node.node.name);
        describe_node(&mut search.row, node, node.record.catalog.as_ref());
        for IndexedPart { block, entries } in parts {
            search.checkpoint()?;
            let bodies = self.bodies.of(block);
            for position in (matcher.matching(block, bodies, &names) & *entries).positions() {
                if search.is_done() {
                    return Ok(());
                }
                describe_entry(&mut search.row, block, position, bodies.map(Arc::as_ref), &names);
                if self.tries_each_row { search.offer()? } else { search.offer_matching()? }
            }
        }
        Ok(())
    }
}

/// Cuts a batch into groups that each have one block, or at most [`BYTES_PER_GROUP`] after their first.
fn groups_of<'b, 'c>(batch: &'b Batch<'c>) -> impl Iterator<Item = &'b [(&'c NodeRow, &'c IndexedPart)]> {
    let mut bytes = 0;
    batch.chunk_by(move |_, (_, next)| {
        bytes += next.block.body_bytes;
        let fits = bytes <= BYTES_PER_GROUP;
        if !fits {
            bytes = 0;
        }
        fits
    })
}
