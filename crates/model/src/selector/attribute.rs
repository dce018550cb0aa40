//! One thing about a node, which a step can group or sort its nodes by.

use super::{FactPath, parser};

#[derive(Debug, Clone, PartialEq)]
pub enum Attribute {
    Name,
    Role,
    Environment,
    Fact(FactPath),
}

impl Attribute {
    /// Written as in a selector.
    pub fn parse(text: &str) -> Option<Self> {
        parser::attribute(text)
    }
}
