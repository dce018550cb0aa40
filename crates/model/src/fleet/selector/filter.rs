//! Filters on lists of nodes, which take a bare word as well as a selector.

use crate::fleet::selector_text::SelectorText;

/// Returns the selector that a filter stands for.
///
/// A bare word selects the nodes whose names contain it, in any case. Any other text is taken as a selector already.
pub fn from_filter(text: &str) -> String {
    let word = text.trim();
    if is_bare_word(word) {
        SelectorText::matches("name", &format!("(?i){}", word.replace('.', r"\."))).to_string()
    } else {
        text.to_owned()
    }
}

/// Whether the text could be part of a node's name. A fact's path does not count, since it is an unfinished selector.
fn is_bare_word(text: &str) -> bool {
    let is_name_character = |character: char| character.is_alphanumeric() || "-_.:@".contains(character);
    !text.is_empty() && !text.starts_with("facts.") && text.chars().all(is_name_character)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::selector::Selector;

    #[test]
    fn a_bare_word_finds_the_names_that_contain_it_literally() {
        let selector = Selector::parse(&from_filter(" Web1.ex ")).unwrap();
        let found = ["web1.example.com", "my-WEB1.ex", "web1-example", "db1"];
        assert_eq!(found.map(|name| selector.matches_named(name, &|_| None)), [true, true, false, false]);
    }

    #[test]
    fn anything_else_is_left_as_it_is() {
        for text in ["", " ", r#"role = "web""#, "web*", "two words", "facts.os.family"] {
            assert_eq!(from_filter(text), text);
        }
    }
}
