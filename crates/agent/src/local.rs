//! The [`Host`] for the agent's own machine.

use std::fs::{DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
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

use crate::actions::{ChunkSender, Duplex, Files, Host, Program, ProgramResult, Stop, StopSignal, Stream};
use crate::files::{find_program, program_folders};
use crate::journal::{Entry, Reboot};
use crate::renewal::Credentials;

/// How long a program has to exit after its stop signal, before it gets SIGKILL.
const KILL_GRACE: Duration = Duration::from_secs(10);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long output is still read after a program exits. A daemon that it started may keep its pipes open for ever.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

/// The machine that the agent runs on. The default is for probes and other work outside any job.
#[derive(Default)]
pub struct Local {
    job: Option<LocalJob>,
}

struct LocalJob {
    entry: Entry,
    credentials: Credentials,
}

impl Local {
    pub fn for_job(entry: Entry, credentials: Credentials) -> Self {
        Self { job: Some(LocalJob { entry, credentials }) }
    }
}

#[async_trait::async_trait]
impl Host for Local {
    async fn run(
        &self,
        program: Program,
        chunks: ChunkSender,
        stop: BoxFuture<'_, Stop>,
    ) -> Result<ProgramResult, Stop> {
        let Program { arguments, variables, input, files, stop_signal, .. } = program;
        let _installed = match files.map(Installed::write).transpose() {
            Ok(installed) => installed,
            Err(reason) => return Ok(Err(reason)),
        };
        let executable = &arguments[0];
        let found = executable.to_str().filter(|name| !name.contains('/')).and_then(find_program);
        let mut command = Command::new(found.unwrap_or_else(|| executable.into()));
        // A systemd unit has no HOME, and a PATH without Puppet's and Chef's programs.
        command.envs(std::env::home_dir().map(|home| ("HOME", home)));
        command.envs(std::env::join_paths(program_folders()).map(|path| ("PATH", path)));
        command.args(&arguments[1..]).envs(variables).env_remove("THENWARD_TOKEN").process_group(0);
        let mut child = match command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
            Ok(child) => child,
            Err(error) => return Ok(Err(format!("Cannot run {}: {error}", executable.display()))),
        };
        let stdout = child.stdout.take().map(|pipe| tokio::spawn(forward(pipe, Stream::Out, chunks.clone())));
        let stderr = child.stderr.take().map(|pipe| tokio::spawn(forward(pipe, Stream::Err, chunks)));
        if let Some(mut stdin) = child.stdin.take() {
            // The input is written in the background, since a program need not read it.
            tokio::spawn(async move { stdin.write_all(&input).await });
        }
        let result = wait_or_kill(&mut child, stop_signal, stop).await;
        timeout(DRAIN_TIMEOUT, join_all(stdout.into_iter().chain(stderr))).await.ok();
        result
    }

    async fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    async fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        fs::write(path, content)
    }

    async fn copy_unless_older(&self, from: &Path, to: &Path) -> io::Result<()> {
        if !from.is_file() {
            return Ok(());
        }
        let source = fs::metadata(from)?;
        let written_at = source.modified()?;
        if fs::metadata(to).and_then(|target| target.modified()).is_ok_and(|time| time > written_at) {
            return Ok(());
        }
        thenward_files::replace_keeping_access(to, fs::read(from)?, source.permissions().mode() & 0o777)
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Duplex>> {
        Ok(Box::new(TcpStream::connect((host, port)).await?))
    }

    fn scratch_path(&self, name: &str) -> PathBuf {
        self.job.as_ref().map_or_else(|| "/dev/null".into(), |job| job.entry.file(name))
    }

    fn new_folder_path(&self) -> PathBuf {
        let name = format!("thenward-{:032x}", fastrand::u128(..));
        self.job.as_ref().map_or_else(|| std::env::temp_dir().join(name), |job| job.entry.file("files"))
    }

    fn is_local(&self) -> bool {
        true
    }

    fn is_cancelled(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.entry.is_cancelled())
    }

    async fn record_boot_id(&self, file: &Path, give_up_at: DateTime<Utc>) -> io::Result<()> {
        let job = self.job.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        job.entry.record_reboot(&Reboot::starting(file, give_up_at)?)
    }

    async fn renew(&self) -> anyhow::Result<String> {
        let job = self.job.as_ref().context("The certificate can be renewed only from a job")?;
        job.credentials.renew().await?;
        let expires_at = DateTime::<Utc>::from(job.credentials.identity.expires_at()?);
        Ok(format!("Renewed until {expires_at}"))
    }

    async fn refresh_crl(&self) -> anyhow::Result<String> {
        let job = self.job.as_ref().context("The CRL can be refreshed only from a job")?;
        let origin = job.credentials.refresh_crl().await?;
        Ok(format!("Puppet now has the CA chain and the CRL of {origin}"))
    }
}

/// A program's files on disk. Dropping it removes them.
struct Installed(PathBuf);

impl Installed {
    fn write(Files { folder, contents }: Files) -> Result<Self, String> {
        let describe = |error: io::Error| format!("Cannot write to {}: {error}", folder.display());
        // This fails if the folder exists, so that nobody else can have prepared it.
        DirBuilder::new().mode(0o700).create(&folder).map_err(describe)?;
        let installed = Self(folder.clone());
        for (path, content) in contents {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap_or(&folder)).map_err(describe)?;
            let file = OpenOptions::new().write(true).create_new(true).mode(0o700).open(path);
            file.and_then(|mut file| file.write_all(&content)).map_err(describe)?;
        }
        Ok(installed)
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

/// Sends what comes from `pipe` to `chunks`, until the pipe closes.
async fn forward(mut pipe: impl AsyncRead + Unpin, stream: Stream, chunks: ChunkSender) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        // Reading goes on even with no receiver, so that the program never blocks on a full pipe.
        chunks.send((stream, buffer[..length].to_vec())).await.ok();
    }
}

/// Waits for `child` to exit. If `stopped` ends first, it terminates the child's whole process group.
async fn wait_or_kill(
    child: &mut Child,
    stop_signal: StopSignal,
    stopped: impl Future<Output = Stop>,
) -> Result<ProgramResult, Stop> {
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let stop = tokio::select! {
        status = child.wait() => return Ok(status.map_err(|error| error.to_string())),
        stop = stopped => stop,
    };
    let first_signal = match stop_signal {
        StopSignal::Terminate => Signal::TERM,
        StopSignal::Interrupt => Signal::INT,
    };
    for signal in [first_signal, Signal::KILL] {
        if let Some(group) = group {
            kill_process_group(group, signal).ok();
        }
        let all_exited = async {
            child.wait().await.ok();
            // A wrapper script dies at once, while what it started may still be cleaning up.
            while signal != Signal::KILL && group.is_some_and(|group| test_kill_process_group(group).is_ok()) {
                tokio::time::sleep(EXIT_POLL_INTERVAL).await;
            }
        };
        timeout(KILL_GRACE, all_exited).await.ok();
    }
    Err(stop)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    /// Writes a file that has `mode`, and that was last changed `age` seconds ago.
    fn write(path: &Path, content: &str, mode: u32, age: u64) {
        thenward_files::replace(path, content, mode).unwrap();
        fs::File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
    }

    #[tokio::test]
    async fn a_copy_keeps_the_mode_and_never_replaces_a_newer_file() {
        let folder = tempfile::tempdir().unwrap();
        let [from, to] = ["from", "to"].map(|name| folder.path().join(name));
        write(&from, "ours", 0o644, 60);
        for (age, expected) in [(0, "theirs"), (120, "ours")] {
            write(&to, "theirs", 0o600, age);
            Local::default().copy_unless_older(&from, &to).await.unwrap();
            assert_eq!(fs::read_to_string(&to).unwrap(), expected);
            assert_eq!(fs::metadata(&to).unwrap().permissions().mode() & 0o777, 0o600);
        }
    }
}
