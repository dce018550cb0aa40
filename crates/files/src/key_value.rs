//! Reads `KEY=VALUE` lines, as in `/etc/os-release`, an OpenStack `openrc` or a machine's user-data.
//!
//! Values are literal: `$NAME` and backslashes are not expanded, since a password may hold either. Lines that are not
//! assignments are skipped, since an `openrc` is a shell script. Libraries for `.env` files do neither.

/// One `KEY=VALUE` line. It is not `Debug`, since the value may be a secret.
pub struct Assignment<'a> {
    pub key: &'a str,
    pub value: &'a str,
    /// Whether the line starts with `export`.
    pub is_exported: bool,
}

/// Returns the assignments in `text`, in order. A line may end in LF, CRLF or CR.
pub fn assignments(text: &str) -> impl DoubleEndedIterator<Item = Assignment<'_>> {
    text.split(['\r', '\n']).filter_map(assignment)
}

/// Reads one line. Returns `None` for a comment, or a line with no `=`.
pub fn assignment(line: &str) -> Option<Assignment<'_>> {
    let line = line.trim();
    if line.starts_with('#') {
        return None;
    }
    let exported = line.strip_prefix("export ");
    let (key, value) = exported.unwrap_or(line).split_once('=')?;
    Some(Assignment { key: key.trim(), value: unquote(value), is_exported: exported.is_some() })
}

/// Returns a value without the quotes around it or a comment after it. As in a shell, a comment follows a blank.
pub fn unquote(value: &str) -> &str {
    let value = value.trim();
    let quoted = ['"', '\''].into_iter().find_map(|quote| between_quotes(value, quote));
    quoted.unwrap_or_else(|| without_comment(value))
}

fn between_quotes(value: &str, quote: char) -> Option<&str> {
    let rest = value.strip_prefix(quote)?;
    // The closing quote is the one that ends the line, so that a password may hold quotes of its own.
    let ends_the_line = |position: &usize| without_comment(&rest[position + 1..]).is_empty();
    let closing = rest.match_indices(quote).map(|(position, _)| position).find(ends_the_line);
    Some(&rest[..closing.or_else(|| rest.find(quote))?])
}

fn without_comment(text: &str) -> &str {
    let mut candidates = text.match_indices('#').map(|(position, _)| &text[..position]);
    candidates.find(|before| before.ends_with([' ', '\t'])).unwrap_or(text).trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_literal_but_for_quotes_and_comments() {
        for (written, value) in [
            (" web ", "web"),
            ("a=b#c$d\\n", "a=b#c$d\\n"),
            ("web\t# for now", "web"),
            ("\"a # b\"", "a # b"),
            ("'web' # was 'db'", "web"),
            ("'it's'", "it's"),
            ("\"web\";", "web"),
            ("\"open", "\"open"),
            ("", ""),
        ] {
            assert_eq!(unquote(written), value, "{written}");
        }
    }

    #[test]
    fn lines_that_assign_nothing_are_skipped() {
        let text = "# OLD=1\r\n\r\n export A = 1\recho hello\nb='2'";
        let found: Vec<_> = assignments(text).map(|line| (line.key, line.value, line.is_exported)).collect();
        assert_eq!(found, [("A", "1", true), ("b", "2", false)]);
    }
}
