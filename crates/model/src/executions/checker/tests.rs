//! Tests of reading workflow files, and of the problems that are reported in them.

use std::time::Duration;

use serde_json::json;

use super::*;
use crate::executions::workflow::Share;

const WEB_STACK: &str = r#"name: web-stack
steps:
  mysql:
    nodes: role = "mysql"
    do: converge
    ready: { tcp: 3306 }
  tomcat:
    after: [mysql]
    nodes: role = "tomcat"
    batch: 25%          # or a count
    tolerate: 1
    timeout: 10m
    do:
      - task: drain
        with: { pool: web }
      - converge
      - task: undrain
    ready: { http: "http://localhost:8080/" }
"#;

/// Returns the files that a tested workflow named `w` may extend or run.
pub(super) fn library() -> Library {
    let base = concat!(
        "description: Base\n",
        "parameters: { size: { type: integer, default: 1 } }\n",
        "steps:\n",
        "  a: { nodes: role = 'a', do: converge, batch: 1, tolerate: 1 }\n",
        "  b: { after: a, wait: 1m }\n",
        "  c: { wait: 2m }\n",
    );
    let files = [("base", base), ("calls-w", "steps: { a: { workflow: w } }"), ("extends-w", "extends: w")];
    Library(files.map(|(name, source)| (name.to_owned(), (1, source.to_owned()))).into())
}

/// Checks a file that must have no problems.
#[track_caller]
fn check_valid(source: &str) -> Workflow {
    let checked = check(source, None, &Library::default());
    assert_eq!(checked.problems, []);
    checked.workflow
}

/// Checks a file as `w`, and returns each problem as `LINE: MESSAGE | SUGGESTION`.
fn problems(source: &str) -> Vec<String> {
    let line = |problem: Problem| {
        let suggestion = problem.suggestion.map(|text| format!(" | {text}")).unwrap_or_default();
        format!("{}: {}{suggestion}", problem.line, problem.message)
    };
    check(source, Some("w"), &library()).problems.into_iter().map(line).collect()
}

#[test]
fn reads_every_field() {
    let workflow = check_valid(WEB_STACK);
    let [mysql, tomcat] = workflow.steps.as_slice() else { panic!("{workflow:?}") };
    assert_eq!(mysql.work.to_string(), "converge → ready: tcp 3306");
    assert_eq!(tomcat.after, [0]);
    let tomcat = tomcat.rollout().unwrap();
    assert_eq!(tomcat.batch, [Share::Percent(25)]);
    assert_eq!(tomcat.tolerate, Share::Count(1));
    assert_eq!(tomcat.timeout, Duration::from_secs(600));
    let actions: Vec<_> = tomcat.actions.iter().map(ToString::to_string).collect();
    assert_eq!(actions, ["task drain", "converge", "task undrain", "ready: http://localhost:8080/"]);
}

#[test]
fn encoding_and_whitespace_do_not_change_a_workflow() {
    let utf16: Vec<u8> = format!("\u{feff}{WEB_STACK}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [
        format!("\u{feff}{WEB_STACK}"),
        WEB_STACK.replace('\n', "\r\n"),
        WEB_STACK.replace('\n', "  \n\n"),
        format!("---\n{WEB_STACK}---\n"),
        WEB_STACK.replace("[mysql]", "mysql"),
        WEB_STACK.replace("steps:", "description:\nsteps:"),
        decode(&utf16).unwrap(),
    ] {
        assert_eq!(check_valid(&variant), check_valid(WEB_STACK), "{variant:?}");
    }
    assert_eq!(decode(b"name: a\n# caf\xe9\n").unwrap_err().line, 2);
}

#[test]
fn json_is_the_same_workflow() {
    let document = to_json(WEB_STACK).unwrap();
    assert_eq!(check_valid(&document.to_string()), check_valid(WEB_STACK));
    let with_tabs = format!("{document:#}").replace("  ", "\t");
    assert_eq!(check_valid(&with_tabs), check_valid(WEB_STACK));
}

#[test]
fn reports_every_problem_with_its_line() {
    let source = r#"steps:
  mysql:
    after: [tomcat]
    nodes: rol = "mysql"
    do: converg
    do: converge
  tomcat:
    after: [mysql, mysq]
    nodes: role = "tomcat"
    timout: 1m
    batch: 0
    ready: { tcp: 70000 }
  idle: {}
"#;
    assert_eq!(
        problems(source),
        [
            "3: These steps wait for each other in a cycle: mysql after tomcat after mysql",
            "4: In the selector, at character 1: “rol” is not a field | Did you mean “role”?",
            "5: Unknown action “converg” | Did you mean “converge”?",
            "6: “do” is given twice; the first is on line 5 | Keep one of them.",
            "8: There is no step named “mysq” | Did you mean “mysql”?",
            "10: Unknown key “timout” | Did you mean “timeout”?",
            "11: “batch” must be a count from 1, or a percentage from 1% to 100%, not “0”",
            "12: “tcp” must be a port or HOST:PORT, not “70000”",
            "13: This step has no “nodes”, such as: nodes: role = \"web\"",
            "13: This step has neither “do” nor “ready”",
        ]
    );
    assert_eq!(check(source, Some("w"), &library()).workflow.steps.len(), 3, "a broken graph can still be drawn");
}

#[test]
fn refuses_each_kind_of_fault() {
    let step = |fields: &str| format!("steps:\n  a: {{ nodes: 'name ~ \".\"', {fields} }}\n");
    for (source, expected) in [
        (String::new(), "1: The file is empty"),
        ("steps: [a\n".into(), "not valid YAML"),
        ("[".repeat(1000), "at most 32 levels deep"),
        ("steps: {}".into(), "at least one step"),
        (format!("name: other\n{}", step("do: converge")), "being saved as “w”"),
        (format!("{0}---\n{0}", step("do: converge")), "4: A file holds one document"),
        (format!("{}  a: {{}}\n", step("do: converge")), "3: “a” is given twice"),
        (step("do: converge, after: a"), "a after a"),
        (step("do: converge, timeout: 10"), "with its unit"),
        (step("do: converge, when: always"), "needs “after”"),
        (step("do: converge, deadline: 1m"), "no effect without “quorum”"),
        (step("do: converge, quorum: 3, tolerate: 1"), "cannot be used with “quorum”"),
        (step("do: converge, batch: []"), "“batch” has no value"),
        ("name:\u{a0}w\nsteps: {}".into(), "Line 1 has a no-break space"),
        ("```yaml\nsteps: {}\n```".into(), "Remove the ``` lines"),
        (step("do: converge, per: rack"), "facts.PATH"),
        (step("do: { service: --all, action: stop }"), "a name of letters"),
        (step("do: { service: a }"), "needs an “action”"),
        (step("wait: 1m"), "“nodes” cannot be used with “wait”"),
        (step("do: { task: t, with: { a: '{{ parameters.x }}' } }"), "no parameter named “x”"),
        (step("do: { task: t, with: { a: '{{ params.x }}' } }"), "not something that a template can refer to"),
        (step("do: { task: t, with: { a: '{{ steps.a.outputs.x }}' } }"), "must come after it"),
        (
            format!("parameters: {{ s: {{ type: secret }} }}\n{}", step("do: { disable: '{{ parameters.s }}' }")),
            "3: “s” is a secret",
        ),
        (
            format!("parameters: {{ s: {{ type: secret, default: hunter2 }} }}\n{}", step("do: converge")),
            "cannot be written in the file",
        ),
        (
            format!("parameters: {{ n: {{ type: integer, default: many }} }}\n{}", step("do: converge")),
            "of the type integer",
        ),
        ("steps: { a: { workflow: absent } }".into(), "no workflow named “absent”"),
        ("steps: { a: { workflow: base, with: { colour: red } } }".into(), "base has no parameter “colour”"),
        ("steps: { a: { workflow: calls-w } }".into(), "in a cycle: w → calls-w → w"),
        ("extends: extends-w".into(), "1: In extends-w: These workflows use each other in a cycle: w → extends-w → w"),
        ("extends: w".into(), "in a cycle: w → w"),
        (step("do: []"), "from 1 to 50 actions"),
        (step("do: { task: ../../bin/sh }"), "not a valid task name"),
        (step("do: { task: t, with: { a=b: 1 } }"), "is not a valid parameter name"),
        (step("do: { task: t, with: { a: { b: 1, b: 2 } } }"), "“b” is given twice"),
        (step("do: { converge: {}, with: {} }"), "“with” cannot be used with “converge”"),
        (step("ready: { tcp: 1, http: 'http://a/' }"), "exactly one of"),
        (step("ready: { http: 'localhost:80' }"), "http:// or https://"),
        (step("ready: { http: 'http://a:99999/' }"), "http:// or https://"),
    ] {
        let found = problems(&source);
        assert!(matches!(found.as_slice(), [only] if only.contains(expected)), "{source}: {found:?}");
    }
}

#[test]
fn a_file_over_a_limit_is_refused_with_that_limit() {
    let wide_aliases: String =
        (1..20).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let deep_aliases: String = (1..60).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    let steps: String = (0..=MAX_STEPS).map(|n| format!("  s{n}: {{}}\n")).collect();
    for (source, expected) in [
        ("#".repeat(MAX_FILE_BYTES + 1), "at most 256 KiB"),
        (format!("{}{}", "[".repeat(100), "]".repeat(100)), "at most 32 levels"),
        (format!("a0: &a0 x\n{deep_aliases}"), "at most 32 levels"),
        (format!("a0: &a0 x\n{wide_aliases}"), "at most 4 MiB"),
        (format!("steps:\n{steps}"), "at most 500 steps"),
    ] {
        let found = problems(&source);
        assert!(found[0].contains(expected), "{found:?}");
    }
}

#[test]
fn a_step_can_merge_another() {
    let workflow = check_valid(
        "name: w\nsteps:\n  a: &a { nodes: role = 'a', do: converge, tolerate: 2 }\n  b: { <<: *a, tolerate: 3 }\n",
    );
    let merged = workflow.steps[1].rollout().unwrap();
    assert_eq!(merged.nodes, "role = 'a'");
    assert_eq!(merged.tolerate, Share::Count(3));
}

#[test]
fn parameters_keep_what_was_written() {
    let document =
        to_json("{ version: 1.10, mode: 0644, country: no, port: 80, ratio: 0.5, on: true, text: '5' }").unwrap();
    let expected = json!({
        "version": "1.10", "mode": "0644", "country": "no", "port": 80, "ratio": 0.5, "on": true, "text": "5",
    });
    assert_eq!(document, expected);
}

#[test]
fn a_file_overrides_and_removes_parts_of_the_one_that_it_extends() {
    let checked = check(
        "extends: base\nsteps:\n  d: { wait: 3m }\n  a: { batch: 2, tolerate: null }\n  c: null\n",
        Some("w"),
        &library(),
    );
    assert_eq!(checked.problems, []);
    assert_eq!(checked.workflow.steps.iter().map(|step| step.name.as_str()).collect::<String>(), "abd");
    assert_eq!(checked.document["steps"]["a"], json!({ "nodes": "role = 'a'", "do": "converge", "batch": 2 }));
    assert_eq!(checked.workflow.name, "w");
    assert_eq!(checked.workflow.parameters.len(), 1);
}

#[test]
fn nested_workflows_that_expand_exponentially_are_refused() {
    let level = |number: usize| {
        format!(
            "steps:\n{}",
            (0..20).map(|step| format!("  s{step}: {{ workflow: l{} }}\n", number + 1)).collect::<String>()
        )
    };
    let mut library = Library((1..7).map(|number| (format!("l{number}"), (1, level(number)))).collect());
    library.0.insert("l7".into(), (1, "steps: { a: { wait: 1s } }".into()));
    assert!(check(&level(0), Some("w"), &library).problems[0].message.contains("at most 1 MiB"));
}

#[test]
fn parameters_are_read_in_their_types() {
    let workflow = check_valid(concat!(
        "name: w\n",
        "parameters:\n",
        "  n: { type: integer }\n",
        "  l: { type: list, default: [] }\n",
        "  c: { choices: [a, b], default: a }\n",
        "steps: { a: { wait: 1s } }",
    ));
    let bind = |given: serde_json::Value| workflow.bind(given.as_object().unwrap()).map(serde_json::Value::from);
    assert_eq!(bind(json!({ "n": " 5", "l": "x, y" })), Ok(json!({ "n": 5, "l": ["x", "y"], "c": "a" })));
    let faults = "w has no parameter “m”. The parameter “n” must be given. “c” must be one of a, b, not “z”";
    assert_eq!(bind(json!({ "m": 1, "c": "z" })), Err(faults.into()));
}

#[test]
fn the_schema_has_the_same_keys_as_the_checker() {
    let schema: serde_json::Value = serde_json::from_str(SCHEMA).unwrap();
    let definitions = &schema["$defs"];
    let sorted =
        |keys: &[&'static str]| keys.iter().map(|key| key.to_string()).collect::<std::collections::BTreeSet<_>>();
    let keys_of = |objects: &[serde_json::Value]| {
        objects
            .iter()
            .filter_map(|object| object["properties"].as_object())
            .flat_map(|map| map.keys().cloned())
            .collect()
    };
    for (objects, keys) in [
        (std::slice::from_ref(&schema), KEYS.to_vec()),
        (std::slice::from_ref(&definitions["step"]), step::keys()),
        (std::slice::from_ref(&definitions["parameter"]), parameters::KEYS.to_vec()),
    ] {
        assert_eq!(sorted(&keys), keys_of(objects));
    }
}
