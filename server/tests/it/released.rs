//! What a release stored still opens, and its agent is still served.
//!
//! The fixtures are made by `scripts/lab/record-release`, and are never edited. Every process that opens one has its
//! clock set to just after the recording, so nothing in it expires.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use futures_util::{SinkExt, StreamExt};
use reqwest::Method;
use serde_json::{Value, json};
use thenward_model::yaml;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::harness::agent::Agent;
use crate::harness::ca::{request, with_token};
use crate::harness::{BINARY, Client, Site, column};

/// The folders of `tests/fixtures/released`.
const RELEASES: [&str; 1] = ["49c1f92"];
/// This limit only ends a test that would otherwise hang.
const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

#[tokio::test]
#[cfg_attr(not(feature = "lab"), ignore = "needs libfaketime")]
async fn a_released_sqlite_folder_opens_whole() {
    for release in RELEASES {
        let recording = Recording::read(release, "sqlite");
        let mut site = recording.stopped_site().await;
        copy(&recording.folder.join("data"), &site);
        let packed = fs::File::open(site.path("data/thenward.db.zst")).unwrap();
        fs::write(site.path("data/thenward.db"), zstd::decode_all(packed).unwrap()).unwrap();
        site.start_again().await;

        recording.expect_everything(&site).await;
        assert_eq!(recording.name_of_signed_in_user(&site).await, "operator");
    }
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn a_released_postgres_database_opens_whole() {
    for release in RELEASES {
        let recording = Recording::read(release, "postgres");
        let postgres = postgres::Postgres::start(&recording.clock);
        postgres.load(&recording.folder.join("dump.sql"));
        let mut site = recording.stopped_site().await;
        copy(&recording.folder.join("data"), &site);
        site.database_url = Some(postgres.url());
        site.start_again().await;

        recording.expect_everything(&site).await;
        assert_eq!(recording.name_of_signed_in_user(&site).await, "operator");
    }
}

#[tokio::test]
#[cfg_attr(not(feature = "lab"), ignore = "needs libfaketime")]
async fn a_released_backup_is_restored_whole_to_sqlite() {
    for release in RELEASES {
        a_backup_is_restored_whole(Recording::read(release, "sqlite"), None).await;
    }
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn a_released_backup_is_restored_whole_to_postgres() {
    for release in RELEASES {
        let recording = Recording::read(release, "sqlite");
        let postgres = postgres::Postgres::start(&recording.clock);
        a_backup_is_restored_whole(recording, Some(postgres.url())).await;
    }
}

/// The backup was made from the SQLite recording, so it shares that one's agent, secrets and most of its answers.
async fn a_backup_is_restored_whole(mut recording: Recording, database_url: Option<String>) {
    let folder = recording.folder.with_file_name("backup");
    recording.answers.extend(read_json::<Answers>(&folder.join("answers.json")));
    // A restore signs a new CRL, with a higher number.
    recording.answers["ca"]["infrastructure"][1].as_object_mut().unwrap().remove("expires_at");
    let mut site = recording.stopped_site().await;
    site.database_url = database_url;
    copy(&folder.join("backup"), &site);
    succeed(site.on_data(&["restore", "backup"]).envs(recording.clock.clone()));
    succeed(site.on_data(&["suspended", "confirm", "--all"]).envs(recording.clock.clone()));
    site.start_again().await;

    recording.expect_the_answers(&site).await;
    assert_eq!(recording.name_of_signed_in_user(&site).await, Value::Null);
    for paused in ["automation", recording.text("execution")] {
        let (status, body) = site.api.post(&format!("{paused}/resume"), json!({})).await;
        assert!(status < 300, "{paused}: {body}");
    }
    recording.expect_work_to_go_on(&site).await;
    recording.expect_the_secrets_to_work(&site).await;
}

#[tokio::test]
async fn a_released_agent_s_messages_are_accepted_and_answered_as_it_expects() {
    for release in RELEASES {
        let transcript: Vec<Value> = read_json(&fixture(release).join("transcript.json"));
        let site = Site::start().await;
        let mut replay = Replay::new(&site, &transcript);
        for entry in &transcript {
            replay.play(entry).await;
        }
    }
}

/// The recording made everything with the token `admin`, which it made on the command line. A user has that name too.
async fn expect_the_owners(site: &Site) {
    let mut owned = site.api.ok("tokens/1/owned").await["items"].take();
    let mut kinds = column(&owned, "kind");
    kinds.sort_unstable();
    kinds.dedup();
    assert_eq!(kinds, ["chef_token", "enrolment_token", "execution", "group", "health_check", "invitation", "trigger"]);

    owned = site.api.ok("owned").await["items"].take();
    let others: Vec<_> = owned.as_array().unwrap().iter().filter(|item| item["owner"] != "admin").collect();
    assert!(
        matches!(others[..], [token] if token["kind"] == "api_token" && token["owner"] == "command line"),
        "{owned}"
    );
    assert_eq!(site.api.ok("users/admin/owned").await["items"], json!([]));
}

/// What the released server answered, by path.
type Answers = serde_json::Map<String, Value>;
type Variables = Vec<(&'static str, String)>;

/// One release's records on one database.
struct Recording {
    folder: PathBuf,
    manifest: Value,
    answers: Answers,
    /// These variables set a process's clock to just after the recording.
    clock: Variables,
}

impl Recording {
    fn read(release: &str, database: &str) -> Self {
        let folder = fixture(release).join(database);
        let manifest: Value = read_json(&folder.join("manifest.json"));
        let mut answers: Answers = read_json(&folder.join("answers.json"));
        // The checked node's agent is not started again, and a node that cannot be asked does not stay `passing`.
        answers["checks"]["items"][0]["states"] = json!({ "unknown": 1 });
        let health = &mut answers["health"]["items"][0];
        *health = json!({ "check": health["check"], "node": health["node"], "state": "unknown" });
        let clock = clock_at(manifest["resume_at"].as_i64().unwrap());
        Self { folder, manifest, answers, clock }
    }

    fn text(&self, field: &str) -> &str {
        self.manifest[field].as_str().unwrap()
    }

    /// Gives a site that has the recorded config file, programs and agent, and no data folder.
    async fn stopped_site(&self) -> Site {
        let mut site = Site::start().await;
        site.server.kill();
        fs::remove_dir_all(site.path("data")).unwrap();
        for name in ["../site/.", "db1", "machine.json"] {
            copy(&self.folder.join(name), &site);
        }
        site.api = Client::new(site.ports.0, Some(self.text("api_token").to_owned()));
        site.variables = self.clock.clone();
        site
    }

    async fn expect_everything(&self, site: &Site) {
        self.expect_the_answers(site).await;
        expect_the_owners(site).await;
        self.expect_work_to_go_on(site).await;
        self.expect_the_secrets_to_work(site).await;
    }

    async fn expect_the_answers(&self, site: &Site) {
        for (path, answer) in &self.answers {
            until_shown(&site.api, path, answer).await;
        }
        // The history grows, so only its first sample was recorded. A longer span would merge that with later ones.
        let history = site.api.ok("groups/app/history?minutes=15").await;
        assert_eq!(differences("the first sample", &self.manifest["first_sample"], &history["items"][0]), [""; 0]);
    }

    /// The execution in mid-step ends, and a stored trigger starts a new one.
    async fn expect_work_to_go_on(&self, site: &Site) {
        // If the job that had started were run again, it would now end and be seen in `runs`.
        site.touch("go");
        let mut command = site.agent_command(BINARY, "db1");
        command.arg("--no-puppet").arg("--converge-command").arg(site.path("converge")).envs(self.clock.clone());
        let _agent = Agent::start(command);

        let execution = self.text("execution");
        site.api.until_state(execution, "succeeded").await;
        assert_eq!(
            site.api.jobs(execution).await,
            ["locate db1 succeeded", "migrate db1 succeeded", "configure db1 succeeded"]
        );
        assert_eq!(site.read("runs"), "configure\n");
        assert_eq!(site.api.output(execution, 1).await, "before\nafter\n");
        assert_eq!(site.read("received"), format!("3306 {}\n", self.text("secret")));
        assert_eq!(site.api.output(execution, 2).await, "3306 (hidden)\n");

        let runs = site.api.executions_of("on-view").await.len();
        assert_eq!(site.api.put("views/all", "{}").await.0, 200);
        site.api.until_runs("on-view", runs + 1).await;
    }

    /// These are stored as digests or encrypted, so only using them shows that they can still be read.
    async fn expect_the_secrets_to_work(&self, site: &Site) {
        let browser = Client::new(site.ports.0, None);
        let fields = [("name", "operator"), ("password", self.text("password")), ("next", "/")];
        browser.send(browser.form("sign-in", &fields)).await;
        assert_eq!(browser.ok("me").await["name"], "operator");

        let revoked = Client::new(site.ports.0, Some(self.text("revoked_token").to_owned()));
        assert_eq!(revoked.get("me").await.0, 401);

        // A destination that is saved without an address takes its origin from the encrypted one. Nothing is sent.
        let (status, destination) = site.api.put("destinations/chat", "{}").await;
        assert_eq!(status, 200, "{destination}");
        assert_eq!(destination["origin"], self.answers["destinations"]["items"][0]["origin"]);

        // A waiting request is stored encrypted.
        site.api.approve("waiting1").await;

        // By this process's own clock, the server's certificate has expired.
        let node = reqwest::Client::builder().no_proxy().danger_accept_invalid_certs(true).build().unwrap();
        let enrolment = node
            .put(format!("{}/puppet-ca/v1/certificate_request/web2", site.fleet_url()))
            .body(request("web2", with_token(self.text("enrolment_token"))));
        enrolment.send().await.unwrap().error_for_status().unwrap();
        assert_eq!(column(&site.api.ok("certificates?name=web2").await["items"], "state"), ["signed"]);

        let chef_run = node
            .post(format!("{}/data-collector/v0", site.fleet_url()))
            .header("x-data-collector-token", self.text("chef_token"))
            .json(&json!({ "message_type": "run_start", "node_name": "chef1" }));
        chef_run.send().await.unwrap().error_for_status().unwrap();
    }

    /// Gives null if the recorded cookie is refused.
    async fn name_of_signed_in_user(&self, site: &Site) -> Value {
        let browser = Client::new(site.ports.0, None);
        let asking = browser.request(Method::GET, "me").header("cookie", self.text("cookie"));
        browser.send(asking).await.1["name"].clone()
    }
}

/// Takes the released agent's part in its transcript, against the server under test.
struct Replay<'a> {
    site: &'a Site,
    /// The shapes of all the messages that the released agent accepted.
    accepted: Vec<Value>,
    socket: Option<WebSocketStream<reqwest::Upgraded>>,
    /// The protocol version that the server chose for the present connection.
    agreed: String,
    /// The server's messages that have come earlier than the transcript has them.
    early: Vec<Value>,
    /// The server's id for each job of the transcript.
    jobs: HashMap<String, String>,
}

impl<'a> Replay<'a> {
    fn new(site: &'a Site, transcript: &[Value]) -> Self {
        let accepted = transcript.iter().filter_map(|entry| entry.get("server")).map(shape).collect();
        Self { site, accepted, socket: None, agreed: String::new(), early: Vec::new(), jobs: HashMap::new() }
    }

    async fn play(&mut self, entry: &Value) {
        let entry: Value = serde_json::from_str(&self.with_present_ids(entry.to_string())).unwrap();
        let (kind, content) = entry.as_object().unwrap().iter().next().unwrap();
        match kind.as_str() {
            "connect" => self.connect(content).await,
            "agreed" => assert_eq!(*content, self.agreed),
            "agent" => self.socket.as_mut().unwrap().send(Message::text(content.to_string())).await.unwrap(),
            "server" => self.expect(content).await,
            "request" => self.request(content).await,
            "shown" => until_shown(&self.site.api, content["path"].as_str().unwrap(), &content["answer"]).await,
            other => panic!("The transcript has an entry of the unknown kind {other}"),
        }
    }

    fn with_present_ids(&self, text: String) -> String {
        self.jobs.iter().fold(text, |text, (recorded, present)| text.replace(recorded, present))
    }

    async fn connect(&mut self, recorded: &Value) {
        self.socket = None;
        let opening = self
            .site
            .client_as("db1")
            .request(Method::GET, recorded["path"].as_str().unwrap())
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ==")
            .header("thenward-protocol", recorded["protocol"].as_str().unwrap());
        let response = opening.send().await.unwrap();
        assert_eq!(response.status(), 101);
        self.agreed = response.headers()["thenward-protocol"].to_str().unwrap().to_owned();
        let stream = response.upgrade().await.unwrap();
        self.socket = Some(WebSocketStream::from_raw_socket(stream, Role::Client, None).await);
    }

    async fn request(&self, recorded: &Value) {
        let method = recorded["method"].as_str().unwrap().parse().unwrap();
        let request = self.site.api.request(method, recorded["path"].as_str().unwrap());
        let request = match &recorded["body"] {
            Value::String(yaml) => request.header("content-type", "application/yaml").body(yaml.clone()),
            body => request.json(body),
        };
        let (status, answer) = self.site.api.send(request).await;
        assert!(status < 300, "{recorded}: {answer}");
    }

    /// Waits for the server's counterpart of a recorded message.
    async fn expect(&mut self, recorded: &Value) {
        // Only the order that starts a job can have an id that is not known yet.
        let is_new_job = recorded["type"] == "run";
        let is_counterpart =
            |message: &Value| (is_new_job || message["job"] == recorded["job"]) && has_shape(message, &shape(recorded));
        let deadline = tokio::time::Instant::now() + WAIT_TIMEOUT;
        let message = loop {
            if let Some(position) = self.early.iter().position(is_counterpart) {
                break self.early.remove(position);
            }
            match tokio::time::timeout_at(deadline, self.receive()).await {
                Ok(message) => self.early.push(message),
                Err(_) => panic!("The server sent nothing like {recorded}, but only {:#?}", self.early),
            }
        };
        if is_new_job {
            self.jobs.insert(recorded["job"].as_str().unwrap().into(), message["job"].as_str().unwrap().into());
        }
    }

    /// The server hangs up on a message that it cannot read, which fails the test here.
    async fn receive(&mut self) -> Value {
        loop {
            match self.socket.as_mut().unwrap().next().await {
                Some(Ok(Message::Text(text))) => {
                    let message: Value = serde_json::from_str(&text).unwrap();
                    let is_accepted = self.accepted.iter().any(|accepted| has_shape(&message, accepted));
                    assert!(is_accepted, "The released agent accepted nothing like {message}");
                    return message;
                }
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                other => panic!("The server sent {other:?}"),
            }
        }
    }
}

/// Replaces each value of a server's message that varies with the name of its type, if it is of that type.
fn shape(message: &Value) -> Value {
    let mut message = message.clone();
    let mut replace = |pointer: &str, name: &str, is_of_type: fn(&Value) -> bool| {
        if let Some(value) = message.pointer_mut(pointer).filter(|value| is_of_type(value)) {
            *value = name.into();
        }
    };
    for pointer in ["/job", "/execution"] {
        replace(pointer, "(a UUID)", |value| value.as_str().is_some_and(|text| uuid::Uuid::parse_str(text).is_ok()));
    }
    for pointer in ["/start_within", "/finish_within", "/patience", "/spread"] {
        replace(pointer, "(a duration)", |value| {
            serde_json::from_value::<Duration>(value.clone()).is_ok() && value.is_object()
        });
    }
    replace("/action/Err", "(a reason)", Value::is_string);
    message
}

/// Added fields are allowed, since the released agent ignores those that it does not know.
fn has_shape(message: &Value, accepted: &Value) -> bool {
    differences("", accepted, &shape(message)).is_empty()
}

/// Says where `found` lacks or contradicts something in `recorded`. It may have more fields, but no more items.
fn differences(place: &str, recorded: &Value, found: &Value) -> Vec<String> {
    match (recorded, found) {
        (Value::Object(recorded), Value::Object(found)) => recorded
            .iter()
            .flat_map(|(key, value)| match found.get(key) {
                Some(other) => differences(&format!("{place}.{key}"), value, other),
                None => vec![format!("{place}.{key} is missing")],
            })
            .collect(),
        (Value::Array(recorded), Value::Array(found)) if recorded.len() == found.len() => recorded
            .iter()
            .zip(found)
            .enumerate()
            .flat_map(|(index, (value, other))| differences(&format!("{place}[{index}]"), value, other))
            .collect(),
        _ if recorded == found => Vec::new(),
        // A YAML file may be quoted differently, if it means the same.
        (Value::String(recorded), Value::String(found))
            if place.ends_with(".yaml")
                && yaml::read::<Value>(recorded).unwrap() == yaml::read::<Value>(found).unwrap() =>
        {
            Vec::new()
        }
        _ => vec![format!("{place} was {recorded}, and is {found}")],
    }
}

/// Asks more than once, since a server takes a moment to act on its own start or on a message.
async fn until_shown(api: &Client, path: &str, recorded: &Value) {
    let start = Instant::now();
    loop {
        let found = differences(path, recorded, &api.get(path).await.1);
        if found.is_empty() {
            return;
        }
        assert!(start.elapsed() < WAIT_TIMEOUT, "{found:#?}");
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
}

fn fixture(release: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/released").join(release)
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> T {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Another process copies, because a file that this one has open when a test thread forks cannot be run.
fn copy(source: &Path, site: &Site) {
    succeed(Command::new("cp").arg("-R").arg(source).arg(site.folder.path()));
}

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// All processes that get these variables share one clock, which now shows `timestamp` and runs on from there.
fn clock_at(timestamp: i64) -> Variables {
    let library = fs::read_dir("/usr/lib")
        .unwrap()
        .map(|folder| folder.unwrap().path().join("faketime/libfaketimeMT.so.1"))
        .find(|library| library.exists())
        .expect("libfaketime is installed");
    vec![
        ("LD_PRELOAD", library.display().to_string()),
        ("FAKETIME", format!("{:+}", timestamp - chrono::Utc::now().timestamp())),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
    ]
}

#[cfg(feature = "lab")]
mod postgres {
    use std::path::Path;
    use std::process::Command;

    use super::{Variables, succeed};
    use crate::harness::free_port;

    const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/lab/postgres");

    /// A server goes by its database's clock, so these tests cannot use the PostgreSQL that the others share.
    pub struct Postgres {
        folder: tempfile::TempDir,
        port: u16,
    }

    impl Postgres {
        pub fn start(clock: &Variables) -> Self {
            let postgres = Self { folder: tempfile::tempdir().unwrap(), port: free_port() };
            succeed(&mut postgres.command("init"));
            succeed(postgres.command("start").envs(clock.clone()));
            postgres
        }

        pub fn url(&self) -> String {
            format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
        }

        pub fn load(&self, dump: &Path) {
            let options = ["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--single-transaction", "--file"];
            succeed(Command::new("psql").args(options).arg(dump).arg(self.url()));
        }

        fn command(&self, verb: &str) -> Command {
            let mut command = Command::new(SCRIPT);
            command.arg(verb).arg(self.folder.path()).arg(self.port.to_string());
            command
        }
    }

    impl Drop for Postgres {
        fn drop(&mut self) {
            self.command("crash").output().ok();
        }
    }
}
