//! Tests of what a node has: its classes, its resources and its packages.

use super::Test;
use crate::core::text::quoted;
use crate::fleet::package_version::VersionScheme;
use crate::fleet::value::Literal;

/// The types of the resources that stand for a class: Puppet's own, and the one under which Chef's recipes are kept.
const CLASS_TYPES: [&str; 2] = ["Class", "recipe"];

/// Something of which a node has many, and that a selector can ask for.
#[derive(Debug, Clone, PartialEq)]
pub enum Content {
    Class,
    Resource,
    /// The installed versions of the package with this name.
    Package(String),
}

/// Holds for a node that has at least one class, resource or version which passes the test.
#[derive(Debug, Clone)]
pub struct ContentTest {
    pub content: Content,
    /// With `None`, anything passes.
    pub test: Option<Test>,
}

impl ContentTest {
    /// A text that two tests share only if they are the same.
    pub fn identity(&self) -> String {
        format!("{self:?}")
    }

    /// The values that the test asks for exactly, if it is `=` or `in`.
    pub fn literals(&self) -> &[Literal] {
        if let Some(Test::OneOf(literals)) = &self.test { literals } else { &[] }
    }

    /// Whether a resource of this type could pass a test of classes or resources.
    pub fn may_accept_type(&self, kind: &str) -> bool {
        match (&self.content, &self.test) {
            (Content::Class, _) => is_class_type(kind),
            (_, Some(Test::OneOf(_))) => self.references().any(|(wanted, _)| wanted.eq_ignore_ascii_case(kind)),
            _ => true,
        }
    }

    /// Whether a resource passes a test of classes or resources. Its type must have passed [`Self::may_accept_type`].
    pub fn accepts_resource(&self, kind: &str, title: &str) -> bool {
        let is_title = |literal: &Literal| literal.text().trim_start_matches("::").eq_ignore_ascii_case(title);
        // Puppet capitalizes a class's title, and no other.
        let is_same = |wanted: &str| wanted == title || (is_class_type(kind) && wanted.eq_ignore_ascii_case(title));
        match (&self.content, &self.test) {
            (Content::Class, Some(Test::OneOf(names))) => names.iter().any(is_title),
            (Content::Class, Some(Test::Matches(pattern))) => pattern.is_match(&class_name(title)),
            (_, Some(Test::OneOf(_))) => {
                self.references().any(|(of_type, wanted)| of_type.eq_ignore_ascii_case(kind) && is_same(wanted))
            }
            (_, Some(Test::Matches(pattern))) => pattern.is_match(&[kind, "[", title, "]"].concat()),
            (_, test) => test.is_none(),
        }
    }

    /// Whether an installed version passes a test of a package.
    pub fn accepts_version(&self, version: &str, scheme: VersionScheme) -> bool {
        match &self.test {
            None => true,
            Some(Test::OneOf(wanted)) => wanted.iter().any(|wanted| scheme.compare(version, wanted.text()).is_eq()),
            Some(Test::Matches(pattern)) => pattern.is_match(version),
            Some(Test::Compares { bound, ordering, or_equal }) => {
                let found = scheme.compare(version, bound.text());
                found == *ordering || (*or_equal && found.is_eq())
            }
            Some(Test::IsNull) => false,
        }
    }

    fn references(&self) -> impl Iterator<Item = (&str, &str)> {
        self.literals().iter().filter_map(|literal| split_reference(literal.text()))
    }
}

impl std::fmt::Display for Content {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let is_bare = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name.chars().all(|character| character.is_ascii_alphanumeric() || "_-".contains(character))
        };
        match self {
            Self::Class => formatter.write_str("class"),
            Self::Resource => formatter.write_str("resource"),
            Self::Package(name) if is_bare(name) => write!(formatter, "packages.{name}"),
            Self::Package(name) => write!(formatter, "packages.{}", quoted(name)),
        }
    }
}

pub fn is_class_type(kind: &str) -> bool {
    CLASS_TYPES.contains(&kind)
}

/// The name of a class as a manifest writes it, given its title in a catalog.
pub fn class_name(title: &str) -> String {
    title.to_ascii_lowercase()
}

/// Splits `Type[title]` into its type and its title. The title may be in quotes, as a manifest writes it.
pub fn split_reference(text: &str) -> Option<(&str, &str)> {
    let (kind, title) = text.strip_suffix(']')?.split_once('[').filter(|(kind, _)| !kind.is_empty())?;
    let unquoted = ['\'', '"'].into_iter().find_map(|quote| title.strip_prefix(quote)?.strip_suffix(quote));
    Some((kind, unquoted.unwrap_or(title)))
}
