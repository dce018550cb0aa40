//! The little that actions need of a machine.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use chrono::{DateTime, Utc};
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;

use super::Stop;

pub type Chunks = mpsc::Sender<(Stream, Vec<u8>)>;
/// The exit status, or why the program cannot be run.
pub type Ended = Result<ExitStatus, String>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

/// Not `Debug`, since it may hold secrets.
#[derive(Default)]
pub struct Program {
    /// The executable comes first.
    pub arguments: Vec<OsString>,
    pub variables: Vec<(String, String)>,
    pub input: Vec<u8>,
    /// The one of its arguments that is a file of the tasks folder, which another machine must be sent.
    pub task: Option<PathBuf>,
}

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

/// One machine, for one job.
#[async_trait::async_trait]
pub trait Host: Send + Sync {
    /// When `stop` ends, so do the program and all that it started.
    async fn run(&self, program: Program, chunks: Chunks, stop: BoxFuture<'_, Stop>) -> Result<Ended, Stop>;
    async fn read(&self, path: &Path) -> io::Result<Vec<u8>>;
    /// Makes its folder too. All may read it.
    async fn write(&self, path: &Path, content: &[u8]) -> io::Result<()>;
    async fn remove(&self, path: &Path) -> io::Result<()>;
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Duplex>>;
    /// A path of this job's own.
    fn scratch(&self, name: &str) -> PathBuf;
    fn is_cancelled(&self) -> bool;
    async fn note_boot_id(&self, file: &Path, give_up_at: DateTime<Utc>) -> io::Result<()>;
    /// Each says what it did.
    async fn renew(&self) -> anyhow::Result<String>;
    async fn refresh_crl(&self) -> anyhow::Result<String>;
}

impl Program {
    pub fn new(executable: impl AsRef<OsStr>) -> Self {
        Self::default().with([executable])
    }

    pub fn with(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// On standard input, where no list of processes shows it.
    pub fn shell(script: impl Into<Vec<u8>>) -> Self {
        Self { input: script.into(), ..Self::new("sh").with(["-s"]) }
    }
}
