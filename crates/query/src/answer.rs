//! Gathers the rows that a query keeps, then groups, orders and pages them.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::comparison::{Key, first_difference};
use crate::entity::Kind;
use crate::{Entity, Field, Function, Output, Query, Result, Row, refuse};

pub const MAX_ANSWER_BYTES: usize = 512 << 20;
/// What a kept value is reckoned to cost beyond its text.
const OVERHEAD_BYTES: usize = 40;

pub struct Answer<'q> {
    query: &'q Query,
    kept: Vec<Kept>,
    groups: BTreeMap<Vec<Key>, Vec<Tally>>,
    total: usize,
    bytes: usize,
}

/// A finished answer.
#[derive(Debug)]
pub struct Rows {
    /// Before `offset` and `limit`.
    pub total: usize,
    labels: Vec<String>,
    /// Each value is in JSON, which is far smaller than a tree. An empty one is SQL's NULL.
    rows: Vec<Box<[Box<str>]>>,
    is_bare: bool,
}

struct Kept {
    order: Vec<Key>,
    values: Box<[Box<str>]>,
}

#[derive(Default, Clone)]
struct Tally {
    count: u64,
    sum: f64,
    extreme: Option<Key>,
}

impl<'q> Answer<'q> {
    pub fn new(query: &'q Query) -> Self {
        let mut answer = Self { query, kept: Vec::new(), groups: BTreeMap::new(), total: 0, bytes: 0 };
        if query.summarizes() && query.group_by.is_empty() {
            answer.groups.insert(Vec::new(), vec![Tally::default(); query.outputs.len()]);
        }
        answer
    }

    /// For a query that `only_counts`, where the count is known without the rows.
    pub fn of_count(query: &'q Query, count: u64) -> Self {
        let mut answer = Self::new(query);
        answer.groups.values_mut().flatten().for_each(|tally| tally.count = count);
        answer
    }

    /// The row must have every field that the query uses.
    pub fn offer(&mut self, row: &Row) -> Result<()> {
        let query = self.query;
        if !query.filter.may_hold(row) {
            return Ok(());
        }
        let value = |field: &Field| field.value_in(row.get(field.name)?);
        let key = |field: &Field| Key(value(field).cloned());
        if query.summarizes() {
            let group: Vec<_> = query.group_by.iter().map(key).collect();
            let tallies = self.groups.entry(group).or_insert_with_key(|group| {
                self.bytes += group.iter().map(|key| text(key.0.as_ref()).len() + 4 * OVERHEAD_BYTES).sum::<usize>();
                self.bytes += query.outputs.len() * size_of::<Tally>();
                vec![Tally::default(); query.outputs.len()]
            });
            for (tally, output) in tallies.iter_mut().zip(&query.outputs) {
                if let Output::Function(function, field) = output {
                    tally.add(*function, field.as_ref(), field.as_ref().map_or(Some(&Value::Null), value))?;
                }
            }
        } else {
            let order = query.order_by.iter().map(|order| key(&order.field)).collect();
            self.keep(order, || query.outputs.iter().map(|output| text(output.field().and_then(value))).collect());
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
            && self.room().is_some_and(|room| self.kept.len() >= room)
    }

    pub fn finish(mut self) -> Rows {
        let query = self.query;
        for (group, tallies) in std::mem::take(&mut self.groups) {
            let grouped = |field: &Field| Some(group[query.group_by.iter().position(|known| known == field)?].clone());
            let result = |(output, tally): (&Output, Tally)| match output {
                Output::Field(field) => grouped(field).unwrap_or(Key(None)),
                Output::Function(function, _) => tally.result(*function),
            };
            let results: Vec<_> = query.outputs.iter().zip(tallies).map(result).collect();
            let labelled = |field: &Field| {
                Some(results[query.outputs.iter().position(|output| output.label() == field.label)?].clone())
            };
            let order =
                query.order_by.iter().filter_map(|order| grouped(&order.field).or_else(|| labelled(&order.field)));
            self.keep(order.collect(), || results.iter().map(|key| text(key.0.as_ref())).collect());
        }
        self.trim();
        Rows {
            total: self.total,
            labels: query.outputs.iter().map(|output| Value::from(output.label()).to_string()).collect(),
            rows: self.kept.into_iter().skip(query.offset).map(|kept| kept.values).collect(),
            is_bare: query.entity == Entity::FactNames && !query.summarizes(),
        }
    }

    fn room(&self) -> Option<usize> {
        self.query.limit.map(|limit| limit.saturating_add(self.query.offset))
    }

    fn keep(&mut self, order: Vec<Key>, values: impl FnOnce() -> Box<[Box<str>]>) {
        self.total += 1;
        if !self.is_full() {
            let kept = Kept { order, values: values() };
            self.bytes += kept.bytes();
            self.kept.push(kept);
        }
        if self.room().is_some_and(|room| self.kept.len() > room.saturating_mul(2).max(256)) {
            self.trim();
            self.bytes = self.kept.iter().map(Kept::bytes).sum();
        }
    }

    fn trim(&mut self) {
        let orders = &self.query.order_by;
        self.kept.sort_by(|one, other| {
            let pairs = one.order.iter().zip(&other.order).zip(orders);
            first_difference(
                pairs.map(|((one, other), order)| if order.descending { other.cmp(one) } else { one.cmp(other) }),
            )
        });
        self.kept.truncate(self.room().unwrap_or(usize::MAX));
    }
}

fn text(value: Option<&Value>) -> Box<str> {
    value.and_then(|value| serde_json::to_string(value).ok()).unwrap_or_default().into()
}

impl Kept {
    fn bytes(&self) -> usize {
        self.values.iter().map(|value| value.len() + OVERHEAD_BYTES).sum::<usize>()
            + self.order.len() * 2 * OVERHEAD_BYTES
    }
}

impl Tally {
    fn add(&mut self, function: Function, field: Option<&Field>, value: Option<&Value>) -> Result<()> {
        let Some(value) = value else { return Ok(()) };
        if let Some(field) =
            field.filter(|field| field.kind == Kind::Value && function != Function::Count && !value.is_number())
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

    /// Each row as a JSON object.
    pub fn into_objects(self) -> impl Iterator<Item = String> {
        self.rows.into_iter().map(move |values| {
            if self.is_bare {
                return values.concat();
            }
            let mut object = String::with_capacity(values.iter().map(|value| value.len() + 24).sum());
            for (label, value) in self.labels.iter().zip(values) {
                object.extend([
                    if object.is_empty() { "{" } else { "," },
                    label,
                    ":",
                    if value.is_empty() { "null" } else { &value },
                ]);
            }
            object + "}"
        })
    }

    pub fn into_values(self) -> impl Iterator<Item = Value> {
        self.into_objects().filter_map(|object| serde_json::from_str(&object).ok())
    }

    pub(crate) fn into_tuples(self) -> impl Iterator<Item = Vec<Key>> {
        self.rows.into_iter().map(|values| values.iter().map(|value| Key(serde_json::from_str(value).ok())).collect())
    }
}
