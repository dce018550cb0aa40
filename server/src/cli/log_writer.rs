//! Writes the log to standard error, with our own secrets masked.

use std::io::{self, Write};

/// The subscriber writes each entry in one call, so no secret is split between two.
pub struct MaskedStderr;

impl Write for MaskedStderr {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(thenward_wire::mask::text(&String::from_utf8_lossy(entry)).as_bytes())?;
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
