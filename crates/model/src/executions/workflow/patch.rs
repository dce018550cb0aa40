//! The options of the `patch` action, and the record of what it changed.

use serde::{Deserialize, Serialize};

use crate::core::text::{shorten, some_of};
use crate::fleet::package::PackageChange;

/// Which updates to install.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Patch {
    /// Whether to install only security updates.
    pub security: bool,
    /// The only packages to update, or none for all. Each item is read by [`Patch::patterns`].
    pub packages: Vec<String>,
    /// The packages to leave as they are, even if another update needs them.
    pub exclude: Vec<String>,
    pub noop: bool,
}

/// What a `patch` job changed on its node, or as a noop would change.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PatchRecord {
    /// Each package with its version before and after, in order of name.
    pub changes: Vec<PackageChange>,
    /// The updates that were asked for and are still pending, since they would remove or change another package.
    pub kept_back: Vec<String>,
}

impl Patch {
    pub const MAX_PATTERNS: usize = 1000;
    pub const MAX_PATTERN_BYTES: usize = 255;
    /// What a pattern must be, in words that follow "must be".
    pub const PATTERN_RULE: &str = "a package’s name of letters, digits and + . _ -, with * for any text";

    /// Whether `text` is a package's name, in which `*` may stand for any text.
    pub fn is_pattern(text: &str) -> bool {
        let may_start = |character: char| character.is_ascii_alphanumeric() || character == '*';
        text.len() <= Self::MAX_PATTERN_BYTES
            && text.starts_with(may_start)
            && text.chars().all(|character| may_start(character) || "+._-".contains(character))
    }

    /// Splits items at commas and spaces, as a filled template may have them, and checks each pattern.
    pub fn patterns(items: &[String]) -> Result<Vec<&str>, String> {
        let is_separator = |character: char| character == ',' || character.is_whitespace();
        let words = items.iter().flat_map(|item| item.split(is_separator));
        let patterns: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        if patterns.len() > Self::MAX_PATTERNS {
            return Err(format!("At most {} packages may be named", Self::MAX_PATTERNS));
        }
        match patterns.iter().find(|pattern| !Self::is_pattern(pattern)) {
            Some(other) => Err(format!("“{}” is not {}", shorten(other, 60), Self::PATTERN_RULE)),
            None => Ok(patterns),
        }
    }
}

impl std::fmt::Display for Patch {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.security, self.packages.is_empty()) {
            (false, true) => formatter.write_str("patch all")?,
            (true, true) => formatter.write_str("patch for security")?,
            (false, false) => write!(formatter, "patch {}", some_of(&self.packages))?,
            (true, false) => write!(formatter, "patch {} for security", some_of(&self.packages))?,
        }
        if !self.exclude.is_empty() {
            write!(formatter, " except {}", some_of(&self.exclude))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Patch;

    #[test]
    fn a_name_is_never_shell_text_or_an_option() {
        let items = ["g++, libssl3".to_owned(), "linux-*".to_owned()];
        assert_eq!(Patch::patterns(&items).unwrap(), ["g++", "libssl3", "linux-*"]);
        for text in ["-o", "a;b", "$(id)", "a=1", "./a.deb", "a/b", "[a]", "a'", "~n."] {
            assert!(Patch::patterns(&[text.to_owned()]).is_err(), "{text}");
        }
    }
}
