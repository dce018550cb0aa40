//! Sends requests to `runner.sh` on a host, and reads its responses.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use russh::client::Msg;
use russh::{Channel, ChannelMsg};
use thenward_model::core::text::shorten;

use crate::Connection;

/// The only command that a login shell, or sudo's log, ever sees. It reads the runner from standard input.
const COMMAND: &str = r#"sh -c 'IFS= read -r runner && eval "$(printf %b "$runner")"'"#;
/// The line that the runner prints first.
const READY: &[u8] = b"ready\n";
const MAX_STDERR_BYTES: usize = 4096;
/// The most output that a host can make the server hold, which is just over the largest file that the runner sends.
const MAX_STDOUT_BYTES: usize = 129 << 20;

/// The runner, escaped as the first line of every request.
static SCRIPT: LazyLock<Vec<u8>> =
    LazyLock::new(|| Request { lines: Vec::new() }.field(include_str!("runner.sh")).lines);

/// The standard input of one command: the runner itself, a verb, a path and the verb's other fields, a line each.
pub struct Request {
    lines: Vec<u8>,
}

/// The runner's response, read as it arrives.
pub struct Response<'a> {
    connection: &'a Connection,
    channel: Channel<Msg>,
    /// The standard output that has arrived and has not been taken yet.
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    exit_status: Option<u32>,
}

impl Request {
    pub fn new(verb: &str, path: &Path) -> Self {
        Self { lines: SCRIPT.clone() }.field(verb).field(path.as_os_str().as_bytes())
    }

    /// Appends a field as one line, escaped for `printf %b`.
    pub fn field(mut self, field: impl AsRef<[u8]>) -> Self {
        for &byte in field.as_ref() {
            if matches!(byte, b' '..=b'~') && byte != b'\\' {
                self.lines.push(byte);
            } else {
                let octal = [byte >> 6, (byte >> 3) & 7, byte & 7].map(|digit| b'0' + digit);
                self.lines.extend(b"\\0");
                self.lines.extend(octal);
            }
        }
        self.lines.push(b'\n');
        self
    }

    /// Sends the request, and waits until the runner is ready. If it never is, the connection is aborted.
    pub async fn send(self, connection: &Connection) -> Response<'_> {
        let sudo = if connection.login.sudo { "sudo -n " } else { "" };
        let sending = async {
            let channel = connection.open_session().await?;
            channel.exec(false, format!("{sudo}{COMMAND}")).await?;
            channel.data_bytes(self.lines).await?;
            channel.eof().await?;
            Ok::<_, russh::Error>(channel)
        };
        let channel = match sending.await {
            Ok(channel) => channel,
            Err(error) => connection.abort(error).await,
        };
        let mut response = Response { connection, channel, stdout: Vec::new(), stderr: Vec::new(), exit_status: None };
        loop {
            if let Some(start) = response.stdout.windows(READY.len()).position(|part| part == READY) {
                // Anything before the runner's first line was printed by a login script.
                response.stdout.drain(..start + READY.len());
                return response;
            }
            if !response.read_more().await {
                return connection.abort(format!("No command can be run on the host. {}", response.last_error())).await;
            }
        }
    }

    /// Sends the request, and returns all that the runner prints. It fails if the runner does.
    pub async fn call(self, connection: &Connection) -> io::Result<Vec<u8>> {
        let mut response = self.send(connection).await;
        while response.read_more().await {}
        if response.exit_status == Some(0) { Ok(response.stdout) } else { Err(io::Error::other(response.last_error())) }
    }
}

impl Response<'_> {
    /// Returns the next line, or `None` at the end. It is cancel-safe, so it may be used in `select!`.
    pub async fn next_line(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.stdout.iter().position(|byte| *byte == b'\n') {
                let line = String::from_utf8_lossy(&self.stdout[..end]).into_owned();
                self.stdout.drain(..=end);
                return Some(line);
            }
            if !self.read_more().await {
                return None;
            }
        }
    }

    /// Returns the last line of standard error.
    pub fn last_error(&self) -> String {
        let stderr = String::from_utf8_lossy(&self.stderr);
        shorten(stderr.trim().lines().last().unwrap_or_default(), 300)
    }

    /// Takes in the channel's next message. Returns false once the runner has exited and the channel has closed.
    async fn read_more(&mut self) -> bool {
        match self.channel.wait().await {
            Some(ChannelMsg::Data { data }) if self.stdout.len() < MAX_STDOUT_BYTES => self.stdout.extend(data),
            Some(ChannelMsg::ExtendedData { data, .. }) if self.stderr.len() < MAX_STDERR_BYTES => {
                self.stderr.extend(data);
            }
            Some(ChannelMsg::ExitStatus { exit_status }) => self.exit_status = Some(exit_status),
            Some(ChannelMsg::Close) | None if self.exit_status.is_some() => return false,
            Some(ChannelMsg::Close) | None => return self.connection.abort("The connection was lost").await,
            Some(_) => {}
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;
    use std::process::{Child, Command, Stdio};
    use std::time::{Duration, Instant, SystemTime};

    use super::*;

    /// Gives a request to a shell on this machine.
    fn start(request: Request) -> Child {
        let mut shell = Command::new("sh");
        let mut child = shell.args(["-c", COMMAND]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&request.lines).unwrap();
        child
    }

    fn succeeds(request: Request) -> bool {
        start(request).wait().unwrap().success()
    }

    /// Builds a request for a program that ignores SIGTERM, as Chef does, and that creates the file `interrupted` on
    /// SIGINT.
    fn run_until_interrupted(folder: &Path, seconds: &str) -> Request {
        let script = r#"cd "$0"; trap '' TERM; trap ': >interrupted; exit 2' INT; : >up; while :; do sleep 0.1; done"#;
        let mut request = Request::new("run", folder).field(seconds).field("INT");
        for argument in ["sh", "-c", script, folder.to_str().unwrap()] {
            request = request.field("argument").field(argument);
        }
        request.field("end")
    }

    /// Writes a file that has `mode`, and that was last changed `age` seconds ago.
    fn write(path: &Path, content: &str, mode: u32, age: u64) {
        thenward_files::replace(path, content, mode).unwrap();
        File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
    }

    #[test]
    fn a_field_is_one_line_of_printable_ascii() {
        let request = Request { lines: Vec::new() }.field(b"a $b\\\n\0\xff");
        assert_eq!(request.lines, b"a $b\\0134\\0012\\0000\\0377\n");
    }

    #[test]
    fn a_program_is_stopped_with_the_signal_that_it_asks_for() {
        let folder = tempfile::tempdir().unwrap();
        let mut running = start(run_until_interrupted(folder.path(), "60"));
        let give_up_at = Instant::now() + Duration::from_secs(30);
        while !folder.path().join("up").exists() && Instant::now() < give_up_at {
            std::thread::sleep(Duration::from_millis(20));
        }
        let has_stopped = succeeds(Request::new("stop", folder.path()).field("INT"));
        running.wait().unwrap();
        assert!(has_stopped);
        assert!(folder.path().join("interrupted").exists());
    }

    #[test]
    fn the_node_s_own_timeout_sends_the_signal_that_the_program_asks_for() {
        let folder = tempfile::tempdir().unwrap();
        assert!(succeeds(run_until_interrupted(folder.path(), "2")));
        assert!(folder.path().join("interrupted").exists());
    }

    #[test]
    fn a_copy_keeps_the_mode_and_never_replaces_a_newer_file() {
        let folder = tempfile::tempdir().unwrap();
        let [from, to] = ["from", "to"].map(|name| folder.path().join(name));
        write(&from, "ours", 0o644, 60);
        for (age, expected) in [(0, "theirs"), (120, "ours")] {
            write(&to, "theirs", 0o600, age);
            assert!(succeeds(Request::new("copy", &from).field(to.as_os_str().as_bytes())));
            assert_eq!(fs::read_to_string(&to).unwrap(), expected);
            assert_eq!(fs::metadata(&to).unwrap().permissions().mode() & 0o777, 0o600);
        }
    }
}
