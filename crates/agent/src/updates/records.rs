//! Reads what `functions.sh` prints: its records, and the package manager's reason for a failure.

use thenward_model::core::text::shorten;

use crate::actions::Stream;

const MAX_RECORD_BYTES: usize = 8 << 20;
/// How much of the end of the output is searched for the cause of a failure.
const OUTPUT_TAIL_BYTES: usize = 64 << 10;
const MAX_CAUSE_CHARS: usize = 700;
/// The words with which apt, dpkg, dnf and rpm start an error.
const ERROR_PREFIXES: [&str; 6] = ["E:", "Err:", "Error", "error:", "dpkg: error", "dpkg: unrecoverable"];

/// What a run of `functions.sh` has printed so far.
#[derive(Default)]
pub struct Records {
    records: Vec<u8>,
    output_tail: Vec<u8>,
}

impl Records {
    pub fn add(&mut self, stream: Stream, bytes: &[u8]) {
        match stream {
            Stream::Out if self.records.len() < MAX_RECORD_BYTES => self.records.extend(bytes),
            Stream::Out => {}
            Stream::Err => {
                self.output_tail.extend(bytes);
                self.output_tail.drain(..self.output_tail.len().saturating_sub(OUTPUT_TAIL_BYTES));
            }
        }
    }

    pub fn has(&self, kind: &str) -> bool {
        self.values(kind).next().is_some()
    }

    /// Returns the rest of each record that starts with the word `kind`.
    pub fn values<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a str> {
        let lines = self.records.split(|byte| *byte == b'\n').filter_map(|line| str::from_utf8(line).ok());
        lines.filter_map(move |line| {
            let (first, rest) = line.split_once('\t').unwrap_or((line, ""));
            (first == kind).then_some(rest)
        })
    }

    /// Returns the name and the version in each record of this kind.
    pub fn versions<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let pairs = self.values(kind).filter_map(|rest| rest.split_once('\t'));
        pairs.map(|(name, version)| (without_architecture(name), version.strip_prefix("0:").unwrap_or(version)))
    }

    pub fn needs_reboot(&self) -> Option<bool> {
        self.values("reboot").last()?.parse().ok()
    }

    /// Says what failed, with the package manager's own errors.
    pub fn failure(&self) -> String {
        if self.has("unsupported") {
            return "The node has neither apt nor dnf".into();
        }
        let what = self.values("failed").next().unwrap_or("The package manager failed");
        match cause_in(&String::from_utf8_lossy(&self.output_tail)) {
            cause if cause.is_empty() => what.to_owned(),
            cause => format!("{what}. {}", shorten(&cause, MAX_CAUSE_CHARS)),
        }
    }
}

/// apt names a package of another architecture as in `libc6:i386`.
pub fn without_architecture(name: &str) -> &str {
    name.split(':').next().unwrap_or(name)
}

/// Joins the errors in some output, each with the indented lines after it. With no error, it gives the last line.
fn cause_in(output: &str) -> String {
    let mut lines = Vec::new();
    let mut is_in_error = false;
    for line in output.lines() {
        let starts_error = ERROR_PREFIXES.iter().any(|prefix| line.starts_with(prefix));
        is_in_error = starts_error || (is_in_error && line.starts_with(' '));
        if is_in_error {
            lines.push(line);
        }
    }
    if lines.is_empty() {
        lines.extend(output.trim().lines().last());
    }
    lines.iter().flat_map(|line| line.split_whitespace()).map(without_url_secrets).collect::<Vec<_>>().join(" ")
}

/// Cuts a URL to its host, because viewers read the cause and a repository's URL may hold a password or a token.
fn without_url_secrets(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://").filter(|(scheme, _)| !scheme.ends_with("file")) else {
        return word.to_owned();
    };
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    format!("{scheme}://{}", authority.rsplit('@').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::cause_in;

    #[test]
    fn the_cause_is_the_errors_without_the_secrets_of_urls() {
        let output = "Hit:1 a\nErr:2 https://me:secret@repo.test/token/debian ./ Release\n  404 Not Found\nReading\n";
        assert_eq!(cause_in(output), "Err:2 https://repo.test ./ Release 404 Not Found");
        assert_eq!(cause_in("Reading\nsh: apt-get: not found\n\n"), "sh: apt-get: not found");
    }
}
