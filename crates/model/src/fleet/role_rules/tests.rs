//! Tests of how roles are checked, chosen and inherited.

use serde_json::json;

use super::*;
use crate::fleet::role::RoleSource::{Certificate, Fact, Pin, Rule};
use crate::fleet::role::{Choice, RoleEvidence};

fn rules_of(roles: Value) -> Result<RoleRules, String> {
    RoleRules::new(serde_json::from_value(roles).unwrap())
}

fn place(rules: &RoleRules, name: &str, evidence: &RoleEvidence, facts: Value) -> Placement {
    rules.place(name, evidence, &|position| rules.fact_paths()[position].find(facts.as_object().unwrap()))
}

fn choice(role: &str, environment: Option<&str>) -> Choice {
    Choice { role: Some(role.into()), environment: environment.map(Into::into) }
}

#[test]
fn a_pin_beats_a_certificate_beats_a_rule_beats_a_fact() {
    let rules = rules_of(json!({ "ruled": { "match": "name ~ '^r'" } })).unwrap();
    let certified = RoleEvidence { trusted: choice("certified", None), ..RoleEvidence::default() };
    let pinned = RoleEvidence { pin: choice("pinned", None), ..certified.clone() };
    for (name, evidence, role, source, overruled) in [
        ("r1", &pinned, "pinned", Pin, 3),
        ("r1", &certified, "certified", Certificate, 2),
        ("r1", &RoleEvidence::default(), "ruled", Rule, 1),
        ("x1", &RoleEvidence::default(), "own", Fact, 0),
    ] {
        let placed = place(&rules, name, evidence, json!({ "role": "own" }));
        assert_eq!(placed.role.as_deref(), Some(role));
        assert_eq!(placed.source, Some(source));
        assert_eq!(placed.notes.len(), overruled);
        assert_eq!(placed.is_claimed, source == Fact);
    }
}

#[test]
fn a_node_cannot_claim_a_protected_role_or_one_that_inherits_from_it() {
    let rules = rules_of(json!({
        "vault": { "protected": true, "match": "facts.tier = 'secret'" },
        "child": { "inherits": "vault" },
        "named": { "protected": true, "match": "name ~ '^db' or facts.trusted.extensions.pp_zone = 'x'" },
    }))
    .unwrap();
    let no_evidence = RoleEvidence::default();
    for facts in [json!({ "role": "vault" }), json!({ "tier": "secret" }), json!({ "role": "child" })] {
        let placed = place(&rules, "x", &no_evidence, facts);
        assert!(placed.role.is_none() && placed.notes[0].contains("protected"), "{placed:?}");
    }
    assert_eq!(place(&rules, "db1", &no_evidence, json!({})).role.as_deref(), Some("named"));
    let own_trusted_fact = RoleEvidence { is_trust_claimed: true, ..RoleEvidence::default() };
    assert_eq!(
        place(&rules, "x", &own_trusted_fact, json!({ "trusted": { "extensions": { "pp_zone": "x" } } })).role,
        None
    );
    assert_eq!(place(&rules, "db1", &RoleEvidence { is_name_claimed: true, ..no_evidence }, json!({})).role, None);
}

#[test]
fn two_matching_rules_conflict_unless_a_pin_decides() {
    let rules = rules_of(json!({ "a": { "match": "name ~ 'x'" }, "b": { "match": "name ~ 'y'" } })).unwrap();
    let placed = place(&rules, "xy", &RoleEvidence::default(), json!({ "role": "a" }));
    assert_eq!(placed.role, None);
    assert!(rules.classify(&placed).unwrap_err().contains("a and b"));
    let pinned = RoleEvidence { pin: choice("b", None), ..RoleEvidence::default() };
    assert!(place(&rules, "xy", &pinned, json!({})).conflict.is_empty());
}

#[test]
fn a_node_chooses_only_an_environment_that_its_role_allows() {
    let rules = rules_of(json!({
        "other": { "environment": "production" },
        "web": { "environment": "production", "environments": ["staging"] },
        "listed": { "environments": ["blue", "green"] },
    }))
    .unwrap();
    let pinned = RoleEvidence { pin: choice("web", Some("canary")), ..RoleEvidence::default() };
    for (evidence, role, asked, given) in [
        (&RoleEvidence::default(), "web", "staging", "staging"),
        (&RoleEvidence::default(), "web", "mine", "production"),
        (&RoleEvidence::default(), "other", "staging", "production"),
        (&RoleEvidence::default(), "listed", "mine", "blue"),
        (&pinned, "web", "staging", "canary"),
    ] {
        let placed = place(&rules, "x", evidence, json!({ "role": role, "env": asked }));
        assert_eq!(placed.environment.as_deref(), Some(given));
        assert_eq!(placed.notes.is_empty(), asked == given);
    }
}

#[test]
fn a_role_adds_to_its_parent_and_the_base_and_says_what_it_overrides() {
    let rules = rules_of(json!({
        "base": { "classes": { "ntp": { "server": "a", "burst": true } }, "parameters": { "tier": 1 } },
        "web": { "classes": ["nginx"] },
        "shop": { "inherits": "web", "classes": { "ntp": { "server": "b" } } },
    }))
    .unwrap();
    let given = rules.classify(&Placement { role: Some("shop".into()), ..Placement::default() }).unwrap();
    let classes = json!({ "nginx": {}, "ntp": { "server": "b", "burst": true } });
    assert_eq!(json!(given), json!({ "classes": classes, "parameters": { "tier": 1 }, "environment": null }));
    let overriding: Vec<_> =
        rules.settings_of("shop").into_iter().filter(|setting| !setting.overrides.is_empty()).collect();
    assert_eq!(overriding.len(), 1);
    assert_eq!(overriding[0].name, "ntp::server");
    assert_eq!(overriding[0].overrides, [BASE]);
}

#[test]
fn an_invalid_role_is_refused_with_the_reason() {
    for (roles, expected) in [
        (json!({ "a": { "inherits": "b" }, "b": { "inherits": "a" } }), "cycle"),
        (json!({ "web": {}, "a": { "inherits": "wbe" } }), "Did you mean “web”?"),
        (json!({ "a": { "match": "state = 'failed'" } }), "only name and facts"),
        (json!({ "a": { "match": "name =" } }), "In “match”"),
        (json!({ "base": { "match": "name = 'x'" } }), "every node"),
        (json!({ "a": { "classes": ["no good"] } }), "class name"),
        (json!({ "a": { "environment": "../x" } }), "environment name"),
        (json!({ "a b": {} }), "role name"),
    ] {
        let error = rules_of(roles).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
