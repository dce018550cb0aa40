use serde_json::{Value, json};
use thenward_model::ca::certificate::Ca;

use super::*;

fn policy(rules: Value) -> Policy {
    serde_json::from_value(json!({ "rules": rules })).unwrap()
}

/// Builds a request for web1.test from 10.0.0.1, with `fields` laid over it.
fn request(fields: Value) -> Certificate {
    let mut request = json!(Certificate::new_request(Ca::Own, "web1.test", Default::default()));
    request["source"] = json!("10.0.0.1");
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(request).unwrap()
}

/// Judges a request, and matches `ACTION ROLE: REASON` or `ask PROGRAM` against the wildcard pattern `wanted`.
#[track_caller]
fn assert_verdict(rules: &Value, fields: Value, wanted: &str) {
    let outcome = match judge(&policy(rules.clone()), &request(fields)) {
        Ok(verdict) => format!("{} {}: {}", verdict.action, verdict.grant.role.unwrap_or_default(), verdict.reason),
        Err(Ask(program)) => format!("ask {program}"),
    };
    assert!(WildMatch::new(wanted).matches(&outcome), "{outcome}");
}

/// Adds a valid enrolment token, which grants the role `web`, to a request's fields.
fn with_token(mut fields: Value) -> Value {
    fields["circumstances"]["voucher"] = json!({ "token": 7, "grant": { "role": "web" } });
    fields
}

#[test]
fn with_no_rules_a_good_token_signs_unless_anything_is_in_doubt() {
    let no_rules = json!([]);
    assert_verdict(&no_rules, json!({}), "hold : The request has no enrolment token*");
    assert_verdict(&no_rules, with_token(json!({})), "sign web: The request has the enrolment token 7");
    assert_verdict(&no_rules, with_token(json!({ "extensions": { "pp_role": "web" } })), "sign web*");
    assert_verdict(&no_rules, with_token(json!({ "extensions": { "pp_role": "vault" } })), "hold*the role “vault”*");
    assert_verdict(
        &no_rules,
        with_token(json!({ "extensions": { "pp_environment": "x" } })),
        "hold*the environment “x”*",
    );
    assert_verdict(&no_rules, with_token(json!({ "alt_names": ["puppet"] })), "hold*the name puppet");
    assert_verdict(&no_rules, with_token(json!({ "authorization": { "pp_cli_auth": "true" } })), "hold*authorization*");
    assert_verdict(&no_rules, with_token(json!({ "objection": "A CA" })), "hold*A CA");
    assert_verdict(&no_rules, with_token(json!({ "circumstances": { "warnings": ["In use"] } })), "hold*In use");
    let used_up_token =
        json!({ "circumstances": { "voucher": { "token": 7, "grant": { "role": "web" }, "fault": "is used up" } } });
    assert_verdict(&no_rules, used_up_token, "hold : The request's enrolment token 7 is used up");
}

#[test]
fn the_first_rule_whose_conditions_all_hold_decides() {
    let rules = json!([
        { "name": "guests", "action": "reject", "networks": ["192.0.2.0/24", "2001:db8::1"] },
        {
            "name": "db", "action": "sign", "names": ["DB?.test"], "networks": ["10.0.0.0/8"],
            "role": "mysql", "alt_names": ["*.db.test"],
        },
        { "name": "cache", "action": "sign", "token": false, "extensions": { "pp_role": "cache*" } },
    ]);
    assert_verdict(&rules, with_token(json!({ "source": "192.0.2.9" })), "reject*“guests”");
    assert_verdict(&rules, json!({ "source": "2001:db8::1" }), "reject*");
    assert_verdict(&rules, json!({ "name": "db1.test", "alt_names": ["main.db.test"] }), "sign mysql*");
    assert_verdict(&rules, json!({ "name": "db1.test", "alt_names": ["*.db.test"] }), "hold*");
    assert_verdict(&rules, json!({ "name": "db1.test", "source": "11.0.0.1" }), "hold*no rule*");
    assert_verdict(&rules, json!({ "name": "db1.test.evil" }), "hold*no rule*");
    assert_verdict(&rules, json!({ "extensions": { "pp_role": "cache2" } }), "sign*“cache”");
    assert_verdict(&rules, with_token(json!({ "extensions": { "pp_role": "cache2" } })), "hold*not granted");
}

#[test]
fn a_program_is_asked_last_and_the_request_is_held_if_it_gives_no_answer() {
    let rules = json!([{ "name": "cmdb", "action": "sign", "names": ["web*"], "program": "cmdb" }]);
    let answered = |answer: Value| json!({ "circumstances": { "programs": { "cmdb": answer } } });
    assert_verdict(&rules, json!({ "name": "db1" }), "hold*no rule*");
    assert_verdict(&rules, json!({}), "ask cmdb");
    assert_verdict(&rules, answered(json!(true)), "sign*");
    assert_verdict(&rules, answered(json!(false)), "hold*no rule*");
    assert_verdict(&rules, with_token(answered(Value::Null)), "hold*gave no answer");
}

#[test]
fn a_faulty_rule_is_named_with_its_fault() {
    for (fields, fault) in [
        (json!({}), "would sign every request"),
        (json!({ "names": ["web*", "*.*"] }), "would sign every request"),
        (json!({ "names": ["^web.+$"] }), "not a pattern"),
        (json!({ "networks": ["10.0.0.0/33"] }), "not a network"),
        (json!({ "extensions": { "pp_rol": "x" } }), "not one of Puppet's"),
        (json!({ "program": "/bin/sh" }), "[ca.programs]"),
        (json!({ "token": true, "role": "base" }), "every node"),
    ] {
        let mut rule = fields;
        rule["name"] = json!("mine");
        rule["action"] = json!("sign");
        let outcome = check(&policy(json!([rule])), &[]).unwrap_err();
        assert!(outcome.starts_with("In the rule “mine”") && outcome.contains(fault), "{outcome}");
    }
}
