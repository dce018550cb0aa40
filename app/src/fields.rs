//! The named values of a form, a query string or a path.

use std::str::FromStr;

use thenward_model::core::list::Paging;
use thenward_model::core::text::shorten;
use thenward_services::Precondition;

use crate::failure::{Failure, Result};

/// The hidden field that has a new random value each time that a form is rendered.
pub const TOKEN_FIELD: &str = "_once";
/// The hidden field with the version of the record that a form shows. It is empty for a record that is not stored.
pub const VERSION_FIELD: &str = "_version";

/// Pairs of name and value, in order. Where one value is read and a name repeats, the last value counts.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    /// Reads a query string or a form's body. A browser sends each line break as CRLF, which becomes LF.
    pub fn decode(encoded: &[u8]) -> Self {
        form_urlencoded::parse(encoded).map(|(name, value)| (name.into_owned(), value.replace("\r\n", "\n"))).collect()
    }

    pub fn pairs(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Returns a value exactly as it was sent, or the empty string. This suits passwords, YAML and hidden fields.
    pub fn exact(&self, name: &str) -> &str {
        self.pairs().rfind(|(key, _)| *key == name).map_or("", |(_, value)| value)
    }

    /// Returns a value without the white space around it, or the empty string.
    pub fn text(&self, name: &str) -> &str {
        self.exact(name).trim()
    }

    /// Returns a value without the white space around it, or `None` if it is blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    /// Like [`Self::get`], as a `String`.
    pub fn owned(&self, name: &str) -> Option<String> {
        self.get(name).map(str::to_owned)
    }

    /// Returns whether a checkbox is ticked.
    pub fn flag(&self, name: &str) -> bool {
        self.exact(name) == "true"
    }

    /// Returns the words of a value, which commas or white space separate.
    pub fn words(&self, name: &str) -> Vec<String> {
        self.exact(name).replace(',', " ").split_whitespace().map(str::to_owned).collect()
    }

    /// Returns every value that has the name.
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.pairs().filter(move |(key, _)| *key == name).map(|(_, value)| value)
    }

    /// Returns the fields whose names start with `prefix`, with the prefix removed.
    pub fn prefixed(&self, prefix: &str) -> Self {
        self.pairs().filter_map(|(name, value)| Some((name.strip_prefix(prefix)?.into(), value.into()))).collect()
    }

    /// Parses a value. A blank one is `None`, and one that cannot be parsed is refused.
    pub fn parse<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let refusal = |text| Failure::invalid(format!("“{}” is not a valid value for “{name}”", shorten(text, 80)));
        self.get(name).map(|text| text.parse().map_err(|_| refusal(text))).transpose()
    }

    /// Parses a value that must be given.
    pub fn require<T: FromStr>(&self, name: &str) -> Result<T> {
        self.parse(name)?.ok_or_else(|| Failure::invalid(format!("“{name}” needs a value")))
    }

    /// Returns the page of a list that the `cursor` field asks for.
    pub fn paging(&self, limit: u32) -> Paging {
        Paging { limit: Some(limit), cursor: self.owned("cursor") }
    }

    /// Returns what a form expects of its record: the version that it showed, or else that there is none.
    pub fn precondition(&self) -> Precondition {
        self.owned(VERSION_FIELD).map_or(Precondition::Absent, Precondition::Version)
    }

    /// Returns the random value that identifies one rendering of a form.
    pub fn token(&self) -> Option<&str> {
        self.get(TOKEN_FIELD)
    }
}

impl FromIterator<(String, String)> for Fields {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_with_no_version_never_replaces_a_record() {
        assert_eq!(Fields::decode(b"name=web").precondition(), Precondition::Absent);
        assert_eq!(Fields::decode(b"_version=abc").precondition(), Precondition::Version("abc".into()));
    }

    #[test]
    fn a_value_that_cannot_be_parsed_is_refused_by_name() {
        let fields = Fields::decode(b"uses=many&blank=+&yaml=a%0D%0Ab");
        assert_eq!(fields.parse::<u32>("uses").unwrap_err().message, "“many” is not a valid value for “uses”");
        assert_eq!(fields.parse::<u32>("blank").unwrap(), None);
        assert_eq!(fields.exact("yaml"), "a\nb");
    }
}
