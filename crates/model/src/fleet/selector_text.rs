//! Builds the text of a selector from parts, so that no caller has to quote a value or place a parenthesis.

use std::fmt;

use crate::core::text::quoted;

/// The text of a selector. It may still hold templates, so it is joined as text and parsed later.
#[derive(Debug, Clone, PartialEq)]
pub struct SelectorText {
    text: String,
    /// Whether the text is one comparison, which needs no parentheses beside `and` or `or`.
    is_comparison: bool,
}

impl SelectorText {
    /// Wraps a selector that someone has written. The caller must have checked that it parses by itself.
    pub fn written(text: &str) -> Self {
        Self { text: text.to_owned(), is_comparison: false }
    }

    /// Selects the nodes whose `field` is `value`.
    pub fn equals(field: &'static str, value: &str) -> Self {
        Self::comparison(format!("{field} = {}", quoted(value)))
    }

    /// Selects the nodes whose `field` matches a regular expression.
    pub fn matches(field: &'static str, pattern: &str) -> Self {
        Self::comparison(format!("{field} ~ {}", quoted(pattern)))
    }

    /// Selects the nodes whose `field` is one of `values`.
    pub fn one_of(field: &'static str, values: &[impl AsRef<str>]) -> Self {
        let values: Vec<_> = values.iter().map(|value| quoted(value.as_ref())).collect();
        Self::comparison(format!("{field} in [{}]", values.join(", ")))
    }

    /// Selects the nodes that have no value for `field`.
    pub fn is_null(field: &'static str) -> Self {
        Self::comparison(format!("{field} is null"))
    }

    pub fn and(self, other: Self) -> Self {
        self.join("and", other)
    }

    pub fn or(self, other: Self) -> Self {
        self.join("or", other)
    }

    fn comparison(text: String) -> Self {
        Self { text, is_comparison: true }
    }

    fn join(self, operator: &str, other: Self) -> Self {
        Self { text: format!("{} {operator} {}", self.into_operand(), other.into_operand()), is_comparison: false }
    }

    fn into_operand(self) -> String {
        if self.is_comparison { self.text } else { format!("({})", self.text) }
    }
}

impl fmt::Display for SelectorText {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::SelectorText;

    #[test]
    fn a_limit_applies_to_the_whole_of_a_selector_with_or() {
        let either = SelectorText::equals("name", "a\"b").or(SelectorText::is_null("role"));
        let limited = either.and(SelectorText::written("x = 1 or y = 2"));
        assert_eq!(limited.to_string(), r#"(name = "a\"b" or role is null) and (x = 1 or y = 2)"#);
    }
}
