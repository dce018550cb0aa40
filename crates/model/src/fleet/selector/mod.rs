//! Selectors: filters over nodes in PQL's syntax, such as `role = "web" and facts.os.family = "Debian"`.

mod attribute;
mod claims;
mod completion;
mod condition;
mod content;
mod filter;
mod lexer;
mod needs;
mod parser;
mod pattern;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::attribute::{Attribute, Property};
pub use self::claims::Basis;
pub use self::completion::{Wanted, wanted};
pub use self::condition::{Condition, Test};
pub use self::content::{Content, ContentTest, class_name, is_class_type, split_reference};
pub use self::filter::{advice_on_words, from_filter};
pub use self::lexer::{ends_inside_quotes, literal};
pub use self::needs::Needs;
pub use self::pattern::{Classes, MAX_COMPILED_PATTERN_BYTES, describe_regex_error};
use crate::JsonObject;
use crate::fleet::facts::{Facts, segment};
use crate::fleet::node::Node;
use crate::fleet::value::Scalar;

/// The longest text that a selector may have.
pub const MAX_BYTES: usize = 64 << 10;
/// How deeply parentheses and `not` may nest.
pub const MAX_DEPTH: usize = 32;
/// The most regular expressions that one selector may hold.
pub const MAX_PATTERNS: usize = 16;
/// The most different facts that one selector may use.
pub const MAX_FACT_PATHS: usize = 32;
/// The most tests of classes, resources and packages that one selector may hold.
pub const MAX_CONTENT_TESTS: usize = 32;

/// A parsed selector, which decides whether a node matches.
#[derive(Debug, Clone)]
pub struct Selector {
    root: Expression,
    /// Each fact that the selector uses, once.
    fact_paths: Vec<FactPath>,
    content_tests: Vec<ContentTest>,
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
    /// A test of what the node has, by its index in `Selector::content_tests`.
    Has(usize),
}

/// The left side of a comparison.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Field {
    Own(Property),
    /// A fact, by its index in `Selector::fact_paths`.
    Fact(usize),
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
        Self { root: Expression::All(Vec::new()), fact_paths: Vec::new(), content_tests: Vec::new() }
    }

    /// Returns the facts that [`Self::matches`] may ask for.
    pub fn fact_paths(&self) -> &[FactPath] {
        &self.fact_paths
    }

    /// Returns the tests of classes, resources and packages that [`Self::matches`] may ask about.
    pub fn content_tests(&self) -> &[ContentTest] {
        &self.content_tests
    }

    pub fn needs(&self) -> Needs {
        Needs { facts: self.fact_paths.clone(), contents: self.content_tests.clone() }
    }

    /// Whether the selector matches `node`.
    ///
    /// `fact` is called with an index into [`Self::fact_paths`], and returns the node's value for that fact. `has` is
    /// called with an index into [`Self::content_tests`], and returns whether that test holds for the node.
    pub fn matches<'a>(
        &self,
        node: &Node,
        fact: &dyn Fn(usize) -> Option<&'a Value>,
        has: &dyn Fn(usize) -> bool,
    ) -> bool {
        self.root.evaluate(&|property, test| property_passes(property.each_of(node), test), fact, has)
    }

    /// Like [`Self::matches`], for a node of which only the name and the facts are known. All else is null.
    pub fn matches_named<'a>(&self, name: &str, fact: &dyn Fn(usize) -> Option<&'a Value>) -> bool {
        self.matches_with_role(name, None, fact)
    }

    /// Like [`Self::matches_named`], for a node whose role is known too.
    pub fn matches_with_role<'a>(
        &self,
        name: &str,
        role: Option<&str>,
        fact: &dyn Fn(usize) -> Option<&'a Value>,
    ) -> bool {
        let value_of = |property| match property {
            Property::Name => Some(name),
            Property::Role => role,
            _ => None,
        };
        self.root.evaluate(&|property, test| property_passes(value_of(property).into_iter(), test), fact, &|_| false)
    }

    /// Whether the selector reads nothing but facts and these properties.
    pub fn reads_only_facts_and(&self, properties: &[Property]) -> bool {
        let is_allowed = |condition: &Condition<'_>| match condition.attribute {
            Attribute::Own(property) => properties.contains(&property),
            Attribute::Fact(_) => true,
        };
        self.content_tests.is_empty() && self.conditions().iter().all(is_allowed)
    }

    /// Lists the selector's comparisons of properties and facts as they are written, without any `not` around them.
    pub fn conditions(&self) -> Vec<Condition<'_>> {
        let mut conditions = Vec::new();
        self.root.for_each_test(&mut |field, test| {
            let attribute = match field {
                Field::Own(property) => Attribute::Own(property),
                Field::Fact(position) => Attribute::Fact(self.fact_paths[position].clone()),
            };
            conditions.push(Condition { attribute, test });
        });
        conditions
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

    /// Parses a path that is written with or without `facts.` before it.
    pub fn parse_bare(text: &str) -> Option<Self> {
        Self::parse(&format!("facts.{}", text.strip_prefix("facts.").unwrap_or(text)))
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
    /// Whether the expression is true for a node. `passes` tests one of its properties.
    fn evaluate<'a>(
        &self,
        passes: &dyn Fn(Property, &Test) -> bool,
        fact: &dyn Fn(usize) -> Option<&'a Value>,
        has: &dyn Fn(usize) -> bool,
    ) -> bool {
        match self {
            Self::Has(position) => has(*position),
            Self::All(parts) => parts.iter().all(|part| part.evaluate(passes, fact, has)),
            Self::Any(parts) => parts.iter().any(|part| part.evaluate(passes, fact, has)),
            Self::Not(inner) => !inner.evaluate(passes, fact, has),
            Self::Test(Field::Own(property), test) => passes(*property, test),
            Self::Test(Field::Fact(position), Test::IsNull) => fact(*position).is_none_or(Value::is_null),
            Self::Test(Field::Fact(position), test) => {
                fact(*position).into_iter().flat_map(Scalar::each_in).any(|value| test.passes(value))
            }
        }
    }

    fn for_each_test<'a>(&'a self, visit: &mut impl FnMut(Field, &'a Test)) {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.for_each_test(visit)),
            Self::Not(inner) => inner.for_each_test(visit),
            Self::Test(field, test) => visit(*field, test),
            Self::Has(_) => {}
        }
    }
}

/// Whether a property that has these values passes the test.
fn property_passes(mut values: impl Iterator<Item = impl AsRef<str>>, test: &Test) -> bool {
    match test {
        Test::IsNull => values.next().is_none(),
        _ => values.any(|text| test.passes(Scalar::Text(text.as_ref()))),
    }
}
