//! Tests that edits from the graph editor change a workflow's text as little as possible.

use serde_json::{Value, json};

use super::tests::library;
use super::*;
use crate::executions::workflow::{Edit, set_at};

const FILE: &str = r#"# The shop
name: w
steps:
  # The database
  mysql:
    do: converge   # slow
    nodes: role = "mysql"

  tomcat:
    after: [mysql] # needs it
    nodes: role = "tomcat"
    do:
      # first
      - task: drain
        with: { pool: web }
      - converge
  lb: { nodes: role = "lb", do: converge }
# The end
"#;

/// Makes an edit that sets the value at a dotted path.
fn set(path: &str, value: Value) -> Edit {
    Edit::Set { path: path.split('.').map(str::to_owned).collect(), value }
}

fn connect(earlier: &str, later: &str) -> Edit {
    Edit::Connect { earlier: earlier.into(), later: later.into() }
}

/// Returns `source` after the edit, which must succeed.
#[track_caller]
fn edited(source: &str, change: &Edit) -> String {
    edit(source, "w", &library(), change).unwrap_or_else(|why| panic!("{why}\n{change:?}\n{source}"))
}

#[test]
fn an_edit_changes_only_its_own_text() {
    let drain = json!({ "task": "drain", "with": { "pool": "web" } });
    for (change, old, new) in [
        (set("steps.mysql.do", json!("reboot")), "do: converge   #", "do: reboot   #"),
        (
            set("steps.mysql.do", json!(["converge", "reboot"])),
            "do: converge   # slow",
            "do:   # slow\n      - converge\n      - reboot",
        ),
        (set("steps.mysql.ready", json!({ "tcp": 1 })), "\"mysql\"\n", "\"mysql\"\n    ready: { tcp: 1 }\n"),
        (set("steps.tomcat.batch", json!([1, "10%"])), "\"tomcat\"\n", "\"tomcat\"\n    batch: [1, 10%]\n"),
        (
            set("steps.tomcat.do", json!([{ "task": "drain", "with": { "pool": "a: b" } }, "converge"])),
            "pool: web",
            "pool: \"a: b\"",
        ),
        (set("steps.tomcat.do", json!([drain, "reboot", "converge"])), "web }\n", "web }\n      - reboot\n"),
        (set("steps.tomcat.do", json!([drain])), "      - converge\n", ""),
        (set("steps.lb.do", Value::Null), ", do: converge }", " }"),
        (
            set("steps.new", json!({ "do": "converge", "nodes": "role = \"x\"" })),
            "# The end",
            "  new:\n    nodes: role = \"x\"\n    do: converge\n# The end",
        ),
        (set("description", json!("yes")), "name: w\n", "name: w\ndescription: \"yes\"\n"),
        (connect("lb", "tomcat"), "[mysql]", "[mysql, lb]"),
        (connect("mysql", "lb"), "lb: { nodes", "lb: { after: [mysql], nodes"),
        (Edit::Disconnect { earlier: "mysql".into(), later: "tomcat".into() }, "after: [mysql] # needs", "# needs"),
    ] {
        assert_eq!(edited(FILE, &change), FILE.replacen(old, new, 1), "{change:?}");
    }
}

#[test]
fn a_comment_moves_with_its_action_and_goes_only_with_it() {
    let drain = concat!(
        "      # Out of the pool\n",
        "      - task: drain\n",
        "        with:\n",
        "          # LB name\n",
        "          pool: web\n",
        "          force: false # NEVER true in prod\n",
    );
    let converge = "      # Then\n      - converge # slow\n";
    let file = |actions: &[&str]| format!("steps:\n  a:\n    do:\n{}    nodes: x\n", actions.concat());
    let task = json!({ "task": "drain", "with": { "pool": "web", "force": false } });
    for (actions, expected) in [
        (json!(["converge", task]), file(&[converge, drain])),
        (json!(["converge"]), file(&[converge])),
        (json!([task]), file(&[drain])),
    ] {
        assert_eq!(edited(&file(&[drain, converge]), &set("steps.a.do", actions)), expected);
    }
}

#[test]
fn renaming_or_removing_a_step_updates_the_references_to_it() {
    let file = FILE.replace("pool: web", "pool: '{{ steps.mysql.node }}'");
    let expected = file
        .replace("  mysql:", "  db:")
        .replace("[mysql]", "[db]")
        .replace("'{{ steps.mysql.node }}'", "\"{{ steps.db.node }}\"");
    assert_eq!(edited(&file, &Edit::Rename { step: "mysql".into(), to: "db".into() }), expected);
    let removed = edited(FILE, &Edit::Remove { steps: vec!["mysql".into()] });
    assert!(
        !removed.contains("mysql") && !removed.contains("The database") && removed.contains("# first"),
        "{removed}"
    );
}

#[test]
fn a_dependency_that_closes_a_cycle_is_refused_with_that_cycle() {
    let chain = edited(FILE, &connect("tomcat", "lb"));
    assert_eq!(
        edit(&chain, "w", &library(), &connect("lb", "mysql")).unwrap_err(),
        "That connection would create a cycle: mysql after lb after tomcat after mysql"
    );
    assert_eq!(
        edit(&chain, "w", &library(), &connect("lb", "lb")).unwrap_err(),
        "That connection would create a cycle: lb after lb"
    );
}

#[test]
fn an_inherited_step_gets_only_its_differences() {
    let changes = [
        set("steps.a.batch", json!(5)),
        set("steps.a.tolerate", Value::Null),
        Edit::Remove { steps: vec!["c".into()] },
    ];
    let file = changes.iter().fold("extends: base\n".to_owned(), |file, change| edited(&file, change));
    assert_eq!(file, "extends: base\nsteps:\n  a:\n    batch: 5\n    tolerate: null\n  c: null\n");
}

#[test]
fn changing_an_anchored_step_leaves_its_aliases_as_they_were() {
    let file = edited("steps:\n  a: &a { wait: 1m }\n  b: *a\n", &set("steps.a.wait", json!("2m")));
    assert_eq!(to_json(&file).unwrap(), json!({ "steps": { "a": { "wait": "2m" }, "b": { "wait": "1m" } } }));
}

#[test]
fn any_series_of_edits_gives_the_wanted_document_in_any_layout() {
    let texts = [
        "a",
        "",
        " x",
        "a: b",
        "# c",
        "it's \"é\"",
        "line\nbreak",
        "1.10",
        "null",
        "[x]",
        "{{ x }}",
        "- y",
        "a,b",
        "\u{85}\t\\",
    ];
    let layouts = [
        FILE.to_owned(),
        FILE.replace("  ", "    ").replace("  with", "with"),
        format!("{:#}", to_json(FILE).unwrap()),
        "name: w\nsteps:".to_owned(),
        concat!(
            "description: |\n  Größe\n  two\n\n",
            "steps:\n  mysql:\n    ready:\n",
            "    do:\n    - converge:\n    - >-\n      reboot\n",
            "    after:\n      - x\n",
        )
        .to_owned(),
    ];
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut file = layouts[rng.usize(..layouts.len())].clone();
        let mut wanted = to_json(&file).unwrap();
        for _ in 0..8 {
            let text = texts[rng.usize(..texts.len())];
            let values = [
                Value::Null,
                json!(text),
                json!(3),
                json!([text]),
                json!(["converge", { "task": text, "with": { "a": [text] } }]),
                json!({ "tcp": text }),
                json!({}),
            ];
            let step = ["steps.mysql", "steps.tomcat", "steps.lb", "steps.new"][rng.usize(..4)];
            let path = match rng.u8(..8) {
                0 => "description".to_owned(),
                1 => step.to_owned(),
                _ => format!("{step}.{}", ["after", "nodes", "do", "ready"][rng.usize(..4)]),
            };
            let change = set(&path, values[rng.usize(..values.len())].clone());
            let Edit::Set { path, value } = change.clone() else { unreachable!() };
            set_at(&mut wanted, &path, value);
            file = edited(&file, &change);
            assert_eq!(to_json(&file).unwrap(), wanted, "seed {seed}: {file}");
        }
    }
}
