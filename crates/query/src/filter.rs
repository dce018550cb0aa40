//! Evaluates conditions with SQL's three-valued logic, on rows whose fields may not all be known yet.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use regex::Regex;
use serde_json::Value;

use crate::comparison::{Key, as_text, compare, contains};
use crate::entity::Kind;
use crate::{Field, Query, Row, Rows};

/// The estimated memory that a tuple takes in a set, beyond its values.
const TUPLE_BYTES: usize = 160;

/// A query's condition.
#[derive(Debug, Clone)]
pub enum Filter {
    /// Holds if every part holds. With no parts, it holds for every row.
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    Test(Field, Test),
    /// Holds if the fields' values are a row of the subquery's answer. The caller must answer the subquery, and pass
    /// the answer to [`Filter::resolve`], before it offers rows.
    Subquery(Vec<Field>, Box<Query>),
    /// Holds if the fields' values are in a set, as with SQL's `IN`.
    Among(Vec<Field>, Members),
}

/// A test of one field's value.
#[derive(Debug, Clone)]
pub enum Test {
    Equals(Value),
    /// Equality for `["parameter", NAME]`. If the resource has no such parameter, the result is false and not NULL.
    HasExactly(Value),
    /// `<`, `<=`, `>` or `>=`. `side` is how the value must compare with `bound`.
    Compares {
        bound: Value,
        side: Ordering,
        or_equal: bool,
    },
    Matches(Regex),
    /// `~>`, with one entry for each part of a path: `Ok` holds a pattern for a key, and `Err` a position in an array.
    PathMatches(Vec<Result<Regex, u64>>),
    /// `null?`, with whether the value must be null or must not be.
    IsNull(bool),
}

/// The set on the right of an `in`.
#[derive(Debug, Clone, Default)]
pub struct Members {
    /// The tuples that have no NULL.
    tuples: BTreeSet<Vec<Key>>,
    /// Whether any tuple had a NULL. A failed lookup then gives NULL, and not false.
    has_null: bool,
}

/// The results that a condition may still have. SQL's NULL allows neither, and a field that is not yet known allows
/// both.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Truth {
    pub may_hold: bool,
    may_fail: bool,
}

impl Truth {
    const UNKNOWN: Self = Self { may_hold: true, may_fail: true };

    /// Converts a known outcome, in which `None` is SQL's NULL.
    fn of(outcome: Option<bool>) -> Self {
        Self { may_hold: outcome == Some(true), may_fail: outcome == Some(false) }
    }

    fn not(self) -> Self {
        Self { may_hold: self.may_fail, may_fail: self.may_hold }
    }

    /// Combines parts with `and`, and stops at the first that makes the result false.
    fn all(parts: impl Iterator<Item = Self>) -> Self {
        let mut all = Self::of(Some(true));
        for part in parts {
            all = Self { may_hold: all.may_hold && part.may_hold, may_fail: all.may_fail || part.may_fail };
            if all == Self::of(Some(false)) {
                break;
            }
        }
        all
    }
}

impl Filter {
    pub(crate) fn equals(field: Field, value: impl Into<Value>) -> Self {
        Self::Test(field, Test::Equals(value.into()))
    }

    /// Adds a condition with `and`. Repeated calls do not deepen the filter, which matters since filters are walked by
    /// recursion.
    pub(crate) fn add_condition(&mut self, more: Self) {
        if let Self::All(parts) = self {
            parts.push(more);
        } else {
            let existing = std::mem::replace(self, Self::All(Vec::new()));
            *self = Self::All(vec![existing, more]);
        }
    }

    /// Whether the filter holds for the row, or could still hold once the row's unknown fields are set.
    pub fn may_hold(&self, row: &Row) -> bool {
        self.truth(row).may_hold
    }

    /// Returns the conditions that must all hold, with nested `and`s flattened.
    pub fn conjuncts(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) => parts.iter().flat_map(Self::conjuncts).collect(),
            other => vec![other],
        }
    }

    /// Returns the values that the named field must be among for the filter to hold, or `None` if the filter gives no
    /// such list.
    pub fn required(&self, name: &str) -> Option<Vec<&Value>> {
        let is_named_field = |field: &Field| field.name == name && field.path.is_empty() && field.kind != Kind::Tags;
        match self {
            Self::All(parts) => parts.iter().filter_map(|part| part.required(name)).min_by_key(Vec::len),
            Self::Any(parts) => {
                let alternatives: Option<Vec<_>> = parts.iter().map(|part| part.required(name)).collect();
                Some(alternatives?.concat())
            }
            Self::Test(field, Test::Equals(value)) if is_named_field(field) => Some(vec![value]),
            Self::Among(fields, members) if matches!(&fields[..], [field] if is_named_field(field)) => {
                Some(members.values())
            }
            _ => None,
        }
    }

    /// Returns the first subquery that has not been answered yet.
    pub fn next_subquery(&mut self) -> Option<&mut Self> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter_mut().find_map(Self::next_subquery),
            Self::Not(inner) => inner.next_subquery(),
            Self::Subquery(..) => Some(self),
            Self::Test(..) | Self::Among(..) => None,
        }
    }

    /// Replaces this filter, if it is a subquery, with the set of rows that answered it.
    ///
    /// `hold` is told of the memory that each row takes in the set, and may refuse it.
    pub fn resolve<E>(&mut self, rows: Rows, mut hold: impl FnMut(usize) -> Result<(), E>) -> Result<(), E> {
        let Self::Subquery(fields, subquery) = self else { return Ok(()) };
        let held = |tuple: Vec<Key>| hold(TUPLE_BYTES + tuple.iter().map(Key::bytes).sum::<usize>()).map(|()| tuple);
        let tuples = rows.into_tuples().map(held).collect::<Result<Vec<_>, E>>()?;
        let members = match subquery.nulls_are_equal {
            true => Members { tuples: tuples.into_iter().collect(), has_null: false },
            false => Members::new(tuples.into_iter()),
        };
        *self = Self::Among(std::mem::take(fields), members);
        Ok(())
    }

    /// Counts the filter's tests, if all of them are for equality.
    pub(crate) fn count_equalities(&self) -> Option<usize> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().map(Self::count_equalities).sum(),
            Self::Not(inner) => inner.count_equalities(),
            Self::Test(_, Test::Equals(_) | Test::HasExactly(_)) => Some(1),
            _ => None,
        }
    }

    /// Appends every field that the filter reads to `fields`.
    pub fn add_fields<'a>(&'a self, fields: &mut Vec<&'a Field>) {
        match self {
            Self::All(parts) | Self::Any(parts) => {
                for part in parts {
                    part.add_fields(fields);
                }
            }
            Self::Not(inner) => inner.add_fields(fields),
            Self::Test(field, _) => fields.push(field),
            Self::Subquery(compared, _) | Self::Among(compared, _) => fields.extend(compared),
        }
    }

    /// Whether `item` could change the filter's result by being in the named field, which is a list of texts.
    pub fn may_find_in_list(&self, name: &str, item: &str) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.may_find_in_list(name, item)),
            Self::Not(inner) => inner.may_find_in_list(name, item),
            Self::Test(field, test) => field.name == name && test.may_accept_text(item),
            Self::Subquery(..) | Self::Among(..) => self.mentions(name),
        }
    }

    pub(crate) fn mentions(&self, name: &str) -> bool {
        let mut fields = Vec::new();
        self.add_fields(&mut fields);
        fields.iter().any(|field| field.name == name)
    }

    fn truth(&self, row: &Row) -> Truth {
        match self {
            Self::All(parts) => Truth::all(parts.iter().map(|part| part.truth(row))),
            // `a or b` is `not (not a and not b)`.
            Self::Any(parts) => Truth::all(parts.iter().map(|part| part.truth(row).not())).not(),
            Self::Not(inner) => inner.truth(row).not(),
            Self::Test(field, test) => {
                row.get(field.name).map_or(Truth::UNKNOWN, |top| Truth::of(test.apply(field, top)))
            }
            Self::Subquery(..) => Truth::UNKNOWN,
            Self::Among(fields, members) => {
                let tuple = fields.iter().map(|field| Some(field.key_in(row.get(field.name)?)));
                tuple.collect::<Option<Vec<_>>>().map_or(Truth::UNKNOWN, |tuple| Truth::of(members.has(&tuple)))
            }
        }
    }
}

impl Field {
    /// Returns the value that this field names inside `top`, the value of the whole field, or `None` where SQL would
    /// have NULL.
    pub(crate) fn value_in<'a>(&self, top: &'a Value) -> Option<&'a Value> {
        if top.is_null() && self.kind != Kind::Value { None } else { self.follow_path(top, false) }
    }

    pub(crate) fn key_in(&self, top: &Value) -> Key {
        Key(self.value_in(top).cloned())
    }
}

impl Members {
    pub(crate) fn new(tuples: impl Iterator<Item = Vec<Key>>) -> Self {
        let (with_null, tuples): (BTreeSet<_>, _) = tuples.partition(|tuple| tuple.iter().any(|key| key.0.is_none()));
        Self { tuples, has_null: !with_null.is_empty() }
    }

    /// Returns the first value of each tuple that has no NULL.
    pub fn values(&self) -> Vec<&Value> {
        self.tuples.iter().filter_map(|tuple| tuple.first()?.0.as_ref()).collect()
    }

    pub fn has_null(&self) -> bool {
        self.has_null
    }

    /// Looks up a tuple as SQL's `IN` does. The result is `None`, for NULL, if there is no match and either side has a
    /// NULL.
    fn has(&self, tuple: &[Key]) -> Option<bool> {
        if self.tuples.contains(tuple) {
            return Some(true);
        }
        let is_empty = self.tuples.is_empty() && !self.has_null;
        let involves_null = self.has_null || tuple.iter().any(|key| key.0.is_none());
        if involves_null && !is_empty { None } else { Some(false) }
    }
}

impl Test {
    /// Whether the test may hold for a text. Only `=` and `~` are tried.
    pub fn may_accept_text(&self, text: &str) -> bool {
        match self {
            Self::Equals(wanted) => wanted == text,
            Self::Matches(pattern) => pattern.is_match(text),
            _ => true,
        }
    }

    /// Tests `field`, given the value of the whole field as `top`. Returns `None` where SQL would give NULL.
    fn apply(&self, field: &Field, top: &Value) -> Option<bool> {
        let value = field.value_in(top);

        let items = || value?.as_array().map(|items| items.iter());
        match (self, field.kind) {
            (Self::HasExactly(wanted), _) => Some(value.is_some_and(|value| compare(value, wanted).is_eq())),
            (Self::IsNull(wanted), Kind::Value | Kind::Document) => Some(value?.is_null() == *wanted),
            (Self::IsNull(wanted), _) => Some(value.is_none() == *wanted),

            (Self::Equals(wanted), Kind::Document) if field.has_index() => {
                Some(compare(field.follow_path(top, true)?, wanted).is_eq())
            }

            (Self::Equals(wanted), Kind::Document) => Some(value.is_some_and(|value| contains(value, wanted))),
            (Self::Equals(wanted), Kind::Tags) => Some(items()?.any(|item| item == wanted)),
            (Self::Equals(wanted), _) => Some(compare(value?, wanted).is_eq()),
            (Self::Compares { .. }, Kind::Value) if !top.is_number() => Some(false),
            (Self::Compares { bound, side, or_equal }, _) => {
                let found = compare(value?, bound);
                Some(found == *side || (*or_equal && found.is_eq()))
            }
            (Self::Matches(pattern), Kind::Tags) => {
                Some(items().is_some_and(|mut items| {
                    items.any(|item| item.as_str().is_some_and(|text| pattern.is_match(text)))
                }))
            }
            (Self::Matches(pattern), Kind::Text) => {
                Some(value.and_then(Value::as_str).is_some_and(|text| pattern.is_match(text)))
            }
            (Self::Matches(pattern), _) => Some(pattern.is_match(&as_text(value.filter(|value| !value.is_null())?))),
            (Self::PathMatches(patterns), _) => {
                let part_matches = |(part, pattern): (&Value, &Result<Regex, u64>)| match pattern {
                    Ok(pattern) => pattern.is_match(&as_text(part)),
                    Err(position) => part.as_u64() == Some(*position),
                };
                Some(items()?.len() == patterns.len() && items()?.zip(patterns).all(part_matches))
            }
        }
    }
}
