//! Checks that every shipped crate has a permissive licence.

use std::process::Command;

use spdx::{Expression, ParseMode};

/// The licences that let a binary be distributed under Apache-2.0, with no more than their notices.
const ALLOWED: [&str; 12] = [
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "CC0-1.0",
    "CDLA-Permissive-2.0",
    "ISC",
    "MIT",
    "Unicode-3.0",
    "Unlicense",
    "Zlib",
];

#[test]
fn every_crate_that_is_shipped_has_a_permissive_licence() {
    for shipped in [&["--workspace"][..], &["--package=thenward-editor", "--target=wasm32-unknown-unknown"]] {
        let mut tree = Command::new(env!("CARGO"));
        let output = tree
            .args(["tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none", "--format={p}|{l}|"])
            .args(shipped)
            .output()
            .unwrap();
        let listing = String::from_utf8(output.stdout).unwrap();
        assert!(listing.contains("\nserde v"), "{}", String::from_utf8_lossy(&output.stderr));
        let is_allowed = |line: &&str| {
            let licence = Expression::parse_mode(line.split('|').nth(1).unwrap(), ParseMode::LAX);
            licence.is_ok_and(|licence| {
                licence.evaluate(|part| part.license.id().is_some_and(|id| ALLOWED.contains(&id.name)))
            })
        };
        assert_eq!(listing.lines().filter(|line| !line.is_empty() && !is_allowed(line)).collect::<Vec<_>>(), [""; 0]);
    }
}
