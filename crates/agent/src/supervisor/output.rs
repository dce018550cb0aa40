//! A job's output file, which has a limit.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use thenward_model::protocol::MAX_OUTPUT_BYTES;

pub struct Output {
    file: File,
    room: Option<usize>,
}

impl Output {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::create(path)?, room: Some(MAX_OUTPUT_BYTES as usize) })
    }

    /// A full disk loses output, but does not stop the job.
    pub fn write(&mut self, bytes: &[u8]) {
        let Some(room) = self.room else { return };
        self.file.write_all(&bytes[..bytes.len().min(room)]).ok();
        self.room = room.checked_sub(bytes.len());
        if self.room.is_none() {
            writeln!(self.file, "\n[The output is cut here, at {} MiB. The job goes on.]", MAX_OUTPUT_BYTES >> 20).ok();
        }
    }

    pub fn say(&mut self, line: &str) {
        self.write(format!("{line}\n").as_bytes());
    }
}
