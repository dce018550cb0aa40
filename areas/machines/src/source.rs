//! The limit on the text of a group or a check.

use thenward_core::{Error, Result};

/// The background tasks read every group and check twice a second, so their text must stay small.
const MAX_SOURCE_KIB: usize = 64;

pub(crate) fn check_size(source: &str) -> Result<()> {
    if source.len() > MAX_SOURCE_KIB << 10 {
        return Err(Error::Invalid(format!("A group or a check may have at most {MAX_SOURCE_KIB} KiB of text")));
    }
    Ok(())
}
