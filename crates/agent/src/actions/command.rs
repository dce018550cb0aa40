//! Runs a shell command or a script, if the node allows that.

use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::executions::protocol::{MAX_RESULT_BYTES, Outcome};
use thenward_model::executions::workflow::CommandCall;

use super::task::{MAX_VARIABLE_BYTES, variable_text};
use super::task_output::text_result;
use super::{Files, Job, Program, Stop, process, script};

const NOT_ALLOWED: &str =
    "This node does not allow commands. Start its agent with --allow-commands, or give its SSH login allow_commands";
/// Standard error joins standard output, so that their lines keep their order and equal runs give equal output.
const JOIN_STREAMS: &str = "exec 2>&1;";
const SCRIPT_NAME: &str = "script";

pub async fn run(job: &mut Job, call: &CommandCall) -> Result<Outcome, Stop> {
    if !job.tools.allows_commands {
        return Ok(Outcome::failed(NOT_ALLOWED));
    }
    let program = match program_for(job, call) {
        Ok(program) => program,
        Err(reason) => return Ok(Outcome::failed(reason)),
    };
    let mut start_of_output = Vec::new();
    let running = process::run(job, program, |output, _, bytes| {
        output.write(bytes);
        if start_of_output.len() <= MAX_RESULT_BYTES {
            start_of_output.extend(bytes);
        }
    });
    let status = match running.await? {
        Ok(status) => status,
        Err(reason) => return Ok(Outcome::failed(reason)),
    };
    let printed = String::from_utf8_lossy(&start_of_output);
    let as_json = serde_json::from_str(&printed).ok().filter(|_| printed.len() <= MAX_RESULT_BYTES);
    let result = as_json.unwrap_or_else(|| text_result(&printed));
    Ok(Outcome { result: Some(result), ..process::outcome_of(status, "The command") })
}

fn program_for(job: &Job, call: &CommandCall) -> Result<Program, String> {
    let mut program = Program::new("sh").with(["-c"]);
    if call.text.starts_with("#!") {
        let folder = job.host.new_folder_path();
        let script = script::program_for(&folder.join(SCRIPT_NAME), call.text.as_bytes())?;
        program = program.with([&format!(r#"{JOIN_STREAMS} exec "$@""#), "sh"]).with(script.arguments);
        program.files = Some(Files { folder, contents: vec![(SCRIPT_NAME.into(), call.text.clone().into())] });
    } else {
        program = program.with([format!("{JOIN_STREAMS} {}", call.text)]);
    }
    program.variables = as_variables(&call.variables)?;
    Ok(program)
}

/// Gives each value as `NAME`, and also as `PT_NAME`, so that a task's script runs as a command too.
fn as_variables(values: &JsonObject) -> Result<Vec<(String, String)>, String> {
    let mut variables = Vec::new();
    for (name, value) in values {
        let text = if *value == Value::Null { Some(String::new()) } else { variable_text(value) };
        let limit = MAX_VARIABLE_BYTES >> 10;
        let text = text.ok_or_else(|| {
            format!("The parameter “{name}” is over {limit} KiB or has a NUL, so it cannot be an environment variable")
        })?;
        variables.extend([(format!("PT_{name}"), text.clone()), (name.clone(), text)]);
    }
    Ok(variables)
}
