//! What a collector's condition requires of a resource, in terms that can be looked up.

use ring::digest::{Context, SHA256};
use serde_json::Value;
use thenward_model::fleet::catalog::Resource;

/// A hash of a resource type, alone or with a tag, a title or a parameter's value.
///
/// Terms are stored, so the way in which they are made cannot change without a migration.
pub(super) type Term = i64;

/// What holds for every resource that meets a condition. It may hold for others too.
#[derive(Debug)]
pub(super) enum Requirement {
    Nothing,
    Has(Term),
    Lacks(Term),
    /// Every part holds. There is at least one.
    All(Vec<Requirement>),
    Any(Vec<Requirement>),
}

impl Requirement {
    /// Reads a condition in the forms that Puppet sends. A clause in any other form requires nothing.
    pub fn of(kind: &str, condition: &Value) -> Self {
        let Some([operator, operands @ ..]) = condition.as_array().map(Vec::as_slice) else { return Self::Nothing };
        let parts = || operands.iter().map(|part| Self::of(kind, part)).collect();
        match (operator.as_str(), operands) {
            (Some("and"), [_, ..]) => Self::All(parts()),
            (Some("or"), [_, ..]) => Self::Any(parts()),
            (Some("="), [field, value]) => equality_term(kind, field, value).map_or(Self::Nothing, Self::Has),
            // Only for text does an equal term mean an equal value.
            (Some("not"), [inner]) if inner[2].is_string() => match Self::of(kind, inner) {
                Self::Has(term) => Self::Lacks(term),
                _ => Self::Nothing,
            },
            _ => Self::Nothing,
        }
    }

    /// Gives terms of which a resource must have one, or `None` if there are no such terms.
    ///
    /// Of the parts of an `and`, it takes the one whose terms cost least.
    pub fn cheapest_terms(&self, cost: &impl Fn(Term) -> u64) -> Option<Vec<Term>> {
        match self {
            Self::Nothing | Self::Lacks(_) => None,
            Self::Has(term) => Some(vec![*term]),
            Self::All(parts) => {
                let choices = parts.iter().filter_map(|part| part.cheapest_terms(cost));
                choices.min_by_key(|terms| terms.iter().copied().map(cost).sum::<u64>())
            }
            Self::Any(parts) => {
                let alternatives: Option<Vec<_>> = parts.iter().map(|part| part.cheapest_terms(cost)).collect();
                Some(alternatives?.concat())
            }
        }
    }

    /// Every term that [`Self::cheapest_terms`] can give.
    pub fn terms(&self) -> Vec<Term> {
        match self {
            Self::Nothing | Self::Lacks(_) => Vec::new(),
            Self::Has(term) => vec![*term],
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::terms).collect(),
        }
    }
}

/// The term that every resource of a type has.
pub(super) fn type_term(kind: &str) -> Term {
    hash(&[kind])
}

/// The terms that a resource has. One may come twice.
pub(super) fn terms_of(resource: &Resource) -> impl Iterator<Item = Term> {
    let kind = resource.kind.as_str();
    let tags = resource.tags.iter().map(move |tag| hash(&[kind, "tag", tag]));
    let parameters = resource.parameters.iter().flatten().map(move |(name, value)| parameter_term(kind, name, value));
    [type_term(kind), hash(&[kind, "title", &resource.title])].into_iter().chain(tags).chain(parameters)
}

/// The term of the resources for which `["=", field, value]` holds.
fn equality_term(kind: &str, field: &Value, value: &Value) -> Option<Term> {
    match field {
        Value::String(name) if name == "tag" => Some(hash(&[kind, "tag", &value.as_str()?.to_lowercase()])),
        Value::String(name) if name == "title" => Some(hash(&[kind, "title", value.as_str()?])),
        Value::Array(place) if place.len() == 2 && place[0] == "parameter" => {
            Some(parameter_term(kind, place[1].as_str()?, value))
        }
        _ => None,
    }
}

/// Values that a query takes for equal, such as 1 and 1.0, get the same term.
fn parameter_term(kind: &str, name: &str, value: &Value) -> Term {
    match value {
        Value::String(text) => hash(&[kind, "text", name, text]),
        Value::Number(number) => {
            // Adding zero makes a negative zero positive.
            let number = number.as_f64().unwrap_or_default() + 0.0;
            hash(&[kind, "number", name, &number.to_bits().to_string()])
        }
        Value::Array(items) => {
            let texts = items.iter().filter_map(Value::as_str);
            hash(&[kind, "list", name].into_iter().chain(texts).collect::<Vec<_>>())
        }
        _ => hash(&[kind, "other", name]),
    }
}

fn hash(parts: &[&str]) -> Term {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(part.as_bytes());
        // No UTF-8 text has this byte.
        context.update(&[0xff]);
    }
    let digest = context.finish();
    let (words, _) = digest.as_ref().as_chunks();
    Term::from_le_bytes(words[0])
}
