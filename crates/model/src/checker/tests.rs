use std::time::Duration;

use serde_json::json;

use super::*;
use crate::workflow::{Action, Batch, Check};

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

#[track_caller]
fn clean(source: &str) -> Workflow {
    let checked = check(source, None);
    assert_eq!(checked.problems, []);
    checked.workflow
}

fn problems(source: &str) -> Vec<String> {
    let line = |problem: Problem| {
        let suggestion = problem.suggestion.map(|text| format!(" | {text}")).unwrap_or_default();
        format!("{}: {}{suggestion}", problem.line, problem.message)
    };
    check(source, Some("w")).problems.into_iter().map(line).collect()
}

#[test]
fn reads_every_field() {
    let workflow = clean(WEB_STACK);
    let [mysql, tomcat] = workflow.steps.as_slice() else { panic!("{workflow:?}") };
    assert_eq!(mysql.actions[1], Action::Ready(Check::Tcp { host: "localhost".into(), port: 3306 }));
    assert_eq!((tomcat.after.as_slice(), tomcat.batch, tomcat.tolerate), ([0].as_slice(), Batch::Percent(25), 1));
    assert_eq!(tomcat.timeout, Duration::from_secs(600));
    let actions: Vec<_> = tomcat.actions.iter().map(ToString::to_string).collect();
    assert_eq!(actions, ["task drain", "converge", "task undrain", "ready: http://localhost:8080/"]);
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let utf16: Vec<u8> = format!("\u{feff}{WEB_STACK}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [
        format!("\u{feff}{WEB_STACK}"),
        WEB_STACK.replace('\n', "\r\n"),
        WEB_STACK.replace('\n', "  \n\n"),
        format!("---\n{WEB_STACK}---\n"),
        WEB_STACK.replace("[mysql]", "mysql"),
        decode(&utf16).unwrap(),
    ] {
        assert_eq!(clean(&variant), clean(WEB_STACK), "{variant:?}");
    }
    assert_eq!(decode(b"name: a\n# caf\xe9\n").unwrap_err().line, 2);
}

#[test]
fn json_is_the_same_workflow() {
    let document = to_json(WEB_STACK).unwrap();
    assert_eq!(clean(&document.to_string()), clean(WEB_STACK));
    let with_tabs = format!("{document:#}").replace("  ", "\t");
    assert_eq!(clean(&with_tabs), clean(WEB_STACK));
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
            "6: “do” is given twice; the first is on line 5",
            "8: There is no step named “mysq” | Did you mean “mysql”?",
            "10: Unknown key “timout” | Did you mean “timeout”?",
            "11: “batch” must be a count from 1, or a percentage from 1% to 100%, not “0”",
            "12: “tcp” must be a port or HOST:PORT, not “70000”",
            "13: This step has no “nodes”, such as: nodes: role = \"web\"",
            "13: This step has neither “do” nor “ready”",
        ]
    );
    assert_eq!(check(source, Some("w")).workflow.steps.len(), 3, "a broken graph can still be drawn");
}

#[test]
fn refuses_each_kind_of_fault() {
    let step = |fields: &str| format!("steps:\n  a: {{ nodes: 'name ~ \".\"', {fields} }}\n");
    for (source, expected) in [
        (String::new(), "1: The file is empty"),
        ("steps: [a\n".into(), "not valid YAML"),
        ("steps: {}".into(), "at least one step"),
        (format!("name: other\n{}", step("do: converge")), "being saved as “w”"),
        (format!("{0}---\n{0}", step("do: converge")), "4: A file holds one workflow"),
        (format!("{}  a: {{}}\n", step("do: converge")), "3: “a” is given twice"),
        (step("do: converge, after: a"), "a after a"),
        (step("do: converge, timeout: 10"), "with its unit"),
        (step("do: []"), "from 1 to 50 actions"),
        (step("do: { task: ../../bin/sh }"), "not a valid task name"),
        (step("do: { task: t, with: { a=b: 1 } }"), "cannot name a parameter"),
        (step("do: { task: t, with: { a: { b: 1, b: 2 } } }"), "“b” is given twice"),
        (step("do: { converge: {}, with: {} }"), "Only a task takes"),
        (step("ready: { tcp: 1, http: 'http://a/' }"), "exactly one of"),
        (step("ready: { http: 'localhost:80' }"), "http:// or https://"),
        (step("ready: { http: 'http://a:99999/' }"), "http:// or https://"),
    ] {
        let found = problems(&source);
        assert!(matches!(found.as_slice(), [only] if only.contains(expected)), "{source}: {found:?}");
    }
}

#[test]
fn limits_are_refused_by_name() {
    let bomb: String = (1..20).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let tower: String = (1..60).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    let steps: String = (0..=MAX_STEPS).map(|n| format!("  s{n}: {{}}\n")).collect();
    for (source, expected) in [
        ("#".repeat(MAX_FILE_BYTES + 1), "at most 256 KiB"),
        (format!("{}{}", "[".repeat(100), "]".repeat(100)), "at most 32 levels"),
        (format!("a0: &a0 x\n{tower}"), "at most 32 levels"),
        (format!("a0: &a0 x\n{bomb}"), "at most 4 MiB"),
        (format!("steps:\n{steps}"), "at most 500 steps"),
    ] {
        let found = problems(&source);
        assert!(found[0].contains(expected), "{found:?}");
    }
}

#[test]
fn a_step_can_merge_another() {
    let workflow = clean(
        "name: w\nsteps:\n  a: &a { nodes: role = 'a', do: converge, tolerate: 2 }\n  b: { <<: *a, tolerate: 3 }\n",
    );
    assert_eq!((workflow.steps[1].nodes.as_str(), workflow.steps[1].tolerate), ("role = 'a'", 3));
}

#[test]
fn parameters_keep_what_was_written() {
    let document =
        to_json("{ version: 1.10, mode: 0644, country: no, port: 80, ratio: 0.5, on: true, text: '5' }").unwrap();
    let expected = json!({ "version": "1.10", "mode": "0644", "country": "no", "port": 80, "ratio": 0.5, "on": true, "text": "5" });
    assert_eq!(document, expected);
}
