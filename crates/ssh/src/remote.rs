//! The [`Host`] for a machine that is reached over SSH.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use chrono::{DateTime, Utc};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use thenward_agent::actions::{
    ChunkSender, Duplex, Files, Host, Program, ProgramResult, Stop, StopSignal, Stream, describe_exit,
};
use thenward_agent::puppet::PuppetConfig;
use thenward_model::core::text::shorten;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::Connection;
use crate::runner::Request;

const MAX_TASK_BYTES: usize = 4 << 20;
/// The node's own timeout is this much later than the server's, so it stops a program only if the server is away.
const NODE_TIMEOUT_MARGIN: Duration = Duration::from_secs(3);
/// The exit statuses with which the `timeout` program reports that it stopped its child.
const TIMEOUT_STATUSES: [&str; 2] = ["124", "137"];

/// A host that is reached over SSH, as one job or probe sees it.
pub struct Remote {
    pub(crate) connection: Arc<Connection>,
    /// The folder on the host in which the job's one program is recorded. Without one, programs may be repeated, and
    /// leave nothing behind.
    pub(crate) journal: Option<PathBuf>,
    pub(crate) deadline: Instant,
    pub(crate) puppet: Option<PuppetConfig>,
    pub(crate) cancelled: CancellationToken,
    /// This token serves as a flag that can be awaited. It is cancelled once the job has started.
    pub(crate) started: CancellationToken,
}

impl Remote {
    /// Makes a host with no journal, whose programs must end within `time_limit` from now.
    pub fn new(connection: Arc<Connection>, time_limit: Duration) -> Self {
        Self {
            connection,
            journal: None,
            deadline: Instant::now() + time_limit,
            puppet: None,
            cancelled: CancellationToken::new(),
            started: CancellationToken::new(),
        }
    }

    /// Runs a program, and returns its exit status with its standard output and standard error.
    pub async fn capture(&self, program: Program) -> anyhow::Result<(ExitStatus, [String; 2])> {
        let (sender, mut chunks) = mpsc::channel(4);
        let timed_out = tokio::time::sleep_until(self.deadline).map(|()| Stop::TimedOut);
        let running = self.run(program, sender, Box::pin(timed_out));
        let mut printed = [Vec::new(), Vec::new()];
        let collecting = async {
            while let Some((stream, bytes)) = chunks.recv().await {
                printed[stream as usize].extend::<Vec<u8>>(bytes);
            }
        };
        let (ended, ()) = tokio::join!(running, collecting);
        let status = ended.map_err(|_| anyhow!("The command did not end in time"))?.map_err(anyhow::Error::msg)?;
        Ok((status, printed.map(|bytes| thenward_files::decode_lossy(&bytes).into_owned())))
    }

    /// Calls a function of `credentials.sh` on the node, and returns the URL of the CA that it asked.
    async fn call_credentials_script(&self, function: &str) -> anyhow::Result<String> {
        let puppet = self.puppet.as_ref().context("This node has no Puppet, and so no certificate")?;
        let program = Program::shell(format!("{}\n{function}", include_str!("credentials.sh")))
            .with([puppet.ca_url()])
            .with([&puppet.chain, &puppet.crl, &puppet.certificate, &puppet.key]);
        let (status, [_, stderr]) = self.capture(program).await?;
        if !status.success() {
            let last_line = stderr.trim().lines().last().unwrap_or_default();
            bail!("The command {}. {}", describe_exit(status), shorten(last_line, 300));
        }
        Ok(puppet.ca_url())
    }

    fn temporary_folder(&self) -> PathBuf {
        self.connection.login.data.join(format!("tries/{}", uuid::Uuid::new_v4()))
    }

    /// Builds the request that runs `program`, with `folder` on the host for its files.
    fn run_request(&self, program: Program, folder: &Path) -> Result<Request, String> {
        let Program { arguments, variables, input, files, keeps_own_time, stop_signal } = program;
        let verb = if self.journal.is_some() { "run" } else { "try" };
        let time_limit = self.deadline.saturating_duration_since(Instant::now()) + NODE_TIMEOUT_MARGIN;
        // The program `timeout` takes 0 as no limit.
        let seconds = if keeps_own_time { 0 } else { time_limit.as_secs() };
        let mut request = Request::new(verb, folder).field(seconds.to_string()).field(signal_name(stop_signal));
        if let Some(Files { folder, contents }) = files {
            if contents.iter().map(|(_, content)| content.len()).sum::<usize>() > MAX_TASK_BYTES {
                return Err(format!("The task's files are over {} MiB, too large to send", MAX_TASK_BYTES >> 20));
            }
            request = request.field("files").field(folder.as_os_str().as_bytes());
            for (path, content) in contents {
                request = request.field("file").field(folder.join(path).as_os_str().as_bytes()).field(content);
            }
        }
        for argument in arguments {
            request = request.field("argument").field(argument.as_bytes());
        }
        let is_shell_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        for (name, value) in variables.into_iter().filter(|(name, _)| is_shell_name(name)) {
            request = request.field("variable").field(format!("{name}={value}"));
        }
        Ok(request.field("input").field(input).field("end"))
    }

    /// Reads the status in the runner's `exit` line, which is a number or a word.
    fn read_exit(&self, status: &str, executable: &OsStr) -> Result<ProgramResult, Stop> {
        if TIMEOUT_STATUSES.contains(&status) && Instant::now() >= self.deadline {
            return Err(Stop::TimedOut);
        }
        match (status, status.parse::<i32>()) {
            ("missing", _) => Ok(Err(format!("Cannot run {}: the node has no such program", executable.display()))),
            ("declined", _) => Ok(Err("The job was cancelled before it started".into())),
            // A shell reports a signal as 128 plus its number.
            (_, Ok(code @ 129..160)) => Ok(Ok(ExitStatus::from_raw(code - 128))),
            (_, Ok(code)) => Ok(Ok(ExitStatus::from_raw((code & 0xff) << 8))),
            (_, Err(_)) => Err(Stop::Lost),
        }
    }
}

#[async_trait::async_trait]
impl Host for Remote {
    async fn run(
        &self,
        program: Program,
        chunks: ChunkSender,
        mut stop: BoxFuture<'_, Stop>,
    ) -> Result<ProgramResult, Stop> {
        let folder = self.journal.clone().unwrap_or_else(|| self.temporary_folder());
        let executable = program.arguments[0].clone();
        let signal = signal_name(program.stop_signal);
        let mut response = match self.run_request(program, &folder) {
            Ok(request) => request.send(&self.connection).await,
            Err(reason) => return Ok(Err(reason)),
        };
        let mut may_stop = false;
        let mut stopped_by = None;
        let status = loop {
            let line = tokio::select! {
                line = response.next_line() => line,
                cause = &mut stop, if may_stop => {
                    may_stop = false;
                    // Stopping fails if the program ended in time while the server was away. Its status then counts.
                    if Request::new("stop", &folder).field(signal).call(&self.connection).await.is_ok() {
                        stopped_by = Some(cause);
                    }
                    continue;
                }
            };
            let Some(line) = line else {
                let has_started = self.started.is_cancelled();
                return if has_started && self.journal.is_some() {
                    Err(Stop::Lost)
                } else {
                    Ok(Err(response.last_error()))
                };
            };
            match line.split_once(' ').unwrap_or((&line, "")) {
                ("started", _) => {
                    may_stop = true;
                    self.started.cancel();
                }
                ("exit", status) => break status.to_owned(),
                (stream, encoded) => {
                    let stream = if stream == "out" { Stream::Out } else { Stream::Err };
                    chunks.send((stream, BASE64.decode(encoded).unwrap_or_default())).await.ok();
                }
            }
        };
        match stopped_by {
            Some(cause) => Err(cause),
            None => self.read_exit(&status, &executable),
        }
    }

    async fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        Request::new("read", path).call(&self.connection).await
    }

    async fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        Request::new("write", path).field(content).call(&self.connection).await?;
        Ok(())
    }

    async fn copy_unless_older(&self, from: &Path, to: &Path) -> io::Result<()> {
        Request::new("copy", from).field(to.as_os_str().as_bytes()).call(&self.connection).await?;
        Ok(())
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        Request::new("remove", path).call(&self.connection).await?;
        Ok(())
    }

    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Duplex>> {
        self.connection.connect(host, port).await
    }

    fn scratch_path(&self, name: &str) -> PathBuf {
        self.journal.as_ref().map_or_else(|| "/dev/null".into(), |folder| folder.join(name))
    }

    fn new_folder_path(&self) -> PathBuf {
        self.journal.as_ref().map_or_else(|| self.temporary_folder(), |folder| folder.join("files"))
    }

    fn is_local(&self) -> bool {
        false
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.is_cancelled()
    }

    async fn record_boot_id(&self, file: &Path, _give_up_at: DateTime<Utc>) -> io::Result<()> {
        let folder = self.journal.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        Request::new("note", folder).field(file.as_os_str().as_bytes()).call(&self.connection).await?;
        Ok(())
    }

    async fn renew(&self) -> anyhow::Result<String> {
        let ca_url = self.call_credentials_script("renew").await?;
        Ok(format!("Renewed by {ca_url}"))
    }

    async fn refresh_crl(&self) -> anyhow::Result<String> {
        let ca_url = self.call_credentials_script("refresh").await?;
        Ok(format!("Puppet now has the CA chain and the CRL of {ca_url}"))
    }
}

/// Returns the name by which `kill` and `timeout` know a signal.
fn signal_name(signal: StopSignal) -> &'static str {
    match signal {
        StopSignal::Terminate => "TERM",
        StopSignal::Interrupt => "INT",
    }
}
