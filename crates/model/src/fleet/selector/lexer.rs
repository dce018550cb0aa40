//! Splits a selector into tokens.

use std::iter::{Enumerate, Peekable};
use std::str::Chars;

use super::SelectorError;

/// The operators and punctuation. The longer ones come first, so that `!=` is never read as `!`.
const SYMBOLS: [&str; 15] = ["!=", "!~", "<=", ">=", "=", "~", "<", ">", "!", "(", ")", "[", "]", ",", "."];

/// One token of a selector.
#[derive(Debug, Clone, PartialEq)]
pub enum Token {
    /// A keyword, a field, a segment of a path or part of a number.
    Word(String),
    /// A quoted string, without its quotes and escapes.
    Text(String),
    /// An operator or a punctuation mark.
    Symbol(&'static str),
    End,
}

/// Splits `text` into tokens, each with its column, counted in characters from 1. The last is always `Token::End`.
pub fn tokens(text: &str) -> Result<Vec<(usize, Token)>, SelectorError> {
    let mut characters = text.chars().enumerate().peekable();
    let mut tokens = Vec::new();
    while let Some((index, first)) = characters.next() {
        let column = index + 1;
        let token = match first {
            _ if first.is_whitespace() => continue,
            '"' | '\'' => read_string(first, &mut characters)
                .ok_or_else(|| SelectorError::new(column, format!("This text has no closing {first}")))?,
            _ if is_word_character(first) => {
                let rest = std::iter::from_fn(|| characters.next_if(|(_, c)| is_word_character(*c)));
                Token::Word(std::iter::once(first).chain(rest.map(|(_, c)| c)).collect())
            }
            _ => read_symbol(first, &mut characters).ok_or_else(|| unexpected_character(column, first))?,
        };
        tokens.push((column, token));
    }
    tokens.push((text.chars().count() + 1, Token::End));
    Ok(tokens)
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-')
}

/// Reads the rest of a string that was opened with `quote`. Returns `None` if the string is never closed.
fn read_string(quote: char, characters: &mut Peekable<Enumerate<Chars<'_>>>) -> Option<Token> {
    let mut text = String::new();
    loop {
        match characters.next()?.1 {
            character if character == quote => return Some(Token::Text(text)),
            '\\' => match characters.next_if(|(_, next)| *next == quote || *next == '\\') {
                Some((_, escaped)) => text.push(escaped),
                // A backslash before any other character is kept, so that a pattern can be written "\d+".
                None => text.push('\\'),
            },
            character => text.push(character),
        }
    }
}

/// Reads the symbol that starts with `first`, if there is one.
fn read_symbol(first: char, characters: &mut Peekable<Enumerate<Chars<'_>>>) -> Option<Token> {
    let typed: String = std::iter::once(first).chain(characters.peek().map(|(_, c)| *c)).collect();
    let symbol = SYMBOLS.into_iter().find(|symbol| typed.starts_with(symbol))?;
    if symbol.len() == 2 {
        characters.next();
    }
    Some(Token::Symbol(symbol))
}

fn unexpected_character(column: usize, character: char) -> SelectorError {
    let suggestion = match character {
        '&' => Some("Write “and”."),
        '|' => Some("Write “or”."),
        '“' | '”' | '‘' | '’' => Some("Use straight quotes."),
        '*' => Some("Write a regular expression in quotes, as in name ~ \"^web\". name ~ \".\" matches every node."),
        '/' => Some("Write a regular expression in quotes, as in name ~ \"^web\"."),
        '$' => Some("Write a fact with dots and no “$”, as in facts.os.family."),
        _ => None,
    };
    SelectorError::new(column, format!("“{character}” has no meaning in a selector"))
        .suggesting(suggestion.map(str::to_owned))
}

/// Writes a value in a selector's syntax, quoted and escaped so that it is parsed as that one value.
pub fn literal(value: &serde_json::Value) -> String {
    use serde_json::Value;
    match value {
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::Array(items) => format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        other => crate::core::text::quoted(&crate::executions::workflow::as_text(other)),
    }
}

/// Whether the beginning of a selector ends inside a quoted string. This is also true if it has an invalid character.
pub fn ends_inside_quotes(start: &str) -> bool {
    tokens(start).is_err()
}
