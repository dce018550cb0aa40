//! Rules out the resources that a query cannot match, far more cheaply than the query's own condition could.

use std::collections::BTreeSet;

use memchr::memmem::Finder;
use serde_json::Value;
use thenward_query::{Field, Filter, Test};
use thenward_store::catalogs::Entries;

use super::{Block, Bodies, terms};

/// A condition that holds for every resource which a filter holds for, and perhaps for others too.
pub(crate) enum Screen<'q> {
    /// The block must have this term, and the resource's line must contain this text, if there is one.
    Term(u16, Option<Box<Finder<'static>>>),
    Kind(TextTest<'q>),
    Title(TextTest<'q>),
    Any(Vec<Self>),
    /// With no parts, this holds for every resource.
    All(Vec<Self>),
}

pub(crate) enum TextTest<'q> {
    One(&'q Test),
    Among(BTreeSet<&'q str>),
}

impl<'q> Screen<'q> {
    const EVERYTHING: Self = Self::All(Vec::new());

    /// Blocks have no term for a node's own name, so `uses_tags` must be false for a node whose name the filter tests.
    pub fn new(filter: &'q Filter, uses_tags: bool) -> Self {
        match filter {
            Filter::All(_) => {
                let mut parts: Vec<_> = filter.conjuncts().into_iter().map(|part| Self::new(part, uses_tags)).collect();
                parts.sort_by_key(Self::cost);
                Self::All(parts)
            }
            Filter::Any(parts) => Self::Any(parts.iter().map(|part| Self::new(part, uses_tags)).collect()),
            Filter::Test(field, test) => match (field.name, test) {
                ("tags", Test::Equals(tag @ Value::String(text))) if uses_tags => Self::term(terms::of_tag(text), tag),
                ("parameters", _) => Self::of_parameter(field, test).unwrap_or(Self::EVERYTHING),
                (_, Test::Equals(_) | Test::Matches(_)) => Self::of_text(field, TextTest::One(test)),
                _ => Self::EVERYTHING,
            },
            Filter::Among(fields, members) if fields.len() == 1 => {
                let texts = members.values().into_iter().filter_map(Value::as_str).collect();
                Self::of_text(&fields[0], TextTest::Among(texts))
            }
            Filter::Among(..) | Filter::Not(_) | Filter::Subquery(..) => Self::EVERYTHING,
        }
    }

    /// Those of some entries of a block that pass. Fewer may pass once the block's bodies are given.
    pub fn narrow(&self, block: &Block, bodies: Option<&Bodies>, entries: Entries) -> Entries {
        if entries.is_empty() {
            return entries;
        }
        match self {
            Self::Term(term, _) if !block.has_term(*term) => Entries::NONE,
            Self::Term(_, text) => match text.as_ref().zip(bodies) {
                Some((text, bodies)) => {
                    entries.filter(|position| text.find(bodies.line(position).as_bytes()).is_some())
                }
                None => entries,
            },
            Self::Kind(test) => {
                let passing = block.kinds().filter(|(kind, _)| test.accepts(kind));
                entries & passing.fold(Entries::NONE, |all, (_, of_kind)| all | of_kind)
            }
            Self::Title(test) => entries.filter(|position| test.accepts(block.title(position))),
            Self::Any(parts) => {
                parts.iter().fold(Entries::NONE, |passed, part| passed | part.narrow(block, bodies, entries - passed))
            }
            Self::All(parts) => parts.iter().fold(entries, |left, part| part.narrow(block, bodies, left)),
        }
    }

    fn of_text(field: &Field, test: TextTest<'q>) -> Self {
        match field.name {
            "type" => Self::Kind(test),
            "title" => Self::Title(test),
            _ => Self::EVERYTHING,
        }
    }

    /// No test of a parameter holds for a resource that lacks the parameter.
    fn of_parameter(field: &Field, test: &Test) -> Option<Self> {
        let name = field.first_key()?;
        if let Test::Equals(value) | Test::HasExactly(value) = test
            && field.depth() == 1
            && let Some(term) = terms::of_value(name, value)
        {
            return Some(Self::term(term, value));
        }
        Some(Self::term(terms::of_parameter(name), &name.into()))
    }

    /// Requires a term, and the JSON of `value` too. A number has several spellings, so it is not looked for.
    fn term(term: u16, value: &Value) -> Self {
        let text = (!value.is_number()).then(|| Box::new(Finder::new(&value.to_string()).into_owned()));
        Self::Term(term, text)
    }

    /// The order in which the parts of `All` are tried.
    fn cost(&self) -> u8 {
        match self {
            Self::Term(..) => 0,
            Self::Kind(_) => 1,
            Self::Title(_) => 2,
            Self::Any(_) | Self::All(_) => 3,
        }
    }
}

impl TextTest<'_> {
    fn accepts(&self, text: &str) -> bool {
        match self {
            Self::One(test) => test.may_accept_text(text),
            Self::Among(texts) => texts.contains(text),
        }
    }
}
