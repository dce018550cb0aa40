//! Makes a user name from what a directory or a provider calls someone.

use thenward_core::secret;

use crate::user_changes::parse_user_name;

/// This leaves room for a dash and the digest within the limit on a user name.
const MAX_READABLE_CHARACTERS: usize = 57;
const DIGEST_CHARACTERS: usize = 6;
/// The accented letters of the Latin alphabet, by the letter that stands for them.
const ACCENTED: [(char, &str); 15] = [
    ('a', "àáâãäåāăąæ"),
    ('c', "çćč"),
    ('d', "ďđð"),
    ('e', "èéêëēėęě"),
    ('g', "ğ"),
    ('i', "ìíîïīı"),
    ('l', "łľ"),
    ('n', "ñńň"),
    ('o', "òóôõöøōőœ"),
    ('r', "ř"),
    ('s', "śşšșß"),
    ('t', "ţťț"),
    ('u', "ùúûüūůű"),
    ('y', "ýÿ"),
    ('z', "źżž"),
];

/// Gives the name in lower case, if that is a valid user name.
///
/// Any other name is spelt with the allowed characters, and ends in a digest of the original. So `o'neil` and `o+neil`
/// differ from each other and from `o_neil`, whoever signs in first.
pub(super) fn user_name_for(provided: &str) -> String {
    if let Ok(name) = parse_user_name(provided) {
        return name;
    }
    let original = provided.trim().to_lowercase();
    let spelt: String = original.chars().filter_map(spell).take(MAX_READABLE_CHARACTERS).collect();
    let readable = spelt.trim_matches(|character: char| !character.is_ascii_alphanumeric());
    let readable = if readable.is_empty() { "user" } else { readable };
    format!("{readable}-{}", &secret::digest(&original)[..DIGEST_CHARACTERS])
}

/// Gives the character that stands for this one in a user name. A combining accent has none.
fn spell(character: char) -> Option<char> {
    if character.is_ascii_alphanumeric() || "._-@".contains(character) {
        return Some(character);
    }
    if ('\u{300}'..='\u{36f}').contains(&character) {
        return None;
    }
    let letter = ACCENTED.iter().find(|(_, accented)| accented.contains(character));
    Some(letter.map_or('_', |(plain, _)| *plain))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_valid_name_is_kept_and_any_other_stays_readable() {
        assert_eq!(user_name_for(" Ann@example.com "), "ann@example.com");
        assert!(user_name_for("José Núñez").starts_with("jose_nunez-"));
        assert!(user_name_for("東京").starts_with("user-"));
    }

    #[test]
    fn different_names_give_different_valid_user_names() {
        let long = "é".repeat(200);
        let longer = format!("{long}x");
        let provided =
            ["o_neil", "o'neil", "o+neil", "o neil", "ó_neil", "'o_neil", "東京", "大阪", "", &long, &longer];
        let names: BTreeSet<_> = provided.iter().map(|name| user_name_for(name)).collect();
        assert_eq!(names.len(), provided.len());
        for name in names {
            assert_eq!(parse_user_name(&name).ok(), Some(name));
        }
    }
}
