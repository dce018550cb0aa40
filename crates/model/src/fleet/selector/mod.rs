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
pub use self::pattern::{Classes, MAX_COMPILED_PATTERN_BYTES, pattern_fault};
use crate::JsonObject;
use crate::fleet::facts::{Facts, segment};
use crate::fleet::node::Node;

pub const MAX_BYTES: usize = 64 << 10;
pub const MAX_DEPTH: usize = 32;
pub const MAX_PATTERNS: usize = 16;
pub const MAX_FACT_PATHS: usize = 32;

#[derive(Debug, Clone)]
pub struct Selector {
    root: Expression,
    fact_paths: Vec<FactPath>,
}

/// The keys, and positions in lists, that lead to one fact.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FactPath(Vec<String>);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message} (at character {column}){}", .suggestion.as_ref().map(|text| format!(". {text}")).unwrap_or_default())]
pub struct SelectorError {
    /// From 1.
    pub column: usize,
    pub message: String,
    pub suggestion: Option<String>,
}

#[derive(Debug, Clone)]
enum Expression {
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Not(Box<Expression>),
    Test(Field, Test),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Field {
    Own(Property),
    /// A position in `Selector::fact_paths`.
    Fact(usize),
}

#[derive(Debug, Clone)]
enum Test {
    OneOf(Vec<Value>),
    Matches(Regex),
    Compares { bound: f64, side: Ordering, or_equal: bool },
    IsNull,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        parser::parse(text, &mut 0)
    }

    /// For one of many, whose patterns share a limit on their size.
    pub fn parse_among(text: &str, compiled_bytes: &mut usize) -> Result<Self, SelectorError> {
        parser::parse(text, compiled_bytes)
    }

    /// The selector that matches every node.
    pub fn everything() -> Self {
        Self { root: Expression::All(Vec::new()), fact_paths: Vec::new() }
    }

    /// The facts that `matches` will ask for.
    pub fn fact_paths(&self) -> &[FactPath] {
        &self.fact_paths
    }

    /// `fact` is given a position in `fact_paths`, and answers with the node's value there.
    pub fn matches<'a>(&self, node: &Node, fact: &dyn Fn(usize) -> Option<&'a Value>) -> bool {
        self.root.holds(&|property| property.of(node), fact)
    }

    /// For a node of which only the name and the facts are known.
    pub fn matches_named<'a>(&self, name: &str, fact: &dyn Fn(usize) -> Option<&'a Value>) -> bool {
        self.root.holds(&|property| (property == Property::Name).then_some(name), fact)
    }

    pub fn reads_more_than_name_and_facts(&self) -> bool {
        self.root.reads(&|field| matches!(field, Field::Own(property) if property != Property::Name))
    }
}

impl FactPath {
    /// The facts by which a node asks for a role, and for an environment.
    pub const OWN_CHOICE: [&str; 3] = ["role", "env", "agent_specified_environment"];

    pub fn top(name: &str) -> Self {
        Self(vec![name.to_owned()])
    }

    /// None for no keys.
    pub fn of<'a>(keys: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        Some(Self(keys.into_iter().map(str::to_owned).collect())).filter(|path| !path.0.is_empty())
    }

    pub fn keys(&self) -> &[String] {
        &self.0
    }

    /// Whether a compiler vouches for it.
    pub fn is_trusted(&self) -> bool {
        self.0[0] == "trusted"
    }

    /// Reads `facts.PATH`.
    pub fn parse(text: &str) -> Option<Self> {
        if let Attribute::Fact(path) = Attribute::parse(text)? { Some(path) } else { None }
    }

    pub fn find<'a>(&self, facts: &'a JsonObject) -> Option<&'a Value> {
        self.below(facts.get(&self.0[0])?)
    }

    pub fn pick(&self, facts: &Facts<'_>) -> Option<Value> {
        let top = facts.get(&self.0[0])?;
        if self.0.len() == 1 { Some(top) } else { self.below(&top).cloned() }
    }

    fn below<'a>(&self, top: &'a Value) -> Option<&'a Value> {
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
    fn holds<'a, 'b>(
        &self,
        own: &dyn Fn(Property) -> Option<&'a str>,
        fact: &dyn Fn(usize) -> Option<&'b Value>,
    ) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds(own, fact)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(own, fact)),
            Self::Not(inner) => !inner.holds(own, fact),
            Self::Test(Field::Own(property), test) => test.passes(own(*property).map_or(Scalar::Null, Scalar::Text)),
            Self::Test(Field::Fact(position), test) => test.passes(fact(*position).map_or(Scalar::Null, Scalar::of)),
        }
    }

    fn reads(&self, is_such: &dyn Fn(Field) -> bool) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.reads(is_such)),
            Self::Not(inner) => inner.reads(is_such),
            Self::Test(field, _) => is_such(*field),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Scalar<'a> {
    Null,
    Boolean(bool),
    Number(f64),
    Text(&'a str),
    /// A list or a map: present, but equal to nothing.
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

    /// Facter and `--fact` give many numbers as text, such as a release's `"12"`.
    fn number(self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number),
            Self::Text(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
            _ => None,
        }
    }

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
            Self::Compares { bound, side, or_equal } => value
                .number()
                .and_then(|number| number.partial_cmp(bound))
                .is_some_and(|found| found == *side || (*or_equal && found.is_eq())),
            Self::IsNull => value == Scalar::Null,
        }
    }
}
