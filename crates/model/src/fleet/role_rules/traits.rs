//! Checks the definitions of traits, and works out which traits a node gets.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{MAX_ROLE_BYTES, RoleRules, Rule, check_class_names, settings_in};
use crate::core::name::NameKind;
use crate::core::text::shorten;
use crate::fleet::role::{GiftKind, Placement, RoleEvidence};
use crate::fleet::selector::{FactPath, Property, Selector};
use crate::fleet::traits::{Trait, Traits};

const MAX_TRAITS: usize = 1000;

impl RoleRules {
    pub fn traits(&self) -> &Traits {
        &self.traits
    }

    /// Returns the facts that one trait's rule tests.
    pub fn facts_tested_by_trait(&self, name: &str) -> &[FactPath] {
        self.trait_rules.iter().find(|rule| rule.name == name).map_or(&[], |rule| rule.selector.fact_paths())
    }

    /// Names the first two of these traits that give one parameter different values, if any do.
    pub fn disagreement_among(&self, names: &[String]) -> Option<String> {
        let ([first, second], parameter) = self.first_disagreement(names)?;
        Some(format!("The traits {first} and {second} give {} different values", shorten(&parameter, 200)))
    }

    /// Gives the first two of these traits that disagree, and the parameter that they disagree on.
    fn first_disagreement<'a>(&'a self, names: &'a [String]) -> Option<([&'a str; 2], String)> {
        if names.len() < 2 {
            return None;
        }
        let mut given = BTreeMap::new();
        for (name, it) in self.traits_named(names) {
            let settings = settings_in(&it.classes, &it.parameters);
            for (_, parameter, value) in settings.into_iter().filter(|(kind, ..)| *kind == GiftKind::Parameter) {
                let full_name = parameter.trim_start_matches("::").to_owned();
                let (first, first_value) = given.entry(full_name).or_insert_with(|| (name, value.clone()));
                if *first != name && *first_value != value {
                    return Some(([*first, name], parameter));
                }
            }
        }
        None
    }

    /// Those of the named traits that are defined.
    pub(super) fn traits_named<'a>(&'a self, names: &'a [String]) -> impl Iterator<Item = (&'a str, &'a Trait)> {
        names.iter().filter_map(|name| Some((name.as_str(), self.traits.get(name)?)))
    }

    /// Checks the traits and parses their rules.
    pub(super) fn read_traits(&mut self, compiled_bytes: &mut usize) -> Result<(), String> {
        if self.traits.len() > MAX_TRAITS {
            return Err(format!("There may be at most {MAX_TRAITS} traits"));
        }
        for (name, it) in &self.traits {
            NameKind::Trait.check(name).map_err(|error| error.to_string())?;
            let selector = check(it, compiled_bytes).map_err(|why| format!("In the trait “{name}”: {why}"))?;
            self.trait_rules.push(Rule::new(name, selector, &mut self.fact_paths));
        }
        Ok(())
    }

    /// Adds the traits of a node whose role is chosen.
    pub(super) fn add_traits<'a>(
        &self,
        placement: &mut Placement,
        node: &str,
        evidence: &RoleEvidence,
        fact: &dyn Fn(usize) -> Option<&'a Value>,
    ) {
        for rule in &self.trait_rules {
            let role = placement.role.as_deref();
            if !rule.selector.matches_with_role(node, role, &|position| fact(rule.positions[position])) {
                continue;
            }
            let tests_role = !rule.selector.reads_only_facts_and(&[Property::Name]);
            let is_claimed = rule.rests_on_claims(evidence) || (tests_role && placement.is_claimed);
            let name = &rule.name;
            if is_claimed && self.traits[name].protected {
                placement.notes.push(format!("A rule says {name}, a protected trait that a node cannot claim."));
                continue;
            }
            placement.traits.push(name.clone());
            if is_claimed {
                placement.claimed_traits.push(name.clone());
            }
        }
        if let Some((names, _)) = self.first_disagreement(&placement.traits) {
            placement.conflicting_traits = names.map(str::to_owned).into();
        }
    }
}

/// Checks one trait, and returns its rule.
fn check(it: &Trait, compiled_bytes: &mut usize) -> Result<Selector, String> {
    if serde_json::to_vec(it).is_ok_and(|json| json.len() > MAX_ROLE_BYTES) {
        return Err(format!("A trait may be at most {} KiB", MAX_ROLE_BYTES >> 10));
    }
    check_class_names(&it.classes)?;
    let selector =
        Selector::parse_sharing_limit(&it.rule, compiled_bytes).map_err(|error| format!("In “match”: {error}"))?;
    if !selector.reads_only_facts_and(&[Property::Name, Property::Role]) {
        let why = "since other fields depend on the traits or change by themselves";
        return Err(format!("“match” may use only name, role and facts, {why}"));
    }
    Ok(selector)
}
