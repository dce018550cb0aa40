//! Judges whether one name says that its value is secret.

use std::sync::LazyLock;

use regex::Regex;

/// Each of these makes a name secret wherever it appears in it, once case and punctuation are gone.
static SECRET_PARTS: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        "password|passwd|passphrase|passcode|secret|token|credential|connectionstring|keytab",
        "(private|priv|api|access|account|auth|client|encryption|licen[cs]e|master|shared|signing|ssl|tls)key",
        "(admin|bind|db|key|root|store|user)(pass|pw)",
        "userdata|customdata|vendordata|startupscript",
    ];
    Regex::new(&parts.join("|")).expect("the pattern is valid")
});
/// These are too short to look for inside other words, so they count only as whole words.
const SECRET_WORDS: [&str; 6] = ["pass", "pw", "pwd", "psk", "creds", "dsn"];
/// These whole words contain or complete a secret part, and mean something else.
const HARMLESS_WORDS: [&str; 4] = ["secretary", "tokenizer", "tokeniser", "database"];

/// Whether a name is secret. `added` has further parts, as [`squash`] writes them.
pub(super) fn says_secret(name: &str, added: &[String]) -> bool {
    let mut letters: String = words(name).filter(|word| !is_among(word, &HARMLESS_WORDS)).collect();
    letters.make_ascii_lowercase();
    SECRET_PARTS.is_match(&letters)
        || words(name).any(|word| is_among(word, &SECRET_WORDS))
        || (!added.is_empty() && contains_any(&squash(name), added))
}

/// Writes a name in lower case and without punctuation, so that `apiKey`, `api_key` and `API-KEY` are alike.
pub(super) fn squash(name: &str) -> String {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn is_among(word: &str, list: &[&str]) -> bool {
    list.iter().any(|listed| word.eq_ignore_ascii_case(listed))
}

fn contains_any(text: &str, parts: &[String]) -> bool {
    parts.iter().any(|part| text.contains(part))
}

/// Splits a name at everything but letters, and where a capital follows a small letter.
fn words(name: &str) -> impl Iterator<Item = &str> {
    let runs = name.split(|character: char| !character.is_ascii_alphabetic());
    let is_one_word = |one: &u8, next: &u8| !(one.is_ascii_lowercase() && next.is_ascii_uppercase());
    runs.flat_map(move |run| run.as_bytes().chunk_by(is_one_word)).filter_map(|word| str::from_utf8(word).ok())
}
