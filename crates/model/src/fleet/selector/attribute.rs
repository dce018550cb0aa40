//! The properties and facts of a node that a selector can name, and by which nodes are grouped or sorted.

use std::borrow::Cow;

use super::{FactPath, Field, parser};
use crate::fleet::node::{Node, NodeState, Presence, Tool};

/// A property or a fact of a node.
#[derive(Debug, Clone, PartialEq)]
pub enum Attribute {
    /// A property that the server records, such as the node's role.
    Own(Property),
    Fact(FactPath),
}

/// A field that a selector can test and that is not a fact.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Property {
    #[strum(to_string = "name", serialize = "certname")]
    Name,
    Role,
    Trait,
    Environment,
    State,
    Presence,
    Tool,
    CodeVersion,
    Cause,
    Image,
    Compiler,
    Conflict,
    Updates,
    SecurityUpdates,
    NeedsReboot,
}

impl Attribute {
    /// Parses a field as a selector writes it, such as `role` or `facts.os.family`.
    pub fn parse(text: &str) -> Option<Self> {
        match parser::parse_field(text)? {
            (Field::Own(property), _) => Some(Self::Own(property)),
            (Field::Fact(_), mut paths) => paths.pop().map(Self::Fact),
        }
    }
}

impl std::fmt::Display for Attribute {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Own(property) => formatter.write_str(property.into()),
            Self::Fact(path) => write!(formatter, "facts.{path}"),
        }
    }
}

impl Property {
    /// Returns each of the node's values for this property. Only `trait` and `conflict` can have more than one.
    pub fn each_of(self, node: &Node) -> impl Iterator<Item = Cow<'_, str>> {
        let all: &[String] = match self {
            Self::Trait => &node.traits,
            Self::Conflict => &node.conflict,
            _ => &[],
        };
        self.of(node).into_iter().chain(all.iter().skip(1).map(Cow::from))
    }

    /// Returns the node's value for this property, or the first if it has several.
    pub fn of(self, node: &Node) -> Option<Cow<'_, str>> {
        let text = match self {
            Self::Name => Some(node.name.as_str()),
            Self::Role => node.role.as_deref(),
            Self::Trait => node.traits.first().map(String::as_str),
            Self::Environment => node.environment.as_deref(),
            Self::State => Some(node.state.into()),
            Self::Presence => Some(node.presence.into()),
            Self::Tool => node.tool.map(Into::into),
            Self::CodeVersion => node.code_version.as_deref(),
            Self::Cause => node.cause.as_deref(),
            Self::Image => node.image.as_deref(),
            Self::Compiler => node.compiler.as_deref(),
            Self::Conflict => node.conflict.first().map(String::as_str),
            Self::Updates => return Some(node.updates.as_ref()?.pending?.to_string().into()),
            Self::SecurityUpdates => return Some(node.updates.as_ref()?.security?.to_string().into()),
            Self::NeedsReboot => return Some(node.updates.as_ref()?.needs_reboot?.to_string().into()),
        };
        text.map(Cow::Borrowed)
    }

    /// Returns the values that the property can have, if they are a fixed set.
    pub fn words(self) -> Option<Vec<&'static str>> {
        fn names_of<T: strum::VariantArray + Copy + Into<&'static str>>() -> Option<Vec<&'static str>> {
            Some(T::VARIANTS.iter().map(|word| (*word).into()).collect())
        }
        match self {
            Self::State => names_of::<NodeState>(),
            Self::Presence => names_of::<Presence>(),
            Self::Tool => names_of::<Tool>(),
            Self::NeedsReboot => Some(vec!["true", "false"]),
            _ => None,
        }
    }
}
