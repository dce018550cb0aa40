//! Tests of changing a file to hold a value.

use serde_json::{Value, json};

use super::{read, update};

#[track_caller]
fn check(source: &str, wanted: Value, expected: &str) {
    let updated = update(source, &wanted).unwrap();
    assert_eq!(updated, expected);
    assert_eq!(read(&updated), Ok(wanted));
}

#[test]
fn an_empty_file_is_written_as_a_person_would() {
    let group = json!({ "max": 3, "rules": [{ "above": 0.8, "metric": "load" }], "tags": ["a", "no"] });
    check("", group, "max: 3\nrules:\n  - above: 0.8\n    metric: load\ntags: [a, \"no\"]\n");
    check("# Web\n", json!({ "heal": { "after": 2 } }), "# Web\nheal:\n  after: 2\n");
    check("{} # none yet", json!({ "a": 1 }), "a: 1 # none yet\n");
    check("# Web\na: 1\n", json!({}), "# Web\n{}\n");
}

#[test]
fn order_and_comments_survive_a_change() {
    let source = "# Web\r\nrole: web # OPS-7\r\nmax: 3\r\n";
    check(source, json!({ "role": "app", "max": 3, "min": 1 }), "# Web\nrole: app # OPS-7\nmax: 3\nmin: 1\n");
}

#[test]
fn an_item_keeps_its_comments_when_its_neighbour_goes_and_it_changes() {
    let source = "rules:\n# busy\n- metric: load # a\n  above: 1\n  # below: 0\n# full\n- metric: disk\n  above: 2\n";
    let wanted = json!({ "rules": [{ "metric": "disk", "above": 3 }] });
    check(source, wanted, "rules:\n# full\n- metric: disk\n  above: 3\n");
    let wanted = json!({ "rules": [{ "metric": "load", "above": 1 }] });
    check(source, wanted, "rules:\n# busy\n- metric: load # a\n  above: 1\n  # below: 0\n");
}

#[test]
fn a_neighbour_s_comment_is_never_deleted() {
    check("a: [x, # keep\n  y]\n", json!({ "a": ["x"] }), "# keep\na: [x]\n");
    check("- a: 1\n  # keep\n  b: '# no'\n", json!([{ "b": "# no" }]), "# keep\n- b: '# no'\n");
    check("a:\n  # keep\n  - ' # no'\n", json!({ "a": "x" }), "# keep\na: x\n");
    check("- x # one\n- x # two\n", json!(["x"]), "- x # one\n# two\n");
}

#[test]
fn a_file_that_cannot_be_read_is_refused_at_its_line() {
    let refusal = update("a: 1\nb: *.example.com\n", &json!({})).unwrap_err().to_string();
    assert!(refusal.starts_with("Line 2: This is not valid YAML"), "{refusal}");
}
