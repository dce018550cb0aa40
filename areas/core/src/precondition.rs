//! Versions of records, with which a save makes sure that it replaces only what its author saw.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Error, Result, secret};

/// The number of hexadecimal digits in a version.
const VERSION_DIGITS: usize = 24;

/// The version of each record of one kind, by name.
pub type Versions = BTreeMap<String, String>;

/// Returns the version of a record, which is a digest of the part that people edit.
pub fn version_of(record: &impl Serialize) -> String {
    let json = serde_json::to_string(record).expect("a record can be written as JSON");
    secret::digest(&json)[..VERSION_DIGITS].to_owned()
}

/// What a change expects of the record that it replaces. A use case checks it while it holds the writer lock.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Precondition {
    #[default]
    None,
    /// No record has the name yet.
    Absent,
    /// The record exists, at any version.
    Present,
    /// The record is at this version.
    Version(String),
}

impl Precondition {
    /// Fails unless the record is as expected. `current` is its version, or `None` if it does not exist.
    pub fn check(&self, noun: &str, name: &str, current: Option<&str>) -> Result<()> {
        let why = match (self, current) {
            (Self::Absent, Some(_)) => format!("The {noun} “{name}” exists already"),
            (Self::Present | Self::Version(_), None) => format!("The {noun} “{name}” no longer exists"),
            (Self::Version(expected), Some(current)) if expected != current => {
                format!("Someone else has changed the {noun} “{name}” since you read it")
            }
            _ => return Ok(()),
        };
        Err(Error::Outdated(why))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_precondition_holds_only_for_the_record_that_it_describes() {
        let outcomes = |precondition: Precondition| {
            [None, Some("a"), Some("b")].map(|current| precondition.check("role", "web", current).is_ok())
        };
        assert_eq!(outcomes(Precondition::None), [true, true, true]);
        assert_eq!(outcomes(Precondition::Absent), [true, false, false]);
        assert_eq!(outcomes(Precondition::Present), [false, true, true]);
        assert_eq!(outcomes(Precondition::Version("a".into())), [false, true, false]);
    }
}
