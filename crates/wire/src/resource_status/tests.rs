use serde_json::json;

use super::*;
use crate::json::read;

const TIME: &str = "2024-02-29T12:30:01.123456789+02:00";

/// Reads an unchanged resource, and then one with these fields in place of its own.
fn read_second(fields: Value) -> Result<Vec<ResourceEvent>, String> {
    let first = json!({
        "resource_type": "File", "resource_title": "C:\\motd", "timestamp": TIME, "skipped": false, "file": "a.pp",
        "line": 3, "containment_path": ["Stage[main]", "Motd", "File[C:\\motd]"], "events": [], "other": {},
    });
    let mut second = first.as_object().unwrap().clone();
    second.extend(fields.as_object().unwrap().clone());
    let events = read::<ListedEvents>(&json!([first, second]).to_string(), "resources");
    events.map(|events| events.0).map_err(|error| error.0)
}

#[test]
fn an_event_has_nothing_of_the_resource_before() {
    let fields = json!({ "resource_title": "b", "skipped": true, "file": null, "containment_path": ["B"] });
    let expected = ResourceEvent {
        line: Some(3),
        containment_path: Some(vec!["B".into()]),
        ..ResourceEvent::bare("File", "b", EventStatus::Skipped, TIME.parse().unwrap())
    };
    assert_eq!(read_second(fields), Ok(vec![expected]));
}

#[test]
fn a_fault_in_an_unchanged_resource_is_named() {
    for (fields, expected) in [
        (json!({ "resource_title": 1 }), "In “resources[1].resource_title”: invalid type: integer"),
        (json!({ "containment_path": ["A", null] }), "In “resources[1].containment_path[1]”: invalid type: null"),
        (json!({ "timestamp": "2024-02-29T12:30:61.1+02:00" }), "In “resources[1].timestamp”"),
        (json!({ "title": "b" }), "In “resources[1]”: duplicate field `resource_title`"),
    ] {
        let error = read_second(fields).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    let error = read::<ListedEvents>(r#"[{"resource_type": "File", "title": "a"}]"#, "").err().unwrap().0;
    assert!(error.contains("missing field `timestamp`"), "{error}");
}

#[test]
fn a_time_that_is_not_parsed_is_judged_as_if_it_were() {
    for position in 0..TIME.len() {
        for replacement in ["", "0", "5", "6", "9", ".", ":", "Z", "+", " ", "é"] {
            let time = [&TIME[..position], replacement, &TIME[position + 1..]].concat();
            let is_valid = time.parse::<DateTime<Utc>>().is_ok();
            assert_eq!(read_second(json!({ "timestamp": time })).is_ok(), is_valid, "{time}");
        }
    }
    assert_eq!(minute_and_zone("2024-02-29T12:30:59+02:00"), Some((&b"2024-02-29T12:30:"[..], &b"+02:00"[..])));
}
