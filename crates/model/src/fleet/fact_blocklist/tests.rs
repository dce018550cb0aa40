use serde_json::json;

use super::*;
use crate::core::event::EventKind;

fn blocklist(paths: &[&str]) -> Result<FactBlocklist, InvalidBlocklist> {
    FactBlocklist::parse(&paths.iter().map(ToString::to_string).collect::<Vec<_>>())
}

#[test]
fn a_path_removes_what_it_matches_and_never_the_trusted_facts() {
    let blocklist = blocklist(&["t*", "facts.ec2.iam", "users.*.hash", r#"mounts."/a.b""#, "list.0"]).unwrap();
    let facts = json!({
        "tier": 1, "trusted": 1, "ec2": { "iam": { "key": 1 }, "id": 1 }, "users": [{ "hash": 1, "name": 1 }],
        "mounts": { "/a.b": 1, "/a": 1 }, "list": [1, 2],
    });
    let kept = blocklist.remove_from(&facts.to_string()).unwrap().into_owned();
    let expected = json!({
        "trusted": 1, "ec2": { "id": 1 }, "users": [{ "name": 1 }], "mounts": { "/a": 1 }, "list": [null, 2],
    });
    assert_eq!(serde_json::from_str::<Value>(&kept).unwrap(), expected);
    assert!(matches!(blocklist.remove_from(&kept).unwrap(), Cow::Borrowed(_)));
}

#[test]
fn history_loses_blocked_facts_and_the_maps_around_them() {
    let change = |path: &str, after: &str| FactChange { path: path.into(), before: None, after: Some(after.into()) };
    let mut changes = vec![change("ec2.iam.key", "a"), change("ec2", r#"{"iam":1}"#), change("ec2.id", "i-1")];
    blocklist(&["ec2.iam"]).unwrap().remove_from_history(&mut changes);
    assert_eq!(changes, [change("ec2", HIDDEN), change("ec2.id", "i-1")]);
}

#[test]
fn a_bad_path_is_refused() {
    for path in ["", "a..b", "a.", "a b", "a.\"b"] {
        assert_eq!(blocklist(&[path]).unwrap_err(), InvalidBlocklist::NoPath(path.into()));
    }
    assert!(matches!(blocklist(&["trusted.certname"]), Err(InvalidBlocklist::Trusted(_))));
}

#[test]
fn a_path_of_only_wildcards_is_refused() {
    for path in ["*", "facts.*", "?*", "*.*"] {
        assert_eq!(blocklist(&[path]).unwrap_err(), InvalidBlocklist::OnlyWildcards(path.into()));
    }
}

#[test]
fn an_event_loses_only_a_value_that_may_hold_a_blocked_fact() {
    let blocklist = blocklist(&["*.password"]).unwrap();
    for (fact, to, expected) in [
        ("kernelrelease", "6.1", "6.1"),
        ("os", r#"{"name":"Debian"}"#, r#"{"name":"Debian"}"#),
        ("db", r#"{"password":"a"}"#, HIDDEN),
        ("db", r#"{"host":"a…"#, HIDDEN),
        ("db.password", "a", HIDDEN),
    ] {
        let mut event = NewEvent::new(EventKind::FactChanged, to).with("fact", fact).with("from", "").with("to", to);
        assert_eq!(blocklist.hide_in_event(&mut event), expected == HIDDEN, "{to}");
        assert_eq!(json!(event.details), json!({ "fact": fact, "from": "", "to": expected }));
        assert_eq!(event.message == to, expected == to);
        assert!(!blocklist.hide_in_event(&mut event));
    }
}
