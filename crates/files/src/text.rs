//! Turns bytes into text. Bytes are UTF-8, unless a byte-order mark says that they are UTF-16.

use std::borrow::Cow;
use std::path::Path;
use std::{fs, io};

const BOM: char = '\u{feff}';

/// The error for bytes that are not valid in their encoding.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line} is not UTF-8 text. Save it as UTF-8")]
pub struct NotText {
    /// The first line with such bytes, counted from 1.
    pub line: usize,
}

/// Decodes what a person wrote, and refuses bytes that stand for no character.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, had_errors) = decode_with_replacement(bytes);
    if had_errors {
        let valid_start = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        return Err(NotText { line: valid_start.matches('\n').count() + 1 });
    }
    Ok(text)
}

/// Decodes what a program printed or a node sent, with U+FFFD in place of bytes that stand for no character.
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    let (text, _had_errors) = decode_with_replacement(bytes);
    text
}

/// Reads a file through [`decode`]. The error does not name the file.
pub fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    let bytes = fs::read(path)?;
    let text = decode(&bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
    Ok(text.into_owned())
}

/// Drops the byte-order mark from a file that its sender has already decoded, into a JSON string or a form field.
pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches(BOM)
}

/// Returns the text, and whether any bytes had to be replaced.
fn decode_with_replacement(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, _encoding, had_errors) = encoding_rs::UTF_8.decode(bytes);
    // A tool that converts a file may add its own mark in front of the file's.
    let text = if text.starts_with(BOM) { without_bom(&text).to_owned().into() } else { text };
    (text, had_errors)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "größe: 1\r\n𝄞\n";

    fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        format!("{BOM}{text}").encode_utf16().flat_map(to_bytes).collect()
    }

    #[test]
    fn text_reads_the_same_however_it_was_saved() {
        let marked = format!("{BOM}{TEXT}");
        for bytes in [
            TEXT.into(),
            marked.clone().into(),
            utf16(TEXT, u16::to_le_bytes),
            utf16(TEXT, u16::to_be_bytes),
            utf16(&marked, u16::to_le_bytes),
        ] {
            assert_eq!(decode(&bytes).unwrap(), TEXT);
            assert_eq!(decode_lossy(&bytes), TEXT);
        }
    }

    #[test]
    fn plain_utf8_is_not_copied() {
        assert!(matches!(decode_lossy(TEXT.as_bytes()), Cow::Borrowed(_)));
    }

    #[test]
    fn invalid_bytes_are_refused_with_their_line() {
        assert_eq!(decode(b"a\n# caf\xe9\n"), Err(NotText { line: 2 }));
        let cut_short = &utf16("a\nb\nc", u16::to_le_bytes)[..11];
        assert_eq!(decode(cut_short), Err(NotText { line: 3 }));
        assert_eq!(decode_lossy(b"caf\xe9"), "caf\u{fffd}");
    }

    #[test]
    fn a_file_that_is_not_text_says_what_to_do() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, b"caf\xe9").unwrap();
        assert_eq!(read_text(&file).unwrap_err().to_string(), "line 1 is not UTF-8 text. Save it as UTF-8");
    }
}
