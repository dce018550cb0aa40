//! A job's output, which has a limit.

use std::io::Write;

use thenward_model::executions::protocol::MAX_OUTPUT_BYTES;

/// Writes a job's output, and cuts it at [`MAX_OUTPUT_BYTES`].
pub struct Output {
    file: Box<dyn Write + Send + Sync>,
    /// How many more bytes fit, or `None` once the output has been cut.
    room: Option<usize>,
}

impl Output {
    pub fn new(file: impl Write + Send + Sync + 'static) -> Self {
        Self::resume(file, 0)
    }

    /// Continues the output of a job that has already written `bytes`.
    pub fn resume(file: impl Write + Send + Sync + 'static, bytes: u64) -> Self {
        Self { file: Box::new(file), room: MAX_OUTPUT_BYTES.checked_sub(bytes).map(|room| room as usize) }
    }

    /// Appends to the output. A full disk loses output, but does not stop the job.
    pub fn write(&mut self, bytes: &[u8]) {
        let Some(room) = self.room else { return };
        self.file.write_all(&bytes[..bytes.len().min(room)]).ok();
        self.room = room.checked_sub(bytes.len());
        if self.room.is_none() {
            writeln!(self.file, "\n[The output is cut here, at {} MiB. The job goes on.]", MAX_OUTPUT_BYTES >> 20).ok();
        }
    }

    pub fn write_line(&mut self, line: &str) {
        self.write(format!("{line}\n").as_bytes());
    }
}
