//! Finds out whether a selector lets a node in by nothing more than what that node says about itself.
//!
//! A claim may narrow what is proven, as in `name ~ "^db" and facts.is_primary = true`. It may not stand alone, be one
//! side of an `or`, or go only with an exclusion such as `name != "web1"`.

use serde_json::Value;

use super::{Attribute, Condition, Expression, Field, Property, Selector, Test};
use crate::core::text::{quoted, shorten};
use crate::fleet::node::Node;
use crate::fleet::role::{Placement, RoleEvidence, RoleSource};
use crate::fleet::role_rules::RoleRules;
use crate::fleet::value::Scalar;

/// The most conditions that one piece of advice names.
const MAX_CLAIMS_NAMED: usize = 3;
/// The longest selector that is offered in place of a claim.
const MAX_OFFER_CHARS: usize = 300;
const NARROW_IT: &str = "Narrow the selector by a protected role, or by the certificate, as in: name ~ \"^web\".";
/// The facts in which a node gives its own name.
const NAME_FACTS: [&str; 4] = ["fqdn", "networking.fqdn", "clientcert", "certname"];
/// The facts that have a certificate extension of the same name, after `pp_`.
const EXTENSION_FACTS: [&str; 10] =
    ["role", "environment", "datacenter", "zone", "region", "cluster", "application", "service", "project", "product"];

/// Why a node is among a selector's nodes, from the weakest reason to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// What is proven of the node rules it out, whatever it claims.
    Unmatched,
    /// The node can be among them only by its own claim.
    Claim,
    /// Nothing that is proven of the node rules it out, and it needs no claim.
    NotExcluded,
    /// Something that is proven of the node selects it.
    Proof,
}

/// How to judge a selector's parts.
struct Judge<'a> {
    /// Judges one comparison, given whether that must hold or must fail.
    of_test: &'a dyn Fn(Field, &Test, bool) -> Basis,
    /// Chooses between the two sides of an `or`.
    choose: fn(Basis, Basis) -> Basis,
}

impl Selector {
    /// Says why one node is selected. `fact` is as in [`Self::matches`], and is asked only for trusted facts.
    ///
    /// The node's claims are taken to be whatever would select it, since it may have changed them after it was chosen.
    pub fn basis_for<'a>(
        &self,
        node: &Node,
        placement: &Placement,
        evidence: &RoleEvidence,
        fact: &dyn Fn(usize) -> Option<&'a Value>,
    ) -> Basis {
        let of_test = |field: Field, test: &Test, must_hold: bool| {
            let is_proven = match field {
                Field::Own(property) => is_proven(property, test, node, placement, evidence),
                Field::Fact(position) => self.fact_paths[position].is_trusted() && !evidence.is_trust_claimed,
            };
            if !is_proven {
                return Basis::Claim;
            }
            let passes = |property: Property, test: &Test| super::property_passes(property.each_of(node), test);
            let holds = Expression::Test(field, test.clone()).evaluate(&passes, fact, &|_| false);
            if holds == must_hold { proven_basis(test, must_hold) } else { Basis::Unmatched }
        };
        self.root.basis(true, &Judge { of_test: &of_test, choose: Basis::max })
    }

    /// Names the claims by which a node could put itself among the selector's nodes, and offers a trusted form.
    ///
    /// The answer is `None` if there is no such way. Otherwise it completes a sentence such as "This limit …".
    pub fn describe_claims(&self, roles: &RoleRules) -> Option<String> {
        let of_test = |field: Field, test: &Test, must_hold: bool| {
            let attribute = match field {
                Field::Own(property) => Attribute::Own(property),
                Field::Fact(position) => Attribute::Fact(self.fact_paths[position].clone()),
            };
            if can_be_claimed(&Condition { attribute, test }, roles) {
                Basis::Claim
            } else {
                proven_basis(test, must_hold)
            }
        };
        if self.root.basis(true, &Judge { of_test: &of_test, choose: Basis::min }) != Basis::Claim {
            return None;
        }
        let mut claims = Vec::new();
        let mut remedies = Vec::new();
        let conditions = self.conditions();
        for condition in conditions.iter().filter(|condition| can_be_claimed(condition, roles)).take(MAX_CLAIMS_NAMED) {
            add_once(&mut claims, condition.attribute.to_string());
            add_once(&mut remedies, remedy(condition, roles));
        }
        for test in self.content_tests.iter().take(MAX_CLAIMS_NAMED - claims.len()) {
            add_once(&mut claims, test.content.to_string());
            add_once(&mut remedies, NARROW_IT.to_owned());
        }
        Some(format!("rests on what a node says about itself ({}). {}", claims.join(", "), remedies.join(" ")))
    }
}

impl Expression {
    fn basis(&self, must_hold: bool, judge: &Judge<'_>) -> Basis {
        let (parts, needs_all) = match self {
            Self::Test(field, test) => return (judge.of_test)(*field, test, must_hold),
            // A node lists its own packages, and its catalog is compiled from its own facts.
            Self::Has(_) => return Basis::Claim,
            Self::Not(inner) => return inner.basis(!must_hold, judge),
            Self::All(parts) => (parts, must_hold),
            Self::Any(parts) => (parts, !must_hold),
        };
        let bases = parts.iter().map(|part| part.basis(must_hold, judge));
        if needs_all {
            bases.fold(Basis::NotExcluded, Basis::and)
        } else {
            bases.reduce(judge.choose).unwrap_or(Basis::Unmatched)
        }
    }
}

impl Basis {
    /// The basis of two conditions that must both be met.
    fn and(self, other: Self) -> Self {
        let deciding_first = [Self::Unmatched, Self::Proof, Self::Claim];
        deciding_first.into_iter().find(|basis| [self, other].contains(basis)).unwrap_or(Self::NotExcluded)
    }
}

/// The basis that a comparison of something proven gives. One that only leaves nodes out singles out none.
fn proven_basis(test: &Test, must_hold: bool) -> Basis {
    if must_hold && !matches!(test, Test::IsNull) { Basis::Proof } else { Basis::NotExcluded }
}

/// Whether this node has the property's value by a certificate, a pin or a rule over those.
fn is_proven(property: Property, test: &Test, node: &Node, placement: &Placement, evidence: &RoleEvidence) -> bool {
    match property {
        Property::Name => !evidence.is_name_claimed,
        Property::Role => !placement.is_claimed,
        Property::Trait => {
            let is_asked_for = |name: &&String| test.passes(Scalar::Text(name));
            node.traits.iter().filter(is_asked_for).any(|name| !placement.claimed_traits.contains(name))
        }
        Property::Environment if node.environment != placement.environment => false,
        Property::Environment => match placement.environment_source {
            Some(RoleSource::Certificate) => true,
            Some(RoleSource::Pin) => !evidence.is_name_claimed,
            Some(RoleSource::Rule) => !placement.is_claimed,
            Some(RoleSource::Fact) | None => false,
        },
        Property::Image => true,
        Property::State
        | Property::Presence
        | Property::Tool
        | Property::CodeVersion
        | Property::Cause
        | Property::Compiler
        | Property::Conflict
        | Property::Updates
        | Property::SecurityUpdates
        | Property::NeedsReboot => false,
    }
}

/// Whether some node with a certificate of its own could decide how the comparison comes out.
fn can_be_claimed(condition: &Condition<'_>, roles: &RoleRules) -> bool {
    match (&condition.attribute, condition.test) {
        (Attribute::Fact(path), _) => !path.is_trusted(),
        (Attribute::Own(Property::Name | Property::Image), _) => false,
        (Attribute::Own(Property::Role), Test::OneOf(names)) => {
            names.iter().any(|name| !roles.is_protected(name.text()))
        }
        (Attribute::Own(Property::Trait), Test::OneOf(names)) => {
            names.iter().any(|name| !roles.traits().get(name.text()).is_some_and(|it| it.protected))
        }
        (Attribute::Own(_), _) => true,
    }
}

/// A sentence that says what to use in place of a condition that can be claimed.
fn remedy(condition: &Condition<'_>, roles: &RoleRules) -> String {
    let offer = trusted_form(condition);
    if let (Attribute::Own(Property::Role), Test::OneOf(names)) = (&condition.attribute, condition.test)
        && let Some(open) = names.iter().map(|name| name.text()).find(|name| !roles.is_protected(name))
    {
        let instead = offer.map(|offer| format!(", or use the certificate: {offer}")).unwrap_or_default();
        return format!("Make the role {} protected{instead}.", shorten(open, 80));
    }
    match offer {
        Some(offer) => format!("Use the certificate: {offer}."),
        None => NARROW_IT.to_owned(),
    }
}

/// The same comparison, made of what the node's certificate says, if a certificate can say it.
fn trusted_form(condition: &Condition<'_>) -> Option<String> {
    let name = condition.attribute.to_string();
    let field = match name.strip_prefix("facts.").unwrap_or(&name) {
        fact if NAME_FACTS.contains(&fact) => "name".to_owned(),
        "env" => "facts.trusted.extensions.pp_environment".to_owned(),
        fact if EXTENSION_FACTS.contains(&fact) => format!("facts.trusted.extensions.pp_{fact}"),
        _ => return None,
    };
    let comparison = match condition.test {
        Test::OneOf(values) => match values.iter().map(|value| quoted(value.text())).collect::<Vec<_>>().as_slice() {
            [value] => format!("{field} = {value}"),
            several => format!("{field} in [{}]", several.join(", ")),
        },
        Test::Matches(pattern) => format!("{field} ~ {}", quoted(pattern.as_str())),
        Test::Compares { .. } | Test::IsNull => return None,
    };
    (comparison.chars().count() <= MAX_OFFER_CHARS).then_some(comparison)
}

fn add_once(texts: &mut Vec<String>, text: String) {
    if !texts.contains(&text) {
        texts.push(text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice(selector: &str) -> Option<String> {
        let roles = crate::yaml::read("{ db: { protected: true }, web: {} }").unwrap();
        Selector::parse(selector).unwrap().describe_claims(&RoleRules::new(roles).unwrap())
    }

    #[test]
    fn a_claim_may_narrow_a_proof_and_may_not_replace_one() {
        for (selector, rests_on_a_claim) in [
            ("role = 'db'", false),
            ("role = 'web'", true),
            ("role in ['db', 'web']", true),
            ("environment = 'production'", true),
            ("facts.trusted.extensions.pp_role = 'web'", false),
            ("name ~ '^db' and facts.is_primary = true", false),
            ("name ~ '^db' or facts.is_primary = true", true),
            ("class = 'nginx'", true),
            ("name ~ '^db' and packages.openssl < '3'", false),
            ("trait = 'undefined'", true),
            ("name != 'web1'", false),
            ("name != 'web1' and facts.is_primary = true", true),
            ("not (name != 'db1' or facts.is_primary = true)", false),
            ("not (name != 'db1' and facts.is_primary = true)", true),
        ] {
            assert_eq!(advice(selector).is_some(), rests_on_a_claim, "{selector}");
        }
    }

    #[test]
    fn the_trusted_form_is_offered_as_text() {
        let of_role = r#"protected, or use the certificate: facts.trusted.extensions.pp_role = "web"."#;
        assert!(advice("role = 'web'").unwrap().ends_with(of_role));
        assert!(advice("facts.networking.fqdn ~ '^a'").unwrap().ends_with(r#"Use the certificate: name ~ "^a"."#));
    }
}
