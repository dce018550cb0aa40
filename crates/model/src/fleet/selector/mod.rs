//! Selectors: filters over nodes in PQL's syntax, such as `role = "web" and facts.os.family = "Debian"`.

mod attribute;
mod completion;
mod lexer;
mod parser;
mod pattern;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use regex::Regex;
use serde_json::Value;

pub use self::attribute::{Attribute, Property};
pub use self::completion::{Wanted, wanted};
pub use self::lexer::{ends_inside_quotes, literal};
pub use self::pattern::{Classes, MAX_COMPILED_PATTERN_BYTES, describe_regex_error};
use crate::JsonObject;
use crate::fleet::facts::{Facts, segment};
use crate::fleet::node::Node;

/// The longest text that a selector may have.
pub const MAX_BYTES: usize = 64 << 10;
/// How deeply parentheses and `not` may nest.
pub const MAX_DEPTH: usize = 32;
/// The most regular expressions that one selector may hold.
pub const MAX_PATTERNS: usize = 16;
/// The most different facts that one selector may use.
pub const MAX_FACT_PATHS: usize = 32;

/// A parsed selector, which decides whether a node matches.
#[derive(Debug, Clone)]
pub struct Selector {
    root: Expression,
    /// Each fact that the selector uses, once.
    fact_paths: Vec<FactPath>,
}

/// The path to one fact, as map keys and list indices. A path has at least one key.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FactPath(Vec<String>);

/// Why a selector could not be parsed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message} (at character {column}){}", as_next_sentence(.suggestion))]
pub struct SelectorError {
    /// The position of the problem, counted in characters from 1.
    pub column: usize,
    pub message: String,
    /// A sentence that says how to fix the problem.
    pub suggestion: Option<String>,
}

/// Returns the text that appends a suggestion to an error's message.
fn as_next_sentence(suggestion: &Option<String>) -> String {
    suggestion.as_ref().map(|text| format!(". {text}")).unwrap_or_default()
}

/// A selector's syntax tree.
#[derive(Debug, Clone)]
enum Expression {
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Not(Box<Expression>),
    Test(Field, Test),
}

/// The left side of a comparison.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Field {
    Own(Property),
    /// A fact, by its index in `Selector::fact_paths`.
    Fact(usize),
}

/// The operator and the right side of a comparison.
#[derive(Debug, Clone)]
enum Test {
    OneOf(Vec<Value>),
    Matches(Regex),
    /// The value must be a number that has this `ordering` to `bound`, or with `or_equal` is equal to it.
    Compares {
        bound: f64,
        ordering: Ordering,
        or_equal: bool,
    },
    IsNull,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        parser::parse(text, &mut 0)
    }

    /// Parses one of several selectors whose regular expressions share a size limit. `compiled_bytes` is their running
    /// total.
    pub fn parse_sharing_limit(text: &str, compiled_bytes: &mut usize) -> Result<Self, SelectorError> {
        parser::parse(text, compiled_bytes)
    }

    /// Returns the selector that matches every node.
    pub fn everything() -> Self {
        Self { root: Expression::All(Vec::new()), fact_paths: Vec::new() }
    }

    /// Returns the facts that [`Self::matches`] may ask for.
    pub fn fact_paths(&self) -> &[FactPath] {
        &self.fact_paths
    }

    /// Whether the selector matches `node`.
    ///
    /// `fact` is called with an index into [`Self::fact_paths`], and returns the node's value for that fact.
    pub fn matches<'a>(&self, node: &Node, fact: &dyn Fn(usize) -> Option<&'a Value>) -> bool {
        self.root.evaluate(&|property| property.of(node), fact)
    }

    /// Like [`Self::matches`], for a node of which only the name and the facts are known. Other properties are null.
    pub fn matches_named<'a>(&self, name: &str, fact: &dyn Fn(usize) -> Option<&'a Value>) -> bool {
        self.root.evaluate(&|property| (property == Property::Name).then_some(name), fact)
    }

    pub fn reads_more_than_name_and_facts(&self) -> bool {
        self.root.uses_field(&|field| matches!(field, Field::Own(property) if property != Property::Name))
    }
}

impl FactPath {
    /// The facts by which a node asks for a role (the first) and for an environment (the other two).
    pub const ROLE_AND_ENVIRONMENT_FACTS: [&str; 3] = ["role", "env", "agent_specified_environment"];

    /// Makes the path of a top-level fact.
    pub fn top(name: &str) -> Self {
        Self(vec![name.to_owned()])
    }

    /// Makes a path from its keys. Returns `None` if there are no keys.
    pub fn of<'a>(keys: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let keys: Vec<_> = keys.into_iter().map(str::to_owned).collect();
        (!keys.is_empty()).then_some(Self(keys))
    }

    pub fn keys(&self) -> &[String] {
        &self.0
    }

    /// Whether the path is under `trusted`, which a compiler fills in from the node's certificate.
    pub fn is_trusted(&self) -> bool {
        self.0[0] == "trusted"
    }

    /// Parses a path that is written as `facts.PATH`.
    pub fn parse(text: &str) -> Option<Self> {
        match Attribute::parse(text)? {
            Attribute::Fact(path) => Some(path),
            Attribute::Own(_) => None,
        }
    }

    /// Returns the value at this path in facts that are already parsed.
    pub fn find<'a>(&self, facts: &'a JsonObject) -> Option<&'a Value> {
        self.descend(facts.get(&self.0[0])?)
    }

    /// Returns the value at this path, parsing only the top-level fact that holds it.
    pub fn pick(&self, facts: &Facts<'_>) -> Option<Value> {
        let top = facts.get(&self.0[0])?;
        if self.0.len() == 1 { Some(top) } else { self.descend(&top).cloned() }
    }

    /// Follows the keys after the first, starting from the value of the top-level fact.
    fn descend<'a>(&self, top: &'a Value) -> Option<&'a Value> {
        self.0[1..].iter().try_fold(top, |value, segment| match value {
            Value::Array(items) => items.get(segment.parse::<usize>().ok()?),
            _ => value.get(segment),
        })
    }
}

impl std::fmt::Display for FactPath {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.0.iter().map(|key| segment(key)).collect::<Vec<_>>().join("."))
    }
}

impl Expression {
    /// Whether the expression is true for the node whose properties and facts the two functions return.
    fn evaluate<'a, 'b>(
        &self,
        property_value: &dyn Fn(Property) -> Option<&'a str>,
        fact: &dyn Fn(usize) -> Option<&'b Value>,
    ) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.evaluate(property_value, fact)),
            Self::Any(parts) => parts.iter().any(|part| part.evaluate(property_value, fact)),
            Self::Not(inner) => !inner.evaluate(property_value, fact),
            Self::Test(Field::Own(property), test) => {
                test.passes(property_value(*property).map_or(Scalar::Null, Scalar::Text))
            }
            Self::Test(Field::Fact(position), test) => test.passes(fact(*position).map_or(Scalar::Null, Scalar::of)),
        }
    }

    /// Whether the expression tests any field for which `predicate` is true.
    fn uses_field(&self, predicate: &dyn Fn(Field) -> bool) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.uses_field(predicate)),
            Self::Not(inner) => inner.uses_field(predicate),
            Self::Test(field, _) => predicate(*field),
        }
    }
}

/// A node's value or a selector's literal, in the form in which the two are compared.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Scalar<'a> {
    Null,
    Boolean(bool),
    Number(f64),
    Text(&'a str),
    /// A list or a map, which is not null but is equal to no literal.
    Structure,
}

impl<'a> Scalar<'a> {
    fn of(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Boolean(*flag),
            Value::Number(number) => number.as_f64().map_or(Self::Structure, Self::Number),
            Value::String(text) => Self::Text(text),
            Value::Array(_) | Value::Object(_) => Self::Structure,
        }
    }

    /// Returns the value as a number. Text counts too, because Facter and `--fact` give many numbers as text, such as a
    /// release's `"12"`.
    fn number(self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number),
            Self::Text(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
            _ => None,
        }
    }

    /// Whether this value of a node equals `literal`. Text is converted when the literal is a number or a boolean.
    fn equals(self, literal: Scalar<'_>) -> bool {
        match (self, literal) {
            (_, Scalar::Number(wanted)) => self.number() == Some(wanted),
            (Self::Text(text), Scalar::Boolean(wanted)) => text.parse() == Ok(wanted),
            _ => self == literal,
        }
    }
}

impl Test {
    fn passes(&self, value: Scalar<'_>) -> bool {
        match self {
            Self::OneOf(literals) => literals.iter().any(|literal| value.equals(Scalar::of(literal))),
            Self::Matches(pattern) => matches!(value, Scalar::Text(text) if pattern.is_match(text)),
            Self::Compares { bound, ordering, or_equal } => value
                .number()
                .and_then(|number| number.partial_cmp(bound))
                .is_some_and(|found| found == *ordering || (*or_equal && found.is_eq())),
            Self::IsNull => value == Scalar::Null,
        }
    }
}
