//! Rules out nodes by their name and state, at little cost for each.

use std::collections::BTreeSet;

use crate::{Filter, Row, Test};

/// The parts of a filter that a node's name and state can fail.
pub struct NodeTest<'q> {
    /// Whether an inactive node, and whether an active one, may match.
    states: [bool; 2],
    /// The names in conditions of the form `certname != NAME`, which every collector has.
    excluded: BTreeSet<&'q str>,
    /// The other conditions that read the name.
    by_name: Vec<&'q Filter>,
    row: Row,
}

impl<'q> NodeTest<'q> {
    pub fn new(filter: &'q Filter) -> Self {
        let mut row = Row::for_filter(filter);
        let states = [false, true].map(|is_active| {
            row.set_text("node_state", Self::state(is_active));
            filter.may_hold(&row)
        });
        let mut test = Self { states, excluded: BTreeSet::new(), by_name: Vec::new(), row };
        for condition in filter.conjuncts().into_iter().filter(|condition| condition.mentions("certname")) {
            match excluded_name(condition) {
                Some(name) => test.excluded.extend([name]),
                None => test.by_name.push(condition),
            }
        }
        test
    }

    /// The value of the field `node_state`.
    pub fn state(is_active: bool) -> &'static str {
        if is_active { "active" } else { "inactive" }
    }

    /// Whether any row of the node could match the filter.
    pub fn may_hold(&mut self, name: &str, is_active: bool) -> bool {
        if !self.states[usize::from(is_active)] || self.excluded.contains(name) {
            return false;
        }
        if self.by_name.is_empty() {
            return true;
        }
        self.row.set_text("certname", name);
        self.row.set_text("node_state", Self::state(is_active));
        self.by_name.iter().all(|condition| condition.may_hold(&self.row))
    }
}

/// Returns the name that a condition on `certname` excludes, if that is all that it does.
fn excluded_name(condition: &Filter) -> Option<&str> {
    let Filter::Not(inner) = condition else { return None };
    let Filter::Test(_, Test::Equals(name)) = &**inner else { return None };
    name.as_str()
}
