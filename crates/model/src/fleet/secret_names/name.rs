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
/// These contain a secret part or word, and mean something else.
const HARMLESS_PARTS: [&str; 5] = ["secretar", "tokeniz", "tokenis", "proxypass", "userdatabase"];

/// Whether a name is secret. `added` has further parts, as [`squash`] writes them.
pub(super) fn says_secret(name: &str, added: &[String]) -> bool {
    let mut squashed = squash(name);
    if added.iter().any(|part| squashed.contains(part)) {
        return true;
    }
    if !SECRET_PARTS.is_match(&squashed) && !words(name).any(is_secret_word) {
        return false;
    }
    for harmless in HARMLESS_PARTS {
        squashed = squashed.replace(harmless, " ");
    }
    let is_left = |word: &str| squashed.contains(&word.to_ascii_lowercase());
    SECRET_PARTS.is_match(&squashed) || words(name).any(|word| is_secret_word(word) && is_left(word))
}

/// Writes a name in lower case and without punctuation, so that `apiKey`, `api_key` and `API-KEY` are alike.
pub(super) fn squash(name: &str) -> String {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn is_secret_word(word: &str) -> bool {
    SECRET_WORDS.iter().any(|secret| word.eq_ignore_ascii_case(secret))
}

/// Splits a name at everything but letters, and where a capital follows a small letter.
fn words(name: &str) -> impl Iterator<Item = &str> {
    let runs = name.split(|character: char| !character.is_ascii_alphabetic());
    let is_one_word = |one: &u8, next: &u8| !(one.is_ascii_lowercase() && next.is_ascii_uppercase());
    runs.flat_map(move |run| run.as_bytes().chunk_by(is_one_word)).filter_map(|word| str::from_utf8(word).ok())
}
