//! Filters on lists of nodes, which take a bare word as well as a selector.

use crate::fleet::selector_text::SelectorText;

/// Returns the selector that a filter stands for.
///
/// A bare word selects the nodes whose names contain it, in any case. Any other text is taken as a selector already.
pub fn from_filter(text: &str) -> String {
    let word = text.trim();
    if is_bare_word(word) { names_containing(word) } else { text.to_owned() }
}

/// Says what to write in place of a filter that is several bare words, apart or with commas between them.
pub fn advice_on_words(text: &str) -> Option<String> {
    const MAX_WORDS: usize = 20;
    const KEYWORDS: [&str; 5] = ["and", "or", "not", "in", "is"];
    let words: Vec<_> = text.split([' ', '\t', ',']).filter(|word| !word.is_empty()).collect();
    let is_name = |word: &&str| is_bare_word(word) && !KEYWORDS.contains(&word.to_ascii_lowercase().as_str());
    ((2..=MAX_WORDS).contains(&words.len()) && words.iter().all(is_name)).then(|| {
        format!(
            "A filter takes one word, or a selector. For the names that contain any of these words, write {}. \
             To compare a field, write it as in role = \"web\"",
            names_containing(&words.join("|"))
        )
    })
}

fn names_containing(words: &str) -> String {
    SelectorText::matches("name", &format!("(?i){}", words.replace('.', r"\."))).to_string()
}

/// Whether the text could be part of a node's name. The start of a selector, such as a fact, does not count.
fn is_bare_word(text: &str) -> bool {
    let is_name_character = |character: char| character.is_alphanumeric() || "-_.:@".contains(character);
    !text.is_empty()
        && !text.starts_with("facts.")
        && !text.starts_with("packages.")
        && text.chars().all(is_name_character)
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
    fn several_words_get_the_selector_that_finds_each() {
        for text in ["app1 db1", " app1, db1"] {
            assert!(advice_on_words(text).unwrap().contains(r#"write name ~ "(?i)app1|db1". "#));
        }
        for text in ["app1", "role in", "not online", "role = web"] {
            assert_eq!(advice_on_words(text), None, "{text}");
        }
    }

    #[test]
    fn anything_else_is_left_as_it_is() {
        for text in ["", " ", r#"role = "web""#, "web*", "two words", "facts.os.family"] {
            assert_eq!(from_filter(text), text);
        }
    }
}
