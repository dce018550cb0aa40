//! Bounds what regular expressions cost, before and while they are compiled.

use regex::{Regex, RegexBuilder};

pub const MAX_COMPILED_PATTERN_BYTES: usize = 1 << 20;
/// The library tells a pattern's size only by refusing it, so these are tried in turn.
const SIZES: [usize; 4] = [16 << 10, 64 << 10, 256 << 10, MAX_COMPILED_PATTERN_BYTES];
const MAX_COMPILED_BYTES_IN_ALL: usize = 256 << 20;
const MAX_CLASSES: usize = 2000;
const MAX_CASELESS_CLASSES: usize = 100;
/// Folding the case of a wide class takes about as long as compiling this much.
const CASELESS_CLASS_BYTES: usize = 256 << 10;

/// The character classes in the patterns of one selector or query. The library writes each out before it looks at
/// its size limit, which takes kilobytes, and milliseconds if case is ignored.
#[derive(Debug, Default)]
pub struct Classes {
    all: usize,
    caseless: usize,
}

impl Classes {
    /// May count too many, and never too few.
    pub fn add(&mut self, source: &str) -> Result<(), String> {
        let count = |marks: &[&str]| marks.iter().map(|mark| source.matches(*mark).count()).sum::<usize>();
        let operations = if source.contains('[') { count(&["&&", "--", "~~"]) } else { 0 };
        let folded = count(&["[", "\\p", "\\P"]) + operations;
        self.all += folded + count(&["\\w", "\\W", "\\d", "\\D", "\\s", "\\S"]);
        self.caseless += if may_ignore_case(source) { folded } else { 0 };
        if self.all > MAX_CLASSES {
            Err(format!("Patterns may hold at most {MAX_CLASSES} character classes between them"))
        } else if self.caseless > MAX_CASELESS_CLASSES {
            Err(format!("Patterns that ignore case may hold at most {MAX_CASELESS_CLASSES} character classes"))
        } else {
            Ok(())
        }
    }
}

fn may_ignore_case(source: &str) -> bool {
    source.split('?').skip(1).any(|rest| rest.chars().take_while(|c| "imsxuRU-".contains(*c)).any(|c| c == 'i'))
}

/// Says in one line why `source` did not compile. The library's own message draws the pattern and a caret too.
pub fn pattern_fault(source: &str, error: &regex::Error) -> String {
    let regex::Error::Syntax(_) = error else { return error.to_string() };
    match regex_syntax::parse(source) {
        Err(regex_syntax::Error::Parse(fault)) => fault.kind().to_string(),
        Err(regex_syntax::Error::Translate(fault)) => fault.kind().to_string(),
        _ => error.to_string(),
    }
}

/// Adds the pattern's size to `spent`, whether or not it can be used.
pub(super) fn compile(source: &str, classes: &mut Classes, spent: &mut usize) -> Result<Regex, String> {
    let caseless_before = classes.caseless;
    classes.add(source)?;
    *spent += (classes.caseless - caseless_before) * CASELESS_CLASS_BYTES;
    for size in SIZES {
        if *spent + size > MAX_COMPILED_BYTES_IN_ALL {
            break;
        }
        let built = RegexBuilder::new(source).size_limit(size).build();
        if size < MAX_COMPILED_PATTERN_BYTES && matches!(built, Err(regex::Error::CompiledTooBig(_))) {
            continue;
        }
        *spent += size;
        return built.map_err(|error| {
            let cause = pattern_fault(source, &error);
            format!("This regular expression cannot be used: {}", cause.trim_end_matches('.'))
        });
    }
    *spent = MAX_COMPILED_BYTES_IN_ALL;
    Err(format!(
        "The patterns of a workflow, or of all roles, may compile to at most {} MiB",
        MAX_COMPILED_BYTES_IN_ALL >> 20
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
    fn selectors_that_belong_together_share_a_size() {
        let mut spent = MAX_COMPILED_BYTES_IN_ALL - 2 * SIZES[0];
        assert!(Selector::parse_among("name ~ 'a'", &mut spent).is_ok());
        assert!(Selector::parse_among("name ~ 'b' and", &mut spent).is_err());
        assert_eq!(spent, MAX_COMPILED_BYTES_IN_ALL);
        assert!(Selector::parse_among("name ~ 'c'", &mut spent).unwrap_err().message.contains("256 MiB"));
        assert!(Selector::parse_among("name = 'c'", &mut spent).is_ok());
    }
}
