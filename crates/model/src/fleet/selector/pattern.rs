//! Limits the memory and time that a user's regular expressions can take, before and while they are compiled.

use regex::{Regex, RegexBuilder};

/// The largest size that one regular expression may compile to.
pub const MAX_COMPILED_PATTERN_BYTES: usize = 1 << 20;
/// The size limits that are tried in turn. The `regex` crate reveals a pattern's size only by refusing to compile it.
const SIZE_LIMITS: [usize; 4] = [16 << 10, 64 << 10, 256 << 10, MAX_COMPILED_PATTERN_BYTES];
/// The limit on all patterns of one workflow, or of all roles, together.
const MAX_TOTAL_COMPILED_BYTES: usize = 256 << 20;
const MAX_CLASSES: usize = 2000;
const MAX_CASELESS_CLASSES: usize = 100;
/// The size that each case-insensitive class is counted as. Folding the case of a wide class takes about as long as
/// compiling this many bytes.
const CASELESS_CLASS_BYTES: usize = 256 << 10;

/// A count of the character classes in the patterns of one selector or query.
///
/// The `regex` crate expands each class before it applies its size limit. That takes kilobytes for each class, and
/// milliseconds if case is ignored, so the classes need a limit of their own.
#[derive(Debug, Default)]
pub struct Classes {
    all: usize,
    caseless: usize,
}

impl Classes {
    /// Counts the classes in one more pattern, and fails if there are now too many. The count is an estimate that may
    /// be too high, and is never too low.
    pub fn add(&mut self, source: &str) -> Result<(), String> {
        let count = |needles: &[&str]| needles.iter().map(|needle| source.matches(*needle).count()).sum::<usize>();
        let operations = if source.contains('[') { count(&["&&", "--", "~~"]) } else { 0 };
        let foldable = count(&["[", "\\p", "\\P"]) + operations;
        self.all += foldable + count(&["\\w", "\\W", "\\d", "\\D", "\\s", "\\S"]);
        if may_ignore_case(source) {
            self.caseless += foldable;
        }
        if self.all > MAX_CLASSES {
            Err(format!("Patterns may hold at most {MAX_CLASSES} character classes between them"))
        } else if self.caseless > MAX_CASELESS_CLASSES {
            Err(format!("Patterns that ignore case may hold at most {MAX_CASELESS_CLASSES} character classes"))
        } else {
            Ok(())
        }
    }
}

/// Whether the pattern may set the `i` flag, as in `(?i)` or `(?si:…)`.
fn may_ignore_case(source: &str) -> bool {
    source.split('?').skip(1).any(|after_question_mark| {
        let mut flags = after_question_mark.chars().take_while(|character| "imsxuRU-".contains(*character));
        flags.any(|flag| flag == 'i')
    })
}

/// Says in one line why `source` did not compile. The `regex` crate's own message takes several lines, because it also
/// draws the pattern and a caret.
pub fn describe_regex_error(source: &str, error: &regex::Error) -> String {
    let regex::Error::Syntax(_) = error else { return error.to_string() };
    match regex_syntax::parse(source) {
        Err(regex_syntax::Error::Parse(fault)) => fault.kind().to_string(),
        Err(regex_syntax::Error::Translate(fault)) => fault.kind().to_string(),
        _ => error.to_string(),
    }
}

/// Compiles a pattern within the limits. Its size is added to `compiled_bytes`, even if the pattern is refused.
pub(super) fn compile(source: &str, classes: &mut Classes, compiled_bytes: &mut usize) -> Result<Regex, String> {
    let caseless_before = classes.caseless;
    classes.add(source)?;
    *compiled_bytes += (classes.caseless - caseless_before) * CASELESS_CLASS_BYTES;
    for size in SIZE_LIMITS {
        if *compiled_bytes + size > MAX_TOTAL_COMPILED_BYTES {
            break;
        }
        let built = RegexBuilder::new(source).dot_matches_new_line(true).size_limit(size).build();
        if size < MAX_COMPILED_PATTERN_BYTES && matches!(built, Err(regex::Error::CompiledTooBig(_))) {
            continue;
        }
        *compiled_bytes += size;
        return built.map_err(|error| {
            let cause = describe_regex_error(source, &error);
            format!("This regular expression cannot be used: {}", cause.trim_end_matches('.'))
        });
    }
    *compiled_bytes = MAX_TOTAL_COMPILED_BYTES;
    Err(format!(
        "The patterns of a workflow, or of all roles, may compile to at most {} MiB",
        MAX_TOTAL_COMPILED_BYTES >> 20
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::selector::Selector;

    #[test]
    fn classes_are_counted_across_patterns() {
        let mut classes = Classes::default();
        assert_eq!(classes.add(&r"\w".repeat(1700)), Ok(()));
        assert_eq!(classes.add(&"[a-z]".repeat(200)), Ok(()));
        assert_eq!(classes.add(&format!("(?i){}", "[a-z]".repeat(100))), Ok(()));
        assert!(classes.add(r"\d").unwrap_err().contains("at most 2000 character classes"));
        for flags in ["(?i)", "(?si)", "(?x)( ?i)"] {
            let error = Selector::parse(&format!("name ~ '{flags}{}'", "[a-z]".repeat(101))).unwrap_err();
            assert!(error.message.contains("at most 100 character classes"), "{error}");
        }
    }

    #[test]
    fn selectors_that_are_parsed_together_share_a_size_limit() {
        let mut compiled_bytes = MAX_TOTAL_COMPILED_BYTES - 2 * SIZE_LIMITS[0];
        assert!(Selector::parse_sharing_limit("name ~ 'a'", &mut compiled_bytes).is_ok());
        assert!(Selector::parse_sharing_limit("name ~ 'b' and", &mut compiled_bytes).is_err());
        assert_eq!(compiled_bytes, MAX_TOTAL_COMPILED_BYTES);
        assert!(
            Selector::parse_sharing_limit("name ~ 'c'", &mut compiled_bytes).unwrap_err().message.contains("256 MiB")
        );
        assert!(Selector::parse_sharing_limit("name = 'c'", &mut compiled_bytes).is_ok());
    }
}
