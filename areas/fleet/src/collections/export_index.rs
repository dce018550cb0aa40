//! Finds the exports that a condition takes, without trying each of them.

use std::collections::HashMap;

use serde_json::Value;
use thenward_model::fleet::catalog::Resource;

use super::condition::CollectorCondition;
use super::terms::{Requirement, Term, terms_of};

/// Some exported resources of one type, by their terms.
pub(super) struct ExportIndex<'a> {
    kind: &'a str,
    resources: &'a [&'a Resource],
    all: Vec<usize>,
    /// The positions of the resources that have each term, in order.
    having: HashMap<Term, Vec<usize>>,
    /// The positions of the resources that lack a term, for each term that most of them have.
    lacking: HashMap<Term, Vec<usize>>,
}

impl<'a> ExportIndex<'a> {
    pub fn new(kind: &'a str, resources: &'a [&'a Resource]) -> Self {
        let mut having = HashMap::<_, Vec<_>>::new();
        for (position, resource) in resources.iter().enumerate() {
            for term in terms_of(resource) {
                let positions = having.entry(term).or_default();
                if positions.last() != Some(&position) {
                    positions.push(position);
                }
            }
        }
        let all: Vec<_> = (0..resources.len()).collect();
        let all_but = |positions: &[usize]| {
            all.iter().copied().filter(|position| positions.binary_search(position).is_err()).collect()
        };
        let common = having.iter().filter(|(_, positions)| positions.len() * 2 > all.len());
        let lacking = common.map(|(term, positions)| (*term, all_but(positions))).collect();
        Self { kind, resources, all, having, lacking }
    }

    /// Every term that any of the resources has.
    pub fn terms(&self) -> Vec<Term> {
        self.having.keys().copied().collect()
    }

    /// Whether a collector with this condition may take any of the resources.
    pub fn has_match(&self, condition: &Value) -> bool {
        self.find(condition).next().is_some()
    }

    /// The positions of the resources that a collector with this condition may take, in order.
    pub fn matches(&self, condition: &Value) -> Vec<usize> {
        let mut positions: Vec<_> = self.find(condition).collect();
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    /// Lists of positions, among which are those of all the resources that meet the requirement.
    pub fn candidates(&self, requirement: &Requirement) -> Vec<&[usize]> {
        let size = |lists: &Vec<&[usize]>| lists.iter().map(|list| list.len()).sum::<usize>();
        let lists = match requirement {
            Requirement::Nothing => None,
            Requirement::Has(term) => Some(self.having.get(term).map(Vec::as_slice).into_iter().collect()),
            Requirement::Lacks(term) => self.lacking.get(term).map(|positions| vec![positions.as_slice()]),
            Requirement::All(parts) => parts.iter().map(|part| self.candidates(part)).min_by_key(size),
            Requirement::Any(parts) => Some(parts.iter().flat_map(|part| self.candidates(part)).collect()),
        };
        lists.filter(|lists| size(lists) < self.all.len()).unwrap_or_else(|| vec![&self.all])
    }

    /// Tries the condition on each candidate. A position may come twice.
    fn find(&self, condition: &Value) -> impl Iterator<Item = usize> {
        let candidates = self.candidates(&Requirement::of(self.kind, condition));
        let mut condition = if candidates.is_empty() { None } else { CollectorCondition::parse(condition) };
        let positions = candidates.into_iter().flatten().copied();
        positions.filter(move |position| condition.as_mut().is_some_and(|test| test.takes(self.resources[*position])))
    }
}
