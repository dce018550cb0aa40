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
    Trait,
    Class,
    Environment,
    View,
    Query,
    Rule,
    Destination,
    Blackout,
    Group,
    Check,
    Provider,
    Metric,
}

/// The error for a name that breaks the rules of its kind. The message states those rules.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("“{name}” is not a valid {kind} name: use up to {limit} {alphabet}, starting with a letter or digit{remark}")]
pub struct InvalidName {
    name: String,
    kind: &'static str,
    limit: usize,
    alphabet: &'static str,
    remark: &'static str,
}

impl NameKind {
    /// Fails unless `name` is a valid name of this kind.
    pub fn check(self, name: &str) -> Result<(), InvalidName> {
        let (kind, limit, punctuation, alphabet) = match self {
            Self::Node => ("node", 253, "._-", "lower-case letters, digits, dots, dashes and underscores"),
            Self::Workflow => ("workflow", 64, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Destination => ("destination", 64, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Blackout => ("blackout", 64, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Group => ("group", 48, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Check => ("check", 48, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Provider => ("provider", 64, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Metric => ("metric", 64, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Step => ("step", 64, "._-", "letters, digits, dots, dashes and underscores"),
            Self::Task => ("task", 128, "_-:", "letters, digits, dashes and underscores, as TASK or MODULE::TASK"),
            Self::Role => ("role", 128, "._-:", "letters, digits and . _ - :"),
            Self::Trait => ("trait", 128, "._-:", "letters, digits and . _ - :"),
            Self::Class => ("class", 256, "_:", "letters, digits, underscores and ::"),
            Self::Environment => ("environment", 128, "_-", "letters, digits, dashes and underscores"),
            Self::View => ("view", 64, "._- ", "letters, digits, spaces and . _ -"),
            Self::Query => ("query", 64, "._- ", "letters, digits, spaces and . _ -"),
            Self::Rule => ("rule", 64, "._- ", "letters, digits, spaces and . _ -"),
            Self::User => ("user", 64, "._-@", "letters, digits and . _ - @"),
            Self::Token => ("token", 64, "._-@ ", "letters, digits, spaces and . _ - @"),
        };
        // Puppet refuses certnames with capitals, and two spellings must not be two nodes.
        let wrong_case = self == Self::Node && name.contains(|c: char| c.is_ascii_uppercase());
        let is_label = matches!(self, Self::View | Self::Rule | Self::Token);
        let is_letter_or_digit = |c: char| c.is_ascii_alphanumeric() || (is_label && c.is_alphanumeric());
        // Some systems store an accented letter as a plain one and a combining mark.
        let is_accent = |c: char| is_label && ('\u{300}'..='\u{36f}').contains(&c);
        let valid = name.chars().count() <= limit
            && !wrong_case
            && (self != Self::Task || has_at_most_one_module(name))
            && name.starts_with(is_letter_or_digit)
            && name.chars().all(|c| is_letter_or_digit(c) || is_accent(c) || punctuation.contains(c));
        if valid {
            return Ok(());
        }
        let has_other_letter = !is_label && name.contains(|c: char| c.is_alphabetic() && !c.is_ascii());
        let remark = if has_other_letter { ". The letters are a to z, with no accents" } else { "" };
        Err(InvalidName { name: crate::core::text::shorten(name, 80), kind, limit, alphabet, remark })
    }
}

fn has_at_most_one_module(task: &str) -> bool {
    let own_name = task.split_once("::").filter(|(module, _)| !module.contains(':')).map_or(task, |(_, own)| own);
    own_name.starts_with(|c: char| c.is_ascii_alphanumeric()) && !own_name.contains(':')
}

#[cfg(test)]
mod tests {
    use super::NameKind;

    #[test]
    fn a_task_may_have_one_module() {
        for name in ["drain", "package::linux", "my_module::do-it"] {
            assert_eq!(NameKind::Task.check(name), Ok(()));
        }
        for name in ["a:b", "a::", "::a", "a::b::c", "a:::b", "a:b::c", "a::-b"] {
            assert!(NameKind::Task.check(name).is_err(), "{name}");
        }
    }

    #[test]
    fn names_that_could_leave_a_folder_or_pass_for_a_flag_are_refused() {
        for name in ["", "..", "../x", "a/b", "-rf", ".hidden", "a\0b", "a\nb", &"a".repeat(254)] {
            for kind in [NameKind::Node, NameKind::Workflow, NameKind::Task] {
                assert!(kind.check(name).is_err(), "{kind:?} {name:?}");
            }
        }
    }

    #[test]
    fn a_label_may_have_any_letter_and_another_name_says_which_it_takes() {
        for kind in [NameKind::Rule, NameKind::View, NameKind::Token] {
            assert_eq!(
                [kind.check("réseau invité"), kind.check("re\u{301}seau"), kind.check("東京")],
                [Ok(()), Ok(()), Ok(())]
            );
        }
        assert!(NameKind::Role.check("réseau").unwrap_err().to_string().ends_with("a to z, with no accents"));
    }

    #[test]
    fn only_node_names_must_be_lower_case() {
        assert!(NameKind::Node.check("db-1.example.test").is_ok());
        assert!(NameKind::Node.check("DB1").is_err());
        assert!(NameKind::Step.check("MySQL").is_ok());
    }
}
