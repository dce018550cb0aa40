//! Tests of the query language on a few rows. `scripts/lab/differential` compares it with PuppetDB itself.

use serde_json::{Value, json};

use super::*;

fn read(text: &str) -> Result<Query> {
    Query::read(None, Some(&pql::parse(text)?))
}

/// Runs a PQL query on the inventory of three nodes, `a`, `b` and `c`.
fn run_query(text: &str) -> Value {
    let query = read(text).unwrap();
    let mut answer = Answer::new(&query);
    let mut row = Row::for_query(&query);
    for (name, environment, facts) in [
        ("a", json!("production"), json!({ "os": { "family": "Debian" }, "cores": 2, "disks": ["sda", "sdb"] })),
        ("b", json!("production"), json!({ "os": { "family": "RedHat" }, "cores": 16, "a.b": true })),
        ("c", Value::Null, json!({ "os": {} })),
    ] {
        row.set("certname", || name);
        row.set("environment", || environment);
        row.set("facts", || facts);
        answer.offer(&row).unwrap();
    }
    answer.finish().into_values().collect()
}

#[test]
fn conditions_keep_the_rows_that_puppetdb_would() {
    for (condition, expected) in [
        ("facts.os.family = 'Debian' or facts.cores > 9", "ab"),
        ("facts.os.family != 'Debian'", "bc"),
        ("environment != 'staging'", "ab"),
        ("!(facts.os.family ~ '^D')", "b"),
        ("!(facts.cores > 9)", "a"),
        ("environment is null", "c"),
        ("facts.disks = ['sdb'] and facts.disks[0] = 'sda' and facts.disks.1 = 'sdb'", "a"),
        ("facts.disks = 'sda'", ""),
        ("facts.\"a.b\" = true", "b"),
        ("certname in ['c', 'a'] order by certname desc", "ca"),
        ("order by environment desc, certname limit 2 offset 1", "ab"),
    ] {
        let rows = run_query(&format!("inventory[certname] {{ {condition} }}"));
        let names: String = rows.as_array().unwrap().iter().map(|row| row["certname"].as_str().unwrap()).collect();
        assert_eq!(names, expected, "{condition}");
    }
}

#[test]
fn functions_aggregate_each_group_and_give_one_row_when_nothing_matches() {
    let grouped =
        run_query("inventory[environment, count(), max(certname)] { group by environment order by count desc }");
    assert_eq!(
        grouped,
        json!([
            { "environment": "production", "count": 2, "max": "b" },
            { "environment": null, "count": 1, "max": "c" },
        ])
    );
    assert_eq!(run_query("inventory[count(), min(certname)] { certname = 'x' }"), json!([{ "count": 0, "min": null }]));
}

#[test]
fn a_partly_known_row_is_ruled_out_only_when_it_can_no_longer_match() {
    let query = read("facts { certname = 'a' and (name = 'x' or !(value = 1)) }").unwrap();
    let mut row = Row::for_query(&query);
    assert!(query.filter.may_hold(&row));
    row.set("certname", || "a");
    row.set("name", || "y");
    assert!(query.filter.may_hold(&row));
    row.set("value", || 1);
    assert!(!query.filter.may_hold(&row));
}

#[test]
fn an_error_names_the_wrong_or_unsupported_part() {
    for (text, expected) in [
        ("hosts {}", "“hosts” is not supported"),
        ("nodes { nmae = 'a' }", "“nmae” is not a field of nodes"),
        ("nodes { certname = a }", "at character 20"),
        ("nodes { certname > 'a' }", "“>”"),
        ("nodes { report_timestamp > 'yesterday' }", "takes a time"),
        ("nodes { certname ~ '(?=a)' }", "look-around"),
        (r"nodes { certname ~ '\bweb' }", r"\b"),
        ("nodes[certname, count()] {}", "group by it too"),
        ("reports[to_string(end_time, 'TZ')] {}", "to_string() with \"TZ\" is not supported"),
        ("reports { logs = 'a' }", "cannot be searched"),
        ("inventory[facts.a.match(\"e.*\")] {}", "match() is supported only in comparisons"),
        ("nodes { certname in facts[certname, name] {} }", "as many fields"),
        (&format!("nodes {{ {} }}", "(".repeat(5000)), "64 levels"),
        (&format!("nodes {{ a = {} }}", "[".repeat(5000)), "64 levels"),
    ] {
        let error = read(text).unwrap_err().0;
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn a_collector_is_recognised_only_in_its_exact_form() {
    let mut ast = json!([
        "and",
        ["=", "type", "Host"],
        ["=", "exported", true],
        ["not", ["=", "certname", "lb"]],
        ["or", ["=", "tag", "a"], ["not", ["=", ["parameter", "ip"], "b"]]]
    ]);
    let collector = Collector::recognise(&ast).unwrap();
    assert_eq!(collector.node, "lb");
    assert_eq!(collector.words(), r#"tag == "a" or ip != "b""#);
    ast[2][2] = false.into();
    assert_eq!(Collector::recognise(&ast), None);
}

#[test]
fn many_top_level_clauses_do_not_deepen_the_filter() {
    let clauses = std::iter::repeat_n(json!(["=", "certname", "a"]), 50_000);
    let ast: Value = [json!("from"), json!("nodes")].into_iter().chain(clauses).collect();
    let query = Query::read(None, Some(&ast)).unwrap();
    assert_eq!(query.filter.conjuncts().len(), 50_000);
}

#[test]
fn each_expensive_construct_is_allowed_up_to_its_limit() {
    for (start, part, separator, end, limit, expected) in [
        ("nodes {", "certname ~ 'a'", " or ", "}", 100, "100 regular expressions"),
        ("fact_contents { path ~> [", "'a'", ",", "] }", 100, "100 regular expressions"),
        ("nodes { certname ~ '(?i)", "[a-c]", "", "' }", 100, "100 character classes"),
        ("nodes {", "facts { name = 'a' }", " or ", "}", 200, "200 subqueries"),
        ("nodes {", "certname in facts[certname] {}", " or ", "}", 200, "200 subqueries"),
        ("nodes[", "certname", ",", "] {}", 500, "at most 500"),
        ("nodes { order by ", "certname", ",", " }", 500, "at most 500"),
        ("nodes[certname] { group by ", "certname", ",", " }", 500, "at most 500"),
    ] {
        let repeated = |count: usize| read(&format!("{start}{}{end}", vec![part; count].join(separator)));
        assert_eq!(repeated(limit).err(), None, "{part}");
        let error = repeated(limit + 1).unwrap_err().0;
        assert!(error.contains(expected), "{part}: {error}");
    }
    assert!(read(&format!("nodes {{ certname ~ '{}' }}", "a".repeat(70_000))).unwrap_err().0.contains("64 KiB"));
}
