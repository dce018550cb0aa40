//! Runs a task as Bolt does, with parameters on standard input and in `PT_` variables, and a result in JSON.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::executions::protocol::{MAX_RESULT_BYTES, Outcome, SensitiveValue};
use thenward_model::executions::task::Task;
use thenward_model::executions::workflow::{MIN_SECRET_LENGTH, TaskCall, as_text};
use thenward_wire::task_input;

use super::task_output::{TaskOutput, TaskResult};
use super::{Files, Job, Mask, Program, Stop, Stream, process, script};
use crate::tasks::{Found, InputMethod};

/// Linux refuses to start a program that has a longer variable. Standard input has no such limit.
pub const MAX_VARIABLE_BYTES: usize = 100 << 10;

/// Runs a task. The outcome has a result, which may be empty, only if the task ran to an end of its own.
///
/// A task from a Puppet Server is asked for again unless the cached one is newer than `max_age`.
pub async fn run(job: &mut Job, call: &TaskCall, max_age: Duration) -> Result<Outcome, Stop> {
    let (mut program, found) = match find_program(job, &call.name, max_age).await? {
        Ok(found) => found,
        Err(reason) => return Ok(Outcome::failed(reason)),
    };
    let faults = task_input::faults(&found.task, &call.parameters, &[]);
    if !faults.is_empty() {
        return Ok(Outcome::failed(format!("The task {} was not run. {}", call.name, faults.join(". "))));
    }
    if call.noop && !found.task.supports_noop {
        return Ok(Outcome::not_tried("this task does not support noop"));
    }
    if let Some(remark) = &found.remark {
        job.output.write_line(remark);
    }
    let mut parameters = complete_parameters(call, &found.task, &mut job.mask);
    if let Some(files) = program.files.as_ref().filter(|_| found.needs_install_dir) {
        parameters.insert("_installdir".into(), files.folder.to_string_lossy().into());
    }
    if found.input_method != InputMethod::Stdin {
        let variable = |(name, value): (&String, &Value)| Some((format!("PT_{name}"), variable_text(value)?));
        program.variables = parameters.iter().filter_map(variable).collect();
    }
    if found.input_method != InputMethod::Environment {
        program.input = Value::from(parameters).to_string().into();
    }
    run_program(job, program, &call.name).await
}

async fn run_program(job: &mut Job, program: Program, name: &str) -> Result<Outcome, Stop> {
    let mut stdout = TaskOutput::default();
    let running = process::run(job, program, |output, stream, bytes| match stream {
        Stream::Out => stdout.feed(output, bytes),
        Stream::Err => output.write(bytes),
    });
    let ended = running.await;
    // What the task printed is written out even if the job was stopped.
    let TaskResult { mut result, mut sensitive, error } = stdout.finish(&mut job.output, &job.mask);
    let status = match ended? {
        Ok(status) => status,
        Err(reason) => return Ok(Outcome::failed(reason)),
    };
    let outcome = match error {
        Some(error) => Outcome { exit_code: status.code(), ..Outcome::failed(error) },
        None if process::could_not_run(status) => return Ok(process::outcome_of(status, &format!("The task {name}"))),
        None => process::outcome_of(status, &format!("The task {name}")),
    };
    let secret_bytes = sensitive.as_ref().map_or(0, |value| value.to_string().len());
    if Value::from(result.clone()).to_string().len() + secret_bytes > MAX_RESULT_BYTES {
        let limit = MAX_RESULT_BYTES >> 10;
        job.output.write_line(&format!("[This result is larger than {limit} KiB, so later steps cannot use it.]"));
        result.clear();
        sensitive = None;
    }
    Ok(Outcome { result: Some(result), sensitive: sensitive.map(SensitiveValue), ..outcome })
}

/// Adds the task's defaults and Bolt's own parameters to those of the call, and adds sensitive values to `mask`.
fn complete_parameters(call: &TaskCall, task: &Task, mask: &mut Mask) -> JsonObject {
    let mut parameters = call.parameters.clone();
    for (name, declared) in &task.parameters {
        let given = parameters.remove(name).filter(|value| !value.is_null());
        let Some(value) = given.or_else(|| declared.default.clone()) else { continue };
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

/// Writes a value for an environment variable, if one can hold it. A string is bare, and anything else is JSON.
pub fn variable_text(value: &Value) -> Option<String> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    (text.len() <= MAX_VARIABLE_BYTES && !text.contains('\0')).then_some(text)
}

/// Finds a task, and returns the program that runs it. The inner error says why there is none.
pub async fn find_program(job: &Job, name: &str, max_age: Duration) -> Result<Result<(Program, Found), String>, Stop> {
    let found = job.unless_stopped(job.tools.tasks.find(name, job.tools.has_puppet, max_age)).await?;
    Ok(found.and_then(|found| Ok((program_for(job, &found)?, found))))
}

/// A task that is one file on the node is run where it is. Any other is copied, with the files that it needs.
fn program_for(job: &Job, found: &Found) -> Result<Program, String> {
    let source = &found.files[&found.entry];
    let head = read(source, script::HEAD_BYTES)?;
    let is_executable = source.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0);
    let runs_as_it_is = if script::is_binary(&head) { is_executable } else { !script::needs_cleaning(&head) };
    if job.host.is_local() && runs_as_it_is && !found.needs_install_dir && !found.is_fetched {
        return script::program_for(source, &head);
    }
    let mut contents = Vec::new();
    for (path, source) in &found.files {
        let content = read(source, u64::MAX)?;
        contents.push((path.clone(), if *path == found.entry { script::cleaned(content) } else { content }));
    }
    let folder = job.host.new_folder_path();
    let program = script::program_for(&folder.join(&found.entry), &head)?;
    Ok(Program { files: Some(Files { folder, contents }), ..program })
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    let mut content = Vec::new();
    let reading = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut content));
    reading.map(|_| content).map_err(|error| format!("Cannot read {}: {error}", path.display()))
}
