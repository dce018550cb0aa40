//! Finds the field or the value that is being typed at the end of a selector, so that it can be completed.

use super::lexer::{Token, tokens};
use super::parser::parse_content;
use super::{Attribute, Content};

/// The part of a selector that is to be completed. `start` is the byte offset at which that part begins.
#[derive(Debug, PartialEq)]
pub enum Wanted {
    /// The name of a field, or the path of a fact.
    Field { start: usize },
    /// A value that is compared with the attribute `of`.
    Value { start: usize, of: Attribute },
    /// A class, a resource, or a version of a package.
    Content { start: usize, of: Content },
}

/// Returns what is being typed at the end of `text`, or `None` if nothing there can be completed.
pub fn wanted(text: &str) -> Option<Wanted> {
    // The text may end inside a string, so each closing quote is tried.
    let all_tokens = ["", "\"", "'"].iter().find_map(|quote| tokens(&format!("{text}{quote}")).ok())?;
    let byte_offset = |column: usize| text.char_indices().nth(column - 1).map_or(text.len(), |(offset, _)| offset);
    let precedes_term = |token: &Token| match token {
        Token::Word(word) => ["and", "or", "not"].contains(&word.to_lowercase().as_str()),
        other => matches!(other, Token::Symbol("(" | "!")),
    };
    // `Token::End` is never a keyword. Nor is a word at the very end, since it may still grow into a longer one.
    let unfinished_count = if text.ends_with([' ', '(', '!']) { 1 } else { 2 };
    let finished = &all_tokens[..all_tokens.len().saturating_sub(unfinished_count)];
    let term_start = finished.iter().rposition(|(_, token)| precedes_term(token)).map_or(0, |index| index + 1);
    let term = &all_tokens[term_start..];
    let field_start = byte_offset(term[0].0);

    let is_operator = |token: &Token| matches!(token, Token::Symbol("=" | "!=" | "<" | "<=" | ">" | ">="));
    let Some(operator) = term.iter().position(|(_, token)| is_operator(token)) else {
        return Some(Wanted::Field { start: field_start });
    };
    // If more than a value and `Token::End` follow the operator, the value is already complete.
    if term.len() > operator + 3 {
        return None;
    }
    let field = &text[field_start..byte_offset(term[operator].0)];
    let start = byte_offset(term[operator + 1].0);
    match parse_content(field) {
        Some(content) => Some(Wanted::Content { start, of: content }),
        None => Some(Wanted::Value { start, of: Attribute::parse(field)? }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::selector::Property;

    #[test]
    fn the_last_term_is_what_is_completed() {
        let role = |start| Some(Wanted::Value { start, of: Attribute::Own(Property::Role) });
        assert_eq!(wanted(""), Some(Wanted::Field { start: 0 }));
        assert_eq!(wanted("facts.os.fa"), Some(Wanted::Field { start: 0 }));
        assert_eq!(wanted("role = \"é\" and st"), Some(Wanted::Field { start: 16 }));
        assert_eq!(wanted("not role = \"we"), role(11));
        assert_eq!(wanted("role ="), role(6));
        assert_eq!(wanted("packages.vim < "), Some(Wanted::Content { start: 15, of: Content::Package("vim".into()) }));
        assert_eq!(wanted("role = \"web\" an"), None);
    }
}
