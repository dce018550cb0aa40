//! Orders the versions of packages as dpkg and rpm do.

use std::cmp::Ordering;

/// The rules by which a package manager orders versions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VersionScheme {
    Dpkg,
    Rpm,
}

/// A version in the form `EPOCH:UPSTREAM-RELEASE`, in which the first and last parts are optional.
struct Version<'a> {
    epoch: &'a str,
    upstream: &'a str,
    release: Option<&'a str>,
}

impl VersionScheme {
    pub fn compare(self, one: &str, other: &str) -> Ordering {
        let (one, other) = (Version::parse(one), Version::parse(other));
        let compare_parts = match self {
            Self::Dpkg => compare_as_dpkg,
            Self::Rpm => compare_as_rpm,
        };
        let compare_releases = || match (self, one.release, other.release) {
            // To rpm, a missing release is older than any other. To dpkg, it is an empty one.
            (Self::Rpm, None, _) | (Self::Rpm, _, None) => one.release.is_some().cmp(&other.release.is_some()),
            _ => compare_parts(one.release.unwrap_or_default(), other.release.unwrap_or_default()),
        };
        compare_digits(one.epoch, other.epoch)
            .then_with(|| compare_parts(one.upstream, other.upstream))
            .then_with(compare_releases)
    }
}

/// Whether the version starts with an epoch above 0, which outweighs all that follows it.
pub fn has_epoch(version: &str) -> bool {
    compare_digits(Version::parse(version).epoch, "0").is_gt()
}

impl<'a> Version<'a> {
    fn parse(text: &'a str) -> Self {
        let with_epoch = text.split_once(':').filter(|(epoch, _)| epoch.bytes().all(|byte| byte.is_ascii_digit()));
        let (epoch, rest) = with_epoch.unwrap_or(("", text));
        match rest.rsplit_once('-') {
            Some((upstream, release)) => Self { epoch, upstream, release: Some(release) },
            None => Self { epoch, upstream: rest, release: None },
        }
    }
}

/// dpkg compares runs of non-digits and runs of digits in turn.
fn compare_as_dpkg<'a>(mut one: &'a str, mut other: &'a str) -> Ordering {
    while !one.is_empty() || !other.is_empty() {
        let [one_text, other_text] = [&mut one, &mut other].map(|rest| take_while(rest, |c| !c.is_ascii_digit()));
        let [one_digits, other_digits] = [&mut one, &mut other].map(|rest| take_while(rest, |c| c.is_ascii_digit()));
        let ordering =
            dpkg_weights(one_text).cmp(dpkg_weights(other_text)).then_with(|| compare_digits(one_digits, other_digits));
        if ordering.is_ne() {
            return ordering;
        }
    }
    Ordering::Equal
}

/// A tilde sorts first, then the end of the text, then letters, and then all other characters.
fn dpkg_weights(text: &str) -> impl Iterator<Item = i32> {
    let weight = |byte: u8| match byte {
        b'~' => -1,
        _ if byte.is_ascii_alphabetic() => i32::from(byte),
        _ => i32::from(byte) + 256,
    };
    text.bytes().map(weight).chain([0])
}

/// What comes next in one of rpm's versions, from the oldest kind to the newest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum RpmSegment<'a> {
    Tilde,
    End,
    Caret,
    Letters(&'a str),
    /// The number of digits without leading zeros, and those digits.
    Number(usize, &'a str),
}

/// rpm compares runs of letters and runs of digits. It skips all other characters, apart from `~` and `^`.
fn compare_as_rpm<'a>(mut one: &'a str, mut other: &'a str) -> Ordering {
    loop {
        let [one_segment, other_segment] = [&mut one, &mut other].map(take_rpm_segment);
        if one_segment != other_segment || one_segment == RpmSegment::End {
            return one_segment.cmp(&other_segment);
        }
    }
}

fn take_rpm_segment<'a>(rest: &mut &'a str) -> RpmSegment<'a> {
    take_while(rest, |c| !c.is_ascii_alphanumeric() && c != '~' && c != '^');
    match rest.chars().next() {
        None => RpmSegment::End,
        Some(mark @ ('~' | '^')) => {
            *rest = &rest[1..];
            if mark == '~' { RpmSegment::Tilde } else { RpmSegment::Caret }
        }
        Some('0'..='9') => {
            let digits = take_while(rest, |c| c.is_ascii_digit()).trim_start_matches('0');
            RpmSegment::Number(digits.len(), digits)
        }
        Some(_) => RpmSegment::Letters(take_while(rest, |c| c.is_ascii_alphabetic())),
    }
}

/// Compares numbers of any length. An empty one is 0.
fn compare_digits(one: &str, other: &str) -> Ordering {
    let [one, other] = [one, other].map(|digits| digits.trim_start_matches('0'));
    (one.len(), one).cmp(&(other.len(), other))
}

/// Removes and returns the characters at the start of `rest` that pass the test.
fn take_while<'a>(rest: &mut &'a str, test: fn(char) -> bool) -> &'a str {
    let (taken, left) = rest.split_at(rest.find(|character| !test(character)).unwrap_or(rest.len()));
    *rest = left;
    taken
}

#[cfg(test)]
mod tests {
    use super::VersionScheme::{Dpkg, Rpm};

    #[test]
    fn each_version_is_older_than_the_next() {
        let of_dpkg = ["1.0~rc1", "1.0", "1.0-1~deb12u1", "1.0-1", "1.0a", "1.0+dfsg", "1.0.1", "1.10", "9", "1:0.1"];
        let of_rpm = ["1.0~rc1", "1.0", "1.0-1.el9", "1.0-1.el9_2", "1.0^git1", "1.0a", "1.0.1", "1.10", "1:0.1"];
        for (scheme, versions) in [(Dpkg, &of_dpkg[..]), (Rpm, &of_rpm[..])] {
            for pair in versions.windows(2) {
                assert!(scheme.compare(pair[0], pair[1]).is_lt(), "{scheme:?}: {pair:?}");
                assert!(scheme.compare(pair[1], pair[0]).is_gt(), "{scheme:?}: {pair:?}");
            }
            assert!(scheme.compare("0:1.01", "1.1").is_eq());
        }
    }
}
