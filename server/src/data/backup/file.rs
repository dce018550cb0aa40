//! The format of a backup. It is lines of JSON, compressed with zstd: a header, then each table with its rows, and
//! last the number of rows.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::NamedTempFile;
use thenward_store::Param;
use thenward_store::dump::{Counters, Kind, Table};

const FORMAT_LINE: &str = "thenward backup 1\n";
const MAX_LINE_BYTES: u64 = 512 << 20;

#[derive(Serialize, Deserialize)]
pub struct Header {
    /// The database's last migration.
    pub schema: i64,
    pub made_at: DateTime<Utc>,
    pub counters: Counters,
    /// The text of the CA's key file, which may be encrypted.
    pub ca_key: String,
    /// Where people reached the pages, if a server had been started.
    #[serde(default)]
    pub url: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Table(Table),
    /// A row of the last table that was named. A column of bytes is in base64.
    Row(Vec<Value>),
    End {
        rows: u64,
    },
}

/// Writes a backup to a temporary file that only its owner can read.
pub struct Writer {
    out: BufWriter<zstd::Encoder<'static, NamedTempFile>>,
    rows: u64,
}

pub struct Reader {
    lines: BufReader<zstd::Decoder<'static, BufReader<File>>>,
    rows: u64,
}

impl Writer {
    pub fn create(path: &Path, header: &Header) -> io::Result<Self> {
        let mut encoder = zstd::Encoder::new(NamedTempFile::new_in(folder_of(path)?)?, 3)?;
        encoder.include_checksum(true)?;
        let mut writer = Self { out: BufWriter::new(encoder), rows: 0 };
        writer.out.write_all(FORMAT_LINE.as_bytes())?;
        writer.line(header)?;
        Ok(writer)
    }

    pub fn table(&mut self, table: &Table) -> io::Result<()> {
        self.line(&Entry::Table(table.clone()))
    }

    pub fn row(&mut self, row: Vec<Param>) -> io::Result<()> {
        let cell = |param| match param {
            Param::Integer(number) => number.into(),
            Param::Text(text) => text.into(),
            Param::Bytes(bytes) => bytes.map(|bytes| BASE64_STANDARD.encode(bytes)).into(),
        };
        self.rows += 1;
        self.line(&Entry::Row(row.into_iter().map(cell).collect()))
    }

    /// Puts the backup in place, and gives its number of rows. An earlier backup at `path` is untouched until now.
    pub fn finish(mut self, path: &Path) -> io::Result<u64> {
        self.line(&Entry::End { rows: self.rows })?;
        let draft = self.out.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
        thenward_files::persist(draft, path)?;
        Ok(self.rows)
    }

    fn line(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.out, value)?;
        self.out.write_all(b"\n")
    }
}

impl Reader {
    pub fn open(path: &Path) -> anyhow::Result<(Self, Header)> {
        let mut reader = Self { lines: BufReader::new(zstd::Decoder::new(File::open(path)?)?), rows: 0 };
        let mut start = [0; FORMAT_LINE.len()];
        let is_ours = reader.lines.read_exact(&mut start).is_ok() && start == FORMAT_LINE.as_bytes();
        ensure!(is_ours, "it is not a file that `thenward backup` wrote, or it is damaged");
        let header = reader.line()?;
        Ok((reader, header))
    }

    pub fn entry(&mut self) -> anyhow::Result<Entry> {
        let entry = self.line()?;
        if matches!(entry, Entry::Row(_)) {
            self.rows += 1;
        }
        Ok(entry)
    }

    /// Checks that the file is whole. zstd verifies its checksum only when the very end is read.
    pub fn finish(mut self, rows: u64) -> anyhow::Result<()> {
        let is_at_end = self.lines.fill_buf().map_err(damaged)?.is_empty();
        ensure!(is_at_end && rows == self.rows, "it is damaged: it does not have the {rows} rows that it declares");
        Ok(())
    }

    fn line<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        let mut line = Vec::new();
        (&mut self.lines).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(damaged)?;
        // The parser's error is left out, since it could quote a secret.
        serde_json::from_slice(&line).map_err(|_| damaged("a line cannot be read"))
    }
}

/// Converts a row of the file to the types of its table's columns.
pub fn params(table: &Table, cells: Vec<Value>) -> anyhow::Result<Vec<Param>> {
    let param = |((_, kind), cell): (&(String, Kind), Value)| match kind {
        Kind::Integer => serde_json::from_value(cell).ok().map(Param::Integer),
        Kind::Text => serde_json::from_value(cell).ok().map(Param::Text),
        Kind::Bytes if cell.is_null() => Some(Param::Bytes(None)),
        Kind::Bytes => BASE64_STANDARD.decode(cell.as_str()?).ok().map(Some).map(Param::Bytes),
    };
    let row = Some(cells).filter(|cells| cells.len() == table.columns.len());
    row.and_then(|cells| table.columns.iter().zip(cells).map(param).collect())
        .with_context(|| damaged(format!("a row does not match the table {}", table.name)))
}

fn damaged(why: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("it is damaged or cut short: {why}")
}

fn folder_of(path: &Path) -> io::Result<std::path::PathBuf> {
    std::path::absolute(path).map(|path| path.parent().unwrap_or(&path).to_owned())
}
