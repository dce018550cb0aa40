//! PuppetDB's query language, evaluated as PuppetDB evaluates it.
//!
//! [`pql`] turns text into the JSON form, and [`Query::read`] checks that form against an [`Entity`]. The caller, which
//! has the data, then offers [`Row`]s to an [`Answer`]. It can first try a partly filled row with [`Filter::may_hold`],
//! to learn whether the rest is worth fetching.
//!
//! This crate knows no storage.

mod answer;
mod ast;
mod collector;
mod comparison;
mod completion;
mod entity;
mod event_counts;
mod field;
mod filter;
mod formatting;
mod node_test;
pub mod pql;
mod row;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};
use thenward_model::fleet::selector::FactPath;

pub use self::answer::{Answer, Rows};
pub use self::collector::Collector;
pub use self::completion::completions;
pub use self::entity::Entity;
pub use self::event_counts::EventCounts;
pub use self::field::Field;
pub use self::filter::{Filter, Test};
use self::formatting::Formatting;
pub use self::node_test::NodeTest;
pub use self::row::Row;

/// How deeply a query may nest.
pub const MAX_DEPTH: usize = 64;
/// A query with more tests than this is not taken for a compile's.
const MAX_COMPILE_TESTS: usize = 200;

pub type Result<T> = std::result::Result<T, Refused>;

/// Why a query is wrong, or which part of it is not supported.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

/// A query that has been checked against its entity.
#[derive(Debug, Clone)]
pub struct Query {
    pub entity: Entity,
    pub filter: Filter,
    /// The columns of the answer.
    outputs: Vec<Output>,
    /// Whether the query names its columns. Otherwise it has the entity's default ones.
    is_extract: bool,
    group_by: Vec<Field>,
    /// The query's call of `to_string`, if it has one.
    formatting: Option<Formatting>,
    /// Whether a NULL in this subquery's answer equals a NULL in the row that is looked up, unlike in SQL's `IN`.
    nulls_are_equal: bool,
    pub order_by: Vec<Order>,
    pub limit: Option<usize>,
    pub offset: usize,
}

/// One item of `order_by`.
#[derive(Debug, Clone)]
pub struct Order {
    pub field: Field,
    pub descending: bool,
}

/// One column of an answer.
#[derive(Debug, Clone)]
enum Output {
    Field(Field),
    /// An aggregate function and its argument. Only `count` may have no argument.
    Function(Function, Option<Field>),
}

/// An aggregate function.
#[derive(Debug, Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Function {
    Count,
    Sum,
    Avg,
    Min,
    Max,
}

impl Query {
    /// Returns every field that the answer depends on.
    pub fn fields(&self) -> Vec<&Field> {
        let mut fields = self.answer_fields();
        self.filter.add_fields(&mut fields);
        fields
    }

    /// Returns the fields that the answer shows, groups by or is ordered by.
    pub fn answer_fields(&self) -> Vec<&Field> {
        let outputs = self.outputs.iter().filter_map(Output::field);
        let formatted = self.formatting.iter().map(|call| &call.source);
        outputs.chain(formatted).chain(&self.group_by).chain(self.order_by.iter().map(|order| &order.field)).collect()
    }

    /// Whether the query is one that Puppet's terminus sends during a compile: a collector's, or for one node's facts.
    ///
    /// Such a query only tests for equality, and costs little more than its answer.
    pub fn is_for_compile(&self) -> bool {
        let has_one = |name| self.filter.required(name).is_some_and(|values| values.len() == 1);
        let is_for_exports = || self.filter.required("exported").is_some_and(|values| values == [&true]);
        let is_narrow = match self.entity {
            Entity::Facts => has_one("certname"),
            Entity::Resources => has_one("type") && is_for_exports(),
            _ => false,
        };
        is_narrow
            && self.order_by.is_empty()
            && !self.summarizes()
            && self.outputs.len() <= self.entity.default_fields().count()
            && self.filter.count_equalities().is_some_and(|count| count <= MAX_COMPILE_TESTS)
    }

    /// Whether the answer depends on any of the named fields.
    pub fn uses(&self, names: &[&str]) -> bool {
        self.fields().iter().any(|field| names.contains(&field.name))
    }

    /// Returns the top-level keys that the query reads from the named field, or `None` if it reads the whole field.
    pub fn keys_of(&self, name: &str) -> Option<Vec<&str>> {
        self.fields().into_iter().filter(|field| field.name == name).map(Field::first_key).collect()
    }

    /// Returns the only parts of a node's facts that the answer depends on, or `None` if the query does not limit them.
    pub fn fact_paths(&self) -> Option<Vec<FactPath>> {
        let mut paths = match self.entity {
            Entity::Facts => {
                let names = self.filter.required("name")?.into_iter().filter_map(Value::as_str);
                names.map(FactPath::top).collect()
            }
            Entity::Inventory => {
                let fact_path = |field: &Field| match field.name {
                    "facts" => Some(FactPath::of(field.leading_keys())),
                    "trusted" => Some(FactPath::of(std::iter::once("trusted").chain(field.leading_keys()))),
                    _ => None,
                };
                self.fields().into_iter().filter_map(fact_path).collect::<Option<Vec<_>>>()?
            }
            _ => return None,
        };
        paths.sort_by(|one, other| one.keys().cmp(other.keys()));
        paths.dedup();
        Some(paths)
    }

    /// Whether the query aggregates: it answers with one row for each group, or with one row for all.
    pub fn summarizes(&self) -> bool {
        !self.group_by.is_empty() || self.outputs.iter().any(|output| matches!(output, Output::Function(..)))
    }

    /// Whether the query asks only for the number of matching rows.
    pub fn only_counts(&self) -> bool {
        self.group_by.is_empty() && matches!(self.outputs[..], [Output::Function(Function::Count, None)])
    }

    /// Leaves out deactivated nodes, unless the query has its own condition on `node_state`.
    pub fn default_to_active_nodes(&mut self) {
        if !self.filter.mentions("node_state") && self.entity.find_field("node_state").is_some() {
            self.filter.add_condition(Filter::equals(self.entity.known_field("node_state"), "active"));
        }
    }

    /// Adds to the default columns of nodes the two that say whether their facts expire.
    pub fn include_fact_expiration(&mut self) -> Result<()> {
        if self.entity != Entity::Nodes {
            return refuse("“include_facts_expiration” is only for nodes");
        }
        if !self.is_extract {
            let fields = ["expires_facts", "expires_facts_updated"].map(|name| self.entity.known_field(name));
            self.outputs.extend(fields.map(Output::Field));
        }
        Ok(())
    }

    /// Keeps only each node's latest event between two times for each property of a resource, whatever the filter says.
    pub fn keep_latest_events(&mut self, from: &str, to: &str) -> Result<()> {
        if self.entity != Entity::Events {
            return refuse("“distinct_resources” is only for events and their counts");
        }
        let identity = ["certname", "resource_type", "resource_title", "property", "name"].map(Value::from);
        let with = |last: Value| [&identity[..], &[last]].concat();
        let is_in_window = json!(["and", [">=", "timestamp", from], ["<=", "timestamp", to]]);
        let group_by = [&[json!("group_by")], &identity[..]].concat();
        let latest = json!(["extract", with(json!(["function", "max", "timestamp"])), is_in_window, group_by]);
        let clause = json!(["in", with(json!("timestamp")), ["from", "events", latest]]);
        let mut is_latest = ast::condition(self.entity, &clause, 0)?;
        if let Filter::Subquery(_, subquery) = &mut is_latest {
            subquery.nulls_are_equal = true;
        }
        self.filter.add_condition(is_latest);
        self.restrict(&is_in_window)
    }

    /// Orders fact names by name, as PuppetDB does, unless the query gives an order.
    pub fn default_to_order_of_names(&mut self) {
        if self.entity == Entity::FactNames && self.order_by.is_empty() && !self.summarizes() {
            self.order_by.push(Order { field: self.entity.known_field("name"), descending: false });
        }
    }

    /// The keys of the answer's rows, in the order in which the query names them.
    pub fn columns(&self) -> Vec<String> {
        self.outputs.iter().map(|output| output.label().to_owned()).collect()
    }

    /// Leaves some fields out of the default columns. The error is the first of them that the query itself names.
    ///
    /// Subqueries are not looked at.
    pub fn withhold(&mut self, names: &[&str]) -> std::result::Result<(), &'static str> {
        if !self.is_extract {
            self.outputs.retain(|output| output.field().is_none_or(|field| !names.contains(&field.name)));
        }
        self.fields().into_iter().find(|field| names.contains(&field.name)).map_or(Ok(()), |field| Err(field.name))
    }

    /// Adds a condition, in the JSON form, that rows must also meet.
    pub fn restrict(&mut self, condition: &Value) -> Result<()> {
        self.filter.add_condition(ast::condition(self.entity, condition, 0)?);
        Ok(())
    }
}

impl Output {
    fn field(&self) -> Option<&Field> {
        match self {
            Self::Field(field) => Some(field),
            Self::Function(_, field) => field.as_ref(),
        }
    }

    /// Returns the column's key in an answer.
    fn label(&self) -> &str {
        match self {
            Self::Field(field) => &field.label,
            Self::Function(function, _) => function.into(),
        }
    }
}

fn refuse<T>(why: impl Into<String>) -> Result<T> {
    Err(Refused(why.into()))
}

/// Shortens a part of a query, for quoting in an error.
fn excerpt(value: &Value) -> String {
    thenward_model::core::text::shorten(&value.to_string(), 120)
}
