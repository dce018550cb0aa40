//! Selectors: filters over nodes in PQL's syntax, such as `role = "web" and facts.os.family = "Debian"`.

mod attribute;
mod lexer;
mod parser;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use regex::Regex;
use serde_json::Value;

pub use self::attribute::Attribute;
pub use self::lexer::{ends_inside_quotes, literal};
use crate::JsonObject;
use crate::node::Node;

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
    Name,
    Role,
    Environment,
    State,
    Presence,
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
        parser::parse(text)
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
        self.root.holds(node, fact)
    }
}

impl FactPath {
    /// Reads `facts.PATH`.
    pub fn parse(text: &str) -> Option<Self> {
        if let Attribute::Fact(path) = Attribute::parse(text)? { Some(path) } else { None }
    }

    pub fn find<'a>(&self, facts: &'a JsonObject) -> Option<&'a Value> {
        let (first, rest) = self.0.split_first()?;
        rest.iter().try_fold(facts.get(first)?, |value, segment| match value {
            Value::Array(items) => items.get(segment.parse::<usize>().ok()?),
            _ => value.get(segment),
        })
    }
}

impl std::fmt::Display for FactPath {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.0.join("."))
    }
}

impl Expression {
    fn holds<'a>(&self, node: &Node, fact: &dyn Fn(usize) -> Option<&'a Value>) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds(node, fact)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(node, fact)),
            Self::Not(inner) => !inner.holds(node, fact),
            Self::Test(field, test) => test.passes(match field {
                Field::Name => Scalar::Text(&node.name),
                Field::Role => node.role.as_deref().map_or(Scalar::Null, Scalar::Text),
                Field::Environment => node.environment.as_deref().map_or(Scalar::Null, Scalar::Text),
                Field::State => Scalar::Text(node.state.into()),
                Field::Presence => Scalar::Text(node.presence.into()),
                Field::Fact(position) => fact(*position).map_or(Scalar::Null, Scalar::of),
            }),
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
