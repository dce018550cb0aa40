//! Splits a selector into tokens.

use std::iter::{Enumerate, Peekable};
use std::str::Chars;

use super::SelectorError;

/// Longest first, so that `!=` is never read as `!`.
const MARKS: [&str; 15] = ["!=", "!~", "<=", ">=", "=", "~", "<", ">", "!", "(", ")", "[", "]", ",", "."];

#[derive(Debug, Clone, PartialEq)]
pub enum Token {
    /// A keyword, a field, a segment of a path or part of a number.
    Word(String),
    Text(String),
    Mark(&'static str),
    End,
}

/// Tokens with their columns. The last is always `Token::End`.
pub fn tokens(text: &str) -> Result<Vec<(usize, Token)>, SelectorError> {
    let mut characters = text.chars().enumerate().peekable();
    let mut tokens = Vec::new();
    while let Some((index, first)) = characters.next() {
        let column = index + 1;
        let token = match first {
            _ if first.is_whitespace() => continue,
            '"' | '\'' => quoted(first, &mut characters)
                .ok_or_else(|| SelectorError::new(column, format!("This text has no closing {first}")))?,
            _ if is_word(first) => {
                let rest = std::iter::from_fn(|| characters.next_if(|(_, c)| is_word(*c)));
                Token::Word(std::iter::once(first).chain(rest.map(|(_, c)| c)).collect())
            }
            _ => mark(first, &mut characters).ok_or_else(|| stray(column, first))?,
        };
        tokens.push((column, token));
    }
    tokens.push((text.chars().count() + 1, Token::End));
    Ok(tokens)
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-')
}

fn quoted(quote: char, characters: &mut Peekable<Enumerate<Chars<'_>>>) -> Option<Token> {
    let mut text = String::new();
    loop {
        match characters.next()?.1 {
            character if character == quote => return Some(Token::Text(text)),
            // Any other backslash stays, so that a pattern can be written "\d+".
            '\\' => text.push(characters.next_if(|(_, c)| *c == quote || *c == '\\').map_or('\\', |(_, c)| c)),
            character => text.push(character),
        }
    }
}

fn mark(first: char, characters: &mut Peekable<Enumerate<Chars<'_>>>) -> Option<Token> {
    let typed: String = std::iter::once(first).chain(characters.peek().map(|(_, c)| *c)).collect();
    let mark = MARKS.into_iter().find(|mark| typed.starts_with(mark))?;
    if mark.len() == 2 {
        characters.next();
    }
    Some(Token::Mark(mark))
}

fn stray(column: usize, character: char) -> SelectorError {
    let suggestion = match character {
        '&' => Some("Write “and”."),
        '|' => Some("Write “or”."),
        '“' | '”' | '‘' | '’' => Some("Use straight quotes."),
        '*' => Some("To match every node, write name ~ \".\"."),
        _ => None,
    };
    SelectorError::new(column, format!("“{character}” has no meaning in a selector"))
        .suggesting(suggestion.map(str::to_owned))
}

/// A value as a selector writes it, so that it is read back as that one value.
pub fn literal(value: &serde_json::Value) -> String {
    use serde_json::Value;
    match value {
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::Array(items) => format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        other => crate::core::text::quoted(&crate::executions::workflow::as_text(other)),
    }
}

/// Also true of a start that cannot be read at all.
pub fn ends_inside_quotes(start: &str) -> bool {
    tokens(start).is_err()
}
