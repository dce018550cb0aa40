//! Any other source of machines: a program that takes `create`, `list` or `destroy`, and speaks JSON.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use thenward_model::core::text::shorten;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::provider::{Failure, Instance, Order, Provider, Templates};

const PATIENCE: Duration = Duration::from_secs(600);
const MAX_ANSWER_BYTES: u64 = 64 << 20;
/// `EX_TEMPFAIL`.
const TRY_AGAIN: i32 = 75;

pub struct Program {
    pub executable: PathBuf,
    pub templates: Templates<Value>,
}

impl Program {
    async fn run(&self, verb: &str, input: Value) -> Result<Vec<u8>, Failure> {
        let name = self.executable.display();
        let mut command = tokio::process::Command::new(&self.executable);
        command.arg(verb).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().map_err(|error| Failure::Refused(format!("Cannot run {name}: {error}")))?;
        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let mut out = Vec::new();
        // It need not read its input.
        let feeding = async { stdin?.write_all(format!("{input}\n").as_bytes()).await.ok() };
        let reading = async { stdout?.take(MAX_ANSWER_BYTES).read_to_end(&mut out).await.ok() };
        let running =
            tokio::time::timeout(PATIENCE, async { tokio::join!(feeding, reading, child.wait_with_output()).2 });
        let ended = running
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| Failure::Unknown(format!("{name} did not end in time")))?;
        let complaint = String::from_utf8_lossy(&ended.stderr);
        let words = complaint
            .trim()
            .lines()
            .last()
            .map_or(format!("{name} failed, and said nothing"), |line| shorten(line, 500));
        match ended.status.code() {
            Some(0) => Ok(out),
            Some(TRY_AGAIN) | None => Err(Failure::Unknown(words)),
            Some(_) => Err(Failure::Refused(words)),
        }
    }

    async fn ask<T: DeserializeOwned>(&self, verb: &str, input: Value) -> Result<T, Failure> {
        let out = self.run(verb, input).await?;
        serde_json::from_str(&thenward_files::decode_lossy(&out))
            .map_err(|error| Failure::Unknown(shorten(&format!("In the answer to “{verb}”: {error}"), 300)))
    }
}

#[async_trait::async_trait]
impl Provider for Program {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        let mut input = json!(order);
        input["template"] = self.templates.of(&order.role).clone();
        self.ask("create", input).await
    }

    async fn list(&self) -> Result<Vec<Instance>, Failure> {
        self.ask("list", json!({})).await
    }

    async fn destroy(&self, instance: &Instance) -> Result<(), Failure> {
        self.run("destroy", json!(instance)).await.map(drop)
    }
}
