//! The rules for names, which end up in URLs, file names and certificates.

/// The kind of thing that a name is for. Each kind has its own alphabet and maximum length.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NameKind {
    Node,
    Workflow,
    Step,
    Task,
    User,
    Token,
    Role,
    Class,
    Environment,
    View,
    Rule,
    Destination,
    Group,
    Check,
    Provider,
    Metric,
}

/// The error for a name that breaks the rules of its kind. The message states those rules.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("“{name}” is not a valid {kind} name: use up to {limit} {alphabet}, starting with a letter or digit")]
pub struct InvalidName {
    name: String,
    kind: &'static str,
    limit: usize,
    alphabet: &'static str,
}

impl NameKind {
    /// Fails unless `name` is a valid name of this kind.
    pub fn check(self, name: &str) -> Result<(), InvalidName> {
        let (kind, limit, punctuation, alphabet) = match self {
            Self::Node => ("node", 253, "._-", "lower-case letters, digits, dots, dashes and underscores"),
            Self::Workflow => ("workflow", 64, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Destination => ("destination", 64, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Group => ("group", 48, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Check => ("check", 48, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Provider => ("provider", 64, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Metric => ("metric", 64, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Step => ("step", 64, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Task => ("task", 64, "_-", "letters, digits, dashes and underscores"),
            Self::Role => ("role", 128, "._-:", "letters, digits and . _ - :"),
            Self::Class => ("class", 256, "_:", "letters, digits, underscores and ::"),
            Self::Environment => ("environment", 128, "_-", "letters, digits, dashes and underscores"),
            Self::View => ("view", 64, "._- ", "letters, digits, spaces and . _ -"),
            Self::Rule => ("rule", 64, "._- ", "letters, digits, spaces and . _ -"),
            Self::User => ("user", 64, "._-@", "letters, digits and . _ - @"),
            Self::Token => ("token", 64, "._-@ ", "letters, digits, spaces and . _ - @"),
        };
        // Puppet refuses certnames with capitals, and two spellings must not be two nodes.
        let wrong_case = self == Self::Node && name.contains(|c: char| c.is_ascii_uppercase());
        let valid = name.len() <= limit
            && !wrong_case
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c));
        if valid {
            return Ok(());
        }
        Err(InvalidName { name: crate::core::text::shorten(name, 80), kind, limit, alphabet })
    }
}

#[cfg(test)]
mod tests {
    use super::NameKind;

    #[test]
    fn names_that_could_leave_a_folder_or_pass_for_a_flag_are_refused() {
        for name in ["", "..", "../x", "a/b", "-rf", ".hidden", "a\0b", "a\nb", &"a".repeat(254)] {
            for kind in [NameKind::Node, NameKind::Workflow, NameKind::Task] {
                assert!(kind.check(name).is_err(), "{kind:?} {name:?}");
            }
        }
    }

    #[test]
    fn only_node_names_must_be_lower_case() {
        assert!(NameKind::Node.check("db-1.example.test").is_ok());
        assert!(NameKind::Node.check("DB1").is_err());
        assert!(NameKind::Step.check("MySQL").is_ok());
    }
}
