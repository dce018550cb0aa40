//! Groups failed runs by their cause.

use thenward_core::secret;

const CAUSE_CHARS: usize = 10;

/// A short hash of a failure's message. Messages that differ only in the node's name, numbers and hashes share one.
pub(super) fn failure_cause(node: &str, message: &str) -> String {
    let host = node.split('.').next().unwrap_or(node);
    let message = if node.contains('.') { message.replace(node, host) } else { message.to_owned() };
    let is_separator = |character: char| !character.is_alphanumeric() && character != '-';
    let words = message.split(is_separator).filter(|word| *word != host).flat_map(|word| word.split('-'));
    let mut stable_words = Vec::new();
    let mut before = "";
    for word in words.filter(|word| !word.is_empty()) {
        if !varies_between_runs(word) || is_http_status(before, word) {
            stable_words.push(word);
        }
        before = word;
    }
    secret::digest(&stable_words.join(" "))[..CAUSE_CHARS].to_owned()
}

/// Whether a word is an HTTP status, as in "Error 403", which tells one cause from another although it is a number.
fn is_http_status(before: &str, word: &str) -> bool {
    let is_announced = ["error", "http", "status", "code"].iter().any(|name| before.eq_ignore_ascii_case(name));
    is_announced && word.parse().is_ok_and(|status: u16| (400..600).contains(&status))
}

/// Whether a word is a number with any unit, or long and random, as in a hash or the name of a temporary file.
fn varies_between_runs(word: &str) -> bool {
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let is_hexadecimal = digits > 0 && word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let looks_random = digits > 2 && word.len() >= 6;
    !word.starts_with(char::is_alphabetic) || is_hexadecimal || looks_random
}

#[cfg(test)]
mod tests {
    use super::failure_cause;

    #[test]
    fn names_numbers_and_hashes_do_not_make_another_cause() {
        let on_web = "Timed out after 30.2s on node web-1.example.test ({sha256}9f86d081884c)";
        let on_db = "Timed out after 7s on node db.test ({sha256}60303ae22b99)";
        assert_eq!(failure_cause("web-1.example.test", on_web), failure_cause("db.test", on_db));
        assert_ne!(failure_cause("a", "Package[php7] is broken"), failure_cause("a", "Package[php8] is broken"));
    }

    #[test]
    fn another_http_status_is_another_cause() {
        assert_ne!(failure_cause("a", "Error 403 on SERVER"), failure_cause("a", "Error 500 on SERVER"));
        assert_eq!(failure_cause("a", "Error on line 403"), failure_cause("a", "Error on line 500"));
    }
}
