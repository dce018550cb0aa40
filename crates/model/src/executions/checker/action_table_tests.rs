//! Tests that the JSON Schema and the checker agree with the table of actions and checks.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Library, SCHEMA, check, checks};
use crate::executions::workflow::{ActionKind, Argument, CheckKind};

fn definition(name: &str) -> Value {
    let schema: Value = serde_json::from_str(SCHEMA).unwrap();
    schema["$defs"][name].clone()
}

fn keys_of(schema: &Value) -> BTreeSet<&str> {
    schema["properties"].as_object().into_iter().flat_map(|map| map.keys()).map(String::as_str).collect()
}

fn strings_in(list: &Value) -> BTreeSet<&str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

#[test]
fn the_schema_has_each_action_with_its_keys() {
    let action = definition("action");
    let forms = action["anyOf"].as_array().unwrap();
    for kind in ActionKind::all() {
        let name = kind.name();
        let form = forms.iter().find(|form| keys_of(form).contains(name));
        let form = form.unwrap_or_else(|| panic!("docs/workflow.schema.json has no action “{name}”"));
        if kind.spec().argument == Argument::None {
            assert_eq!(form["properties"][name]["type"], "null", "{name}");
        } else {
            assert_eq!(keys_of(form), kind.spec().keys.iter().copied().collect(), "{name}");
        }
    }
    let in_table: BTreeSet<_> = ActionKind::all().flat_map(|kind| kind.spec().keys).copied().collect();
    assert_eq!(forms.iter().flat_map(keys_of).collect::<BTreeSet<_>>(), in_table);
}

#[test]
fn the_schema_has_the_actions_that_may_be_a_bare_word() {
    let action = definition("action");
    let in_schema: BTreeSet<_> =
        action["anyOf"].as_array().unwrap().iter().flat_map(|form| strings_in(&form["enum"])).collect();
    let bare = ActionKind::all().filter(|kind| kind.spec().argument != Argument::Required);
    assert_eq!(in_schema, bare.map(ActionKind::name).collect());
}

#[test]
fn the_schema_has_each_check_with_its_keys() {
    let check = definition("check");
    let keys = CheckKind::all().flat_map(|kind| kind.spec().keys).copied().chain(checks::COMMON);
    assert_eq!(keys_of(&check), keys.collect());
    let names: BTreeSet<_> =
        check["oneOf"].as_array().unwrap().iter().flat_map(|form| strings_in(&form["required"])).collect();
    assert_eq!(names, CheckKind::all().map(CheckKind::name).collect());
}

#[test]
fn a_bare_word_is_its_own_action_or_asks_for_a_value() {
    for kind in ActionKind::all() {
        let source = format!("steps: {{ a: {{ nodes: name = 'a', do: {} }} }}", kind.name());
        let checked = check(&source, Some("w"), &Library::default());
        if kind.spec().argument == Argument::Required {
            assert_eq!(checked.problems[0].message, format!("“{}” needs a value", kind.name()));
        } else {
            assert_eq!(checked.problems, []);
            assert_eq!(checked.workflow.steps[0].rollout().unwrap().actions[0].kind(), kind);
        }
    }
}
