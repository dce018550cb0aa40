use serde_json::json;

use super::*;
use crate::fleet::role::RoleSource::{Certificate, Fact, Pin, Rule};
use crate::fleet::role::{Choice, Evidence};

fn book(roles: Value) -> Result<RoleRules, String> {
    RoleRules::new(serde_json::from_value(roles).unwrap())
}

fn place(book: &RoleRules, name: &str, evidence: &Evidence, facts: Value) -> Placement {
    book.place(name, evidence, &|position| book.fact_paths()[position].find(facts.as_object().unwrap()))
}

fn choice(role: &str, environment: Option<&str>) -> Choice {
    Choice { role: Some(role.into()), environment: environment.map(Into::into) }
}

#[test]
fn a_pin_beats_a_certificate_beats_a_rule_beats_a_fact() {
    let book = book(json!({ "ruled": { "match": "name ~ '^r'" } })).unwrap();
    let certified = Evidence { trusted: choice("certified", None), ..Evidence::default() };
    let pinned = Evidence { pin: choice("pinned", None), ..certified.clone() };
    for (name, evidence, role, source, overruled) in [
        ("r1", &pinned, "pinned", Pin, 3),
        ("r1", &certified, "certified", Certificate, 2),
        ("r1", &Evidence::default(), "ruled", Rule, 1),
        ("x1", &Evidence::default(), "own", Fact, 0),
    ] {
        let placed = place(&book, name, evidence, json!({ "role": "own" }));
        assert_eq!((placed.role.as_deref(), placed.source, placed.notes.len()), (Some(role), Some(source), overruled));
        assert_eq!(placed.is_claimed, source == Fact);
    }
}

#[test]
fn a_protected_role_and_its_heirs_ignore_what_a_node_claims() {
    let book = book(json!({
        "vault": { "protected": true, "match": "facts.tier = 'secret'" },
        "heir": { "inherits": "vault" },
        "named": { "protected": true, "match": "name ~ '^db' or facts.trusted.extensions.pp_zone = 'x'" },
    }))
    .unwrap();
    let none = Evidence::default();
    for facts in [json!({ "role": "vault" }), json!({ "tier": "secret" }), json!({ "role": "heir" })] {
        let placed = place(&book, "x", &none, facts);
        assert!(placed.role.is_none() && placed.notes[0].contains("protected"), "{placed:?}");
    }
    assert_eq!(place(&book, "db1", &none, json!({})).role.as_deref(), Some("named"));
    let self_made = Evidence { is_trust_claimed: true, ..Evidence::default() };
    assert_eq!(place(&book, "x", &self_made, json!({ "trusted": { "extensions": { "pp_zone": "x" } } })).role, None);
    assert_eq!(place(&book, "db1", &Evidence { is_name_claimed: true, ..none }, json!({})).role, None);
}

#[test]
fn two_rules_are_a_conflict_until_something_stronger_speaks() {
    let book = book(json!({ "a": { "match": "name ~ 'x'" }, "b": { "match": "name ~ 'y'" } })).unwrap();
    let placed = place(&book, "xy", &Evidence::default(), json!({ "role": "a" }));
    assert_eq!((&placed.role, book.classify(&placed).unwrap_err().contains("a and b")), (&None, true));
    assert!(
        place(&book, "xy", &Evidence { pin: choice("b", None), ..Evidence::default() }, json!({})).conflict.is_empty()
    );
}

#[test]
fn a_node_chooses_only_an_environment_that_its_role_allows() {
    let book = book(json!({
        "other": { "environment": "production" },
        "web": { "environment": "production", "environments": ["staging"] },
        "listed": { "environments": ["blue", "green"] },
    }))
    .unwrap();
    let pinned = Evidence { pin: choice("web", Some("canary")), ..Evidence::default() };
    for (evidence, role, asked, given) in [
        (&Evidence::default(), "web", "staging", "staging"),
        (&Evidence::default(), "web", "mine", "production"),
        (&Evidence::default(), "other", "staging", "production"),
        (&Evidence::default(), "listed", "mine", "blue"),
        (&pinned, "web", "staging", "canary"),
    ] {
        let placed = place(&book, "x", evidence, json!({ "role": role, "env": asked }));
        assert_eq!((placed.environment.as_deref(), placed.notes.is_empty()), (Some(given), asked == given));
    }
}

#[test]
fn a_role_adds_to_its_parent_and_the_base_and_says_what_it_overrides() {
    let book = book(json!({
        "base": { "classes": { "ntp": { "server": "a", "burst": true } }, "parameters": { "tier": 1 } },
        "web": { "classes": ["nginx"] },
        "shop": { "inherits": "web", "classes": { "ntp": { "server": "b" } } },
    }))
    .unwrap();
    let given = book.classify(&Placement { role: Some("shop".into()), ..Placement::default() }).unwrap();
    let classes = json!({ "nginx": {}, "ntp": { "server": "b", "burst": true } });
    assert_eq!(json!(given), json!({ "classes": classes, "parameters": { "tier": 1 }, "environment": null }));
    let overriding: Vec<_> = book.gifts("shop").into_iter().filter(|gift| !gift.overrides.is_empty()).collect();
    assert_eq!(
        (overriding.len(), overriding[0].name.as_str(), overriding[0].overrides[0].as_str()),
        (1, "ntp::server", BASE)
    );
}

#[test]
fn faults_are_named() {
    for (roles, expected) in [
        (json!({ "a": { "inherits": "b" }, "b": { "inherits": "a" } }), "circle"),
        (json!({ "web": {}, "a": { "inherits": "wbe" } }), "Did you mean “web”?"),
        (json!({ "a": { "match": "state = 'failed'" } }), "only name and facts"),
        (json!({ "a": { "match": "name =" } }), "In “match”"),
        (json!({ "base": { "match": "name = 'x'" } }), "every node"),
        (json!({ "a": { "classes": ["no good"] } }), "class name"),
        (json!({ "a": { "environment": "../x" } }), "environment name"),
        (json!({ "a b": {} }), "role name"),
    ] {
        let error = book(roles).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
