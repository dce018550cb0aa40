//! Writes CSV whose cells a spreadsheet shows as text.

use crate::pool::{self, Sink};
use crate::{Error, Result};

/// Rows are passed on to the sink once they have about this size.
const BUFFER_BYTES: usize = 32 << 10;

/// A file that is streamed as it is written.
pub struct Csv {
    buffer: ::csv::Writer<Vec<u8>>,
    sink: Sink,
}

impl Csv {
    pub fn new(sink: Sink, headings: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let mut csv = Self { buffer: ::csv::Writer::from_writer(Vec::new()), sink };
        csv.row(headings.into_iter().map(Into::into)).map(|()| csv)
    }

    /// Adds a row. It blocks while the client is behind, and fails if the export must stop.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) -> Result<()> {
        self.buffer.write_record(cells.into_iter().map(as_plain_text)).map_err(Error::internal)?;
        if self.buffer.get_ref().len() >= BUFFER_BYTES { self.pass_on() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Sink> {
        self.pass_on()?;
        Ok(self.sink)
    }

    fn pass_on(&mut self) -> Result<()> {
        pool::checkpoint()?;
        let full = std::mem::replace(&mut self.buffer, ::csv::Writer::from_writer(Vec::new()));
        self.sink.write(&full.into_inner().map_err(|error| Error::internal(error.to_string()))?)
    }
}

/// Puts a quote before a cell that starts like a formula, because a spreadsheet would run it.
fn as_plain_text(cell: String) -> String {
    let starts_like_formula = cell.trim_start().starts_with(['=', '+', '-', '@']);
    if starts_like_formula && !is_negative_number(&cell) { format!("'{cell}") } else { cell }
}

fn is_negative_number(cell: &str) -> bool {
    cell.starts_with('-') && cell.parse::<f64>().is_ok_and(f64::is_finite)
}
