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
        conflict: Vec::new(),
        traits: vec!["ams".into(), "pci".into()],
        first_seen_at: DateTime::UNIX_EPOCH,
        last_run_at: None,
        agent_version: None,
        updates: None,
        disabled: None,
        image: None,
        compiler: None,
    };
    let facts = json!({
        "os": { "family": "Debian", "release": { "major": "12" } },
        "load": 0.5, "virtual": true, "canary": "true", "disks": ["sda", "sdb"],
        "cpus": 4, "tags": ["web", "nopatch"], "ports": [80, "443"], "none": [], "motd": "one\ntwo",
        "interfaces": { "eth0.100": { "mtu": 1500 } },
    });
    let selector = Selector::parse(text).unwrap();
    selector.matches(&node, &|position| selector.fact_paths()[position].find(facts.as_object().unwrap()), &|_| false)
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
fn a_test_of_a_list_holds_if_it_holds_for_any_element() {
    for (text, expected) in [
        (r#"facts.tags = "nopatch""#, true),
        (r#"facts.tags ~ "^no""#, true),
        (r#"facts.tags in ["db", "web"]"#, true),
        ("facts.ports > 100 and facts.ports = 443 and facts.ports < 100", true),
        (r#"facts.tags != "db" and facts.tags !~ "^db" and facts.none != "db""#, true),
        ("facts.none is not null", true),
        (r#"facts.tags != "nopatch""#, false),
        (r#"facts.tags !~ "patch""#, false),
        (r#"facts.tags not in ["web"]"#, false),
        (r#"facts.os ~ "Debian""#, false),
    ] {
        assert_eq!(matches(text), expected, "{text}");
    }
}

#[test]
fn quotes_around_a_number_or_a_boolean_change_nothing() {
    assert!(!matches(r#"facts.virtual != "true""#));
    assert!(matches(r#"facts.cpus = "4" and facts.cpus ~ "^4$" and facts.virtual ~ "^true$" and facts.cpus < "16""#));
    assert!(matches("facts.cpus = 4.0 and facts.load = 0.50 and facts.cpus < 4e9"));
}

#[test]
fn dotted_text_compares_by_its_parts_and_a_number_as_a_number() {
    let releases = json!(["7.9.2009", "8.1", "8.9", "8.10", "5.10.0-28-amd64", 8.7, "512.00 MiB"]);
    let matching = |text: &str| {
        let selector = Selector::parse(text).unwrap();
        let all = releases.as_array().unwrap().iter();
        json!(all.filter(|release| selector.matches_named("", &|_| Some(release))).collect::<Vec<_>>())
    };
    assert_eq!(matching("facts.release < 8.6"), json!(["7.9.2009", "8.1", "5.10.0-28-amd64"]));
    assert_eq!(matching("facts.release >= 8.10"), json!(["8.10", 8.7]));
    assert_eq!(matching("facts.release = 8.1"), json!(["8.1"]));
    assert_eq!(matching("facts.release = 8.10"), json!(["8.10"]));
    assert_eq!(
        matching("facts.release > 5.9.16 and facts.release <= 7.9.2009"),
        json!(["7.9.2009", "5.10.0-28-amd64"])
    );
}

#[test]
fn a_dot_in_a_pattern_matches_a_line_break_as_in_pql() {
    assert!(matches(r#"facts.motd ~ "one.two""#));
}

#[test]
fn a_condition_that_fits_no_node_says_what_was_probably_meant() {
    let values = [Scalar::Text("web-1.example.test"), Scalar::Text("front")];
    let warning = |text: &str| Selector::parse(text).unwrap().conditions()[0].warning(&values).unwrap_or_default();
    assert_eq!(warning(r#"name = "*web*""#), r#"“=” and “!=” take no patterns. Use “~” or “!~” with "web"."#);
    assert_eq!(
        warning(r#"name = "web-*.test""#),
        r#"“=” and “!=” take no patterns. Use “~” or “!~” with "^web-.*\\.test$"."#
    );
    assert_eq!(warning(r#"name ~ "/web/""#), r#"Slashes in a pattern are matched too. Write it as "web"."#);
    assert!(warning(r#"name != "^web""#).ends_with(r#"with "^web"."#));
    assert!(warning(r#"code_version = "fro""#).ends_with("only the start of “front”."));
    for sound in [r#"name != "web-5.example.test""#, r#"facts.cron = "*/10 * * * *""#, r#"facts.path ~ "/opt/""#] {
        assert_eq!(warning(sound), "", "{sound}");
    }
    assert_eq!(warning(r#"role != "frnot""#), r#"No node has role = "frnot". Did you mean “front”?"#);
    assert!(warning("facts.memory > 8").contains("not numbers or versions"));
    assert_eq!(warning(r#"role = "front""#), "");
    assert_eq!(warning(r#"role = "database""#), "");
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
        (r#"facts.load < "high""#, "Expected a number or a version"),
        (r#"name =~ "web""#, "write “~” alone."),
        ("name ~ /web/", r#"in quotes, as in name ~ "^web"."#),
        (r#"name ~ "*web*""#, r#"Write "web"."#),
        (r#"role in ("web", "db")"#, r#"Write a list as ["a", "b"]."#),
        (r#"role = ["web"]"#, "write “in”"),
        (r#"$facts['os']['family'] = "Debian""#, "as in facts.os.family."),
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

#[test]
fn a_mistake_about_a_class_a_resource_or_a_package_is_named() {
    for (text, message) in [
        ("resource = '/etc/motd'", "“/etc/motd” is not a resource"),
        ("class < 'a'", "A class cannot be compared with < or >. Use =, !=, ~ or “in”"),
        ("packages = 'vim'", "Expected “.” and the name of a package, but found “=”"),
        ("packages.vim < 'latest'", "Expected a number or a version, but found “latest”"),
    ] {
        assert_eq!(Selector::parse(text).unwrap_err().message, message);
    }
}
