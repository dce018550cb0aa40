//! Runs a task by Bolt's contract.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::core::text::shorten;
use thenward_model::executions::protocol::{Ending, MAX_OUTPUT_BYTES, MAX_RESULT_BYTES, Outcome};
use thenward_model::executions::workflow::{HIDDEN, TaskCall, as_text};

use super::{Job, Mask, Output, Program, Stop, Stream, process};
use crate::tasks::{self, Metadata};

/// Linux refuses to start a program that has a longer variable. Standard input has no such limit.
const MAX_VARIABLE_BYTES: usize = 100 << 10;
/// How much of a task's plain text is passed on as its `_output`.
const MAX_TEXT_RESULT_BYTES: usize = 4096;

/// The outcome has a result, if an empty one, only if the task ran.
pub async fn run(job: &mut Job, call: &TaskCall) -> Result<Outcome, Stop> {
    let (mut program, metadata) = match program(job, &call.name) {
        Ok(found) => found,
        Err(why) => return Ok(Outcome::failed(why)),
    };
    if call.noop && !metadata.supports_noop {
        return Ok(Outcome::because(Ending::Succeeded, "Not run: this task does not support noop"));
    }
    let mut parameters = call.parameters.clone();
    for (name, declared) in metadata.parameters.into_iter().flatten() {
        let value = parameters.remove(&name).or(declared.default);
        value.iter().filter(|_| declared.sensitive).for_each(|secret| job.mask.add(&as_text(secret)));
        parameters.extend(value.map(|value| (name, value)));
    }
    parameters.insert("_task".into(), call.name.as_str().into());
    parameters.extend(call.noop.then(|| ("_noop".into(), true.into())));
    for (name, value) in parameters.iter().filter(|_| metadata.input_method.as_deref() != Some("stdin")) {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if text.len() <= MAX_VARIABLE_BYTES && !text.contains('\0') {
            program.variables.push((format!("PT_{name}"), text));
        }
    }

    let mut stdout = Stdout::default();
    if metadata.input_method.as_deref() != Some("environment") {
        program.input = Value::from(parameters).to_string().into();
    }
    let status = process::run(job, program, |output, stream, bytes| match stream {
        Stream::Out => stdout.read(output, bytes),
        Stream::Err => output.write(bytes),
    });
    let status = status.await;
    let mut result = stdout.finish(&mut job.output, &job.mask);
    let outcome = match (status?, result.get("_error").filter(|error| !error.is_null())) {
        (Err(why), _) => return Ok(Outcome::failed(why)),
        (_, Some(error)) => {
            Outcome::failed(shorten(error["msg"].as_str().unwrap_or("The task reported an error"), 1000))
        }
        (Ok(status), None) if status.success() => Outcome::succeeded(),
        (Ok(status), None) => Outcome::failed(format!("The task {} {}", call.name, process::describe(status))),
    };
    if Value::from(result.clone()).to_string().len() > MAX_RESULT_BYTES {
        job.output.say(&format!(
            "[This result is larger than {} KiB, so later steps cannot use it.]",
            MAX_RESULT_BYTES >> 10
        ));
        result.clear();
    }
    Ok(Outcome { result: Some(result), ..outcome })
}

/// How to run a file of the tasks folder.
pub fn program(job: &Job, name: &str) -> Result<(Program, Metadata), String> {
    let folder = &job.tools.tasks;
    let path = tasks::find(folder, name).ok_or_else(|| format!("There is no task “{name}” in {}", folder.display()))?;
    Ok((Program { task: Some(path.clone()), ..program_for(&path) }, tasks::metadata(folder, name)?))
}

/// Published tasks need not be executable, so then their first line is followed here.
fn program_for(path: &Path) -> Program {
    let is_executable = path.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0);
    let script = if is_executable { String::new() } else { thenward_files::read_text(path).unwrap_or_default() };
    let first_line = script.lines().next().unwrap_or_default();
    Program::default().with(first_line.strip_prefix("#!").unwrap_or_default().split_whitespace()).with([path])
}

/// Streams plain text, and holds back what may be a JSON result until its `_sensitive` part can be hidden.
#[derive(Default)]
struct Stdout {
    held: Vec<u8>,
    is_text: bool,
}

impl Stdout {
    fn read(&mut self, output: &mut Output, bytes: &[u8]) {
        let was_text = self.is_text;
        if self.held.len() <= if was_text { MAX_TEXT_RESULT_BYTES } else { MAX_OUTPUT_BYTES as usize } {
            self.held.extend(bytes);
        }
        self.is_text = self.held.trim_ascii_start().first().is_some_and(|first| *first != b'{');
        if self.is_text {
            output.write(if was_text { bytes } else { &self.held });
        }
    }

    fn finish(self, output: &mut Output, mask: &Mask) -> JsonObject {
        let text = String::from_utf8_lossy(&self.held);
        if self.is_text {
            return JsonObject::from_iter([("_output".into(), shorten(text.trim(), MAX_TEXT_RESULT_BYTES).into())]);
        }
        // Written out again, JSON may spell a secret plainly that the task had written with escapes.
        let parsed = serde_json::from_str::<Value>(&text)
            .and_then(|value| serde_json::from_str::<JsonObject>(&mask.text(&value.to_string())));
        let Ok(mut result) = parsed else {
            match text.split_once("\"_sensitive\"") {
                Some((before, _)) => output.say(&format!("{before}\n[The rest is hidden: it has a _sensitive value.]")),
                None => output.write(&self.held),
            }
            return JsonObject::new();
        };
        if let Some(secret) = result.get_mut("_sensitive") {
            *secret = HIDDEN.into();
        }
        output.say(&format!("{:#}", Value::from(result.clone())));
        result
    }
}
