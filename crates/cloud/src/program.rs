//! A provider that runs an external program, for any other source of machines.
//!
//! The program gets `create`, `list` or `destroy` as its argument and JSON on its standard input. It answers in JSON.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use thenward_model::core::text::shorten;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::provider::{Failure, Instance, Order, Provider, Templates};

/// How long the program may run before it is killed.
const RUN_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_ANSWER_BYTES: u64 = 64 << 20;
/// The exit code `EX_TEMPFAIL`, by which the program says that the outcome is unknown and that it should be asked
/// again.
const EXIT_TEMPORARY_FAILURE: i32 = 75;

/// An external program that provides machines.
pub struct Program {
    pub executable: PathBuf,
    /// The settings for each role, which are passed to the program unchecked.
    pub templates: Templates<Value>,
}

impl Program {
    /// Runs the program, and returns its standard output. The message of a failure is the last line of its standard
    /// error.
    async fn run(&self, verb: &str, input: Value) -> Result<Vec<u8>, Failure> {
        let name = self.executable.display();
        let mut command = tokio::process::Command::new(&self.executable);
        command.arg(verb).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().map_err(|error| Failure::Refused(format!("Cannot run {name}: {error}")))?;
        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let mut output = Vec::new();
        // A failed write is ignored, because the program need not read its input.
        let write_input = async { stdin?.write_all(format!("{input}\n").as_bytes()).await.ok() };
        let read_output = async { stdout?.take(MAX_ANSWER_BYTES).read_to_end(&mut output).await.ok() };
        let run_to_end = async { tokio::join!(write_input, read_output, child.wait_with_output()) };
        let Ok((_, _, Ok(ended))) = tokio::time::timeout(RUN_TIMEOUT, run_to_end).await else {
            return Err(Failure::Unknown(format!("{name} did not end in time")));
        };
        let stderr = String::from_utf8_lossy(&ended.stderr);
        let message = match stderr.trim().lines().last() {
            Some(line) => shorten(line, 500),
            None => format!("{name} failed, and printed no error"),
        };
        match ended.status.code() {
            Some(0) => Ok(output),
            Some(EXIT_TEMPORARY_FAILURE) | None => Err(Failure::Unknown(message)),
            Some(_) => Err(Failure::Refused(message)),
        }
    }

    /// Runs the program, and parses its output as JSON.
    async fn run_and_parse<T: DeserializeOwned>(&self, verb: &str, input: Value) -> Result<T, Failure> {
        let output = self.run(verb, input).await?;
        serde_json::from_str(&thenward_files::decode_lossy(&output))
            .map_err(|error| Failure::Unknown(shorten(&format!("In the answer to “{verb}”: {error}"), 300)))
    }
}

#[async_trait::async_trait]
impl Provider for Program {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        let mut input = json!(order);
        input["template"] = self.templates.of(&order.role).clone();
        self.run_and_parse("create", input).await
    }

    async fn list(&self) -> Result<Vec<Instance>, Failure> {
        self.run_and_parse("list", json!({})).await
    }

    async fn destroy(&self, instance: &Instance) -> Result<(), Failure> {
        self.run("destroy", json!(instance)).await?;
        Ok(())
    }
}
