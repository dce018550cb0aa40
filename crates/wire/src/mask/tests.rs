use std::borrow::Cow;
use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::{MIN_LINE_BYTES, base64_blocks, is_digit};

const TOKEN: &str = "thn-0123456789abcdef0f1e2d3c4b5a69788796a5b4c3d2e1f0";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn wrapped(bytes: &[u8], width: usize, line_break: &str) -> String {
    let encoded = BASE64.encode(bytes);
    let lines: Vec<_> = encoded.as_bytes().chunks(width).map(|line| str::from_utf8(line).unwrap()).collect();
    lines.join(line_break)
}

#[test]
fn base64_that_holds_a_token_is_hidden_in_text_and_in_json() {
    for offset in 0..60 {
        let script = format!("#!/bin/sh\n{}\nexport THENWARD_TOKEN={TOKEN}", "#".repeat(offset)).into_bytes();
        let multipart = format!("Content-Transfer-Encoding: base64\n\n{}\n--X--\n", wrapped(&script, 76, "\r\n"));
        for encoded in [
            BASE64.encode(&script),
            wrapped(&script, 60, "\n"),
            wrapped(&script, 64, "\n    "),
            wrapped(&gzip(&script), 76, "\r\n"),
            BASE64.encode(gzip(multipart.as_bytes())),
        ] {
            let sent = format!("data:\n{encoded}\nnext: 1");
            assert_eq!(super::text(&sent), "data:\n(hidden)\nnext: 1");
            assert_eq!(super::value(json!([sent])).unwrap(), json!(["data:\n(hidden)\nnext: 1"]));
        }
    }
}

#[test]
fn a_line_of_base64_in_a_diff_is_hidden() {
    assert_eq!(super::text(&format!("-{0}\n+{0}\n", BASE64.encode(TOKEN))), "-(hidden)\n+(hidden)\n");
}

#[test]
fn gzip_that_was_sent_as_text_is_hidden() {
    let packed = gzip(TOKEN.as_bytes());
    for text in [String::from_utf8_lossy(&packed).into_owned(), packed.iter().copied().map(char::from).collect()] {
        let masked: Value = super::value(json!({ "a": text, "b": "\u{1f}" })).unwrap();
        assert_eq!(masked, json!({ "a": "(hidden)", "b": "\u{1f}" }));
    }
}

#[test]
fn other_base64_is_kept_unless_it_unpacks_past_the_limit() {
    let harmless = json!([wrapped(&[7; 500], 64, "\n"), BASE64.encode(gzip(&[b'a'; 100_000])), "f".repeat(64)]);
    assert!(matches!(super::json(&harmless.to_string()), Cow::Borrowed(_)));
    assert_eq!(super::text(&BASE64.encode(gzip(&vec![0; 4 << 20]))), "(hidden)");
}

#[test]
fn a_report_in_yaml_is_still_read_once_its_binary_value_is_hidden() {
    let binary = wrapped(format!("\u{1}THENWARD_TOKEN={TOKEN}").as_bytes(), 60, "\n        ");
    let report = format!(
        "host: web1
time: '2030-01-01T00:00:00Z'
status: changed
logs:
- {{ level: notice, source: File, message: -THENWARD_TOKEN={TOKEN} }}
resource_statuses:
  File[a]:
    resource_type: File
    title: a
    time: '2030-01-01T00:00:00Z'
    events:
    - previous_value: !binary |-
        {binary}
      status: success
      time: '2030-01-01T00:00:00Z'
"
    );
    let crate::Content::Run(run) = crate::puppet_report::upload(report.as_bytes()).unwrap().content else { panic!() };
    assert_eq!(run.content.logs[0].message, "-THENWARD_TOKEN=thn-(hidden)");
    assert_eq!(run.content.events[0].old_value, "(hidden)");
}

#[test]
fn a_block_past_the_limit_does_not_change_what_happens_to_the_next() {
    let [large, small] = [4 << 20, 100_000].map(|size| BASE64.encode(gzip(&vec![0; size])));
    assert_eq!(super::text(&format!("{large} {small}")), format!("(hidden) {small}"));
}

#[test]
fn a_catalog_changes_only_where_a_secret_is_found() {
    let padding = vec![0; 4 << 20];
    let large = BASE64.encode(gzip(&padding));
    let raw = String::from_utf8_lossy(&gzip(b"harmless")).into_owned();
    let with_token = BASE64.encode(gzip(&[TOKEN.as_bytes(), &padding].concat()));
    let catalog = |last: &str| {
        let parameters = json!({ "content": [large, raw, last] });
        let resource = json!({ "type": "File", "title": "a", "exported": true, "tags": [], "parameters": parameters });
        json!({ "certname": "a", "version": "1", "environment": "production", "edges": [], "resources": [resource],
                "producer_timestamp": "2030-01-01T00:00:00Z" })
        .to_string()
    };
    assert_eq!(super::catalog(&catalog(&with_token)), catalog("(hidden)"));

    let submission = crate::command::Command::ReplaceCatalog.read(catalog(&with_token).as_bytes()).unwrap();
    let read = format!("{:?}", submission.content);
    assert!(read.contains(&large) && read.matches("(hidden)").count() == 1);
}

#[test]
fn the_shortest_line_of_base64_is_found_wherever_it_starts() {
    let line = "Zz09+/".repeat(MIN_LINE_BYTES / 6);
    for start in 1..3 * MIN_LINE_BYTES {
        let before = "a word ".repeat(start);
        let text = format!("{} {line}, and {}.", &before[..start - 1], &line[1..]);
        let found: Vec<_> =
            base64_blocks(text.as_bytes()).map(|block| (block.range.start, block.range.len())).collect();
        assert_eq!(found, [(start, MIN_LINE_BYTES)]);
    }
    assert!((0..=u8::MAX).all(|byte| is_digit(&byte) == (byte.is_ascii_alphanumeric() || b"+/".contains(&byte))));
}
