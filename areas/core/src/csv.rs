//! Writes CSV whose cells a spreadsheet shows as text.

use crate::{Error, Result};

pub struct Csv(::csv::Writer<Vec<u8>>);

impl Csv {
    pub fn new(headings: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let mut csv = Self(::csv::Writer::from_writer(Vec::new()));
        csv.row(headings.into_iter().map(Into::into)).map(|()| csv)
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) -> Result<()> {
        self.0.write_record(cells.into_iter().map(as_plain_text)).map_err(Error::internal)
    }

    /// The bytes written so far, apart from the last few rows, which are still buffered.
    pub fn size(&self) -> usize {
        self.0.get_ref().len()
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        self.0.into_inner().map_err(|error| Error::internal(error.to_string()))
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
