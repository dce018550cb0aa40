//! Tests of how an answer is streamed and kept.

use chrono::DateTime;
use serde_json::{Value, json};

use crate::row::time_text;
use crate::{Answer, NodeTest, Query, Row, pql};

fn read(text: &str) -> Query {
    Query::read(None, Some(&pql::parse(text).unwrap())).unwrap()
}

/// Offers 1,000 resources on ten nodes, with their lines out of order, and calls `after_each` after each.
fn offer_resources(query: &Query, answer: &mut Answer<'_>, mut after_each: impl FnMut(&mut Answer<'_>)) {
    let mut row = Row::for_query(query);
    for number in 0..1000 {
        row.set_text("certname", &format!("node{}", number % 10));
        row.set("line", || number * 7 % 1000);
        row.set_json("parameters", |json| json.push_str(&json!({ "number": number }).to_string()));
        answer.offer(&row).unwrap();
        after_each(answer);
    }
}

#[test]
fn a_streamed_answer_keeps_nothing_and_equals_a_kept_one() {
    for (clauses, expected_rows) in [
        ("", 1000),
        ("limit 0", 0),
        ("limit 3 offset 5", 3),
        ("offset 999", 1),
        ("offset 1000", 0),
        ("parameters.number < 4", 4),
        ("line < 0", 0),
    ] {
        let query = read(&format!("resources[certname, title, parameters] {{ {clauses} }}"));
        let mut text = Vec::new();
        let mut streamed = Answer::streamed(&query);
        offer_resources(&query, &mut streamed, |answer| text.append(answer.unsent().unwrap()));
        assert_eq!(streamed.bytes(), 0);
        streamed.finish().write_array(|piece| std::io::Write::write_all(&mut text, piece)).unwrap();

        let mut kept = Answer::new(&query);
        offer_resources(&query, &mut kept, |_| ());
        let kept: Vec<_> = kept.finish().into_values().collect();
        assert_eq!(kept.len(), expected_rows, "{clauses}");
        assert_eq!(serde_json::from_slice::<Vec<Value>>(&text).unwrap(), kept, "{clauses}");
    }
}

#[test]
fn an_ordered_page_and_a_subquery_keep_only_what_they_need() {
    let query = read("resources[line] { order by line desc limit 3 offset 2 }");
    let mut answer = Answer::streamed(&query);
    offer_resources(&query, &mut answer, |answer| assert!(answer.kept.len() <= 6));
    let rows = answer.finish();
    assert_eq!(rows.total, 1000);
    assert_eq!(rows.into_values().map(|row| row["line"].clone()).collect::<Value>(), json!([997, 996, 995]));

    let query = read("resources[certname] {}");
    let mut answer = Answer::for_subquery(&query);
    offer_resources(&query, &mut answer, |_| ());
    assert_eq!(answer.finish().len(), 10);
}

#[test]
fn json_is_copied_as_it_is_and_written_only_if_it_is_used() {
    let query = read("resources[parameters] { tags = 'a' }");
    let mut row = Row::for_answer(&query);
    row.set_json("tags", |_| panic!("only the filter reads the tags"));
    row.set_json("parameters", |json| json.push_str(r#"{"b": 1.50, "a": 2}"#));
    let mut answer = Answer::new(&query);
    answer.offer_matching(&row).unwrap();
    assert_eq!(answer.finish().into_objects().collect::<String>(), r#"{"parameters":{"b": 1.50, "a": 2}}"#);
}

#[test]
fn a_row_s_times_are_written_as_a_query_s_are() {
    let query = read("nodes[deactivated] {}");
    let mut row = Row::for_query(&query);
    for milliseconds in [0, 1_798_720_000_007, -61_000_000_000_000, -70_000_000_000_000, 300_000_000_000_000] {
        let at = DateTime::from_timestamp_millis(milliseconds).unwrap();
        row.set_time("deactivated", Some(at));
        assert_eq!(row.get("deactivated"), Some(&time_text(at).into()));
    }
}

#[test]
fn nodes_are_ruled_out_by_name_and_state() {
    for (condition, expected) in [
        ("!(certname = 'a') and type = 'File'", "bB"),
        ("node_state = 'active'", "ab"),
        ("certname = 'a' or node_state = 'inactive'", "aAB"),
        ("certname ~ 'b' or type = 'File'", "aAbB"),
    ] {
        let query = read(&format!("resources {{ {condition} }}"));
        let mut test = NodeTest::new(&query.filter);
        // A capital letter stands for an inactive node.
        let may_hold = |node: &char| test.may_hold(&node.to_lowercase().to_string(), node.is_lowercase());
        assert_eq!("aAbB".chars().filter(may_hold).collect::<String>(), expected, "{condition}");
    }
}

#[test]
fn only_the_terminus_s_kinds_of_query_are_taken_for_a_compile_s() {
    let exports = "type = 'Host' and exported = true";
    for (text, expected) in [
        (format!("resources {{ {exports} and !(certname = 'a') and (tag = 'b' or title = 'c') }}"), true),
        ("facts { certname = 'a' }".into(), true),
        (format!("resources {{ {exports} and title ~ 'a' }}"), false),
        (format!("resources {{ {exports} and certname in nodes[certname] {{}} }}"), false),
        (format!("resources {{ {exports} order by title }}"), false),
        ("resources { type = 'Host' }".into(), false),
        ("facts { name = 'os' }".into(), false),
    ] {
        assert_eq!(read(&text).is_for_compile(), expected, "{text}");
    }
}

#[test]
fn a_page_in_order_of_node_is_the_same_when_it_keeps_only_its_own_nodes() {
    let pages = (0..45).flat_map(|offset| [0, 1, 4, 11].map(|limit| (offset, limit)));
    for (offset, limit) in pages {
        let text =
            format!("resources[certname, line] {{ order by certname, line desc limit {limit} offset {offset} }}");
        let query = Query::read(None, Some(&crate::pql::parse(&text).unwrap())).unwrap();
        let [mut plain, mut ordered] = [Answer::new(&query), Answer::new(&query).with_nodes_in_order()];
        let mut row = Row::for_query(&query);
        for number in 0..40 {
            row.set("certname", || format!("node{}", number / 5));
            row.set("line", || number * 7 % 5);
            plain.offer(&row).unwrap();
            if !ordered.is_full() {
                ordered.offer(&row).unwrap();
            }
            assert!(ordered.kept.len() <= limit + 10, "{text}");
        }
        assert!(ordered.finish().into_objects().eq(plain.finish().into_objects()), "{text}");
    }
}
