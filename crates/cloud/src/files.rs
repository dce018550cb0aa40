//! Reads the files that hold credentials and certificates.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// Reads a text file of up to [`MAX_FILE_BYTES`]. An error names the file, and never quotes it.
pub fn read_text(path: &Path) -> Result<String> {
    let fault = |why: String| Error(format!("Cannot read {}: {why}", path.display()));
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    let length = read.map_err(|error| fault(error.to_string()))?;
    if length as u64 > MAX_FILE_BYTES {
        return Err(fault(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(thenward_files::decode(&bytes).map_err(|error| fault(error.to_string()))?.into_owned())
}
