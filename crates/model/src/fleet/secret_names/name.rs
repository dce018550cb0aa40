//! Judges whether one name says that its value is secret.

use std::sync::LazyLock;

use regex::{Match, Regex};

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
const SECRET_WORDS: [&str; 7] = ["pass", "pw", "pwd", "psk", "creds", "dsn", "jwt"];
/// These whole words contain or complete a secret part, and mean something else.
const HARMLESS_WORDS: [&str; 4] = ["secretary", "tokenizer", "tokeniser", "database"];
/// After `key`, these say that the value describes a key, as in `ssl_keysize`.
const KEY_PROPERTIES: [&str; 4] = ["size", "length", "bits", "type"];
/// The keys of these facts are the names of packages, services or systemd units.
const SOFTWARE_LISTS: [&[&str]; 5] =
    [&["packages"], &["services"], &["systemd", "units"], &["systemd_units"], &["systemd_internal_services"]];
/// Among the names of software, one that ends like this or with a secret word is taken for a setting.
const SETTING_ENDINGS: [&str; 6] = ["password", "passphrase", "secret", "token", "credential", "key"];
/// A name that starts like this is a library's, however it ends.
const LIBRARY_PREFIXES: [&str; 2] = ["lib", "python"];

/// Whether a name is secret by the built-in rule.
pub(super) fn says_secret(name: &str) -> bool {
    let mut letters: String = words(name).filter(|word| !is_among(word, &HARMLESS_WORDS)).collect();
    letters.make_ascii_lowercase();
    let describes_key = |part: Match<'_>| {
        part.as_str().ends_with("key") && KEY_PROPERTIES.iter().any(|property| letters[part.end()..] == **property)
    };
    SECRET_PARTS.find_iter(&letters).any(|part| !describes_key(part))
        || words(name).any(|word| is_among(word, &SECRET_WORDS))
}

/// Whether a name has one of the parts that the config file adds, which are as [`squash`] writes them.
pub(super) fn has_added_part(name: &str, added: &[String]) -> bool {
    !added.is_empty() && contains_any(&squash(name), added)
}

/// Whether a key beneath `parents` names software, as `passwd` does in `packages`, and no setting, as `db_password`.
pub(super) fn names_software(parents: &[impl AsRef<str>], name: &str) -> bool {
    let is_listed = SOFTWARE_LISTS.iter().any(|list| parents.iter().map(AsRef::as_ref).eq(list.iter().copied()));
    if !is_listed || name.contains(|character: char| character == '_' || character.is_uppercase()) {
        return false;
    }
    let singular = name.strip_suffix('s').unwrap_or(name);
    let ends_as_setting = SETTING_ENDINGS.iter().any(|ending| singular.ends_with(ending))
        || SECRET_WORDS.iter().any(|word| name.ends_with(word));
    !ends_as_setting || LIBRARY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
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
