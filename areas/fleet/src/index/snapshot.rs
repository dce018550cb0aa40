//! The index as it was at one moment.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::sync::Arc;

use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::selector::{ContentTest, FactPath, Selector};
use thenward_model::fleet::silence::SilenceRule;
use thenward_store::{Cursor, NodeRow, NodeSet};

use super::columns::{FactSource, FactValues};
use super::contents::Holders;
use super::{NodeIndex, State};
use crate::packages::NodeIds;

/// The nodes as of the last commit, with the facts and contents that were asked for when the snapshot was taken.
///
/// A method that is given a selector or a path panics if it needs anything else.
///
/// A snapshot holds no lock, so slow work on it holds up nobody. While it exists, the next change copies the map of
/// nodes and the snapshot's columns. It borrows the index so that it cannot be stored.
pub struct Snapshot<'a> {
    state: State,
    holders: Holders,
    index: PhantomData<&'a NodeIndex>,
    /// For a limited user, the only nodes that the snapshot shows.
    limit: Option<HashSet<NodeId>>,
    hides_secrets: bool,
}

impl Snapshot<'_> {
    pub(super) fn new(state: State, holders: Holders) -> Self {
        Self { state, holders, index: PhantomData, limit: None, hides_secrets: false }
    }

    /// Hides the nodes that `selector` does not match.
    pub fn within(self, selector: &Selector) -> Self {
        let inside = self.all().filter(self.test(selector)).map(|row| row.node.id).collect();
        Self { limit: Some(inside), ..self }
    }

    /// Puts a placeholder in place of each secret value, for selectors too.
    pub(super) fn without_secrets(self) -> Self {
        Self { hides_secrets: true, ..self }
    }

    /// The nodes in order of name, including those that are deactivated.
    pub fn all(&self) -> impl Iterator<Item = &Arc<NodeRow>> {
        self.state.nodes.values().filter(|row| self.shows(row))
    }

    /// The nodes that are not deactivated, in order of name.
    pub fn active(&self) -> impl Iterator<Item = &Arc<NodeRow>> {
        self.all().filter(|row| row.record.deactivated_at.is_none())
    }

    pub fn named(&self, name: &str) -> Option<&Arc<NodeRow>> {
        self.state.nodes.get(name).filter(|row| self.shows(row))
    }

    /// The active nodes that `selector` matches, in order of name.
    pub fn matching<'a>(&'a self, selector: &'a Selector) -> impl Iterator<Item = &'a Arc<NodeRow>> {
        self.active().filter(self.test(selector))
    }

    /// Whether `selector` matches the node, even if that is deactivated. An unknown name is tested as a name alone.
    pub fn matches_named(&self, selector: &Selector, name: &str) -> bool {
        match self.named(name) {
            Some(row) => self.test(selector)(&row),
            None => self.limit.is_none() && selector.matches_named(name, &|_| None),
        }
    }

    /// Gives a function that says whether `selector` matches a row.
    pub fn test<'a>(&'a self, selector: &'a Selector) -> impl Fn(&&Arc<NodeRow>) -> bool + 'a {
        let columns: Vec<_> = selector.fact_paths().iter().map(|path| self.column(path)).collect();
        let holders: Vec<_> = selector.content_tests().iter().map(|test| self.holders(test)).collect();
        move |row| {
            let id = row.node.id;
            selector.matches(&row.node, &|position| columns[position].get(&id), &|test| holders[test].contains(id))
        }
    }

    /// The nodes for which a test holds, including those that a limit hides.
    pub(super) fn holders(&self, test: &ContentTest) -> &NodeIds {
        self.holders.get(&test.identity()).expect("the test was asked for")
    }

    /// One fact's value on every node that has it, including the nodes that a limit hides.
    pub fn column(&self, path: &FactPath) -> &FactValues {
        let column = self.state.column(path, FactSource::Any);
        if self.hides_secrets { column.without_secrets() } else { &column.values }
    }

    /// Names some nodes for a database query, by listing either them or all the others, whichever is shorter.
    pub fn set_of(&self, mut inside: Vec<NodeId>) -> NodeSet {
        if inside.len() * 2 <= self.state.nodes.len() {
            return NodeSet::Only(inside);
        }
        if inside.len() == self.state.nodes.len() {
            return NodeSet::ALL;
        }
        inside.sort_unstable();
        let everyone = self.state.nodes.values().map(|row| row.node.id);
        NodeSet::Except(everyone.filter(|id| inside.binary_search(id).is_err()).collect())
    }

    /// The last change to a node's row that the snapshot includes.
    pub(crate) fn cursor(&self) -> Cursor {
        self.state.cursor
    }

    /// The rule by which the snapshot shows a node as silent.
    pub(super) fn silence(&self) -> SilenceRule {
        self.state.silence
    }

    fn shows(&self, row: &NodeRow) -> bool {
        self.limit.as_ref().is_none_or(|inside| inside.contains(&row.node.id))
    }
}
