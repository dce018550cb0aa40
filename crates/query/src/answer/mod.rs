//! Collects the rows that match a query, and then groups, orders and pages them.

mod groups;
mod rows;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::collections::HashSet;

use serde_json::Value;

use self::groups::Groups;
pub use self::rows::Rows;
use self::rows::{Layout, Packed, pack};
use crate::comparison::{Key, compare_nullable, first_difference};
use crate::{Order, Query, Result, Row, formatting};

/// The estimated memory that the allocator takes for a block, beyond its size.
const BLOCK_OVERHEAD_BYTES: usize = 16;

/// The answer to a query while it is being built. The caller offers each row, and then calls [`Answer::finish`].
pub struct Answer<'q> {
    query: &'q Query,
    layout: Layout,
    mode: Mode,
    groups: Groups,
    /// The result rows that may still fall within the query's `offset` and `limit`.
    kept: Vec<ResultRow>,
    /// Whether `kept` begins with a full page in order, so that a row which sorts after those is not needed.
    has_sorted_page: bool,
    /// Present if the rows arrive in the order of the first field of `order_by`.
    arrival: Option<Arrival>,
    /// How many of the rows before `offset` are no longer in `kept`.
    dropped: usize,
    /// The number of result rows so far, including those that were not kept.
    total: usize,
    /// The estimated memory that the kept rows take.
    bytes: usize,
    /// A streamed answer's text that the caller has not taken yet. Other answers pack each row here.
    buffer: Vec<u8>,
}

/// What becomes of a matching row.
enum Mode {
    Kept,
    /// It is written at once, as the next item of a JSON array.
    Streamed,
    /// It is kept unless an equal row has been.
    Distinct(HashSet<Packed>),
}

/// How far the rows have come in the order of their nodes' names.
#[derive(Default)]
struct Arrival {
    node: Value,
    is_past_page: bool,
}

/// A result row that has not been sorted or paged yet.
struct ResultRow {
    /// The row's value for each field of `order_by`.
    sort_keys: Box<[Key]>,
    values: Packed,
}

impl<'q> Answer<'q> {
    /// Begins an answer that keeps its rows until it is finished.
    pub fn new(query: &'q Query) -> Self {
        Self {
            query,
            layout: Layout::of(query),
            mode: Mode::Kept,
            groups: Groups::of(query),
            kept: Vec::new(),
            has_sorted_page: false,
            arrival: None,
            dropped: 0,
            total: 0,
            bytes: 0,
            buffer: Vec::new(),
        }
    }

    /// Begins an answer whose text the caller takes from [`Self::unsent`] as it goes, and then from the finished rows.
    ///
    /// A query that orders or aggregates has no text until it is finished.
    pub fn streamed(query: &'q Query) -> Self {
        let can_stream = query.order_by.is_empty() && !query.summarizes();
        Self { mode: if can_stream { Mode::Streamed } else { Mode::Kept }, ..Self::new(query) }
    }

    /// Begins the answer to a subquery, in which neither order nor repeated rows matter unless it is paged.
    pub fn for_subquery(query: &'q Query) -> Self {
        let is_paged = query.limit.is_some() || query.offset > 0;
        let mode = if is_paged || query.summarizes() { Mode::Kept } else { Mode::Distinct(HashSet::new()) };
        Self { mode, ..Self::new(query) }
    }

    /// Answers a query that [only counts](Query::only_counts), when the caller knows the count without reading the
    /// rows.
    pub fn of_count(query: &'q Query, count: u64) -> Self {
        let mut answer = Self::new(query);
        answer.groups.set_count(count);
        answer
    }

    /// Promises that rows are offered in order of `certname`. A page in that order then keeps only its own nodes' rows.
    pub fn with_nodes_in_order(self) -> Self {
        let is_by_node = self.query.order_by.first().is_some_and(|by| by.field.name == "certname" && !by.descending);
        Self { arrival: (is_by_node && matches!(self.mode, Mode::Kept)).then(Arrival::default), ..self }
    }

    /// Adds a row to the answer if it matches the filter. The row must have every field that the query uses.
    pub fn offer(&mut self, row: &Row) -> Result<()> {
        if self.query.filter.may_hold(row) { self.offer_matching(row) } else { Ok(()) }
    }

    /// Adds a row that is known to match the filter. It needs only the fields of [`Row::for_answer`].
    pub fn offer_matching(&mut self, row: &Row) -> Result<()> {
        let Some(call) = &self.query.formatting else { return self.add(row) };
        let mut extended = row.clone();
        extended.set(formatting::LABEL, || call.apply(row.value_of(&call.source)?));
        self.add(&extended)
    }

    fn add(&mut self, row: &Row) -> Result<()> {
        let query = self.query;
        if self.groups.are_used() {
            self.groups.add(query, row);
            return Ok(());
        }
        self.note_node(row);
        let is_wanted = self.wants(query.order_by.iter().map(|order| row.value_of(&order.field)));
        self.total += 1;
        if !is_wanted {
            return Ok(());
        }
        let write = |position: usize, output: &mut Vec<u8>| {
            if let Some(field) = query.outputs[position].field() {
                row.write(field, output);
            }
        };
        match &mut self.mode {
            Mode::Streamed => {
                self.buffer.push(if self.total - 1 == query.offset { b'[' } else { b',' });
                self.layout.write_row(&mut self.buffer, write);
            }
            Mode::Distinct(seen) => {
                let values = pack(query.outputs.len(), &mut self.buffer, write);
                if !seen.contains(values) {
                    self.bytes += values.len() + BLOCK_OVERHEAD_BYTES + 3 * size_of::<Packed>();
                    seen.insert(values.into());
                }
            }
            Mode::Kept => {
                let values = pack(query.outputs.len(), &mut self.buffer, write).into();
                let sort_keys = query.order_by.iter().map(|order| Key(row.value_of(&order.field).cloned())).collect();
                self.keep(ResultRow { sort_keys, values });
            }
        }
        Ok(())
    }

    /// Whether further rows could change nothing but the total.
    pub fn is_full(&self) -> bool {
        let is_unordered = !self.groups.are_used() && self.query.order_by.is_empty();
        self.is_past_page() || (is_unordered && self.has_reached_page_end())
    }

    /// The estimated memory that the answer keeps.
    pub fn bytes(&self) -> usize {
        self.bytes + self.groups.bytes()
    }

    /// The text of a streamed answer since it was last cleared. The caller sends it, and clears it.
    pub fn unsent(&mut self) -> Option<&mut Vec<u8>> {
        matches!(self.mode, Mode::Streamed).then_some(&mut self.buffer)
    }

    /// Computes each group's results, and returns the requested page of rows in order.
    pub fn finish(mut self) -> Rows {
        let query = self.query;
        for row in std::mem::take(&mut self.groups).into_rows(query) {
            let is_wanted = self.wants(row.sort_keys.iter().map(|key| key.0.as_ref()));
            self.total += 1;
            if is_wanted {
                self.keep(row);
            }
        }
        self.sort_and_truncate();
        let skipped = if query.order_by.is_empty() { 0 } else { query.offset - self.dropped };
        let (rows, begun) = match self.mode {
            Mode::Kept => (self.kept.into_iter().skip(skipped).map(|kept| kept.values).collect(), None),
            Mode::Distinct(seen) => (seen.into_iter().collect(), None),
            Mode::Streamed => {
                let has_begun = self.total > query.offset && query.limit != Some(0);
                (Vec::new(), has_begun.then_some(self.buffer))
            }
        };
        Rows { total: self.total, layout: self.layout, rows, begun }
    }

    /// At a node's first row, every earlier row is known to sort before all that are yet to come.
    fn note_node(&mut self, row: &Row) {
        let has_reached_page_end = self.has_reached_page_end();
        let Some((arrival, node)) = self.arrival.as_mut().zip(row.get("certname")) else { return };
        if arrival.node == *node {
            return;
        }
        *arrival = Arrival { node: node.clone(), is_past_page: has_reached_page_end };
        if self.total <= self.query.offset {
            self.kept.clear();
            self.has_sorted_page = false;
            self.bytes = 0;
            self.dropped = self.total;
        }
    }

    fn is_past_page(&self) -> bool {
        self.arrival.as_ref().is_some_and(|arrival| arrival.is_past_page)
    }

    /// Returns how many kept rows are needed to fill the requested page, or `None` if the query has no limit.
    fn page_end(&self) -> Option<usize> {
        self.query.limit.map(|limit| limit.saturating_add(self.query.offset - self.dropped))
    }

    fn has_reached_page_end(&self) -> bool {
        self.page_end().is_some_and(|end| self.total - self.dropped >= end)
    }

    /// Whether the next result row, which has these values for `order_by`, may fall within the requested page.
    fn wants<'v>(&self, sort_values: impl Iterator<Item = Option<&'v Value>>) -> bool {
        let orders = &self.query.order_by;
        if orders.is_empty() {
            return self.total >= self.query.offset && !self.has_reached_page_end();
        }
        match self.page_end() {
            _ if self.is_past_page() => false,
            Some(0) => false,
            Some(end) if self.has_sorted_page => compare(orders, sort_values, &self.kept[end - 1]).is_lt(),
            _ => true,
        }
    }

    fn keep(&mut self, row: ResultRow) {
        self.bytes += row.bytes();
        self.kept.push(row);
        // Rows beyond the page are discarded in batches, which bounds memory without a sort for every row.
        if self.page_end().is_some_and(|end| self.kept.len() > end.saturating_add(end / 4)) {
            self.sort_and_truncate();
            self.has_sorted_page = true;
            self.bytes = self.kept.iter().map(ResultRow::bytes).sum();
        }
    }

    /// Sorts the stored rows, and discards those beyond the end of the requested page.
    fn sort_and_truncate(&mut self) {
        let orders = &self.query.order_by;
        self.kept.sort_by(|left, right| compare(orders, left.sort_keys.iter().map(|key| key.0.as_ref()), right));
        self.kept.truncate(self.page_end().unwrap_or(usize::MAX));
    }
}

/// Orders a row, given by its values for `orders`, against a kept one.
fn compare<'v>(orders: &[Order], left: impl Iterator<Item = Option<&'v Value>>, right: &ResultRow) -> Ordering {
    first_difference(left.zip(&right.sort_keys).zip(orders).map(|((left, right), order)| {
        let outcome = compare_nullable(left, right.0.as_ref());
        if order.descending { outcome.reverse() } else { outcome }
    }))
}

impl ResultRow {
    /// Estimates the memory that the row takes, with its share of the list's spare room.
    fn bytes(&self) -> usize {
        let keys: usize = self.sort_keys.iter().map(Key::bytes).sum();
        2 * (size_of::<Self>() + BLOCK_OVERHEAD_BYTES) + self.values.len() + keys
    }
}
