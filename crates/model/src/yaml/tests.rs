//! Tests of reading typed values from YAML.

use serde_json::{Value, json};

use super::read;
use crate::fleet::role::{Role, Roles};
use crate::machines::group::GroupDefinition;
use crate::machines::health::CheckDefinition;

fn error_of<T: serde::de::DeserializeOwned>(text: &str) -> String {
    read::<T>(text).err().expect("it is refused").to_string()
}

#[test]
fn what_would_not_be_written_back_the_same_is_text() {
    let role: Role =
        read("classes: { app: { v: [1.20, 4217e56, 00e1234, +4930123456, 0644, off, 1_000, 0x1F] } }").unwrap();
    let typed = ["1.20", "4217e56", "00e1234", "+4930123456", "0644", "off", "1_000", "0x1F"];
    assert_eq!(role.classes["app"]["v"], json!(typed));
    assert_eq!(read("\u{feff}- 8\r\n- 1.2\r\n- true\r\n- '8'\r\n- ~\r\n"), Ok(json!([8, 1.2, true, "8", null])));
}

#[test]
fn a_field_s_type_decides_how_its_value_is_read() {
    let group: GroupDefinition =
        read("{ role: 2024, provider: p, max: 3, rules: [{ metric: load, above: 0.80 }] }").unwrap();
    assert_eq!((group.role.as_str(), group.rules[0].above), ("2024", 0.8));
}

#[test]
fn an_error_gives_the_line_the_cause_and_the_right_form() {
    assert_eq!(
        error_of::<Roles>("web:\n  environment: a\n  environment: b\n"),
        "Line 3: In “web”: “environment” is given twice; the first is on line 2. Keep one of them."
    );
    assert_eq!(
        error_of::<CheckDefinition>("nodes: x\nheal:\n  ladder: [restart]\n"),
        "Line 3: In “heal.ladder”: “restart” needs a value. Write { restart: NAME }."
    );
    assert_eq!(
        error_of::<GroupDefinition>("role: a\nrules:\n  - { metric: load, above: high }\n"),
        "Line 3: In “rules.above”: Expected a number, but found “high”."
    );
    for (text, first) in [("a: !vault abc", '!'), ("a: *.example.com", '*'), ("a: %{facts.x}", '%')] {
        assert!(error_of::<Value>(text).ends_with(&format!("starts with “{first}” needs quotes.")), "{text}");
    }
    assert_eq!(error_of::<Role>("\nclases: []"), "Line 2: Unknown key “clases”. Did you mean “classes”?");
    assert_eq!(error_of::<GroupDefinition>("role: a\nprovider: p"), "Line 1: “max” is missing.");
}

#[test]
fn an_error_has_no_name_of_a_rust_type() {
    #[derive(serde::Deserialize)]
    #[serde(tag = "kind")]
    #[expect(dead_code, reason = "only its errors are looked at")]
    enum Tagged {
        Rule { above: f64 },
    }
    assert_eq!(error_of::<Tagged>("{ kind: Rule, above: high }"), "Line 1: Expected a number, but found “high”.");
    assert_eq!(error_of::<f32>("true"), "Line 1: Expected a number, but found “true”.");
    assert_eq!(error_of::<std::num::NonZeroU32>("0"), "Line 1: Expected a whole number, 1 or more, but found “0”.");
}

#[test]
fn one_anchor_may_be_used_often_within_the_limits() {
    let shared = |text: &str| format!("- &a {text}\n{}", "- *a\n".repeat(499));
    assert_eq!(read(&shared("x")), Ok(json!(vec!["x"; 500])));
    for (text, expected) in [
        (shared(&"x".repeat(10_000)), "at most 4 MiB"),
        ("[".repeat(1000), "64 levels"),
        ("- ".repeat(1000) + "x", "64 levels"),
        ("- 0\n".repeat(250_001), "250000 values"),
    ] {
        let error = error_of::<Value>(&text);
        assert!(error.contains(expected), "{error}");
    }
}
