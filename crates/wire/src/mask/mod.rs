//! Masks Thenward's own secrets in what other systems send, also inside Base64 and gzip, as user-data often is.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use serde::Serialize;
use serde::de::DeserializeOwned;
use thenward_model::core::own_secret;

/// The widths at which Ruby, OpenSSL, some mailers and MIME wrap Base64.
const LINE_WIDTHS: [usize; 4] = [60, 64, 72, 76];
/// Base64 that holds a secret has at least one line as long as this.
const MIN_LINE_BYTES: usize = LINE_WIDTHS[0];
/// How many bytes are tested for being digits at once. A secret has more than twice as many in a row.
const PROBE_BYTES: usize = 16;
/// How many layers of Base64 are decoded.
const MAX_NESTING: usize = 4;
/// The gzip in a block is always unpacked up to this many bytes for each byte of the block.
const UNPACKED_BYTES_PER_BYTE: usize = 16;
/// A block may unpack to this much more, until the blocks of its text have used up [`SPARE_BYTES_PER_TEXT`].
const SPARE_BYTES_PER_BLOCK: usize = 1 << 20;
const SPARE_BYTES_PER_TEXT: usize = 16 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Masks each secret in a text. A block of Base64 that holds one, or too much gzip to search, is hidden whole.
pub fn text(text: &str) -> Cow<'_, str> {
    own_secret::hide(text, secret_ranges(text.as_bytes(), Finding::Unknown))
}

/// Masks only the secrets that are found in a catalog or a part of one, since Puppet applies what it collects.
pub fn catalog(text: &str) -> Cow<'_, str> {
    own_secret::hide(text, secret_ranges(text.as_bytes(), Finding::Secret))
}

/// Masks a JSON document as [`text`] does, and also hides gzip that was sent as a string.
///
/// Decoding such gzip as text has damaged it, so it cannot be searched, yet most of its content can be recovered.
pub fn json(json: &str) -> Cow<'_, str> {
    let mut ranges = secret_ranges(json.as_bytes(), Finding::Unknown);
    ranges.extend(gzip_strings(json));
    own_secret::hide(json, ranges)
}

/// Masks every text in a value.
pub fn value<T: Serialize + DeserializeOwned>(value: T) -> serde_json::Result<T> {
    match json(&serde_json::to_string(&value)?) {
        Cow::Borrowed(_) => Ok(value),
        Cow::Owned(masked) => serde_json::from_str(&masked),
    }
}

/// Finds the secrets, and the blocks whose finding is at least `hidden_from`.
fn secret_ranges(bytes: &[u8], hidden_from: Finding) -> Vec<Range<usize>> {
    let mut spare = SPARE_BYTES_PER_TEXT;
    let encoded = base64_blocks(bytes).filter(|block| {
        let lent = spare.min(SPARE_BYTES_PER_BLOCK);
        let mut search = Search { unpack_budget: lent + UNPACKED_BYTES_PER_BYTE * block.digits.len() };
        let finding = search.examine(block, 1);
        spare -= lent.saturating_sub(search.unpack_budget);
        finding >= hidden_from
    });
    encoded.map(|block| block.range).chain(own_secret::random_parts(bytes)).collect()
}

/// What the search of a block has found, from the best case to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Finding {
    Nothing,
    /// The block holds more gzip than may be unpacked, and the part that was unpacked holds no secret.
    Unknown,
    Secret,
}

/// One search through the layers of a block.
struct Search {
    /// How many more bytes may be unpacked from gzip.
    unpack_budget: usize,
}

/// Base64 on one line or several.
struct Block {
    range: Range<usize>,
    /// The block without its line breaks and its padding.
    digits: Vec<u8>,
}

impl Search {
    fn examine(&mut self, block: &Block, depth: usize) -> Finding {
        // A block that was cut short may end in the middle of a group.
        let whole_groups = &block.digits[..block.digits.len() / 4 * 4];
        let Ok(mut bytes) = BASE64.decode(&block.digits).or_else(|_| BASE64.decode(whole_groups)) else {
            return Finding::Nothing;
        };
        let mut finding = Finding::Nothing;
        if bytes.starts_with(&GZIP_MAGIC) {
            bytes = unpack(&bytes, self.unpack_budget + 1);
            if bytes.len() > self.unpack_budget {
                finding = Finding::Unknown;
            }
            self.unpack_budget = self.unpack_budget.saturating_sub(bytes.len());
        }
        // Most blocks are keys and checksums, whose bytes can hold neither a secret nor more Base64.
        if !bytes.as_chunks().0.iter().any(are_digits) {
            return finding;
        }
        if own_secret::is_in(&bytes) {
            return Finding::Secret;
        }
        if depth == MAX_NESTING {
            return finding;
        }
        base64_blocks(&bytes).map(|inner| self.examine(&inner, depth + 1)).fold(finding, Finding::max)
    }
}

/// Unpacks as much of some gzip as is intact, up to `max_bytes`.
fn unpack(gzip: &[u8], max_bytes: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::MultiGzDecoder::new(gzip).take(max_bytes as u64).read_to_end(&mut bytes).ok();
    bytes
}

/// The tests are joined without branches, so that the compiler can apply them to many bytes at once.
fn is_digit(byte: &u8) -> bool {
    let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    // The slash comes just before the zero.
    let is_slash_or_number = byte.wrapping_sub(b'/') < 11;
    is_letter | is_slash_or_number | (*byte == b'+')
}

fn are_digits(probe: &[u8; PROBE_BYTES]) -> bool {
    probe.iter().fold(true, |all, byte| all & is_digit(byte))
}

/// Finds the blocks of Base64 that are long enough to hold a secret.
fn base64_blocks(bytes: &[u8]) -> impl Iterator<Item = Block> {
    let mut position = 0;
    std::iter::from_fn(move || {
        loop {
            let window = bytes.get(position..position + MIN_LINE_BYTES)?;
            // A line that starts in the window, no later than its last bytes, covers those. Ordinary text ends here.
            if !are_digits(window.last_chunk()?) {
                position += MIN_LINE_BYTES - PROBE_BYTES + 1;
                continue;
            }
            if let Some(other) = window.iter().rposition(|byte| !is_digit(byte)) {
                position += other + 1;
                continue;
            }
            let start = position + escape_length(bytes, position);
            // A diff puts a plus before an added line. Neither text nor gzip starts with one once it is encoded.
            let block = read_block(bytes, start + usize::from(bytes[start] == b'+'));
            position = block.range.end;
            return Some(block);
        }
    })
}

/// How many of the bytes from `position` on belong to an escape whose backslash comes just before.
fn escape_length(bytes: &[u8], position: usize) -> usize {
    let backslashes = bytes[..position].iter().rev().take_while(|byte| **byte == b'\\').count();
    match bytes[position] {
        _ if backslashes.is_multiple_of(2) => 0,
        b'u' => 5,
        _ => 1,
    }
}

fn read_block(bytes: &[u8], start: usize) -> Block {
    let mut line = read_line(bytes, start);
    let width = line.digits.len();
    let mut block = Block { range: line.range.clone(), digits: line.digits.to_vec() };
    while LINE_WIDTHS.contains(&width) && line.digits.len() == width {
        let Some(next) = next_line_start(bytes, line.range.end) else { break };
        line = read_line(bytes, next);
        // The word that starts an ordinary line, such as a key of YAML, is no part of the block.
        let fills_its_line = bytes.get(line.range.end).is_none_or(|next| b"\r\n\\\"'".contains(next));
        if line.digits.is_empty() || line.range.len() > width || !line.range.len().is_multiple_of(4) || !fills_its_line
        {
            break;
        }
        block.digits.extend(line.digits);
        block.range.end = line.range.end;
    }
    block
}

/// One line of Base64. Its range includes its padding.
struct Line<'a> {
    range: Range<usize>,
    digits: &'a [u8],
}

fn read_line(bytes: &[u8], start: usize) -> Line<'_> {
    let end = start + bytes[start..].iter().take_while(|byte| is_digit(byte)).count();
    let padding = bytes[end..].iter().take(2).take_while(|byte| **byte == b'=').count();
    Line { range: start..end + padding, digits: &bytes[start..end] }
}

/// Skips the line break at `position`, which may be written as an escape, and the indentation after it.
fn next_line_start(bytes: &[u8], position: usize) -> Option<usize> {
    let line_breaks: [&[u8]; 4] = [b"\n", b"\r\n", b"\\n", b"\\r\\n"];
    let line_break = line_breaks.into_iter().find(|line_break| bytes[position..].starts_with(line_break))?;
    let start = position + line_break.len();
    Some(start + bytes[start..].iter().take_while(|byte| **byte == b' ').count())
}

/// Finds each gzip header in a string of JSON, with the rest of that string.
fn gzip_strings(json: &str) -> Vec<Range<usize>> {
    let bytes = json.as_bytes();
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for start in memchr::memmem::find_iter(bytes, b"\\u001") {
        let is_in_last = ranges.last().is_some_and(|last| start < last.end);
        if !is_in_last && escape_length(bytes, start + 1) > 0 && starts_with_gzip_header(&json[start..]) {
            ranges.push(start..string_end(bytes, start));
        }
    }
    ranges
}

/// Whether JSON text starts with gzip's first three bytes. The second has been replaced, or read as Latin-1.
fn starts_with_gzip_header(json: &str) -> bool {
    let spellings: [&[&str]; 3] =
        [&["\\u001f"], &["\u{fffd}", "\\ufffd", "\u{8b}", "\\u008b", "?"], &["\\b", "\\u0008"]];
    let rest = spellings.into_iter().try_fold(json, |rest, spellings| {
        let is_next = |spelling: &&&str| rest.get(..spelling.len()).is_some_and(|it| it.eq_ignore_ascii_case(spelling));
        Some(&rest[spellings.iter().find(is_next)?.len()..])
    });
    rest.is_some()
}

/// The position of the quote that ends the string of JSON in which `position` is.
fn string_end(bytes: &[u8], mut position: usize) -> usize {
    while let Some(byte) = bytes.get(position).filter(|byte| **byte != b'"') {
        position += if *byte == b'\\' { 2 } else { 1 };
    }
    position.min(bytes.len())
}

#[cfg(test)]
mod tests;
