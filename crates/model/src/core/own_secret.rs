//! Recognises the secrets that Thenward itself makes, by their format, and masks them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::executions::workflow::HIDDEN;

pub const API_TOKEN_PREFIX: &str = "thw_";
pub const CHEF_TOKEN_PREFIX: &str = "thc_";
pub const ENROLMENT_TOKEN_PREFIX: &str = crate::ca::enrolment::TOKEN_PREFIX;
/// The prefix of the secret in a link that signs someone in.
pub const LINK_PREFIX: &str = "thl_";
pub const SIGNING_KEY_PREFIX: &str = "whsec_";

/// How many hexadecimal digits follow a secret's prefix.
const DIGITS: usize = 48;
/// A secret that was cut short is masked from this many digits. A shorter one lacks 64 bits or more.
const MIN_DIGITS: usize = 33;
/// No secret is longer than this, with its prefix.
const MAX_BYTES: usize = 80;

/// What stands before a secret's random part, and how that part is written.
const FORMATS: [(&str, Encoding); 7] = [
    (API_TOKEN_PREFIX, Encoding::Hex),
    (CHEF_TOKEN_PREFIX, Encoding::Hex),
    (ENROLMENT_TOKEN_PREFIX, Encoding::Hex),
    (LINK_PREFIX, Encoding::Hex),
    (SIGNING_KEY_PREFIX, Encoding::HexInBase64),
    // The secret of an older link has no prefix of its own.
    ("/welcome?secret=", Encoding::Hex),
    ("/setup?secret=", Encoding::Hex),
];

static FINDERS: LazyLock<[(Finder<'static>, Encoding); FORMATS.len()]> =
    LazyLock::new(|| FORMATS.map(|(prefix, encoding)| (Finder::new(prefix), encoding)));

#[derive(Clone, Copy)]
enum Encoding {
    Hex,
    HexInBase64,
}

/// Masks secrets in a text that arrives in pieces, where one may be split between two of them.
#[derive(Default)]
pub struct StreamMask {
    /// The end of the text so far.
    tail: String,
}

/// Replaces the random part of each secret with [`HIDDEN`]. JSON and YAML stay valid.
pub fn mask(text: &str) -> Cow<'_, str> {
    hide(text, random_parts(text.as_bytes()))
}

pub fn is_in(bytes: &[u8]) -> bool {
    random_parts(bytes).next().is_some()
}

/// Replaces each of the ranges with [`HIDDEN`]. They may overlap, and may come in any order.
pub fn hide(text: &str, ranges: impl IntoIterator<Item = Range<usize>>) -> Cow<'_, str> {
    let mut ranges = Vec::from_iter(ranges);
    if ranges.is_empty() {
        return text.into();
    }
    ranges.sort_by_key(|range| range.start);
    let mut masked = String::with_capacity(text.len());
    let mut position = 0;
    for range in ranges {
        if range.start >= position {
            masked.extend([&text[position..range.start], HIDDEN]);
        }
        position = position.max(range.end);
    }
    masked.push_str(&text[position..]);
    masked.into()
}

/// Finds the random part of each secret, in no particular order.
pub fn random_parts(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    FINDERS.iter().flat_map(move |(finder, encoding)| {
        finder.find_iter(bytes).filter_map(move |found| {
            let start = found + finder.needle().len();
            Some(start..start + encoding.length_at(&bytes[start..])?)
        })
    })
}

impl Encoding {
    /// The length of the random part that `bytes` starts with, if it starts with one.
    fn length_at(self, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Hex => {
                let digits = bytes.iter().take(DIGITS).take_while(|byte| byte.is_ascii_hexdigit()).count();
                (digits >= MIN_DIGITS).then_some(digits)
            }
            Self::HexInBase64 => {
                // Three digits become four characters, of which the first is one of five. Other products' keys have
                // the same prefix, and fail this test.
                let is_three_digits =
                    |group: &&[u8; 4]| b"MNOYZ".contains(&group[0]) && group.iter().all(u8::is_ascii_alphanumeric);
                let groups = bytes.as_chunks().0.iter().take(DIGITS / 3).take_while(is_three_digits).count();
                (groups * 3 >= MIN_DIGITS).then_some(groups * 4)
            }
        }
    }
}

impl StreamMask {
    /// Masks the next piece. Of a secret that is split, too little to use may have gone out with an earlier piece.
    pub fn mask(&mut self, piece: &str) -> String {
        let start = self.tail.len();
        let joined = std::mem::take(&mut self.tail) + piece;
        let in_piece = random_parts(joined.as_bytes()).filter(|range| range.end > start);
        let masked = hide(piece, in_piece.map(|range| range.start.saturating_sub(start)..range.end - start));
        self.tail = joined[joined.floor_char_boundary(joined.len().saturating_sub(MAX_BYTES))..].to_owned();
        masked.into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANDOM: &str = "0123456789abcdef0f1e2d3c4b5a69788796a5b4c3d2e1f0";
    const RANDOM_IN_BASE64: &str = "MDEyMzQ1Njc4OWFiY2RlZjBmMWUyZDNjNGI1YTY5Nzg4Nzk2YTViNGMzZDJlMWYw";

    #[test]
    fn each_format_is_masked_and_keeps_its_prefix() {
        for (prefix, encoding) in FORMATS {
            let random = if matches!(encoding, Encoding::Hex) { RANDOM } else { RANDOM_IN_BASE64 };
            let text = format!("é={prefix}{random}\\n{prefix}{random}");
            assert_eq!(mask(&text), format!("é={prefix}(hidden)\\n{prefix}(hidden)"));
        }
        assert_eq!(mask(&format!("thn-{}…", &RANDOM[..40])), "thn-(hidden)…");
    }

    #[test]
    fn other_text_is_left_alone() {
        for text in [RANDOM, &format!("thn-{}.example.com", &RANDOM[..32]), &format!("whsec_{RANDOM}{RANDOM}"), "thw_"]
        {
            assert!(matches!(mask(text), Cow::Borrowed(_)), "{text}");
        }
    }

    #[test]
    fn a_split_secret_always_loses_64_bits() {
        let text = format!("before thw_{RANDOM} after");
        for size in 1..text.len() {
            let mut stream = StreamMask::default();
            let pieces = text.as_bytes().chunks(size).map(|piece| stream.mask(str::from_utf8(piece).unwrap()));
            let shown = pieces.collect::<String>().replace(HIDDEN, "");
            let digits = shown.strip_prefix("before thw_").unwrap().strip_suffix(" after").unwrap();
            assert!(digits.len() < MIN_DIGITS, "{size}: {shown}");
        }
    }
}
