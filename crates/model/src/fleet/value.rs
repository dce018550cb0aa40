//! How the values of facts are compared. Selectors, a step's `order`, sorted columns and the Facts page all use this.
//!
//! Tools send the same fact as `4` or `"4"`, and as `true` or `"true"`, so a value's JSON type rarely matters. It
//! matters for dotted text: `"8.10"` is a version that comes after `"8.9"`, and the number `8.10` is less than `8.9`.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde_json::{Number, Value};

/// One value that is not null, a list or a map.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scalar<'a> {
    Boolean(bool),
    Number(&'a Number),
    Text(&'a str),
}

/// A value in a selector. It keeps the characters that were typed, and quotes around it make no difference.
#[derive(Debug, Clone, PartialEq)]
pub struct Literal {
    text: String,
    /// The literal as a number or a version, if it is one.
    quantity: Option<Quantity>,
}

/// A value's place in a sorted list. Numbers and versions come first, then other text, and last lists.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum SortKey {
    Quantity(Quantity),
    Text(String),
    List(Vec<SortKey>),
}

/// A number or a version, split so that the two can be sorted together.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity {
    whole: i128,
    rest: Rest,
}

/// What follows the whole part of a [`Quantity`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Rest {
    Nothing,
    /// The bits of a fraction between 0 and 1, which sort as the fraction does.
    Fraction(u64),
    /// The further parts of a version, without the zeros at its end.
    Parts(Vec<Part>),
}

/// A run of digits or of letters in a version.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Digits(u128),
    Letters(String),
}

impl<'a> Scalar<'a> {
    pub fn of(value: &'a Value) -> Option<Self> {
        match value {
            Value::Bool(flag) => Some(Self::Boolean(*flag)),
            Value::Number(number) => Some(Self::Number(number)),
            Value::String(text) => Some(Self::Text(text)),
            Value::Null | Value::Array(_) | Value::Object(_) => None,
        }
    }

    /// Returns what a selector tests in a value: each element of a list, or else the value itself.
    pub fn each_in(value: &'a Value) -> impl Iterator<Item = Self> {
        elements(value).iter().filter_map(Self::of)
    }

    /// Returns the value as it is shown, and as a regular expression sees it.
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Boolean(flag) => flag.to_string().into(),
            Self::Number(number) => number.to_string().into(),
            Self::Text(text) => text.into(),
        }
    }

    pub fn equals(self, literal: &Literal) -> bool {
        match self {
            Self::Number(_) => self.compare(literal) == Some(Ordering::Equal),
            Self::Boolean(_) | Self::Text(_) => self.text() == literal.text,
        }
    }

    /// Compares the value with a number or a version. The answer is `None` if either is something else.
    pub fn compare(self, literal: &Literal) -> Option<Ordering> {
        let bound = literal.quantity.as_ref()?;
        match self {
            Self::Number(number) => {
                let bound = Quantity::of_decimal(&literal.text).unwrap_or_else(|| bound.clone());
                Some(Quantity::of_number(number)?.cmp(&bound))
            }
            Self::Text(text) => Some(Quantity::of_text(text)?.cmp(bound)),
            Self::Boolean(_) => None,
        }
    }

    /// Whether the value is text such as `8.10` or `5.10.0-28-amd64`.
    pub fn is_version(self) -> bool {
        matches!(self, Self::Text(text) if Quantity::of_version(text).is_some())
    }
}

/// Returns the elements of a list. Any other value is its own only element.
pub fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

impl Literal {
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { quantity: Quantity::of_text(&text), text }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the literal is a number or a version, and so can follow `<` or `>`.
    pub fn is_quantity(&self) -> bool {
        self.quantity.is_some()
    }
}

impl SortKey {
    /// Returns the key of a value, or `None` for null.
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Null => None,
            Value::Number(number) => Quantity::of_number(number).map(Self::Quantity),
            Value::String(text) => Some(Self::of_text(text)),
            Value::Array(items) => Some(Self::List(items.iter().filter_map(Self::of).collect())),
            Value::Bool(_) | Value::Object(_) => Some(Self::Text(value.to_string())),
        }
    }

    pub fn of_text(text: &str) -> Self {
        Quantity::of_text(text).map_or_else(|| Self::Text(text.to_owned()), Self::Quantity)
    }

    pub fn of_integer(integer: i64) -> Self {
        Self::Quantity(Quantity { whole: integer.into(), rest: Rest::Nothing })
    }
}

impl Quantity {
    fn of_text(text: &str) -> Option<Self> {
        Self::of_version(text).or_else(|| Self::of_decimal(text))
    }

    fn of_number(number: &Number) -> Option<Self> {
        match number.as_i128() {
            Some(whole) => Some(Self { whole, rest: Rest::Nothing }),
            None => number.as_f64().map(Self::of_float),
        }
    }

    /// Reads text such as `12`, `-3` or `0.50`. An exponent is not read, since `4217e56` is more often a commit.
    fn of_decimal(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        match unsigned.split_once('.') {
            None if is_digits(unsigned) => Some(Self { whole: text.parse().ok()?, rest: Rest::Nothing }),
            Some((whole, fraction)) if is_digits(whole) && is_digits(fraction) => text.parse().ok().map(Self::of_float),
            _ => None,
        }
    }

    fn of_float(number: f64) -> Self {
        let fraction = number - number.floor();
        let rest = if fraction > 0.0 { Rest::Fraction(fraction.to_bits()) } else { Rest::Nothing };
        Self { whole: number.floor() as i128, rest }
    }

    /// Reads text that starts with digits, a dot and a digit. A size such as `512.00 MiB` is no version.
    fn of_version(text: &str) -> Option<Self> {
        let (whole, rest) = text.split_once('.')?;
        let may_be_in_version = |byte: u8| byte.is_ascii_alphanumeric() || b".-+_~".contains(&byte);
        if !is_digits(whole) || !is_digits(rest.get(..1)?) || !rest.bytes().all(may_be_in_version) {
            return None;
        }
        let mut parts = Vec::new();
        for word in rest.split(|character: char| !character.is_ascii_alphanumeric()) {
            for run in word.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit()) {
                let run = String::from_utf8_lossy(run);
                parts.push(run.parse().map_or_else(|_| Part::Letters(run.to_string()), Part::Digits));
            }
        }
        while parts.last() == Some(&Part::Digits(0)) {
            parts.pop();
        }
        let rest = if parts.is_empty() { Rest::Nothing } else { Rest::Parts(parts) };
        Some(Self { whole: whole.parse().ok()?, rest })
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_and_versions_sort_together_and_before_other_text() {
        let sorted = json!([
            -1.5,
            "-1",
            0.25,
            0.5,
            "2",
            "7.9.2009",
            8,
            "8.1",
            "8.9",
            "8.10",
            "8.10.1",
            "8.10p1",
            "10.0.0.9",
            "10.0.0.10",
            16,
            "4217e56",
            "512.00 MiB",
            false,
            "true",
            ["a"],
            ["a", "b"],
        ]);
        let keys: Vec<_> = elements(&sorted).iter().map(|value| SortKey::of(value).unwrap()).collect();
        for (pair, values) in keys.windows(2).zip(elements(&sorted).windows(2)) {
            assert!(pair[0] < pair[1], "{values:?}");
        }
    }

    #[test]
    fn a_value_sorts_the_same_with_and_without_quotes() {
        for (bare, quoted) in [(json!(16), json!("16")), (json!(true), json!("true"))] {
            assert_eq!(SortKey::of(&bare), SortKey::of(&quoted));
        }
    }

    #[test]
    fn integers_beyond_a_float_s_precision_stay_distinct() {
        let serial = json!(9_007_199_254_740_993_u64);
        assert!(Scalar::of(&serial).unwrap().equals(&Literal::new("9007199254740993")));
        assert!(!Scalar::of(&serial).unwrap().equals(&Literal::new("9007199254740992")));
    }
}
