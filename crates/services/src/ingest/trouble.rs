//! Tells when two failures have the same cause.

use crate::secret;

/// The same for messages that differ only in the node's name, in numbers and in hashes.
pub fn cause(node: &str, message: &str) -> String {
    let host = node.split('.').next().unwrap_or(node);
    let is_mark = |character: char| !character.is_alphanumeric() && character != '-';
    let message = if node.contains('.') { message.replace(node, host) } else { message.to_owned() };
    let words = message.split(is_mark).filter(|word| *word != host).flat_map(|word| word.split('-'));
    secret::digest(&words.filter(|word| !is_particular(word)).collect::<Vec<_>>().join(" "))[..10].to_owned()
}

/// A number with any unit, or something long and random, as in a hash or the name of a temporary file.
fn is_particular(word: &str) -> bool {
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    !word.starts_with(char::is_alphabetic)
        || (digits > 0 && word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
        || (digits > 2 && word.len() >= 6)
}

#[cfg(test)]
mod tests {
    use super::cause;

    #[test]
    fn names_numbers_and_hashes_do_not_make_another_cause() {
        let first =
            cause("web-1.example.test", "Timed out after 30.2s on node web-1.example.test ({sha256}9f86d081884c)");
        assert_eq!(first, cause("db.test", "Timed out after 7s on node db.test ({sha256}60303ae22b99)"));
        assert_ne!(cause("a", "Package[php7] is broken"), cause("a", "Package[php8] is broken"));
    }
}
