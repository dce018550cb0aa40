//! Runs a task by Bolt's contract.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::protocol::{MAX_OUTPUT_BYTES, Outcome};
use thenward_model::text::shorten;
use thenward_model::workflow::TaskCall;
use tokio::process::Command;

use super::output::Output;
use super::process::{self, Stream};
use super::{Job, Stop};

/// Linux refuses to start a program that has a longer variable. Standard input has no such limit.
const MAX_VARIABLE_BYTES: usize = 100 << 10;

pub async fn run(job: &mut Job, call: &TaskCall) -> Result<Outcome, Stop> {
    let Some(path) = crate::tasks::find(&job.tools.tasks, &call.name) else {
        return Ok(Outcome::failed(format!("There is no task “{}” in {}", call.name, job.tools.tasks.display())));
    };
    let mut parameters = call.parameters.clone();
    parameters.insert("_task".into(), call.name.as_str().into());
    let mut command = command_for(&path);
    for (name, value) in &parameters {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if text.len() <= MAX_VARIABLE_BYTES && !text.contains('\0') {
            command.env(format!("PT_{name}"), text);
        }
    }

    let mut stdout = Stdout::default();
    let input = Value::from(parameters).to_string().into_bytes();
    let status = process::run(job, command, input, |output, stream, bytes| match stream {
        Stream::Out => stdout.read(output, bytes),
        Stream::Err => output.write(bytes),
    });
    let status = status.await;
    let result = stdout.finish(&mut job.output);
    Ok(match (status?, result.get("_error").filter(|error| !error.is_null())) {
        (Err(why), _) => Outcome::failed(why),
        (_, Some(error)) => {
            Outcome::failed(shorten(error["msg"].as_str().unwrap_or("The task reported an error"), 1000))
        }
        (Ok(status), None) if status.success() => Outcome::succeeded(),
        (Ok(status), None) => Outcome::failed(format!("The task {} {}", call.name, process::describe(status))),
    })
}

/// Published tasks need not be executable, so then their first line is followed here.
fn command_for(path: &Path) -> Command {
    let is_executable = path.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0);
    let script = if is_executable { String::new() } else { std::fs::read_to_string(path).unwrap_or_default() };
    let first_line = script.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
    let mut words = first_line.strip_prefix("#!").unwrap_or_default().split_whitespace();
    let Some(interpreter) = words.next() else { return Command::new(path) };
    let mut command = Command::new(interpreter);
    command.args(words).arg(path);
    command
}

/// Streams plain text, and holds back what may be a JSON result until its `_sensitive` part can be hidden.
#[derive(Default)]
struct Stdout {
    held: Vec<u8>,
    is_text: bool,
}

impl Stdout {
    fn read(&mut self, output: &mut Output, bytes: &[u8]) {
        if self.is_text {
            return output.write(bytes);
        }
        if self.held.len() <= MAX_OUTPUT_BYTES as usize {
            self.held.extend(bytes);
        }
        self.is_text = self.held.trim_ascii_start().first().is_some_and(|first| *first != b'{');
        if self.is_text {
            output.write(&std::mem::take(&mut self.held));
        }
    }

    fn finish(self, output: &mut Output) -> JsonObject {
        let Ok(mut result) = serde_json::from_slice::<JsonObject>(&self.held) else {
            match String::from_utf8_lossy(&self.held).split_once("\"_sensitive\"") {
                Some((before, _)) => output.say(&format!("{before}\n[The rest is hidden: it has a _sensitive value.]")),
                None => output.write(&self.held),
            }
            return JsonObject::new();
        };
        if let Some(secret) = result.get_mut("_sensitive") {
            *secret = "(hidden)".into();
        }
        output.say(&format!("{:#}", Value::from(result.clone())));
        result
    }
}
