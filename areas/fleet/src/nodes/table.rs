//! The table of nodes: filtered, sorted, with facts as columns, and in pages.

use std::cmp::Ordering;
use std::sync::Arc;

use serde_json::Value;
use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Error, Result};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::fleet::inventory::{ListedNode, View};
use thenward_model::fleet::node::Node;
use thenward_model::fleet::selector::{Attribute, FactPath, Needs, Property, Selector};
use thenward_model::fleet::value::SortKey;
use thenward_store::NodeRow;

use super::cells::cut_for_cell;
use super::{Nodes, parse_fact_path};
use crate::index::{pick_shown, truncate};
use crate::{Snapshot, parse_filter};

const MAX_COLUMNS: usize = 20;

/// A [`View`] that has been parsed and checked.
pub(super) struct Table {
    selector: Selector,
    pub columns: Vec<FactPath>,
    /// Without an order, the nodes are listed by name.
    order: Option<Order>,
}

struct Order {
    key: SortField,
    is_descending: bool,
}

enum SortField {
    LastRun,
    Attribute(Attribute),
}

impl Nodes {
    /// Lists the active nodes that a view matches, in order of name unless the view says otherwise.
    pub async fn nodes(&self, actor: &Actor, view: &View, paging: &Paging) -> Result<List<ListedNode>> {
        actor.require(Permission::ReadWithinLimit)?;
        let table = Table::parse(view)?;
        let mut page = {
            let snapshot = self.index.snapshot_asked_by(actor, table.needs()).await?;
            table.page(&snapshot, paging)?
        };
        self.fill_columns(actor, &mut page.items, &table.columns).await?;
        Ok(page)
    }

    /// Reads the facts of one page's nodes, which is far quicker than filling a new column for the whole fleet.
    async fn fill_columns(&self, actor: &Actor, page: &mut [ListedNode], columns: &[FactPath]) -> Result<()> {
        if columns.is_empty() {
            return Ok(());
        }
        let names = self.core.hidden_from(actor);
        let ids: Vec<_> = page.iter().map(|listed| listed.node.id).collect();
        for (id, documents) in self.core.read().facts_of_each(&ids).await? {
            let values: Vec<_> =
                documents.read(|facts| columns.iter().map(|path| pick_shown(path, facts, names)).collect())?;
            let shown = values.into_iter().map(|value| value.map(as_cell));
            let cells = columns.iter().zip(shown).filter_map(|(path, value)| Some((path.to_string(), value?)));
            if let Some(listed) = page.iter_mut().find(|listed| listed.node.id == id) {
                listed.columns = cells.collect();
            }
        }
        Ok(())
    }
}

fn as_cell(value: Value) -> Value {
    let value = truncate(&value).unwrap_or(value);
    cut_for_cell(&value).unwrap_or(value)
}

impl Table {
    pub fn parse(view: &View) -> Result<Self> {
        let paths = view.column_paths();
        if paths.len() > MAX_COLUMNS {
            return Err(Error::Invalid(format!("A table may have at most {MAX_COLUMNS} facts as columns")));
        }
        let mut columns = Vec::new();
        for text in paths {
            let path = parse_fact_path(text)?;
            if !columns.contains(&path) {
                columns.push(path);
            }
        }
        Ok(Self {
            selector: parse_filter(view.q.as_deref())?,
            columns,
            order: view.sort.as_deref().filter(|text| !text.is_empty()).map(Order::parse).transpose()?,
        })
    }

    /// What decides which nodes are listed, and in which order.
    pub fn needs(&self) -> Needs {
        let mut needs = self.selector.needs();
        if let Some(Order { key: SortField::Attribute(Attribute::Fact(path)), .. }) = &self.order {
            needs.facts.push(path.clone());
        }
        needs
    }

    /// The matching nodes, in the table's order.
    pub fn rows<'a>(&'a self, snapshot: &'a Snapshot<'_>) -> Vec<&'a Arc<NodeRow>> {
        let rows = snapshot.matching(&self.selector);
        let Some(order) = &self.order else { return rows.collect() };
        let mut keyed: Vec<_> = rows.map(|row| (order.key.value_of(&row.node, snapshot), row)).collect();
        keyed.sort_by(|(one, _), (other, _)| order.compare(one.as_ref(), other.as_ref()));
        keyed.into_iter().map(|(_, row)| row).collect()
    }

    /// One page of the rows, with their columns still empty.
    fn page(&self, snapshot: &Snapshot<'_>, paging: &Paging) -> Result<List<ListedNode>> {
        let nodes: Vec<_> = self.rows(snapshot).into_iter().map(|row| &row.node).collect();
        let page = if self.order.is_some() {
            let (start, size) = sliced_page(paging)?;
            List::slice(nodes, start, size)
        } else {
            // The cursor is the last name on the page before, since a name keeps its place while nodes come and go.
            let start = nodes.partition_point(|node| Some(&node.name) <= paging.cursor.as_ref());
            let mut page = List::slice(nodes, start, paging.size());
            if page.next.is_some() {
                page.next = page.items.last().map(|node| node.name.clone());
            }
            page
        };
        Ok(page.map(|node| ListedNode { node: node.clone(), columns: Default::default() }))
    }
}

impl Order {
    /// Parses a selector's field or `last_run`. A `-` before it makes the order descending.
    fn parse(text: &str) -> Result<Self> {
        let key = match text.trim_start_matches('-') {
            "last_run" => Some(SortField::LastRun),
            field => Attribute::parse(field).map(SortField::Attribute),
        };
        let Some(key) = key else {
            let field = shorten(text, 80);
            let message = format!("Nodes cannot be sorted by “{field}”. Use a selector's field, or last_run");
            return Err(Error::Invalid(message));
        };
        Ok(Self { key, is_descending: text.starts_with('-') })
    }

    /// Nodes that have no value come last, in either direction.
    fn compare(&self, one: Option<&SortKey>, other: Option<&SortKey>) -> Ordering {
        let (Some(one), Some(other)) = (one, other) else { return one.is_none().cmp(&other.is_none()) };
        let ascending = one.cmp(other);
        if self.is_descending { ascending.reverse() } else { ascending }
    }
}

impl SortField {
    fn value_of(&self, node: &Node, snapshot: &Snapshot<'_>) -> Option<SortKey> {
        match self {
            Self::LastRun => Some(SortKey::of_integer(node.last_run_at?.timestamp_millis())),
            // The states are declared with the worst first.
            Self::Attribute(Attribute::Own(Property::State)) => Some(SortKey::of_integer(node.state as i64)),
            Self::Attribute(Attribute::Own(property)) => property.of(node).as_deref().map(SortKey::of_text),
            Self::Attribute(Attribute::Fact(path)) => SortKey::of(snapshot.column(path).get(&node.id)?),
        }
    }
}
