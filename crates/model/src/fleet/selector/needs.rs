//! What must be loaded before selectors can be tried on nodes.

use super::{ContentTest, FactPath};

/// The facts that are read, and the tests of classes, resources and packages that are answered.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    pub facts: Vec<FactPath>,
    pub contents: Vec<ContentTest>,
}

impl Needs {
    pub fn of_facts(paths: &[FactPath]) -> Self {
        Self::default().and_facts(paths)
    }

    pub fn and_facts(mut self, paths: &[FactPath]) -> Self {
        self.facts.extend_from_slice(paths);
        self
    }

    pub fn and(mut self, other: Self) -> Self {
        self.facts.extend(other.facts);
        self.contents.extend(other.contents);
        self
    }
}
