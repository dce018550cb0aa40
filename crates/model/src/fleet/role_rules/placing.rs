//! Chooses a node's role and environment from its pin, its certificate, the roles' rules and its own facts.

use serde_json::Value;

use super::RoleRules;
use crate::core::text::shorten;
use crate::fleet::role::RoleSource::{self, Certificate, Fact, Pin, Rule};
use crate::fleet::role::{BASE, Placement, RoleEvidence};
use crate::fleet::selector::FactPath;

/// A role that one source proposes for a node.
struct Candidate {
    role: String,
    source: RoleSource,
    /// Whether the proposal rests only on what the node says about itself.
    is_claimed: bool,
}

impl RoleRules {
    /// Chooses the role and environment of the node called `name`.
    ///
    /// `fact` is called with an index into [`Self::fact_paths`], and returns the node's value for that fact.
    pub fn place<'a>(
        &self,
        name: &str,
        evidence: &RoleEvidence,
        fact: &dyn Fn(usize) -> Option<&'a Value>,
    ) -> Placement {
        let text_of_fact = |position| {
            let text = shorten(fact(position)?.as_str()?.trim(), 200);
            (!text.is_empty()).then_some(text)
        };
        // The first three facts are always those of `FactPath::ROLE_AND_ENVIRONMENT_FACTS`.
        let requested_role = text_of_fact(0);
        let requested_environment = text_of_fact(1).or_else(|| text_of_fact(2));

        let mut candidates = Vec::new();
        if let Some(role) = &evidence.pin.role {
            // A pin belongs to a name, so it is no more trustworthy than the node's claim to that name.
            candidates.push(Candidate { role: role.clone(), source: Pin, is_claimed: evidence.is_name_claimed });
        }
        if let Some(role) = evidence.issued.role.as_ref().or(evidence.trusted.role.as_ref()) {
            candidates.push(Candidate { role: role.clone(), source: Certificate, is_claimed: false });
        }
        for rule in &self.rules {
            if rule.selector.matches_named(name, &|position| fact(rule.positions[position])) {
                let is_claimed = rule.rests_on_claims(evidence);
                candidates.push(Candidate { role: rule.name.clone(), source: Rule, is_claimed });
            }
        }
        if let Some(role) = requested_role {
            candidates.push(Candidate { role, source: Fact, is_claimed: true });
        }
        candidates.retain(|candidate| candidate.role != BASE);

        let mut placement = self.choose_role(candidates);
        self.choose_environment(&mut placement, evidence, requested_environment);
        self.add_traits(&mut placement, name, evidence, fact);
        placement
    }

    /// Whether the role, or any role that it inherits from, is `protected`.
    pub fn is_protected(&self, role: &str) -> bool {
        self.inheritance_chain(Some(role)).iter().any(|(_, role)| role.protected)
    }

    /// Chooses among `candidates`, which must be ordered from the strongest source to the weakest.
    fn choose_role(&self, candidates: Vec<Candidate>) -> Placement {
        let is_denied = |candidate: &Candidate| candidate.is_claimed && self.is_protected(&candidate.role);
        let (denied, eligible): (Vec<_>, Vec<_>) = candidates.into_iter().partition(is_denied);
        let mut placement = Placement::default();
        // Several matching rules are a conflict only if no pin or certificate comes before them.
        let leading_rules = eligible.iter().take_while(|candidate| candidate.source == Rule);
        let competing_roles: Vec<_> = leading_rules.map(|candidate| candidate.role.clone()).collect();
        if competing_roles.len() > 1 {
            placement.conflict = competing_roles;
        } else if let Some(best) = eligible.first() {
            placement.role = Some(best.role.clone());
            placement.source = Some(best.source);
            placement.is_claimed = best.is_claimed;
            for overruled in eligible.iter().filter(|candidate| candidate.role != best.role) {
                placement.notes.push(format!("{}, which is overruled.", overruled.describe()));
            }
        }
        for candidate in denied {
            if placement.role.as_ref() != Some(&candidate.role) {
                placement.notes.push(format!("{}, a protected role that a node cannot claim.", candidate.describe()));
            }
        }
        placement
    }

    /// Sets the environment of a placement whose role is chosen. `requested` is what the node itself asks for.
    fn choose_environment(&self, placement: &mut Placement, evidence: &RoleEvidence, requested: Option<String>) {
        let chain = self.inheritance_chain(placement.role.as_deref());
        let allowed = chain.iter().map(|(_, role)| &role.environments).find(|list| !list.is_empty());
        // A role with a list and no default gets the first of the list. Otherwise Puppet would use the node's own
        // setting, even if the list does not allow it.
        let default = chain.iter().find_map(|(_, role)| role.environment.clone()).or_else(|| allowed?.first().cloned());
        let strongest_first = [
            (Pin, evidence.pin.environment.clone()),
            (Pin, evidence.execution_pin.as_ref().map(|pin| pin.environment.clone())),
            (Certificate, evidence.issued.environment.clone().or_else(|| evidence.trusted.environment.clone())),
            (Fact, requested.clone().filter(|name| allowed.is_some_and(|list| list.contains(name)))),
            (Rule, default),
            (Fact, evidence.returns_to.clone()),
        ];
        let Some((source, chosen)) = strongest_first.into_iter().find_map(|(source, name)| Some((source, name?)))
        else {
            return;
        };
        if let Some(requested) = requested.filter(|name| *name != chosen) {
            let why = if source == Rule { "its role does not allow" } else { "is overruled" };
            placement.notes.push(format!("The node asks for the environment {requested}, which {why}."));
        }
        placement.environment_source = Some(source);
        placement.environment = Some(chosen);
    }
}

impl super::Rule {
    /// Whether the node's name, or a fact that the rule tests, is only the node's own word.
    pub(super) fn rests_on_claims(&self, evidence: &RoleEvidence) -> bool {
        let is_claimed = |path: &FactPath| evidence.is_trust_claimed || !path.is_trusted();
        evidence.is_name_claimed || self.selector.fact_paths().iter().any(is_claimed)
    }
}

impl Candidate {
    /// Returns the start of a note about this candidate, such as "A pin says web".
    fn describe(&self) -> String {
        let who = match self.source {
            Pin => "A pin",
            Certificate => "Its certificate",
            Rule => "A rule",
            Fact => "Its role fact",
        };
        format!("{who} says {}", self.role)
    }
}
