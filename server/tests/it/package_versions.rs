//! Versions are ordered as the real dpkg and the real rpm order them.

use std::cmp::Ordering;
use std::io::Write;
use std::process::Command;

use thenward_model::fleet::package_version::VersionScheme;

const SEED: u64 = 19;

/// Makes pairs of valid versions. Both start alike, so that a late part often decides.
fn random_pairs(count: usize, marks: &[&str]) -> Vec<[String; 2]> {
    let mut random = fastrand::Rng::with_seed(SEED);
    let pieces = [&["0", "00", "1", "2", "10", "a", "B", "rc", ".", ".", "+", "~"], marks].concat();
    let mut some_pieces = move || String::from_iter((0..random.usize(..4)).map(|_| *random.choice(&pieces).unwrap()));
    let make_pair = |number: usize| {
        let start = some_pieces();
        [number, number / 7].map(|choice| {
            let epoch = ["", "", "", "0:", "1:", "", ""][choice % 7];
            let release = if choice % 3 == 0 { String::new() } else { format!("-{}1", some_pieces()) };
            let upstream = if number.is_multiple_of(2) { String::new() } else { some_pieces() };
            format!("{epoch}1{start}{upstream}{release}")
        })
    };
    (0..count).map(make_pair).collect()
}

#[test]
fn the_order_is_dpkgs() {
    for [one, other] in random_pairs(600, &[]) {
        let relation = match VersionScheme::Dpkg.compare(&one, &other) {
            Ordering::Less => "lt",
            Ordering::Equal => "eq",
            Ordering::Greater => "gt",
        };
        let status = Command::new("dpkg").args(["--compare-versions", &one, relation, &other]).status().unwrap();
        assert!(status.success(), "dpkg denies that {one} {relation} {other}");
    }
}

#[test]
fn the_order_is_rpms() {
    let pairs = random_pairs(5000, &["^", "_"]);
    let mut script = tempfile::NamedTempFile::new().unwrap();
    for [one, other] in &pairs {
        writeln!(script, "print(rpm.vercmp('{one}', '{other}') .. ' ')").unwrap();
    }
    let run = format!("%{{lua: dofile('{}')}}", script.path().display());
    let output = Command::new("rpm").args(["--eval", &run]).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let answers: Vec<i8> = printed.split_whitespace().map(|answer| answer.parse().unwrap()).collect();
    assert_eq!(answers.len(), pairs.len(), "{}", String::from_utf8_lossy(&output.stderr));
    for ([one, other], answer) in pairs.iter().zip(answers) {
        assert_eq!(VersionScheme::Rpm.compare(one, other) as i8, answer, "{one} against {other}");
    }
}
