//! Tests of parsing selectors and matching nodes against them.

use chrono::DateTime;
use serde_json::json;

use super::*;
use crate::fleet::node::{NodeId, NodeState, Presence};

/// Whether the selector `text` matches a sample web server.
fn matches(text: &str) -> bool {
    let node = Node {
        id: NodeId(1),
        name: "web12.example.test".into(),
        role: Some("web".into()),
        role_source: None,
        environment: None,
        tool: None,
        code_version: None,
        cause: None,
        state: NodeState::Changed,
        presence: Presence::Online,
        presence_since: DateTime::UNIX_EPOCH,
        first_seen_at: DateTime::UNIX_EPOCH,
        last_run_at: None,
        agent_version: None,
        disabled: None,
        image: None,
        compiler: None,
    };
    let facts = json!({
        "os": { "family": "Debian", "release": { "major": "12" } },
        "load": 0.5, "virtual": true, "canary": "true", "disks": ["sda", "sdb"],
        "interfaces": { "eth0.100": { "mtu": 1500 } },
    });
    let selector = Selector::parse(text).unwrap();
    selector.matches(&node, &|position| selector.fact_paths()[position].find(facts.as_object().unwrap()))
}

#[test]
fn selectors_that_describe_the_node_match_it() {
    for text in [
        r#"role = "web" and facts.os.family = 'Debian'"#,
        r#"certname ~ "^web\d+\." AND presence != "offline""#,
        r#"name ~ "^web\\d+""#,
        r#"role in ["db", "web",]"#,
        r#"role not in ["db"] and name !~ "^db""#,
        r#"role = "web" or role = "db" and state = "failed""#,
        r#"not role = "db" and !(state = "failed")"#,
        "facts.os.release.major > 9 and facts.os.release.major = 12",
        "facts.load < 0.75 and facts.load >= 0.5 and facts.load > -1",
        "facts.virtual = true and facts.canary = true",
        r#"facts.interfaces."eth0.100".mtu = 1500"#,
        r#"facts.disks[1] = "sdb" and facts.disks.0 = "sda""#,
        r#"facts.absent != "x" and environment is null and facts.os is not null"#,
    ] {
        assert!(matches(text), "{text}");
    }
}

#[test]
fn selectors_that_do_not_describe_the_node_do_not_match_it() {
    for text in [
        r#"(role = "web" or role = "db") and state = "failed""#,
        r#"role = "WEB""#,
        "role in []",
        "facts.absent < 1",
        "facts.load < 0.5",
        r#"facts.absent ~ """#,
        r#"facts.os = "Debian""#,
        r#"environment = """#,
    ] {
        assert!(!matches(text), "{text}");
    }
}

#[test]
fn errors_name_the_place_and_the_fix() {
    for (text, expected) in [
        (r#"rloe = "web""#, "“rloe” is not a field (at character 1). Did you mean “role”?"),
        ("kernel = 1", "For a fact, write facts.kernel."),
        ("role = web", "Put text in quotes: \"web\"."),
        (r#"role == "web""#, "(at character 7). Write a single “=”."),
        (r#"role = "web"#, "no closing \""),
        (r#"role = "a" && role = "b""#, "Write “and”."),
        (r#"state = "faild""#, "Did you mean “failed”?"),
        (r#"name ~ "(""#, "unclosed group"),
        (r#"facts.load < "1""#, "Expected a number"),
        (r#"(role = "a""#, "Expected “)”, but found the end"),
        ("", "Expected a field"),
    ] {
        let error = Selector::parse(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn a_selector_over_a_limit_is_refused_with_that_limit() {
    let many = |term: &dyn Fn(usize) -> String| (0..40).map(term).collect::<Vec<_>>().join(" or ");
    for (text, expected) in [
        ("(".repeat(10_000), "32 levels"),
        ("not ".repeat(10_000), "32 levels"),
        (" ".repeat(MAX_BYTES + 1), "64 KiB"),
        (many(&|n| format!("facts.f{n} = 1")), "32 facts"),
        (many(&|n| format!("name ~ '{n}'")), "16 patterns"),
        (r#"name ~ "(a{1000}){1000}""#.to_owned(), "size limit"),
    ] {
        let error = Selector::parse(&text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn random_tokens_parse_or_give_an_error_inside_the_text() {
    let pieces = [
        "role", "facts", ".", "[", "]", "(", ")", "=", "~", "<", "in", "not", "is", "and", "\"é\"", "'", "1", " ", ",",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        if let Err(error) = Selector::parse(&text) {
            assert!((1..=text.chars().count() + 1).contains(&error.column), "{text}");
        }
    }
}
