//! Gets credentials from a [`Source`]. An error never quotes the keys or tokens in an answer.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use chrono::DateTime;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{RequestBuilder, Url};
use serde_json::Value;
use thenward_model::core::text::shorten;
use tokio::io::AsyncReadExt;

use super::source::Source;
use crate::{Error, Result, files, http};

/// How long a `credential_process` may run before it is killed.
const PROCESS_TIMEOUT: Duration = Duration::from_secs(30);
/// The time limit of a request to a container's endpoint or an instance's metadata service.
const METADATA_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub(super) async fn credentials(source: &Source) -> Result<Credentials> {
    let (origin, result) = match source {
        Source::Static(credentials) => return Ok(credentials.clone()),
        Source::Process { program, arguments } => {
            (format!("the credential_process {program}"), run_process(program, arguments).await)
        }
        Source::WebIdentity { sts, token_file, role, session_name } => {
            (format!("STS for {role}"), assume_role(sts, token_file, role, session_name).await)
        }
        Source::Container { url, token_file, token } => {
            ("the container's endpoint".into(), ask_container(url, token_file.as_deref(), token.clone()).await)
        }
        Source::InstanceMetadata(url) => ("the instance's metadata service".into(), ask_instance(url).await),
    };
    result.map_err(|why| Error(format!("Cannot get AWS keys from {origin}. {why}")))
}

/// Runs a `credential_process`. Its standard error is discarded, since it may hold a secret.
async fn run_process(program: &str, arguments: &[String]) -> Result<Credentials> {
    let cannot_run = |error: std::io::Error| Error(format!("The program cannot be run: {error}"));
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let mut child = command.spawn().map_err(cannot_run)?;
    let mut output = Vec::new();
    let run_to_end = async {
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut output).await.map_err(cannot_run)?;
        }
        if output.len() as u64 > MAX_OUTPUT_BYTES {
            return Err(Error(format!("The program printed more than {} MiB", MAX_OUTPUT_BYTES >> 20)));
        }
        child.wait().await.map_err(cannot_run)
    };
    let ended = tokio::time::timeout(PROCESS_TIMEOUT, run_to_end).await;
    let status =
        ended.map_err(|_| Error(format!("The program did not end in {} seconds", PROCESS_TIMEOUT.as_secs())))??;
    if !status.success() {
        return Err(Error(format!("The program failed ({status}). Run it as the server's user to see why")));
    }
    let answer = parse_json(&thenward_files::decode_lossy(&output))?;
    if answer["Version"] != 1 {
        return Err(Error("The answer's Version is not 1".into()));
    }
    let credentials = read_fields(|name| answer[name].as_str())?;
    if credentials.expiry().is_some_and(|expiry| expiry <= SystemTime::now()) {
        return Err(Error("The answer's Expiration is in the past".into()));
    }
    Ok(credentials)
}

/// Exchanges a web identity token for a role's keys. The request needs no signature.
async fn assume_role(sts: &Url, token_file: &Path, role: &str, session_name: &str) -> Result<Credentials> {
    let token = files::read_text(token_file)?;
    let token = token.trim();
    if token.is_empty() {
        return Err(Error(format!("{} is empty", token_file.display())));
    }
    let fields = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", role),
        ("RoleSessionName", session_name),
        ("WebIdentityToken", token),
    ];
    let response = http::client()?.post(sts.clone()).form(&fields).send().await?;
    let status = response.status();
    let body = http::read_body(response).await?;
    let body = String::from_utf8_lossy(&body);
    let document = roxmltree::Document::parse(&body).ok();
    let text_of = |name: &str| document.as_ref()?.descendants().find(|node| node.has_tag_name(name))?.text();
    if status.is_success() {
        return read_fields(text_of);
    }
    let [code, message] = ["Code", "Message"].map(|name| text_of(name).unwrap_or_default());
    // A message about an invalid parameter may quote the token.
    let description = format!("It answered {status}. {code}: {message}").replace(token, "[the token]");
    Err(Error(shorten(&description, 300)))
}

async fn ask_container(url: &Url, token_file: Option<&Path>, token: Option<String>) -> Result<Credentials> {
    let mut request = metadata_client()?.get(url.clone());
    if let Some(token) = token_file.map(files::read_text).transpose()?.or(token) {
        request = request.header(AUTHORIZATION, token_header(&token)?);
    }
    let answer = parse_json(&send(request, "the keys").await?)?;
    read_fields(|name| answer[name].as_str())
}

/// Gets the keys of the instance's role, with version 2 of the metadata protocol.
///
/// Keys that have expired are accepted, because the service keeps serving them while it cannot renew them.
async fn ask_instance(url: &Url) -> Result<Credentials> {
    let client = metadata_client()?;
    let base = url.as_str().trim_end_matches('/');
    let request = client.put(format!("{base}/latest/api/token")).header("x-aws-ec2-metadata-token-ttl-seconds", "60");
    let token = token_header(&send(request, "a session token").await?)?;
    let get = |role: &str| {
        let url = format!("{base}/latest/meta-data/iam/security-credentials/{role}");
        client.get(url).header("x-aws-ec2-metadata-token", token.clone())
    };
    let role = send(get(""), "the instance's role").await?;
    let answer = parse_json(&send(get(role.trim()), "the keys").await?)?;
    read_fields(|name| answer[name].as_str())
}

/// Builds a client that ignores proxies, since a proxy would see the keys or answer with those of its own instance.
fn metadata_client() -> Result<reqwest::Client> {
    Ok(http::builder().no_proxy().timeout(METADATA_TIMEOUT).build()?)
}

fn token_header(token: &str) -> Result<HeaderValue> {
    let header = HeaderValue::from_str(token.trim());
    let mut header =
        header.map_err(|_| Error("The authorization token has a line break or another control character".into()))?;
    header.set_sensitive(true);
    Ok(header)
}

/// Sends a request, and returns the answer's text. `wanted` says in an error what was asked for.
async fn send(request: RequestBuilder, wanted: &str) -> Result<String> {
    let response = request.send().await?;
    if !response.status().is_success() {
        return Err(Error(format!("It answered {} when asked for {wanted}", response.status())));
    }
    Ok(String::from_utf8_lossy(&http::read_body(response).await?).into_owned())
}

fn parse_json(text: &str) -> Result<Value> {
    serde_json::from_str(text).map_err(|_| Error("The answer is not JSON".into()))
}

/// Builds credentials from an answer's fields. The sources use the same names, except for the session token.
fn read_fields<'a>(field: impl Fn(&str) -> Option<&'a str>) -> Result<Credentials> {
    let find = |name: &str| field(name).map(str::trim).filter(|value| !value.is_empty());
    let require = |name: &str| find(name).ok_or_else(|| Error(format!("The answer has no {name}")));
    let expiry = find("Expiration").map(DateTime::parse_from_rfc3339).transpose();
    let expiry =
        expiry.map_err(|_| Error("The answer's Expiration is not a time such as 2030-01-31T12:00:00Z".into()))?;
    let id = require("AccessKeyId")?;
    let token = find("SessionToken").or_else(|| find("Token"));
    // The id and the token are sent in headers, which cannot hold every character.
    if !id.chars().chain(token.unwrap_or_default().chars()).all(|character| character.is_ascii_graphic()) {
        return Err(Error("The answer's AccessKeyId or session token has an invalid character".into()));
    }
    Ok(Credentials::new(id, require("SecretAccessKey")?, token.map(Into::into), expiry.map(Into::into), "fetched"))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::TcpListener;
    use std::thread::JoinHandle;

    use super::*;

    const ROLE_KEYS: &str =
        r#"{"AccessKeyId": "A", "SecretAccessKey": "B", "Token": "C", "Expiration": "2999-01-01T00:00:00Z"}"#;

    /// Gives each answer in turn on loopback. The thread returns the requests.
    fn serve(answers: &'static [(u16, &str)]) -> (Url, JoinHandle<Vec<String>>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let answer_one = move |(status, body): &(u16, &str)| {
            let (mut stream, _) = listener.accept().unwrap();
            let mut reader = BufReader::new(&stream);
            let mut request = String::new();
            while reader.read_line(&mut request).unwrap() > "\r\n".len() {}
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            reader.take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
            write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}").unwrap();
            request
        };
        (url, std::thread::spawn(move || answers.iter().map(answer_one).collect()))
    }

    fn token_file() -> tempfile::NamedTempFile {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "hunter2\n").unwrap();
        file
    }

    fn script(text: &str) -> Source {
        Source::Process { program: "sh".into(), arguments: vec!["-c".into(), text.into()] }
    }

    async fn assert_gives_role_keys(source: &Source) {
        let keys = credentials(source).await.unwrap();
        assert_eq!([keys.access_key_id(), keys.secret_access_key(), keys.session_token().unwrap()], ["A", "B", "C"]);
        assert!(keys.expiry().is_some());
    }

    #[tokio::test]
    async fn a_process_prints_its_keys() {
        let answer = ROLE_KEYS.replace(r#""Token""#, r#""Version": 1, "SessionToken""#);
        assert_gives_role_keys(&script(&format!("echo '{answer}'"))).await;
    }

    #[tokio::test]
    async fn a_process_that_fails_is_not_quoted() {
        let printing = |fields: &str| format!(r#"printf %s '{{"SecretAccessKey": "hunter2", {fields}}}'"#);
        for (text, cause) in [
            ("echo hunter2; echo hunter2 >&2; exit 3".into(), "exit status: 3"),
            ("echo hunter2".into(), "is not JSON"),
            ("yes hunter2".into(), "more than 1 MiB"),
            (printing(r#""Version": 2"#), "Version is not 1"),
            (printing(r#""Version": 1"#), "has no AccessKeyId"),
            (printing(r#""Version": 1, "AccessKeyId": "A\nB""#), "an invalid character"),
            (printing(r#""Version": 1, "AccessKeyId": "A", "Expiration": "soon""#), "Expiration is not a time"),
            (printing(r#""Version": 1, "AccessKeyId": "A", "Expiration": "2001-01-01T00:00:00Z""#), "in the past"),
        ] {
            let why = credentials(&script(&text)).await.unwrap_err().0;
            assert!(why.contains(cause) && !why.contains("hunter2"), "{why}");
        }
    }

    #[tokio::test]
    async fn an_instance_s_role_is_read_with_a_session_token() {
        let (url, server) = serve(&[(200, "session"), (200, "ops\n"), (200, ROLE_KEYS)]);
        assert_gives_role_keys(&Source::InstanceMetadata(url)).await;
        let requests = server.join().unwrap();
        assert!(requests[0].starts_with("PUT /latest/api/token "));
        assert!(requests[2].starts_with("GET /latest/meta-data/iam/security-credentials/ops "));
        assert!(requests[1..].iter().all(|request| request.contains("x-aws-ec2-metadata-token: session\r\n")));
    }

    #[tokio::test]
    async fn an_instance_without_a_role_says_so() {
        let (url, _) = serve(&[(200, "session"), (404, "")]);
        let why = credentials(&Source::InstanceMetadata(url)).await.unwrap_err().0;
        assert!(why.ends_with("404 Not Found when asked for the instance's role"), "{why}");
    }

    #[tokio::test]
    async fn a_container_sends_the_token_in_its_file() {
        let (url, server) = serve(&[(200, ROLE_KEYS)]);
        let file = token_file();
        let source = Source::Container { url, token_file: Some(file.path().into()), token: Some("other".into()) };
        assert_gives_role_keys(&source).await;
        assert!(server.join().unwrap()[0].contains("authorization: hunter2\r\n"));
    }

    #[tokio::test]
    async fn a_web_identity_is_exchanged_and_its_token_is_not_quoted() {
        const GRANTED: &str = "<Response xmlns='https://sts.amazonaws.com/doc/2011-06-15/'><Credentials>\
            <AccessKeyId>A</AccessKeyId><SecretAccessKey>B</SecretAccessKey><SessionToken>C</SessionToken>\
            <Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></Response>";
        const REFUSED: &str = "<Error><Code>InvalidIdentityToken</Code><Message>Not hunter2</Message></Error>";
        let (sts, server) = serve(&[(200, GRANTED), (400, REFUSED)]);
        let file = token_file();
        let source =
            Source::WebIdentity { sts, token_file: file.path().into(), role: "ops".into(), session_name: "me".into() };
        assert_gives_role_keys(&source).await;
        let why = credentials(&source).await.unwrap_err().0;
        assert!(why.ends_with("InvalidIdentityToken: Not [the token]"), "{why}");
        assert!(server.join().unwrap()[0].ends_with("RoleArn=ops&RoleSessionName=me&WebIdentityToken=hunter2"));
    }
}
