//! This machine, as actions see it.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fs, io};

use anyhow::Context;
use chrono::{DateTime, Utc};
use futures_util::future::{BoxFuture, join_all};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::actions::{Chunks, Duplex, Ended, Host, Program, Stop, Stream};
use crate::files::find_program;
use crate::journal::{Entry, Reboot};
use crate::renewal::Credentials;

/// Between SIGTERM and SIGKILL.
const TIME_TO_TIDY: Duration = Duration::from_secs(10);
/// A daemon that the program started may keep its pipes open for ever.
const TIME_TO_DRAIN: Duration = Duration::from_millis(200);

/// A probe is no job, and has neither.
#[derive(Default)]
pub struct Local(pub Option<(Entry, Credentials)>);

#[async_trait::async_trait]
impl Host for Local {
    async fn run(&self, program: Program, chunks: Chunks, stop: BoxFuture<'_, Stop>) -> Result<Ended, Stop> {
        let Program { arguments, variables, input, .. } = program;
        let found = arguments[0].to_str().filter(|name| !name.contains('/')).and_then(find_program);
        let mut command = Command::new(found.unwrap_or_else(|| arguments[0].clone().into()));
        command.args(&arguments[1..]).envs(variables).env_remove("THENWARD_TOKEN").process_group(0);
        let mut child = match command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
            Ok(child) => child,
            Err(error) => return Ok(Err(format!("Cannot run {}: {error}", arguments[0].display()))),
        };
        let out = child.stdout.take().map(|pipe| tokio::spawn(forward(pipe, Stream::Out, chunks.clone())));
        let err = child.stderr.take().map(|pipe| tokio::spawn(forward(pipe, Stream::Err, chunks)));
        // A program need not read its input.
        child.stdin.take().map(|mut pipe| tokio::spawn(async move { pipe.write_all(&input).await }));
        let ended = wait(&mut child, stop).await;
        timeout(TIME_TO_DRAIN, join_all(out.into_iter().chain(err))).await.ok();
        ended
    }

    async fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    async fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content))
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Duplex>> {
        Ok(Box::new(TcpStream::connect((host, port)).await?))
    }

    fn scratch(&self, name: &str) -> PathBuf {
        self.0.as_ref().map_or_else(|| "/dev/null".into(), |(entry, _)| entry.file(name))
    }

    fn is_cancelled(&self) -> bool {
        self.0.as_ref().is_some_and(|(entry, _)| entry.is_cancelled())
    }

    async fn note_boot_id(&self, file: &Path, give_up_at: DateTime<Utc>) -> io::Result<()> {
        let (entry, _) = self.0.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        entry.expect(&Reboot::from_now(file, give_up_at)?)
    }

    async fn renew(&self) -> anyhow::Result<String> {
        let (_, credentials) = self.0.as_ref().context("Only a job renews")?;
        credentials.renew().await?;
        Ok(format!("Renewed until {}", DateTime::<Utc>::from(credentials.identity.expires_at()?)))
    }

    async fn refresh_crl(&self) -> anyhow::Result<String> {
        let (_, credentials) = self.0.as_ref().context("Only a job refreshes")?;
        Ok(format!("Puppet has the chain and the CRL of {}", credentials.refresh_crl().await?))
    }
}

async fn forward(mut pipe: impl AsyncRead + Unpin, stream: Stream, chunks: Chunks) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        // Reading goes on with no listener, so that the writer never blocks.
        chunks.send((stream, buffer[..length].to_vec())).await.ok();
    }
}

async fn wait(child: &mut Child, stopped: impl Future<Output = Stop>) -> Result<Ended, Stop> {
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let stop = tokio::select! {
        status = child.wait() => return Ok(status.map_err(|error| error.to_string())),
        stop = stopped => stop,
    };
    for signal in [Signal::TERM, Signal::KILL] {
        group.map(|group| kill_process_group(group, signal));
        let all_ended = async {
            child.wait().await.ok();
            // A wrapper script dies at once, while what it started may still be tidying up.
            while signal == Signal::TERM && group.is_some_and(|group| test_kill_process_group(group).is_ok()) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        timeout(TIME_TO_TIDY, all_ended).await.ok();
    }
    Err(stop)
}
