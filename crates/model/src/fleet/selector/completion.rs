//! Finds what is being typed at the end of a selector.

use super::Attribute;
use super::lexer::{Token, tokens};

/// `start` is where, in bytes, the part to be completed begins.
#[derive(Debug, PartialEq)]
pub enum Wanted {
    Field { start: usize },
    Value { start: usize, of: Attribute },
}

pub fn wanted(text: &str) -> Option<Wanted> {
    let closed = ["", "\"", "'"].iter().find_map(|quote| tokens(&format!("{text}{quote}")).ok())?;
    let byte = |column: usize| text.char_indices().nth(column - 1).map_or(text.len(), |(byte, _)| byte);
    let starts_term = |token: &Token| match token {
        Token::Word(word) => ["and", "or", "not"].contains(&word.to_lowercase().as_str()),
        other => matches!(other, Token::Mark("(" | "!")),
    };
    // A word that touches the end may yet become a longer one.
    let settled = closed.len().saturating_sub(if text.ends_with([' ', '(', '!']) { 1 } else { 2 });
    let term = &closed[closed[..settled].iter().rposition(|(_, token)| starts_term(token)).map_or(0, |at| at + 1)..];
    let start = byte(term[0].0);
    match term.iter().position(|(_, token)| matches!(token, Token::Mark("=" | "!="))) {
        None => Some(Wanted::Field { start }),
        Some(at) if term.len() <= at + 3 => {
            Some(Wanted::Value { start: byte(term[at + 1].0), of: Attribute::parse(&text[start..byte(term[at].0)])? })
        }
        Some(_) => None,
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
        assert_eq!(wanted("role = \"web\" an"), None);
    }
}
