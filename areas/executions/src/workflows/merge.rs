//! Merges two people's changes to one version of a workflow's text.
//!
//! The lines are merged, so that comments and order survive. The documents are merged as well, and must give the same
//! result: lines alone could put one person's new key into the other's new step.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::Value;
use similar::{DiffTag, TextDiff};
use thenward_model::executions::checker::to_json;

use super::DIFF_TIMEOUT;

/// Some lines of the base, and the text that one person put in their place.
#[derive(Clone, PartialEq)]
struct Hunk {
    lines: Range<usize>,
    text: String,
}

/// The two people changed the same thing in different ways.
struct Overlap;

/// Returns `base` with the changes of both, or `None` if they overlap.
pub fn merge(base: &str, mine: &str, theirs: &str) -> Option<String> {
    let [base_document, my_document, their_document] = [base, mine, theirs].map(|text| to_json(text).ok());
    let wanted = merge_values(Some(&base_document?), Some(&my_document?), Some(&their_document?)).ok()??;

    let [base, mine, theirs] =
        [base, mine, theirs].map(|text| format!("{}\n", text.strip_suffix('\n').unwrap_or(text)));
    let my_hunks = hunks(&base, &mine);
    let their_hunks = hunks(&base, &theirs);
    // Where both added lines at one place, either person's may have to come first.
    [apply(&base, &their_hunks, &my_hunks)?, apply(&base, &my_hunks, &their_hunks)?]
        .into_iter()
        .find(|text| to_json(text).is_ok_and(|document| document == wanted))
}

fn hunks(base: &str, changed: &str) -> Vec<Hunk> {
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(base, changed);
    let changes = diff.ops().iter().filter(|change| change.tag() != DiffTag::Equal);
    changes
        .map(|change| Hunk { lines: change.old_range(), text: diff.new_slices()[change.new_range()].concat() })
        .collect()
}

/// Applies two people's hunks, unless they share a line. A hunk that both have is applied once.
fn apply(base: &str, first: &[Hunk], second: &[Hunk]) -> Option<String> {
    let mut hunks = [first, second].concat();
    hunks.sort_by_key(|hunk| (hunk.lines.start, hunk.lines.end));
    hunks.dedup();
    let lines = similar::DiffableStr::tokenize_lines(base);
    let mut merged = String::new();
    let mut next = 0;
    for hunk in hunks {
        merged += &lines.get(next..hunk.lines.start)?.concat();
        merged += &hunk.text;
        next = hunk.lines.end;
    }
    Some(merged + &lines.get(next..)?.concat())
}

/// Merges maps key by key, and lists of one length item by item. `None` stands for a key that is absent.
fn merge_values(base: Option<&Value>, mine: Option<&Value>, theirs: Option<&Value>) -> Result<Option<Value>, Overlap> {
    match (base, mine, theirs) {
        (Some(Value::Object(base)), Some(Value::Object(mine)), Some(Value::Object(theirs))) => {
            let mut merged = serde_json::Map::new();
            for key in mine.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                if let Some(value) = merge_values(base.get(key), mine.get(key), theirs.get(key))? {
                    merged.insert(key.clone(), value);
                }
            }
            Ok(Some(merged.into()))
        }
        (Some(Value::Array(base)), Some(Value::Array(mine)), Some(Value::Array(theirs)))
            if base.len() == mine.len() && base.len() == theirs.len() =>
        {
            let items = (0..base.len()).map(|at| changed_one(&base[at], &mine[at], &theirs[at]).cloned());
            items.collect::<Result<_, _>>().map(Some)
        }
        _ => changed_one(base, mine, theirs).map(Option::<&Value>::cloned),
    }
}

/// Returns whichever of two values differs from the base.
fn changed_one<T: PartialEq>(base: T, mine: T, theirs: T) -> Result<T, Overlap> {
    if mine == base {
        Ok(theirs)
    } else if theirs == base || theirs == mine {
        Ok(mine)
    } else {
        Err(Overlap)
    }
}

#[cfg(test)]
mod tests {
    use super::merge;

    const BASE: &str = "steps:\n  a:\n    wait: 1m # slow\n  b:\n    nodes: all\n    do: converge\n";
    const STEP: &str = "  c:\n    wait: 3m\n";

    #[test]
    fn changes_to_different_lines_are_both_kept() {
        let theirs = BASE.replace("1m", "2m");
        assert_eq!(merge(BASE, &format!("{BASE}{STEP}"), &theirs), Some(format!("{theirs}{STEP}")));
        assert_eq!(merge(BASE, &format!("{theirs}{STEP}"), theirs.trim_end()), Some(format!("{theirs}{STEP}")));
    }

    #[test]
    fn a_new_key_stays_in_its_step_when_the_other_person_adds_a_step_there() {
        let with_key = format!("{BASE}    batch: 2\n");
        let with_step = format!("{BASE}{STEP}");
        assert_eq!(merge(BASE, &with_key, &with_step), Some(format!("{with_key}{STEP}")));
        assert_eq!(merge(BASE, &with_step, &with_key), Some(format!("{with_key}{STEP}")));
    }

    #[test]
    fn changes_that_overlap_are_not_merged() {
        let without_b = "steps:\n  a:\n    wait: 1m # slow\n";
        for (mine, theirs) in [
            (BASE.replace("1m", "2m"), BASE.replace("1m", "3m")),
            (BASE.replace("slow", "mine"), BASE.replace("slow", "theirs")),
            (format!("{BASE}    batch: 2\n"), without_b.to_owned()),
            (format!("{BASE}{STEP}"), format!("{BASE}{}", STEP.replace("3m", "4m"))),
        ] {
            assert_eq!(merge(BASE, &mine, &theirs), None, "{mine}{theirs}");
        }
    }
}
