//! Collects the rows that match a query, and then groups, orders and pages them.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::comparison::{Key, first_difference};
use crate::entity::Kind;
use crate::{Entity, Field, Function, Output, Query, Result, Row, refuse};

/// The most memory that an answer may take, by its own estimate.
pub const MAX_ANSWER_BYTES: usize = 512 << 20;
/// The estimated memory that a stored value takes beyond its text.
const OVERHEAD_BYTES: usize = 40;

/// The answer to a query while it is being built. The caller offers each row, and then calls [`Answer::finish`].
pub struct Answer<'q> {
    query: &'q Query,
    /// The result rows that may still fall within the query's `offset` and `limit`.
    kept: Vec<ResultRow>,
    /// For a query with functions or `group_by`: one accumulator for each output, by the values that identify the
    /// group.
    groups: BTreeMap<Vec<Key>, Vec<Accumulator>>,
    /// The number of result rows so far, including those that were not kept.
    total: usize,
    /// The estimated memory that `kept` and `groups` take.
    bytes: usize,
}

/// A finished answer.
#[derive(Debug)]
pub struct Rows {
    /// The number of rows before `offset` and `limit` were applied.
    pub total: usize,
    /// The name of each column, as a quoted JSON string.
    labels: Vec<String>,
    /// Each row's values as JSON text, which is far smaller than a parsed tree. Empty text stands for SQL's NULL.
    rows: Vec<Box<[Box<str>]>>,
    /// Whether each row is written as its one value and not as an object, which is how `fact_names` answers.
    is_bare: bool,
}

/// A result row that has not been sorted or paged yet.
struct ResultRow {
    /// The row's value for each field of `order_by`.
    sort_keys: Vec<Key>,
    /// The row's outputs, as JSON text.
    values: Box<[Box<str>]>,
}

/// The running state of one aggregate function over one group.
#[derive(Default, Clone)]
struct Accumulator {
    count: u64,
    sum: f64,
    /// The least value so far for `min`, or the greatest for `max`.
    extreme: Option<Key>,
}

impl<'q> Answer<'q> {
    pub fn new(query: &'q Query) -> Self {
        let mut answer = Self { query, kept: Vec::new(), groups: BTreeMap::new(), total: 0, bytes: 0 };
        if query.summarizes() && query.group_by.is_empty() {
            // Functions without `group_by` give one row even if nothing matches, as in SQL.
            answer.groups.insert(Vec::new(), vec![Accumulator::default(); query.outputs.len()]);
        }
        answer
    }

    /// Answers a query that [only counts](Query::only_counts), when the caller knows the count without reading the
    /// rows.
    pub fn of_count(query: &'q Query, count: u64) -> Self {
        let mut answer = Self::new(query);
        for accumulator in answer.groups.values_mut().flatten() {
            accumulator.count = count;
        }
        answer
    }

    /// Adds a row to the answer if it matches the filter. The row must have every field that the query uses.
    pub fn offer(&mut self, row: &Row) -> Result<()> {
        let query = self.query;
        if !query.filter.may_hold(row) {
            return Ok(());
        }
        let value = |field: &Field| field.value_in(row.get(field.name)?);
        let key = |field: &Field| Key(value(field).cloned());
        if query.summarizes() {
            let group: Vec<_> = query.group_by.iter().map(key).collect();
            let accumulators = self.groups.entry(group).or_insert_with_key(|group| {
                self.bytes +=
                    group.iter().map(|key| json_text(key.0.as_ref()).len() + 4 * OVERHEAD_BYTES).sum::<usize>();
                self.bytes += query.outputs.len() * size_of::<Accumulator>();
                vec![Accumulator::default(); query.outputs.len()]
            });
            for (accumulator, output) in accumulators.iter_mut().zip(&query.outputs) {
                if let Output::Function(function, field) = output {
                    // `count()` has no field and counts every row, so it is given a value that is never missing.
                    let argument = field.as_ref().map_or(Some(&Value::Null), value);
                    accumulator.add(*function, field.as_ref(), argument)?;
                }
            }
        } else {
            let sort_keys = query.order_by.iter().map(|order| key(&order.field)).collect();
            let values = || query.outputs.iter().map(|output| json_text(output.field().and_then(value))).collect();
            self.keep(sort_keys, values);
        }
        if self.bytes > MAX_ANSWER_BYTES {
            return refuse(format!(
                "An answer may be at most {} MiB. Use extract, or limit and offset",
                MAX_ANSWER_BYTES >> 20
            ));
        }
        Ok(())
    }

    /// Whether further rows could change nothing but the total.
    pub fn is_full(&self) -> bool {
        !self.query.summarizes()
            && self.query.order_by.is_empty()
            && self.page_end().is_some_and(|end| self.kept.len() >= end)
    }

    /// Computes each group's results, and returns the requested page of rows in order.
    pub fn finish(mut self) -> Rows {
        let query = self.query;
        for (group, accumulators) in std::mem::take(&mut self.groups) {
            self.keep_group(&group, accumulators);
        }
        self.sort_and_truncate();
        Rows {
            total: self.total,
            labels: query.outputs.iter().map(|output| Value::from(output.label()).to_string()).collect(),
            rows: self.kept.into_iter().skip(query.offset).map(|kept| kept.values).collect(),
            is_bare: query.entity == Entity::FactNames && !query.summarizes(),
        }
    }

    /// Adds the result row of one group. `group` holds the group's value for each field of `group_by`.
    fn keep_group(&mut self, group: &[Key], accumulators: Vec<Accumulator>) {
        let query = self.query;
        let group_value = |field: &Field| {
            let position = query.group_by.iter().position(|grouped| grouped == field)?;
            Some(group[position].clone())
        };
        let result = |(output, accumulator): (&Output, Accumulator)| match output {
            Output::Field(field) => group_value(field).unwrap_or(Key(None)),
            Output::Function(function, _) => accumulator.result(*function),
        };
        let results: Vec<_> = query.outputs.iter().zip(accumulators).map(result).collect();
        let output_value = |field: &Field| {
            let position = query.outputs.iter().position(|output| output.label() == field.label)?;
            Some(results[position].clone())
        };
        let sort_key = |field: &Field| group_value(field).or_else(|| output_value(field));
        let sort_keys = query.order_by.iter().filter_map(|order| sort_key(&order.field)).collect();
        self.keep(sort_keys, || results.iter().map(|key| json_text(key.0.as_ref())).collect());
    }

    /// Returns how many rows are needed to fill the requested page, or `None` if the query has no limit.
    fn page_end(&self) -> Option<usize> {
        self.query.limit.map(|limit| limit.saturating_add(self.query.offset))
    }

    /// Counts a result row, and stores it unless the page is already full. `values` is called only if it is stored.
    fn keep(&mut self, sort_keys: Vec<Key>, values: impl FnOnce() -> Box<[Box<str>]>) {
        self.total += 1;
        if !self.is_full() {
            let kept = ResultRow { sort_keys, values: values() };
            self.bytes += kept.bytes();
            self.kept.push(kept);
        }
        // Rows beyond the page are discarded in batches, which bounds memory without a sort for every row.
        if self.page_end().is_some_and(|end| self.kept.len() > end.saturating_mul(2).max(256)) {
            self.sort_and_truncate();
            self.bytes = self.kept.iter().map(ResultRow::bytes).sum();
        }
    }

    /// Sorts the stored rows, and discards those beyond the end of the requested page.
    fn sort_and_truncate(&mut self) {
        let orders = &self.query.order_by;
        self.kept.sort_by(|left, right| {
            let columns = left.sort_keys.iter().zip(&right.sort_keys).zip(orders);
            let outcomes =
                columns.map(|((left, right), order)| if order.descending { right.cmp(left) } else { left.cmp(right) });
            first_difference(outcomes)
        });
        self.kept.truncate(self.page_end().unwrap_or(usize::MAX));
    }
}
/// Returns a value as JSON text, or empty text for SQL's NULL.
fn json_text(value: Option<&Value>) -> Box<str> {
    value.and_then(|value| serde_json::to_string(value).ok()).unwrap_or_default().into()
}

impl ResultRow {
    /// Estimates the memory that the row takes.
    fn bytes(&self) -> usize {
        self.values.iter().map(|value| value.len() + OVERHEAD_BYTES).sum::<usize>()
            + self.sort_keys.len() * 2 * OVERHEAD_BYTES
    }
}

impl Accumulator {
    /// Takes in one row's value of `field`. A missing value is skipped, as SQL skips NULL.
    fn add(&mut self, function: Function, field: Option<&Field>, value: Option<&Value>) -> Result<()> {
        let Some(value) = value else { return Ok(()) };
        if let Some(field) = field
            && field.kind == Kind::Value
            && function != Function::Count
            && !value.is_number()
        {
            return refuse(format!("{}() met a “{}” that is not a number", <&str>::from(function), field.label));
        }
        self.count += 1;
        self.sum += value.as_f64().unwrap_or_default();
        let keys = self.extreme.take().into_iter().chain(std::iter::once_with(|| Key(Some(value.clone()))));
        self.extreme = match function {
            Function::Min => keys.min(),
            Function::Max => keys.max(),
            _ => None,
        };
        Ok(())
    }

    fn result(self, function: Function) -> Key {
        // A whole number that a float holds exactly is written without a fraction.
        let number = |number: f64| {
            if number.fract() == 0.0 && number.abs() < 9e15 { Value::from(number as i64) } else { number.into() }
        };
        match function {
            Function::Count => Key(Some(self.count.into())),
            Function::Sum => Key((self.count > 0).then(|| number(self.sum))),
            Function::Avg => Key((self.count > 0).then(|| number(self.sum / self.count as f64))),
            Function::Min | Function::Max => self.extreme.unwrap_or(Key(None)),
        }
    }
}

impl Rows {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Returns each row as JSON text: an object, or a plain value for `fact_names`.
    pub fn into_objects(self) -> impl Iterator<Item = String> {
        self.rows.into_iter().map(move |values| {
            if self.is_bare {
                return values.concat();
            }
            let mut object = String::with_capacity(values.iter().map(|value| value.len() + 24).sum());
            for (label, value) in self.labels.iter().zip(values) {
                let separator = if object.is_empty() { "{" } else { "," };
                let value = if value.is_empty() { "null" } else { &value };
                object.extend([separator, label, ":", value]);
            }
            object + "}"
        })
    }

    /// Returns each row as parsed JSON.
    pub fn into_values(self) -> impl Iterator<Item = Value> {
        self.into_objects().filter_map(|object| serde_json::from_str(&object).ok())
    }

    /// Returns each row's values without their labels, as a subquery needs them.
    pub(crate) fn into_tuples(self) -> impl Iterator<Item = Vec<Key>> {
        self.rows.into_iter().map(|values| values.iter().map(|value| Key(serde_json::from_str(value).ok())).collect())
    }
}
