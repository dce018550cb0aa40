//! The groups of a query that has functions or `group_by`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::rows::pack;
use super::{BLOCK_OVERHEAD_BYTES, ResultRow};
use crate::comparison::Key;
use crate::entity::Kind;
use crate::row::write_value;
use crate::{Field, Function, Output, Query, Row};

/// The estimated memory that a group takes in the tree, beyond its values and accumulators.
const GROUP_BYTES: usize = 96 + 2 * BLOCK_OVERHEAD_BYTES;

#[derive(Default)]
pub(super) struct Groups {
    are_used: bool,
    /// One accumulator for each output, by the values that identify the group.
    accumulators: BTreeMap<Vec<Key>, Vec<Accumulator>>,
    /// The values that identify the last row's group. The next row's are written over them.
    probe: Vec<Key>,
    bytes: usize,
}

/// The running state of one aggregate function over one group.
#[derive(Default, Clone)]
struct Accumulator {
    count: u64,
    sum: f64,
    /// The least value so far for `min`, or the greatest for `max`.
    extreme: Option<Key>,
}

impl Groups {
    pub fn of(query: &Query) -> Self {
        let probe = vec![Key(None); query.group_by.len()];
        let mut groups = Self { are_used: query.summarizes(), probe, ..Self::default() };
        if groups.are_used && query.group_by.is_empty() {
            // Functions without `group_by` give one row even if nothing matches, as in SQL.
            groups.accumulators.insert(Vec::new(), vec![Accumulator::default(); query.outputs.len()]);
        }
        groups
    }

    pub fn are_used(&self) -> bool {
        self.are_used
    }

    /// The estimated memory that the groups take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn set_count(&mut self, count: u64) {
        for accumulator in self.accumulators.values_mut().flatten() {
            accumulator.count = count;
        }
    }

    /// Takes a matching row into its group.
    pub fn add(&mut self, query: &Query, row: &Row) {
        for (key, field) in self.probe.iter_mut().zip(&query.group_by) {
            key.assign(row.value_of(field));
        }
        let accumulators = match self.accumulators.get_mut(&self.probe) {
            Some(accumulators) => accumulators,
            None => {
                self.bytes += GROUP_BYTES + query.outputs.len() * size_of::<Accumulator>();
                self.bytes += self.probe.iter().map(Key::bytes).sum::<usize>();
                self.accumulators.entry(self.probe.clone()).or_insert(vec![Accumulator::default(); query.outputs.len()])
            }
        };
        for (accumulator, output) in accumulators.iter_mut().zip(&query.outputs) {
            if let Output::Function(function, field) = output {
                // `count()` has no field and counts every row, so it is given a value that is never missing.
                let argument = field.as_ref().map_or(Some(&Value::Null), |field| row.value_of(field));
                self.bytes -= accumulator.extreme.as_ref().map_or(0, Key::bytes);
                accumulator.add(*function, field.as_ref(), argument);
                self.bytes += accumulator.extreme.as_ref().map_or(0, Key::bytes);
            }
        }
    }

    pub fn into_rows(self, query: &Query) -> impl Iterator<Item = ResultRow> {
        self.accumulators.into_iter().map(|(group, accumulators)| result_row(query, &group, accumulators))
    }
}

/// Makes the result row of one group. `group` holds the group's value for each field of `group_by`.
fn result_row(query: &Query, group: &[Key], accumulators: Vec<Accumulator>) -> ResultRow {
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
    let write = |position: usize, output: &mut Vec<u8>| write_value(results[position].0.as_ref(), output);
    ResultRow { sort_keys, values: pack(results.len(), &mut Vec::new(), write).into() }
}

impl Accumulator {
    /// Takes in one row's value of `field`. A missing value is skipped, as SQL skips NULL.
    fn add(&mut self, function: Function, field: Option<&Field>, value: Option<&Value>) {
        let Some(value) = value else { return };
        // PuppetDB computes only with the facts that are numbers.
        if field.is_some_and(|field| field.kind == Kind::Value) && function != Function::Count && !value.is_number() {
            return;
        }
        self.count += 1;
        self.sum += value.as_f64().unwrap_or_default();
        let keys = self.extreme.take().into_iter().chain(std::iter::once_with(|| Key(Some(value.clone()))));
        self.extreme = match function {
            Function::Min => keys.min(),
            Function::Max => keys.max(),
            _ => None,
        };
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
