//! Weighs pins, certificates, rules and a node's own word.

use serde_json::Value;

use super::RoleRules;
use crate::core::text::shorten;
use crate::fleet::role::RoleSource::{self, Certificate, Fact, Pin, Rule};
use crate::fleet::role::{BASE, Evidence, Placement};

struct Offer {
    role: String,
    source: RoleSource,
    is_claimed: bool,
}

impl RoleRules {
    /// `fact` is given a position in `fact_paths`, and answers with the node's value there.
    pub fn place<'a>(&self, name: &str, evidence: &Evidence, fact: &dyn Fn(usize) -> Option<&'a Value>) -> Placement {
        let word = |position| Some(shorten(fact(position)?.as_str()?.trim(), 200)).filter(|word| !word.is_empty());
        let own_role = word(0);
        let own_environment = word(1).or_else(|| word(2));
        let certified = evidence.issued.role.clone().or_else(|| evidence.trusted.role.clone());
        // A pin goes with a name, and so is worth no more than that.
        let is_claimed = |source| source == Fact || (source == Pin && evidence.is_name_claimed);
        let offer =
            |role: Option<String>, source| role.map(|role| Offer { role, source, is_claimed: is_claimed(source) });
        let matching =
            self.rules.iter().filter(|rule| rule.selector.matches_named(name, &|at| fact(rule.positions[at])));
        let ruled = matching.map(|rule| Offer {
            role: rule.role.clone(),
            source: Rule,
            is_claimed: evidence.is_name_claimed
                || !rule.selector.fact_paths().iter().all(|path| path.is_trusted() && !evidence.is_trust_claimed),
        });
        let offers = offer(evidence.pin.role.clone(), Pin).into_iter().chain(offer(certified, Certificate));
        let offers = offers.chain(ruled).chain(offer(own_role, Fact)).filter(|offer| offer.role != BASE);

        let mut placement = self.settle(offers.collect());
        self.choose_environment(&mut placement, evidence, own_environment);
        placement
    }

    pub fn is_protected(&self, role: &str) -> bool {
        self.lineage(Some(role)).iter().any(|(_, role)| role.protected)
    }

    fn settle(&self, offers: Vec<Offer>) -> Placement {
        let (ignored, offers): (Vec<_>, Vec<_>) =
            offers.into_iter().partition(|offer| offer.is_claimed && self.is_protected(&offer.role));
        let mut placement = Placement::default();
        let rivals: Vec<_> =
            offers.iter().take_while(|offer| offer.source == Rule).map(|offer| offer.role.clone()).collect();
        if rivals.len() > 1 {
            placement.conflict = rivals;
        } else if let Some(best) = offers.first() {
            placement.role = Some(best.role.clone());
            placement.source = Some(best.source);
            placement.is_claimed = best.is_claimed;
            let overruled = offers.iter().filter(|offer| offer.role != best.role);
            placement.notes.extend(overruled.map(|offer| format!("{}, which is overruled.", offer.words())));
        }
        let ignored = ignored.iter().filter(|offer| placement.role.as_ref() != Some(&offer.role));
        placement
            .notes
            .extend(ignored.map(|offer| format!("{}, a protected role that a node cannot claim.", offer.words())));
        placement
    }

    fn choose_environment(&self, placement: &mut Placement, evidence: &Evidence, own: Option<String>) {
        let lineage = self.lineage(placement.role.as_deref());
        let allowed = lineage.iter().map(|(_, role)| &role.environments).find(|list| !list.is_empty());
        // With a list and no default, the node's own setting would otherwise win unchecked.
        let default =
            lineage.iter().find_map(|(_, role)| role.environment.clone()).or_else(|| allowed?.first().cloned());
        let candidates = [
            (Pin, evidence.pin.environment.clone()),
            (Certificate, evidence.issued.environment.clone().or_else(|| evidence.trusted.environment.clone())),
            (Fact, own.clone().filter(|own| allowed.is_some_and(|list| list.contains(own)))),
            (Rule, default),
        ];
        (placement.environment_source, placement.environment) =
            candidates.into_iter().find_map(|(source, name)| Some((source, name?))).unzip();
        if let Some(own) = own.filter(|own| placement.environment.as_ref().is_some_and(|given| given != own)) {
            let why =
                if placement.environment_source == Some(Rule) { "its role does not allow" } else { "is overruled" };
            placement.notes.push(format!("It asks for the environment {own}, which {why}."));
        }
    }
}

impl Offer {
    fn words(&self) -> String {
        let who = match self.source {
            Pin => "A pin",
            Certificate => "Its certificate",
            Rule => "A rule",
            Fact => "Its role fact",
        };
        format!("{who} says {}", self.role)
    }
}
