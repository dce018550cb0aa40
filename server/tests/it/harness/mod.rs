//! Starts a server and agents in a scratch folder, and ends them when the test does.

pub mod access;
pub mod agent;
mod automation;
pub mod ca;
pub mod catalogs;
mod client;
pub mod cloud;
#[cfg_attr(not(feature = "lab"), allow(dead_code, reason = "its tests need PostgreSQL"))]
pub mod cluster;
pub mod compiler;
#[cfg_attr(not(feature = "lab"), allow(dead_code, reason = "its tests need Puppet Server"))]
pub mod control_repository;
#[cfg(feature = "lab")]
pub mod dnsmasq;
#[cfg(feature = "lab")]
pub mod hosts;
#[cfg_attr(not(feature = "lab"), allow(dead_code, reason = "its tests need Puppet Server"))]
pub mod lab;
#[cfg(feature = "lab")]
pub mod moto;
pub mod receiver;
pub mod site_ca;
#[cfg(feature = "lab")]
pub mod slapd;
pub mod stamps;

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

pub use self::client::{Client, column};

pub const BINARY: &str = env!("CARGO_BIN_EXE_thenward");

/// Runs each function, which takes a `Site`, on SQLite and on PostgreSQL.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                super::$test(crate::harness::Site::start().await).await;
            }
        )*}

        #[cfg(feature = "lab")]
        mod postgres {$(
            #[tokio::test]
            async fn $test() {
                let url = thenward_store::testing::new_postgres_database().await;
                super::$test(crate::harness::Site::start_on(Some(url)).await).await;
            }
        )*}
    };
}

/// A child process that is killed when dropped.
pub struct Process(pub Child);

/// One server under test, with its scratch folder and an API client. A test that panics prints the folder's logs.
pub struct Site {
    pub server: Process,
    /// A client of the operator listener, with an admin's token.
    pub api: Client,
    /// The ports of the operator listener and of the fleet listener, in that order.
    pub ports: (u16, u16),
    /// The URL of the PostgreSQL database, or `None` for SQLite.
    pub database_url: Option<String>,
    /// Extra command-line options for the server's next start.
    pub options: Vec<&'static str>,
    /// Extra environment variables for the server's next start.
    pub variables: Vec<(&'static str, String)>,
    pub folder: tempfile::TempDir,
}

impl Site {
    /// Starts a server on SQLite.
    pub async fn start() -> Self {
        Self::start_on(None).await
    }

    /// Starts a server on the given PostgreSQL database, or on SQLite if there is none.
    pub async fn start_on(database_url: Option<String>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let ports = (free_port(), free_port());
        fs::create_dir(folder.path().join("tasks")).unwrap();
        let server = serve(folder.path(), ports, database_url.as_deref(), (&[], &[])).await;
        let mut site = Self {
            server,
            api: Client::new(ports.0, None),
            ports,
            database_url,
            options: Vec::new(),
            variables: Vec::new(),
            folder,
        };
        site.api = site.client("admin");
        site
    }

    /// Kills the server, and starts it again with the same data and ports.
    pub async fn start_again(&mut self) {
        self.server.kill();
        self.server =
            serve(self.folder.path(), self.ports, self.database_url.as_deref(), (&self.options, &self.variables)).await;
    }

    /// Replaces the config file, and restarts the server.
    pub async fn configure(&mut self, toml: &str) {
        fs::write(self.path("config.toml"), toml).unwrap();
        self.start_again().await;
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Reads a file in the scratch folder. A missing file reads as empty.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Writes a file in the scratch folder, and creates its parent folders.
    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn touch(&self, name: &str) {
        fs::write(self.path(name), "").unwrap();
    }

    /// Writes a shell script, in which `$SITE` is the scratch folder and `$NODE` the node's name.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        // Another process writes the script: a file that this process has open when a test thread forks cannot be run.
        let path = self.path(name);
        let writing = ["-c", r#"printf '#!/bin/sh\ncd "$SITE" || exit 9\n%s\n' "$1" >"$2""#, "sh", body];
        assert!(Command::new("sh").args(writing).arg(&path).status().unwrap().success());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Writes a shell script that agents offer as the task `name`.
    pub fn task(&self, name: &str, body: &str) {
        self.script(&format!("tasks/{name}.sh"), body);
    }

    /// Writes the task `gated`, which appends its node's name to `runs`, prints, and waits for the file `go`.
    pub fn gated_task(&self) {
        self.task(
            "gated",
            "echo $NODE >>runs; echo before; until [ -e go ] || [ ! -d \"$SITE\" ]; do sleep 0.05; done; echo after",
        );
    }

    /// Writes scripts that stand in for a service manager and for a reboot. The service manager keeps a file for each
    /// stopped service. Both scripts append to `log`.
    pub fn system(&self) {
        let manager = concat!(
            r#"[ $2 = status ] && exec test ! -e $NODE.$1.stopped; echo "$NODE $2 $1" >>log; "#,
            r#"rm -f $NODE.$1.stopped; [ $2 != stop ] || touch $NODE.$1.stopped"#,
        );
        self.script("service", manager);
        self.script("reboot", "echo $NODE reboot >>log; echo $$ >$NODE.boot");
    }

    /// Runs a subcommand on this site's data.
    pub fn command(&self, arguments: &[&str]) -> Output {
        self.on_data(arguments).output().unwrap()
    }

    /// Builds a subcommand on this site's data, without running it.
    pub fn on_data(&self, arguments: &[&str]) -> Command {
        on_data(self.folder.path(), arguments, self.database_url.as_deref())
    }

    /// Runs a subcommand, and returns whether it succeeded and what it printed on both streams.
    pub fn command_output(&self, arguments: &[&str]) -> (bool, String) {
        let Output { status, stdout, stderr } = self.command(arguments);
        (status.success(), String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned())
    }

    /// Runs a subcommand that calls the server's API, and returns its exit code and what it printed on both streams.
    pub fn ask(&self, token: &Client, arguments: &[&str]) -> (i32, String) {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(self.path("")).env("code", "3").env("THENWARD_SERVER", &token.url);
        let output = command.env("THENWARD_TOKEN", token.token.as_ref().unwrap()).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// Creates an API token with the given access level, and returns a client that uses it.
    pub fn client(&self, access: &str) -> Client {
        let output = self.command(&["token", "create", "--name", access, "--access", access]);
        assert!(output.status.success(), "{output:?}");
        Client::new(self.ports.0, Some(String::from_utf8(output.stdout).unwrap().trim().to_owned()))
    }

    pub fn fleet_url(&self) -> String {
        format!("https://localhost:{}", self.ports.1)
    }

    pub async fn until_file_has(&self, name: &str, text: &str) {
        until(&format!("{name} has {text:?}"), async || self.read(name).contains(text).then_some(())).await;
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = fs::read_dir(self.folder.path())
                .unwrap()
                .flatten()
                .filter(|file| file.path().extension().is_some_and(|kind| kind == "log"));
            logs.for_each(|log| {
                eprintln!("--- {:?}\n{}", log.file_name(), fs::read_to_string(log.path()).unwrap_or_default())
            });
        }
    }
}

impl Process {
    pub fn kill(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Polls `probe` until it returns a value. The time limit only ends a test that would otherwise hang.
pub async fn until<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(180), "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
}

/// Finds a free port below the range that outgoing connections use, so that it is still free when a server restarts.
pub fn free_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);
    let base = 10_000 + (std::process::id() % 40) as u16 * 500;
    let candidates = std::iter::repeat_with(|| base + NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed) % 500);
    candidates.take(500).find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Raises the limit on open files, for tests with hundreds of agents or thousands of connections.
#[cfg_attr(not(feature = "lab"), allow(dead_code, reason = "its tests need PostgreSQL"))]
pub fn allow_many_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
}

pub fn append_to(path: &Path) -> File {
    File::options().create(true).append(true).open(path).unwrap()
}

fn on_data(folder: &Path, arguments: &[&str], database_url: Option<&str>) -> Command {
    let mut command = Command::new(BINARY);
    command
        .args(arguments)
        .arg("--data")
        .arg(folder.join("data"))
        .env_remove("THENWARD_DATABASE_URL")
        .current_dir(folder);
    command.args(database_url.map(|url| format!("--database-url={url}"))).stdin(Stdio::null());
    command
}

/// Starts `thenward serve`, and waits until it accepts connections.
async fn serve(
    folder: &Path,
    ports: (u16, u16),
    database_url: Option<&str>,
    (options, variables): (&[&str], &[(&str, String)]),
) -> Process {
    let addresses = [format!("--listen=127.0.0.1:{}", ports.0), format!("--fleet-listen=127.0.0.1:{}", ports.1)];
    let mut command = on_data(folder, &["serve", &addresses[0], &addresses[1]], database_url);
    command.envs(variables.iter().cloned()).args(options).args(["--compiler=puppet.lab.test", "--reader=bolt"]);
    command.args(
        Some(folder.join("config.toml"))
            .filter(|file| file.exists())
            .map(|file| format!("--config={}", file.display())),
    );
    let log = folder.join("server.log");
    let mut server =
        Process(command.stdout(append_to(&folder.join("stdout"))).stderr(append_to(&log)).spawn().unwrap());
    until("the server answers", async || {
        assert!(server.0.try_wait().unwrap().is_none(), "{}", fs::read_to_string(&log).unwrap());
        // Where the listener wants TLS, even a refused request shows that the server is accepting connections.
        let answer = Client::new(ports.0, None).request(reqwest::Method::GET, "/healthz").send().await;
        (!answer.is_err_and(|error| error.is_connect())).then_some(())
    })
    .await;
    server
}
