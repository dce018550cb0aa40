//! Another machine, as actions see it.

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
use thenward_agent::actions::{Chunks, Duplex, Ended, Host, Program, Stop, Stream, describe};
use thenward_agent::puppet::Paths;
use thenward_model::core::text::shorten;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::Connection;
use crate::runner::Request;

const MAX_TASK_BYTES: u64 = 4 << 20;
/// The node stops a program by itself only if we are not there to.
const SLACK: Duration = Duration::from_secs(3);
/// Those of `timeout`.
const OUT_OF_TIME: [&str; 2] = ["124", "137"];

pub struct Remote {
    pub(crate) connection: Arc<Connection>,
    /// Where its one program is journaled. With none, programs may be repeated and leave nothing behind.
    pub(crate) journal: Option<PathBuf>,
    pub(crate) deadline: Instant,
    pub(crate) puppet: Option<Paths>,
    pub(crate) cancelled: CancellationToken,
    pub(crate) started: CancellationToken,
}

impl Remote {
    pub fn new(connection: Arc<Connection>, patience: Duration) -> Self {
        let (cancelled, started) = Default::default();
        Self { connection, journal: None, deadline: Instant::now() + patience, puppet: None, cancelled, started }
    }

    /// Its exit status, and what it printed on each stream.
    pub async fn capture(&self, program: Program) -> anyhow::Result<(ExitStatus, [String; 2])> {
        let (sender, mut chunks) = mpsc::channel(4);
        let mut printed = [Vec::new(), Vec::new()];
        let running =
            self.run(program, sender, Box::pin(tokio::time::sleep_until(self.deadline).map(|()| Stop::TimedOut)));
        let reading = async {
            while let Some((stream, bytes)) = chunks.recv().await {
                printed[stream as usize].extend::<Vec<u8>>(bytes);
            }
        };
        let status = tokio::join!(running, reading).0.map_err(|_| anyhow!("It did not end in time"))?;
        Ok((status.map_err(anyhow::Error::msg)?, printed.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())))
    }

    /// What it printed, or else its last complaint.
    pub async fn output_of(&self, program: Program) -> anyhow::Result<String> {
        match self.capture(program).await? {
            (status, [out, _]) if status.success() => Ok(out),
            (status, [_, err]) => {
                bail!("It {}. {}", describe(status), shorten(err.trim().lines().last().unwrap_or_default(), 300))
            }
        }
    }

    /// Runs `script` with curl's options for Puppet's CA, that CA's URL, and Puppet's files.
    async fn ask_the_ca(&self, script: &str) -> anyhow::Result<String> {
        let paths = self.puppet.as_ref().context("This node has no Puppet, and so no certificate")?;
        let program = Program::shell(format!("{}\n{script}", include_str!("credentials.sh"))).with([paths.ca_url()]);
        self.output_of(program.with([&paths.chain, &paths.lists, &paths.certificate, &paths.key])).await?;
        Ok(paths.ca_url())
    }

    fn request(
        &self,
        Program { arguments, variables, input, task }: Program,
        folder: &Path,
    ) -> Result<Request, String> {
        let seconds = (self.deadline.saturating_duration_since(Instant::now()) + SLACK).as_secs();
        let mut request =
            Request::new(if self.journal.is_some() { "run" } else { "try" }, folder).and(seconds.to_string());
        // With a dash, which none of the runner's own files has.
        let copy = task.as_ref().map(|task| format!("task-{}", task.file_name().unwrap_or_default().display()));
        if let Some((task, name)) = task.as_ref().zip(copy.as_ref()) {
            request = request.and("task").and(name).and(read_task(task)?);
        }
        for argument in arguments {
            let copy = copy.as_ref().filter(|_| task.as_deref() == Some(argument.as_ref()));
            request = request.and("argument").and(copy.map_or(argument, |name| folder.join(name).into()).as_bytes());
        }
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        for (name, value) in variables.into_iter().filter(|(name, _)| is_name(name)) {
            request = request.and("variable").and(format!("{name}={value}"));
        }
        Ok(request.and("input").and(input).and("end"))
    }
}

#[async_trait::async_trait]
impl Host for Remote {
    async fn run(&self, program: Program, chunks: Chunks, mut stop: BoxFuture<'_, Stop>) -> Result<Ended, Stop> {
        let scratch = || self.connection.login.data.join(format!("tries/{}", uuid::Uuid::new_v4()));
        let folder = self.journal.clone().unwrap_or_else(scratch);
        let executable = program.arguments[0].clone();
        let mut answer = match self.request(program, &folder) {
            Ok(request) => request.send(&self.connection).await,
            Err(why) => return Ok(Err(why)),
        };
        let mut may_stop = false;
        let mut stopped = None;
        let status = loop {
            let line = tokio::select! {
                            line = answer.next_line() => line,
                            why = &mut stop, if may_stop => {
                                // It may have ended in time, while we were away.
                                may_stop = false;
            stopped = Request::new("stop", &folder).ask(&self.connection).await.ok().map(|_| why);
                                continue;
                            }
                        };
            let Some(line) = line else {
                return if self.started.is_cancelled() && self.journal.is_some() {
                    Err(Stop::Lost)
                } else {
                    Ok(Err(answer.complaint()))
                };
            };
            match line.split_once(' ').unwrap_or((&line, "")) {
                ("started", _) => {
                    may_stop = true;
                    self.started.cancel();
                }
                ("exit", status) => break status.to_owned(),
                (stream, text) => {
                    let stream = if stream == "out" { Stream::Out } else { Stream::Err };
                    chunks.send((stream, BASE64.decode(text).unwrap_or_default())).await.ok();
                }
            }
        };
        match (stopped, status.as_str(), status.parse::<i32>()) {
            (Some(why), ..) => Err(why),
            _ if OUT_OF_TIME.contains(&status.as_str()) && Instant::now() >= self.deadline => Err(Stop::TimedOut),
            (_, "missing", _) => Ok(Err(format!("Cannot run {}: the node has no such program", executable.display()))),
            (_, "declined", _) => Ok(Err("The job was called off before it started".into())),
            // As a shell tells of a signal.
            (.., Ok(code @ 129..160)) => Ok(Ok(ExitStatus::from_raw(code - 128))),
            (.., Ok(code)) => Ok(Ok(ExitStatus::from_raw((code & 0xff) << 8))),
            (.., Err(_)) => Err(Stop::Lost),
        }
    }

    async fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        Request::new("read", path).ask(&self.connection).await
    }

    async fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        Request::new("write", path).and(content).ask(&self.connection).await.map(drop)
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        Request::new("remove", path).ask(&self.connection).await.map(drop)
    }

    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Duplex>> {
        self.connection.connect(host, port).await
    }

    fn scratch(&self, name: &str) -> PathBuf {
        self.journal.as_ref().map_or_else(|| "/dev/null".into(), |folder| folder.join(name))
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.is_cancelled()
    }

    async fn note_boot_id(&self, file: &Path, _: DateTime<Utc>) -> io::Result<()> {
        let folder = self.journal.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        Request::new("note", folder).and(file.as_os_str().as_bytes()).ask(&self.connection).await.map(drop)
    }

    async fn renew(&self) -> anyhow::Result<String> {
        Ok(format!("Renewed by {}", self.ask_the_ca("renew").await?))
    }

    async fn refresh_crl(&self) -> anyhow::Result<String> {
        Ok(format!("Puppet has the chain and the CRL of {}", self.ask_the_ca("refresh").await?))
    }
}

fn read_task(path: &Path) -> Result<Vec<u8>, String> {
    if path.metadata().is_ok_and(|file| file.len() > MAX_TASK_BYTES) {
        return Err(format!("{} is larger than {} MiB, too large to send", path.display(), MAX_TASK_BYTES >> 20));
    }
    std::fs::read(path).map_err(|error| format!("Cannot read {}: {error}", path.display()))
}
