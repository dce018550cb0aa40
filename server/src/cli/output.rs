//! What commands print.

use std::io::{ErrorKind, Write};

use chrono::{DateTime, Utc};
use serde::Serialize;

/// A longer cell is printed whole, but the other cells of its column are not padded to match.
const MAX_COLUMN_WIDTH: usize = 200;

#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print JSON, as the API gives it
    #[arg(long, global = true)]
    pub json: bool,
}

impl Format {
    /// Prints `value` as JSON if `--json` was given, and otherwise prints `text`.
    pub fn print(self, value: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        let output = if self.json { serde_json::to_string_pretty(value)? + "\n" } else { text() };
        Ok(print(&output)?)
    }
}

/// Writes to standard output. If the reader has closed the pipe, as `head` does, the program ends quietly.
pub fn print(text: &str) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        written => written,
    }
}

/// Prints warnings on standard error.
pub fn warn(warnings: &[String]) {
    for warning in warnings {
        eprintln!("Warning: {}", printable(warning));
    }
}

/// Replaces control characters with spaces, so that text from a node cannot control the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Replaces control characters as [`printable`] does, but keeps line breaks.
pub fn printable_lines(text: &str) -> String {
    text.replace(|character: char| character.is_control() && character != '\n', " ")
}

/// Lines up rows in columns. An empty cell becomes a dash, so that `awk` counts it.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let cell = |text: String| if text.is_empty() { "-".into() } else { printable(&text) };
    let rows: Vec<Vec<String>> = rows.into_iter().map(|row| row.into_iter().map(cell).collect()).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:0$}  ", (*width).min(MAX_COLUMN_WIDTH)))
            .collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn table_with_headings<T>(headings: &[&str], items: &[T], row: impl Fn(&T) -> Vec<String>) -> String {
    let headings = headings.iter().map(|heading| heading.to_string()).collect();
    table(std::iter::once(headings).chain(items.iter().map(row)))
}

/// Formats a time for a table's cell, which is empty if there is no time.
pub fn time(at: Option<DateTime<Utc>>) -> String {
    at.map(|at| at.format("%FT%TZ").to_string()).unwrap_or_default()
}
