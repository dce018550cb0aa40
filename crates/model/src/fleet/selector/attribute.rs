//! One thing about a node, by which nodes are grouped or sorted.

use super::{FactPath, Field, parser};
use crate::fleet::node::Node;

#[derive(Debug, Clone, PartialEq)]
pub enum Attribute {
    Own(Property),
    Fact(FactPath),
}

/// What a selector knows of a node apart from its facts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Property {
    #[strum(to_string = "name", serialize = "certname")]
    Name,
    Role,
    Environment,
    State,
    Presence,
    Tool,
    CodeVersion,
    Cause,
    Image,
    Compiler,
}

impl Attribute {
    /// Written as in a selector.
    pub fn parse(text: &str) -> Option<Self> {
        match parser::lone_field(text)? {
            (Field::Own(property), _) => Some(Self::Own(property)),
            (Field::Fact(_), mut paths) => paths.pop().map(Self::Fact),
        }
    }
}

impl Property {
    pub fn of(self, node: &Node) -> Option<&str> {
        match self {
            Self::Name => Some(&node.name),
            Self::Role => node.role.as_deref(),
            Self::Environment => node.environment.as_deref(),
            Self::State => Some(node.state.into()),
            Self::Presence => Some(node.presence.into()),
            Self::Tool => node.tool.map(Into::into),
            Self::CodeVersion => node.code_version.as_deref(),
            Self::Cause => node.cause.as_deref(),
            Self::Image => node.image.as_deref(),
            Self::Compiler => node.compiler.as_deref(),
        }
    }

    /// The values that it can have, where there is a fixed set.
    pub fn words(self) -> Option<Vec<&'static str>> {
        fn all<T: strum::VariantArray + Copy + Into<&'static str>>() -> Option<Vec<&'static str>> {
            Some(T::VARIANTS.iter().map(|word| (*word).into()).collect())
        }
        match self {
            Self::State => all::<crate::fleet::node::NodeState>(),
            Self::Presence => all::<crate::fleet::node::Presence>(),
            Self::Tool => all::<crate::fleet::node::Tool>(),
            _ => None,
        }
    }
}
