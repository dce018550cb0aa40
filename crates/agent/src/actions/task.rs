//! Runs a task as Bolt does, with parameters on standard input and in `PT_` variables, and a result in JSON.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::core::text::shorten;
use thenward_model::executions::protocol::{JobEnding, MAX_OUTPUT_BYTES, MAX_RESULT_BYTES, Outcome};
use thenward_model::executions::workflow::{HIDDEN, TaskCall, as_text};

use super::{Job, Mask, Output, Program, Stop, Stream, process};
use crate::tasks::{self, Metadata};

/// Linux refuses to start a program that has a longer variable. Standard input has no such limit.
const MAX_VARIABLE_BYTES: usize = 100 << 10;
/// How much of a task's plain text is passed on as its `_output`.
const MAX_TEXT_RESULT_BYTES: usize = 4096;

/// Runs a task. The outcome has a result, which may be empty, only if the task ran.
pub async fn run(job: &mut Job, call: &TaskCall) -> Result<Outcome, Stop> {
    let (mut program, metadata) = match find_program(job, &call.name) {
        Ok(found) => found,
        Err(reason) => return Ok(Outcome::failed(reason)),
    };
    if call.noop && !metadata.supports_noop {
        return Ok(Outcome::because(JobEnding::Succeeded, "Not run: this task does not support noop"));
    }
    let parameters = complete_parameters(call, &metadata, &mut job.mask);
    let input_method = metadata.input_method.as_deref();
    if input_method != Some("stdin") {
        program.variables = as_variables(&parameters);
    }
    if input_method != Some("environment") {
        program.input = Value::from(parameters).to_string().into();
    }

    let mut stdout = TaskStdout::default();
    let running = process::run(job, program, |output, stream, bytes| match stream {
        Stream::Out => stdout.feed(output, bytes),
        Stream::Err => output.write(bytes),
    });
    let ended = running.await;
    // What the task printed is written out even if the job was stopped.
    let mut result = stdout.finish(&mut job.output, &job.mask);
    let status = match ended? {
        Ok(status) => status,
        Err(reason) => return Ok(Outcome::failed(reason)),
    };
    let outcome = match result.get("_error").filter(|error| !error.is_null()) {
        Some(error) => Outcome::failed(shorten(error["msg"].as_str().unwrap_or("The task reported an error"), 1000)),
        None if status.success() => Outcome::succeeded(),
        None => Outcome::failed(format!("The task {} {}", call.name, process::describe_exit(status))),
    };
    if Value::from(result.clone()).to_string().len() > MAX_RESULT_BYTES {
        let limit = MAX_RESULT_BYTES >> 10;
        job.output.write_line(&format!("[This result is larger than {limit} KiB, so later steps cannot use it.]"));
        result.clear();
    }
    Ok(Outcome { result: Some(result), ..outcome })
}

/// Adds the task's defaults and Bolt's own parameters to those of the call, and adds sensitive values to `mask`.
fn complete_parameters(call: &TaskCall, metadata: &Metadata, mask: &mut Mask) -> JsonObject {
    let mut parameters = call.parameters.clone();
    for (name, declared) in metadata.parameters.iter().flatten() {
        let Some(value) = parameters.remove(name).or_else(|| declared.default.clone()) else { continue };
        if declared.sensitive {
            mask.add(&as_text(&value));
        }
        parameters.insert(name.clone(), value);
    }
    parameters.insert("_task".into(), call.name.as_str().into());
    if call.noop {
        parameters.insert("_noop".into(), true.into());
    }
    parameters
}

/// Returns the parameters as `PT_` variables, apart from those that an environment cannot hold.
fn as_variables(parameters: &JsonObject) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for (name, value) in parameters {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if text.len() <= MAX_VARIABLE_BYTES && !text.contains('\0') {
            variables.push((format!("PT_{name}"), text));
        }
    }
    variables
}

/// Finds a task in the tasks folder, and returns the program that runs it, with its metadata.
pub fn find_program(job: &Job, name: &str) -> Result<(Program, Metadata), String> {
    let folder = &job.tools.tasks;
    let path = tasks::find(folder, name).ok_or_else(|| format!("There is no task “{name}” in {}", folder.display()))?;
    let metadata = tasks::metadata(folder, name)?;
    let program = Program { task: Some(path.clone()), ..program_for(&path) };
    Ok((program, metadata))
}

/// Published tasks need not be executable. One that is not is run by the interpreter in its `#!` line.
fn program_for(path: &Path) -> Program {
    let is_executable = path.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0);
    if is_executable {
        return Program::new(path);
    }
    let script = thenward_files::read_text(path).unwrap_or_default();
    let interpreter = script.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
    Program::default().with(interpreter.split_whitespace()).with([path])
}

/// A task's standard output. Plain text is streamed. What may be a JSON result is held back until the task ends, so
/// that its `_sensitive` part can be hidden.
#[derive(Default)]
struct TaskStdout {
    held: Vec<u8>,
    is_text: bool,
}

impl TaskStdout {
    fn feed(&mut self, output: &mut Output, bytes: &[u8]) {
        let was_text = self.is_text;
        let limit = if was_text { MAX_TEXT_RESULT_BYTES } else { MAX_OUTPUT_BYTES as usize };
        if self.held.len() <= limit {
            self.held.extend(bytes);
        }
        self.is_text = self.held.trim_ascii_start().first().is_some_and(|first| *first != b'{');
        if self.is_text {
            output.write(if was_text { bytes } else { &self.held });
        }
    }

    /// Writes out what was held back, and returns the task's result.
    fn finish(self, output: &mut Output, mask: &Mask) -> JsonObject {
        let text = String::from_utf8_lossy(&self.held);
        if self.is_text {
            return JsonObject::from_iter([("_output".into(), shorten(text.trim(), MAX_TEXT_RESULT_BYTES).into())]);
        }
        // The JSON is masked again once it is rewritten, which may spell plainly a secret that the task had escaped.
        let parsed = serde_json::from_str::<Value>(&text)
            .and_then(|value| serde_json::from_str::<JsonObject>(&mask.hide_in(&value.to_string())));
        let Ok(mut result) = parsed else {
            match text.split_once("\"_sensitive\"") {
                Some((before, _)) => {
                    output.write_line(&format!("{before}\n[The rest is hidden: it has a _sensitive value.]"));
                }
                None => output.write(&self.held),
            }
            return JsonObject::new();
        };
        if let Some(secret) = result.get_mut("_sensitive") {
            *secret = HIDDEN.into();
        }
        output.write_line(&format!("{:#}", Value::from(result.clone())));
        result
    }
}
