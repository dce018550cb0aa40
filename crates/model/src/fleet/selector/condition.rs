//! One comparison in a selector, and the warning for one that is probably not what its writer meant.

use std::cmp::Ordering;

use regex::{Regex, RegexBuilder};

use super::{Attribute, MAX_COMPILED_PATTERN_BYTES, Property};
use crate::core::suggest::nearest;
use crate::core::text::{quoted, shorten};
use crate::fleet::value::{Literal, Scalar};

/// Only this many of a list's values are looked for among the nodes' values.
const MAX_LITERALS_REVIEWED: usize = 20;

/// A property or a fact, with the test that a selector makes of it.
#[derive(Debug)]
pub struct Condition<'a> {
    pub attribute: Attribute,
    pub test: &'a Test,
}

/// The operator and the right side of a comparison.
#[derive(Debug, Clone)]
pub enum Test {
    OneOf(Vec<Literal>),
    Matches(Regex),
    /// The value must have this `ordering` to `bound`, or with `or_equal` be equal to it.
    Compares {
        bound: Literal,
        ordering: Ordering,
        or_equal: bool,
    },
    IsNull,
}

impl Test {
    /// Whether a value that is not null passes the test.
    pub(super) fn passes(&self, value: Scalar<'_>) -> bool {
        match self {
            Self::OneOf(literals) => literals.iter().any(|literal| value.equals(literal)),
            Self::Matches(pattern) => pattern.is_match(&value.text()),
            Self::Compares { bound, ordering, or_equal } => {
                value.compare(bound).is_some_and(|found| found == *ordering || (*or_equal && found.is_eq()))
            }
            Self::IsNull => false,
        }
    }
}

impl Condition<'_> {
    /// Says what was probably meant, if the test fits none of `values`, which are those that nodes have.
    pub fn warning(&self, values: &[Scalar<'_>]) -> Option<String> {
        let attribute = &self.attribute;
        let fits_no_node = !values.iter().any(|value| self.test.passes(*value));
        match self.test {
            Test::OneOf(literals) => {
                let is_unknown = |literal: &&Literal| !values.iter().any(|value| value.equals(literal));
                let mut unknown = literals.iter().take(MAX_LITERALS_REVIEWED).filter(is_unknown);
                unknown.find_map(|literal| self.warning_for_value(literal.text(), values))
            }
            Test::Matches(pattern) if fits_no_node => {
                let inner = pattern.as_str().strip_prefix('/')?.strip_suffix('/')?;
                self.is_likely_pattern(inner, values)
                    .then(|| format!("Slashes in a pattern are matched too. Write it as {}.", quoted(inner)))
            }
            Test::Compares { .. } => {
                let example = values.first()?.text();
                let is_comparable = |value: &Scalar<'_>| value.compare(&Literal::new("0")).is_some();
                (!values.iter().any(is_comparable)).then(|| {
                    let example = shorten(&example, 40);
                    format!("{attribute} holds values such as “{example}”, which are not numbers or versions.")
                })
            }
            Test::Matches(_) | Test::IsNull => None,
        }
    }

    /// The warning for a value that no node has.
    fn warning_for_value(&self, text: &str, values: &[Scalar<'_>]) -> Option<String> {
        let attribute = &self.attribute;
        if let Some(pattern) = pattern_meant_by(text).filter(|pattern| self.is_likely_pattern(pattern, values)) {
            return Some(format!("“=” and “!=” take no patterns. Use “~” or “!~” with {}.", quoted(&pattern)));
        }
        // A state that no node has now is no mistake, and nor is a version that differs from another in one digit.
        if matches!(attribute, Attribute::Own(property) if property.words().is_some() || *property == Property::Cause)
            || Literal::new(text).is_quantity()
        {
            return None;
        }
        let known: Vec<_> = values.iter().map(|value| value.text()).collect();
        let missing = format!("No node has {attribute} = {}.", quoted(&shorten(text, 80)));
        // Pages show only the start of a code version.
        if *attribute != Attribute::Own(Property::Name)
            && let Some(longer) = known.iter().find(|value| !text.is_empty() && value.starts_with(text))
        {
            return Some(format!("{missing} That is only the start of “{}”.", shorten(longer, 80)));
        }
        // `web5` is another node than `web1`, and no misspelling of it.
        let without_digits = |text: &str| text.replace(|character: char| character.is_ascii_digit(), "");
        let near_miss = nearest(text, known.iter().map(AsRef::as_ref))?;
        (without_digits(near_miss) != without_digits(text)).then(|| format!("{missing} Did you mean “{near_miss}”?"))
    }

    /// Whether this regular expression was probably meant. A fact, unlike a property, may really hold `*` or `/`.
    fn is_likely_pattern(&self, pattern: &str, values: &[Scalar<'_>]) -> bool {
        let compiled = RegexBuilder::new(pattern).size_limit(MAX_COMPILED_PATTERN_BYTES).build();
        let fits_a_node = |pattern: Regex| values.iter().any(|value| pattern.is_match(&value.text()));
        matches!(self.attribute, Attribute::Own(_)) || compiled.is_ok_and(fits_a_node)
    }
}

/// The regular expression that a text stands for, if it looks like one or has a shell's wildcard.
fn pattern_meant_by(text: &str) -> Option<String> {
    let between_slashes = text.strip_prefix('/').and_then(|rest| rest.strip_suffix('/'));
    let anchored = (text.starts_with('^') || text.ends_with('$')).then_some(text);
    let as_written = between_slashes.or(anchored).map(|pattern| shorten(pattern, 200));
    as_written.or_else(|| text.contains('*').then(|| pattern_for_glob(text)))
}

/// Converts a pattern with `*`, as a shell reads it, to the regular expression that means the same.
pub(super) fn pattern_for_glob(glob: &str) -> String {
    let pieces: Vec<_> = glob.split('*').map(|piece| regex::escape(piece).replace(r"\-", "-")).collect();
    let anchored = format!("^{}$", pieces.join(".*"));
    let pattern = anchored.strip_prefix("^.*").unwrap_or(&anchored);
    match pattern.strip_suffix(".*$").unwrap_or(pattern) {
        "$" | "" => ".".to_owned(),
        pattern => shorten(pattern, 200),
    }
}
