//! Several servers on one PostgreSQL, a PostgreSQL that can be stopped, and a proxy that can cut the network to it.

use std::process::Command;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::watch;

use super::agent::Agent;
use super::{BINARY, Client, Site, free_port, serve, until};

const POSTGRES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/lab/postgres");

impl Site {
    /// Starts another server from a copy of this site's folder and config file. Both accept the same API token.
    pub async fn another(&self) -> Self {
        self.another_on(self.database_url.clone().unwrap()).await
    }

    /// Starts another server as [`Site::another`] does, but connects it through `database_url`.
    pub async fn another_on(&self, database_url: String) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let ports = (free_port(), free_port());
        self.compiler();
        let files = ["data", "config.toml", "tasks", super::compiler::COMPILER]
            .map(|name| self.path(name))
            .into_iter()
            .filter(|path| path.exists());
        assert!(Command::new("cp").arg("-r").args(files).arg(folder.path()).status().unwrap().success());
        let server = serve(folder.path(), ports, Some(&database_url), (&[], &[])).await;
        let api = Client::new(ports.0, self.api.token.clone());
        let options = Vec::new();
        let variables = Vec::new();
        Self { server, api, ports, database_url: Some(database_url), options, variables, folder }
    }

    /// Starts an agent with its files in this site's folder, and `servers` as its `--server`.
    pub fn agent_of(&self, servers: &str, name: &str, arguments: &[&str]) -> Agent {
        let mut command = self.agent_command_for(servers, BINARY, name);
        command.arg("--no-puppet").arg("--converge-command").arg(self.path("converge")).args(arguments);
        Agent::start(command)
    }

    /// Returns the entry for `other` in this server's list of servers, or null if there is none.
    pub async fn view_of(&self, other: &Self) -> Value {
        let all = self.api.get("servers").await.1;
        all["items"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["fleet_port"] == other.ports.1)
            .cloned()
            .unwrap_or_default()
    }

    /// Waits until this server's entry for `other` has `value` in `field`.
    pub async fn until_sees(&self, other: &Self, field: &str, value: impl Into<Value>) -> Value {
        let what = format!("{field} of the server on {}", other.ports.1);
        let value = value.into();
        until(&format!("{what} is {value}"), async || Some(self.view_of(other).await).filter(|it| it[field] == value))
            .await
    }
}

/// Joins the sites' fleet URLs into a value for an agent's `--server`.
pub fn urls<'a>(sites: impl IntoIterator<Item = &'a Site>) -> String {
    sites.into_iter().map(Site::fleet_url).collect::<Vec<_>>().join(",")
}

/// A private PostgreSQL server that is killed when dropped.
pub struct Postgres {
    folder: tempfile::TempDir,
    port: u16,
}

impl Postgres {
    pub fn start() -> Self {
        let postgres = Self { folder: tempfile::tempdir().unwrap(), port: free_port() };
        postgres.control("init");
        postgres.control("start");
        postgres
    }

    /// Runs a command of the lab's PostgreSQL script, such as `start`, `stop` or `crash`.
    #[track_caller]
    pub fn control(&self, command: &str) {
        assert!(self.command(command).status().unwrap().success());
    }

    pub fn url(&self) -> String {
        url_at(self.port)
    }

    /// Starts a proxy to this PostgreSQL. The proxy has a thread of its own, since tests block theirs.
    pub fn proxy(&self) -> TcpProxy {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let is_cut = watch::Sender::new(false);
        let port = self.port;
        let url = url_at(listener.local_addr().unwrap().port());
        let mut state = is_cut.subscribe();
        listener.set_nonblocking(true).unwrap();
        let carry = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            loop {
                tokio::select! {
                    Ok((near, _)) = listener.accept() => {
                        tokio::spawn(splice(near, port, state.clone()));
                    }
                    changed = state.changed() => if changed.is_err() { return },
                }
            }
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(carry)
        });
        TcpProxy { url, is_cut }
    }

    fn command(&self, command: &str) -> Command {
        let mut script = Command::new(POSTGRES);
        script.arg(command).arg(self.folder.path()).arg(self.port.to_string());
        script
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.command("crash").output().ok();
    }
}

/// A TCP proxy to PostgreSQL that can simulate a network partition.
pub struct TcpProxy {
    pub url: String,
    is_cut: watch::Sender<bool>,
}

impl TcpProxy {
    /// Cuts or restores the link. While it is cut nothing passes, not even the closing of a connection.
    pub fn set_cut(&self, is_cut: bool) {
        self.is_cut.send_replace(is_cut);
    }
}

/// Runs SQL with `psql`, and returns what it printed.
pub fn psql(url: &str, sql: &str) -> String {
    let output = Command::new("psql")
        .args(["--no-psqlrc", "--tuples-only", "--no-align", "--command", sql, url.split('?').next().unwrap()])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn url_at(port: u16) -> String {
    format!("postgres://postgres@127.0.0.1:{port}/postgres")
}

/// Forwards one connection to PostgreSQL, in both directions.
async fn splice(near: TcpStream, port: u16, is_cut: watch::Receiver<bool>) -> std::io::Result<()> {
    let far = TcpStream::connect(("127.0.0.1", port)).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let (from_near, to_near) = near.into_split();
    let (from_far, to_far) = far.into_split();
    tokio::join!(pass(from_near, to_far, is_cut.clone()), pass(from_far, to_near, is_cut));
    Ok(())
}

/// Copies bytes in one direction, and holds them back while the link is cut.
async fn pass(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, mut is_cut: watch::Receiver<bool>) {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let size = from.read(&mut buffer).await.unwrap_or(0);
        if is_cut.wait_for(|is_cut| !is_cut).await.is_err() || size == 0 || to.write_all(&buffer[..size]).await.is_err()
        {
            return;
        }
    }
}
