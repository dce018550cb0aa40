//! Runs a task as Bolt does, with parameters on standard input and in `PT_` variables, and a result in JSON.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::executions::protocol::{MAX_RESULT_BYTES, Outcome};
use thenward_model::executions::workflow::{MIN_SECRET_LENGTH, TaskCall, as_text};

use super::task_output::{TaskOutput, TaskResult};
use super::{Job, Mask, Program, Stop, Stream, process};
use crate::tasks::{self, Metadata};

/// Linux refuses to start a program that has a longer variable. Standard input has no such limit.
const MAX_VARIABLE_BYTES: usize = 100 << 10;

/// Runs a task. The outcome has a result, which may be empty, only if the task ran to an end of its own.
pub async fn run(job: &mut Job, call: &TaskCall) -> Result<Outcome, Stop> {
    let (mut program, metadata) = match find_program(job, &call.name) {
        Ok(found) => found,
        Err(reason) => return Ok(Outcome::failed(reason)),
    };
    if call.noop && !metadata.supports_noop {
        return Ok(Outcome::not_tried("this task does not support noop"));
    }
    let parameters = complete_parameters(call, &metadata, &mut job.mask);
    let input_method = metadata.input_method.as_deref();
    if input_method != Some("stdin") {
        program.variables = as_variables(&parameters);
    }
    if input_method != Some("environment") {
        program.input = Value::from(parameters).to_string().into();
    }

    let mut stdout = TaskOutput::default();
    let running = process::run(job, program, |output, stream, bytes| match stream {
        Stream::Out => stdout.feed(output, bytes),
        Stream::Err => output.write(bytes),
    });
    let ended = running.await;
    // What the task printed is written out even if the job was stopped.
    let TaskResult { mut result, error } = stdout.finish(&mut job.output, &job.mask);
    let status = match ended? {
        Ok(status) => status,
        Err(reason) => return Ok(Outcome::failed(reason)),
    };
    if error.is_none() && process::could_not_run(status) {
        return Ok(Outcome::failed(format!("The task {} {}", call.name, process::describe_exit(status))));
    }
    let outcome = match error {
        Some(error) => Outcome::failed(error),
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
            hide_parts(&value, mask);
        }
        parameters.insert(name.clone(), value);
    }
    parameters.insert("_task".into(), call.name.as_str().into());
    if call.noop {
        parameters.insert("_noop".into(), true.into());
    }
    parameters
}

/// Adds the texts within a sensitive list or map to `mask`, since a task may print each by itself.
fn hide_parts(value: &Value, mask: &mut Mask) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| hide_parts(item, mask)),
        Value::Object(object) => object.values().for_each(|item| hide_parts(item, mask)),
        Value::String(text) if text.len() >= MIN_SECRET_LENGTH => mask.add(text),
        _ => {}
    }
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
