//! The operations that actions need from a machine.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use chrono::{DateTime, Utc};
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;

use super::Stop;

/// Carries a program's output, piece by piece, as it is printed.
pub type ChunkSender = mpsc::Sender<(Stream, Vec<u8>)>;
/// A program's exit status, or why the program cannot be run.
pub type ProgramResult = Result<ExitStatus, String>;

/// Standard output or standard error.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

/// A program to run. It is not `Debug`, since it may hold secrets.
#[derive(Default)]
pub struct Program {
    /// The command line, starting with the executable.
    pub arguments: Vec<OsString>,
    /// Environment variables, in addition to the host's own.
    pub variables: Vec<(String, String)>,
    /// The bytes for standard input.
    pub input: Vec<u8>,
    pub files: Option<Files>,
    /// Whether the program watches the job's deadline itself, so that a host must not kill it unasked.
    pub keeps_own_time: bool,
    pub stop_signal: StopSignal,
}

/// The signal that asks a program to stop, before it gets SIGKILL.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum StopSignal {
    #[default]
    Terminate,
    Interrupt,
}

/// The files that are written for one program, and removed when it has ended. Each is executable.
pub struct Files {
    /// A folder from [`Host::new_folder_path`].
    pub folder: PathBuf,
    /// Each file's path within the folder, and its content.
    pub contents: Vec<(PathBuf, Vec<u8>)>,
}

/// A two-way byte stream, such as a socket or an SSH channel.
pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

/// A machine, as one job sees it.
#[async_trait::async_trait]
pub trait Host: Send + Sync {
    /// Runs a program to its end. When `stop` ends first, the program and its children are killed.
    async fn run(
        &self,
        program: Program,
        chunks: ChunkSender,
        stop: BoxFuture<'_, Stop>,
    ) -> Result<ProgramResult, Stop>;

    async fn read(&self, path: &Path) -> io::Result<Vec<u8>>;

    /// Writes a file that everyone may read, and creates its folder if need be.
    async fn write(&self, path: &Path, content: &[u8]) -> io::Result<()>;

    /// Atomically replaces `to` with a copy of `from`, unless `from` is missing or `to` is newer.
    ///
    /// `to` keeps its owner and mode. If it does not exist, it gets the mode of `from`.
    async fn copy_unless_older(&self, from: &Path, to: &Path) -> io::Result<()>;

    async fn remove(&self, path: &Path) -> io::Result<()>;

    /// Opens a TCP connection from this machine.
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Duplex>>;

    /// Returns a path for a file that belongs to this job alone.
    fn scratch_path(&self, name: &str) -> PathBuf;

    /// Returns a path at which one program's [`Files`] can be put.
    fn new_folder_path(&self) -> PathBuf;

    /// Whether this is the machine that the tasks folder is on, so that a task can be run where it is.
    fn is_local(&self) -> bool;

    fn is_cancelled(&self) -> bool;

    /// Stores the boot id from `file` in the job's journal, so that a reboot can be recognised afterwards.
    async fn record_boot_id(&self, file: &Path, give_up_at: DateTime<Utc>) -> io::Result<()>;

    /// Renews the node's certificate, and returns a line for the job's output.
    async fn renew(&self) -> anyhow::Result<String>;

    /// Refreshes Puppet's copy of its CA's chain and CRL, and returns a line for the job's output.
    async fn refresh_crl(&self) -> anyhow::Result<String>;
}

impl Program {
    pub fn new(executable: impl AsRef<OsStr>) -> Self {
        Self::default().with([executable])
    }

    /// Appends arguments.
    pub fn with(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Runs a shell script. It goes in on standard input, where no list of processes shows it.
    pub fn shell(script: impl Into<Vec<u8>>) -> Self {
        Self { input: script.into(), ..Self::new("sh").with(["-s"]) }
    }
}
