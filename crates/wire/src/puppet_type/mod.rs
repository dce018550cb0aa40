//! Puppet's data types, as far as a JSON value can have them. Tasks declare their parameters with these.

mod syntax;

use std::ops::RangeInclusive;

use regex_lite::{Regex, RegexBuilder};
use serde_json::Value;

use self::syntax::Expression;

const MAX_COMPILED_PATTERN_BYTES: usize = 1 << 20;

/// The bounds of a number, or of a size.
type Bounds = RangeInclusive<f64>;

#[derive(Debug, Clone)]
pub enum PuppetType {
    Any,
    Undef,
    /// A type that is not known here, such as a module's alias. It takes any value but null.
    Unknown,
    Boolean(Option<bool>),
    Integer(Bounds),
    Numeric(Bounds),
    String(Bounds),
    Enum {
        choices: Vec<String>,
        ignores_case: bool,
    },
    Pattern(Vec<Regex>),
    NotUndef(Box<Self>),
    Sensitive(Box<Self>),
    Variant(Vec<Self>),
    /// An `Array` or a `Tuple`. The last of the items' types repeats.
    List(Vec<Self>, Bounds),
    /// The types of the keys and of the values.
    Hash(Box<[Self; 2]>, Bounds),
    Struct(Vec<Member>),
}

/// One key of a `Struct`.
#[derive(Debug, Clone)]
pub struct Member {
    key: String,
    is_optional: bool,
    kind: PuppetType,
}

impl PuppetType {
    /// Reads a type. Whatever cannot be understood becomes [`Self::Unknown`].
    pub fn parse(text: &str) -> Self {
        syntax::parse(text).as_ref().map_or(Self::Unknown, Self::read)
    }

    pub fn accepts(&self, value: &Value) -> bool {
        let has_size = |bounds: &Bounds, size: usize| bounds.contains(&(size as f64));
        match (self, value) {
            (Self::Any, _) | (Self::Undef, Value::Null) => true,
            (Self::Unknown, _) => !value.is_null(),
            (Self::Boolean(only), Value::Bool(flag)) => only.is_none_or(|only| only == *flag),
            (Self::Integer(_), Value::Number(number)) if number.is_f64() => false,
            (Self::Integer(bounds) | Self::Numeric(bounds), Value::Number(number)) => {
                number.as_f64().is_some_and(|number| bounds.contains(&number))
            }
            (Self::String(bounds), Value::String(text)) => has_size(bounds, text.chars().count()),
            (Self::Enum { choices, ignores_case }, Value::String(text)) => {
                choices.iter().any(|choice| choice == text || (*ignores_case && choice.eq_ignore_ascii_case(text)))
            }
            (Self::Pattern(patterns), Value::String(text)) => patterns.iter().any(|pattern| pattern.is_match(text)),
            (Self::NotUndef(inner), _) => !value.is_null() && inner.accepts(value),
            (Self::Sensitive(inner), _) => inner.accepts(value),
            (Self::Variant(kinds), _) => kinds.iter().any(|kind| kind.accepts(value)),
            (Self::List(kinds, bounds), Value::Array(items)) => {
                let kinds = kinds.iter().chain(kinds.last().into_iter().cycle());
                has_size(bounds, items.len()) && items.iter().zip(kinds).all(|(item, kind)| kind.accepts(item))
            }
            (Self::Hash(kinds, bounds), Value::Object(map)) => {
                let [keys, values] = &**kinds;
                let fits =
                    |(key, value): (&String, &Value)| keys.accepts(&key.as_str().into()) && values.accepts(value);
                has_size(bounds, map.len()) && map.iter().all(fits)
            }
            (Self::Struct(members), Value::Object(map)) => {
                let fits =
                    |member: &Member| map.get(&member.key).map_or(member.is_optional, |v| member.kind.accepts(v));
                members.iter().all(fits) && map.keys().all(|key| members.iter().any(|member| member.key == *key))
            }
            _ => false,
        }
    }

    /// Whether any part of the type is [`Self::Unknown`], so that a value is not checked fully.
    pub fn has_unknown_part(&self) -> bool {
        self.has_part(&|part| matches!(part, Self::Unknown))
    }

    /// Whether any part of the type is `Sensitive`.
    pub fn is_sensitive(&self) -> bool {
        self.has_part(&|part| matches!(part, Self::Sensitive(_)))
    }

    /// Whether a list or a map can have the type.
    pub fn takes_collections(&self) -> bool {
        self.has_part(&|part| {
            matches!(part, Self::Any | Self::Unknown | Self::List(..) | Self::Hash(..) | Self::Struct(_))
        })
    }

    /// Lists the type's values other than null, if it is made only of `Enum`s and `Boolean`s.
    pub fn choices(&self) -> Option<Vec<Value>> {
        match self {
            Self::Undef => Some(Vec::new()),
            Self::Boolean(only) => Some(only.map_or(vec![true.into(), false.into()], |only| vec![only.into()])),
            Self::Enum { choices, .. } => Some(choices.iter().map(|choice| choice.as_str().into()).collect()),
            Self::Variant(kinds) => Some(kinds.iter().map(Self::choices).collect::<Option<Vec<_>>>()?.concat()),
            _ => None,
        }
    }

    /// Reads what a person typed. It stays text if the type takes that, and is otherwise read as JSON if it can be.
    pub fn read_text(&self, text: &str) -> Value {
        let as_text = Value::from(text);
        if self.accepts(&as_text) {
            return as_text;
        }
        let takes_text = self.has_part(&|part| matches!(part, Self::String(_) | Self::Enum { .. } | Self::Pattern(_)));
        serde_json::from_str(text).ok().filter(|value| self.accepts(value) || !takes_text).unwrap_or(as_text)
    }

    fn has_part(&self, is_wanted: &dyn Fn(&Self) -> bool) -> bool {
        let in_any = |kinds: &[Self]| kinds.iter().any(|kind| kind.has_part(is_wanted));
        is_wanted(self)
            || match self {
                Self::NotUndef(inner) | Self::Sensitive(inner) => inner.has_part(is_wanted),
                Self::Variant(kinds) | Self::List(kinds, _) => in_any(kinds),
                Self::Hash(kinds, _) => in_any(&**kinds),
                Self::Struct(members) => members.iter().any(|member| member.kind.has_part(is_wanted)),
                _ => false,
            }
    }

    fn read(expression: &Expression) -> Self {
        match expression {
            Expression::Type(name, arguments) => Self::read_named(name, arguments).unwrap_or(Self::Unknown),
            Expression::Text(text) => Self::Enum { choices: vec![text.clone()], ignores_case: false },
            _ => Self::Unknown,
        }
    }

    fn read_named(name: &str, arguments: &[Expression]) -> Option<Self> {
        let type_count = arguments.iter().take_while(|argument| matches!(argument, Expression::Type(..))).count();
        let (types, sizes) = arguments.split_at(type_count);
        let mut kinds = types.iter().map(Self::read);
        let only_argument = || arguments.first().map_or(Self::Any, Self::read);
        let open = f64::NEG_INFINITY..=f64::INFINITY;
        Some(match (name, arguments) {
            ("Any" | "Data" | "RichData", []) => Self::Any,
            ("Undef", []) => Self::Undef,
            ("Scalar" | "ScalarData", []) => {
                Self::Variant(vec![Self::String(open.clone()), Self::Numeric(open), Self::Boolean(None)])
            }
            ("Boolean", []) => Self::Boolean(None),
            ("Boolean", [Expression::Boolean(only)]) => Self::Boolean(Some(*only)),
            ("Integer", _) => Self::Integer(read_bounds(arguments)?),
            // JSON does not tell 5 from 5.0, so a `Float` takes both.
            ("Float" | "Numeric", _) => Self::Numeric(read_bounds(arguments)?),
            ("String", _) | ("Enum" | "Pattern", []) => Self::String(read_bounds(arguments)?),
            ("Enum", [choices @ .., Expression::Boolean(ignores_case)]) => read_enum(choices, *ignores_case)?,
            ("Enum", choices) => read_enum(choices, false)?,
            ("Pattern", patterns) => Self::Pattern(patterns.iter().map(read_pattern).collect::<Option<_>>()?),
            ("Optional", [] | [_]) => Self::Variant(vec![Self::Undef, only_argument()]),
            ("NotUndef", [] | [_]) => Self::NotUndef(Box::new(only_argument())),
            ("Sensitive", [] | [_]) => Self::Sensitive(Box::new(only_argument())),
            ("Variant", _) => Self::Variant(arguments.iter().map(Self::read).collect()),
            ("Tuple", [_, ..]) if sizes.is_empty() => {
                Self::List(kinds.collect(), type_count as f64..=type_count as f64)
            }
            ("Array" | "Tuple", _) => Self::List(kinds.collect(), read_bounds(sizes)?),
            ("Hash", _) | ("Struct", []) => {
                Self::Hash(Box::new([(); 2].map(|()| kinds.next().unwrap_or(Self::Any))), read_bounds(sizes)?)
            }
            ("Collection", _) => {
                let bounds = read_bounds(arguments)?;
                let hash = Self::Hash(Box::new([Self::Any, Self::Any]), bounds.clone());
                Self::Variant(vec![Self::List(Vec::new(), bounds), hash])
            }
            ("Struct", [Expression::Map(entries)]) => {
                Self::Struct(entries.iter().map(read_member).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
}

fn read_bounds(arguments: &[Expression]) -> Option<Bounds> {
    let bound = |position: usize, open: f64| match arguments.get(position) {
        None | Some(Expression::Default) => Some(open),
        Some(Expression::Number(number)) => Some(*number),
        Some(_) => None,
    };
    Some(bound(0, f64::NEG_INFINITY)?..=bound(1, f64::INFINITY)?)
}

fn read_enum(choices: &[Expression], ignores_case: bool) -> Option<PuppetType> {
    let text = |choice: &Expression| if let Expression::Text(text) = choice { Some(text.clone()) } else { None };
    Some(PuppetType::Enum { choices: choices.iter().map(text).collect::<Option<_>>()?, ignores_case })
}

/// Compiles one of Ruby's regular expressions. In those, `^` and `$` match at every line.
fn read_pattern(pattern: &Expression) -> Option<Regex> {
    let (Expression::Regex(source) | Expression::Text(source)) = pattern else { return None };
    let mut translated = String::new();
    let mut characters = source.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => match characters.next()? {
                'Z' => translated.push_str(r"\n?\z"),
                'h' => translated.push_str("[[:xdigit:]]"),
                escaped => translated.extend(['\\', escaped]),
            },
            _ => translated.push(character),
        }
    }
    RegexBuilder::new(&translated).multi_line(true).size_limit(MAX_COMPILED_PATTERN_BYTES).build().ok()
}

fn read_member((key, kind): &(Expression, Expression)) -> Option<Member> {
    let kind = PuppetType::read(kind);
    let (key, is_optional) = match key {
        Expression::Text(key) => (key, kind.accepts(&Value::Null)),
        Expression::Type(wrapper, arguments) => match (wrapper.as_str(), arguments.as_slice()) {
            ("Optional" | "NotUndef", [Expression::Text(key)]) => (key, wrapper == "Optional"),
            _ => return None,
        },
        _ => return None,
    };
    Some(Member { key: key.clone(), is_optional, kind })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_type_takes_its_own_values_and_no_others() {
        for (text, good, bad) in [
            ("String[1]", json!(["a"]), json!(["", 1, null])),
            ("Optional[Integer[1, 65535]]", json!([1, 65535, null]), json!([0, "80", 1.5])),
            ("Integer[default, -1]", json!([-1, -99]), json!([0])),
            ("Enum[install, 'dist-upgrade', \"a b\",]", json!(["install", "dist-upgrade", "a b"]), json!(["Install"])),
            ("Enum[yes, true]", json!(["YES"]), json!(["true", true])),
            (r"Pattern[/\A\h+\Z/, /\A\/srv\//]", json!(["c0ffee", "/srv/a"]), json!(["c0ffee; rm", "x\nab", 1])),
            ("Array[String[1], 1, 2]", json!([["a"], ["a", "b"]]), json!([[], [""], ["a", "b", "c"], "a"])),
            ("Tuple[String, Integer]", json!([["a", 1]]), json!([["a"], [1, "a"], ["a", 1, 2]])),
            ("Tuple[String, Integer, 1, 3]", json!([["a"], ["a", 1, 2]]), json!([[], ["a", 1, "b"]])),
            ("Hash[Enum[a], Boolean]", json!([{}, { "a": true }]), json!([{ "b": true }, { "a": 1 }, []])),
            (
                "Struct[{ a => Integer, Optional['b'] => String, c => Optional[Float] }]",
                json!([{ "a": 1 }, { "a": 1, "b": "", "c": 1.5 }]),
                json!([{}, { "a": 1, "b": null }, { "a": 1, "d": 1 }]),
            ),
            ("Variant[Boolean, Sensitive[String]]", json!([true, "a"]), json!([1, null])),
            ("NotUndef", json!([0, ""]), json!([null])),
        ] {
            let kind = PuppetType::parse(text);
            assert!(!kind.has_unknown_part(), "{text}");
            assert!(good.as_array().unwrap().iter().all(|value| kind.accepts(value)), "{text}");
            assert!(!bad.as_array().unwrap().iter().any(|value| kind.accepts(value)), "{text}");
        }
    }

    #[test]
    fn what_is_not_understood_is_known_to_be_unchecked() {
        let deep = "Array[".repeat(10_000);
        for text in ["Stdlib::Port", "Optional[Stdlib::Port]", "Pattern[/(?=a)/]", "String[", "'", "", &deep] {
            let kind = PuppetType::parse(text);
            assert!(kind.has_unknown_part() && kind.accepts(&json!("a")), "{text}");
        }
    }

    #[test]
    fn typed_text_stays_text_if_the_type_takes_that() {
        let read = |kind: &str, text: &str| PuppetType::parse(kind).read_text(text);
        assert_eq!(read("Optional[String[1]]", "5432"), json!("5432"));
        assert_eq!(read("Optional[Integer]", "5432"), json!(5432));
        assert_eq!(read("Array[String]", r#"["a"]"#), json!(["a"]));
        assert_eq!(read("Integer[1]", "0"), json!(0));
        assert_eq!(read("Enum[a]", "1"), json!("1"));
    }
}
