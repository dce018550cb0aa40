//! Conditions, in SQL's logic, on rows that may be only partly known.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use regex::Regex;
use serde_json::Value;

use crate::comparison::{Key, as_text, compare, contains};
use crate::entity::Kind;
use crate::{Field, Query, Row, Rows};

#[derive(Debug, Clone)]
pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    Test(Field, Test),
    /// Must be answered, and replaced through `resolve`, before rows are offered.
    Subquery(Vec<Field>, Box<Query>),
    Among(Vec<Field>, Members),
}

#[derive(Debug, Clone)]
pub enum Test {
    Equals(Value),
    /// For `["parameter", NAME]`, which is false and not NULL where there is none.
    HasExactly(Value),
    Compares {
        bound: Value,
        side: Ordering,
        or_equal: bool,
    },
    Matches(Regex),
    /// One for each part of a path: a pattern for a key, or a position.
    PathMatches(Vec<Result<Regex, u64>>),
    IsNull(bool),
}

#[derive(Debug, Clone, Default)]
pub struct Members {
    tuples: BTreeSet<Vec<Key>>,
    has_null: bool,
}

/// What a condition may yet turn out to be. SQL's NULL is neither, and an unknown field allows both.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Truth {
    pub may_hold: bool,
    may_fail: bool,
}

impl Truth {
    const UNKNOWN: Self = Self { may_hold: true, may_fail: true };

    fn of(outcome: Option<bool>) -> Self {
        Self { may_hold: outcome == Some(true), may_fail: outcome == Some(false) }
    }

    fn not(self) -> Self {
        Self { may_hold: self.may_fail, may_fail: self.may_hold }
    }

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

    /// Stays flat however often it is called, since filters are walked by recursion.
    pub(crate) fn narrow(&mut self, more: Self) {
        if let Self::All(parts) = self {
            parts.push(more);
        } else {
            *self = Self::All(vec![std::mem::replace(self, Self::All(Vec::new())), more]);
        }
    }

    pub fn may_hold(&self, row: &Row) -> bool {
        self.truth(row).may_hold
    }

    /// The conditions that must all hold.
    pub fn conjuncts(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) => parts.iter().flat_map(Self::conjuncts).collect(),
            other => vec![other],
        }
    }

    /// The only values of a field with which the filter can hold, if it names them.
    pub fn required(&self, name: &str) -> Option<Vec<&Value>> {
        let is_it = |field: &Field| field.name == name && field.path.is_empty() && field.kind != Kind::Tags;
        match self {
            Self::All(parts) => parts.iter().filter_map(|part| part.required(name)).min_by_key(Vec::len),
            Self::Any(parts) => {
                Some(parts.iter().map(|part| part.required(name)).collect::<Option<Vec<_>>>()?.concat())
            }
            Self::Test(field, Test::Equals(value)) if is_it(field) => Some(vec![value]),
            Self::Among(fields, members) if matches!(&fields[..], [field] if is_it(field)) => Some(members.values()),
            _ => None,
        }
    }

    /// The first subquery that is still to be answered.
    pub fn next_subquery(&mut self) -> Option<&mut Self> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter_mut().find_map(Self::next_subquery),
            Self::Not(inner) => inner.next_subquery(),
            Self::Subquery(..) => Some(self),
            Self::Test(..) | Self::Among(..) => None,
        }
    }

    /// Puts a subquery's answer in its place.
    pub fn resolve(&mut self, rows: Rows) {
        if let Self::Subquery(fields, _) = self {
            *self = Self::Among(std::mem::take(fields), Members::new(rows.into_tuples()));
        }
    }

    pub fn add_fields<'a>(&'a self, fields: &mut Vec<&'a Field>) {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.add_fields(fields)),
            Self::Not(inner) => inner.add_fields(fields),
            Self::Test(field, _) => fields.push(field),
            Self::Subquery(some, _) | Self::Among(some, _) => fields.extend(some),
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
    /// Its value, or none where SQL would have NULL.
    pub(crate) fn value_in<'a>(&self, top: &'a Value) -> Option<&'a Value> {
        if top.is_null() && self.kind != Kind::Value { None } else { self.within(top, false) }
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

    /// The first value of each.
    pub fn values(&self) -> Vec<&Value> {
        self.tuples.iter().filter_map(|tuple| tuple.first()?.0.as_ref()).collect()
    }

    pub fn has_null(&self) -> bool {
        self.has_null
    }

    fn has(&self, tuple: &[Key]) -> Option<bool> {
        let is_empty = self.tuples.is_empty() && !self.has_null;
        let is_in_doubt = self.has_null || tuple.iter().any(|key| key.0.is_none());
        if self.tuples.contains(tuple) { Some(true) } else { (is_empty || !is_in_doubt).then_some(false) }
    }
}

impl Test {
    fn apply(&self, field: &Field, top: &Value) -> Option<bool> {
        let value = field.value_in(top);

        let items = || value?.as_array().map(|items| items.iter());
        match (self, field.kind) {
            (Self::HasExactly(wanted), _) => Some(value.is_some_and(|value| compare(value, wanted).is_eq())),
            (Self::IsNull(wanted), Kind::Value | Kind::Document) => Some(value?.is_null() == *wanted),
            (Self::IsNull(wanted), _) => Some(value.is_none() == *wanted),

            (Self::Equals(wanted), Kind::Document) if field.has_index() => {
                Some(compare(field.within(top, true)?, wanted).is_eq())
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
                let fits = |(part, pattern): (&Value, &Result<Regex, u64>)| match pattern {
                    Ok(pattern) => pattern.is_match(&as_text(part)),
                    Err(position) => part.as_u64() == Some(*position),
                };
                Some(items()?.len() == patterns.len() && items()?.zip(patterns).all(fits))
            }
        }
    }
}
