//! What commands print.

use std::io::{ErrorKind, Write};

use chrono::{DateTime, Utc};
use serde::Serialize;

#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print JSON, as the API gives it
    #[arg(long, global = true)]
    pub json: bool,
}

impl Format {
    pub fn print(self, value: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        Ok(print(&if self.json { serde_json::to_string_pretty(value)? + "\n" } else { text() })?)
    }
}

/// Ends the program quietly once whoever is reading has had enough.
pub fn print(text: &str) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        written => written,
    }
}

/// What a node wrote must not be able to steer the terminal.
pub fn printable(text: &str, with_lines: bool) -> String {
    text.replace(|c: char| c.is_control() && !(with_lines && c == '\n'), " ")
}

/// The first row is its headings, if it has any. An empty cell is a dash, so that `awk` counts it.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let cell = |text: String| if text.is_empty() { "-".into() } else { printable(&text, false) };
    let rows: Vec<Vec<String>> = rows.into_iter().map(|row| row.into_iter().map(cell).collect()).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:0$}  ", (*width).min(200))).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn headed<T>(headings: &[&str], items: &[T], row: impl Fn(&T) -> Vec<String>) -> String {
    table([headings.iter().map(|heading| heading.to_string()).collect()].into_iter().chain(items.iter().map(row)))
}

pub fn time(at: Option<DateTime<Utc>>) -> String {
    at.map(|at| at.format("%FT%TZ").to_string()).unwrap_or_default()
}
