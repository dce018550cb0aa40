//! `thenward command` and `thenward task`: one thing on many nodes, with their answers grouped.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use thenward_model::JsonObject;
use thenward_model::executions::execution::ExecutionState;
use thenward_model::executions::start::Start;
use thenward_model::executions::task::FleetTask;
use thenward_model::executions::workflow::{CommandCall, INPUT_PREFIX};

use super::client::Client;
use super::output::{Format, table_with_headings, warn};
use super::{outcomes, run};

#[derive(clap::Args)]
pub struct CommandOptions {
    /// The command for sh to run on each node, as one argument
    #[arg(required_unless_present = "script")]
    command: Option<String>,
    /// Run this file instead, with the interpreter of its #! line
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    script: Option<PathBuf>,
    /// A selector for the nodes
    #[arg(long, value_name = "SELECTOR")]
    nodes: String,
    /// An environment variable for the command. NAME alone copies this shell's variable of that name
    #[arg(long = "with", value_name = "NAME[=VALUE]")]
    variables: Vec<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct TaskOptions {
    /// The task, such as package or postgresql::sql. Leave it out to list the tasks that nodes have
    #[arg(requires = "nodes")]
    task: Option<String>,
    /// The task's parameters. Write a list or a map as JSON. NAME alone reads the environment variable of that name,
    /// which suits a secret
    #[arg(value_name = "NAME[=VALUE]")]
    parameters: Vec<String>,
    /// A selector for the nodes
    #[arg(long, value_name = "SELECTOR", requires = "task")]
    nodes: Option<String>,
    /// Run the task in noop mode, and only if it supports noop
    #[arg(long)]
    noop: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// How many nodes run at a time, such as 5 or 10% [default: all]
    #[arg(long, value_name = "SIZE")]
    batch: Option<String>,
    /// How many nodes may fail before no more are started, such as 2 or 10% [default: 0]
    #[arg(long, value_name = "COUNT")]
    tolerate: Option<String>,
    /// The time limit on each node [default: 10m for a command, 30m for a task]
    #[arg(long, value_name = "LENGTH")]
    timeout: Option<String>,
    /// Also send secrets to nodes that are selected only by facts, which a node can forge
    #[arg(long)]
    trust_claims: bool,
    /// As an admin, do not wait for blackouts
    #[arg(long, value_name = "REASON")]
    override_blackouts: Option<String>,
    /// Only print the nodes, and what would go wrong
    #[arg(long)]
    preview: bool,
    /// Repeating the command with the same key returns the first results and runs nothing again
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    #[command(flatten)]
    client: Client,
    #[command(flatten)]
    format: Format,
}

impl CommandOptions {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let text = match &self.script {
            Some(path) => read_script(path).with_context(|| format!("Cannot use {}", path.display()))?,
            None => self.command.unwrap_or_default(),
        };
        let mut parameters = read_inputs(&self.variables)?;
        parameters.insert("command".into(), text.into());
        self.common.run("command", Start { parameters, only: Some(self.nodes), ..Start::default() }).await
    }
}

impl TaskOptions {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Some(task) = self.task else {
            let tasks: Vec<FleetTask> = self.common.client.get_all("tasks", &()).await?;
            let headings = ["TASK", "NODES", "PARAMETERS", "DESCRIPTION"];
            self.common.format.print(&tasks, || table_with_headings(&headings, &tasks, task_row))?;
            return Ok(ExitCode::SUCCESS);
        };
        let mut parameters = read_inputs(&self.parameters)?;
        parameters.insert("task".into(), task.into());
        self.common.run("task", Start { parameters, only: self.nodes, noop: self.noop, ..Start::default() }).await
    }
}

impl Common {
    /// Runs a built-in workflow on the nodes of its preview. The exit code is a success only if no node failed.
    async fn run(self, workflow: &str, mut start: Start) -> anyhow::Result<ExitCode> {
        let Self { client, format, .. } = &self;
        for (name, value) in [("batch", &self.batch), ("tolerate", &self.tolerate), ("timeout", &self.timeout)] {
            start.parameters.extend(value.as_deref().map(|value| (name.to_owned(), value.into())));
        }
        start.parameters.insert("trust_claims".into(), self.trust_claims.into());
        start.override_blackouts.clone_from(&self.override_blackouts);
        let preview = run::preview(client, workflow, &start).await?;
        ensure!(preview.version == 0, "A saved workflow named {workflow} has replaced the built-in one. Rename it");
        if self.preview {
            return run::print_preview(&preview, *format);
        }
        if preview.steps.iter().all(|step| step.is_resolved && step.waves.is_empty()) {
            bail!("No node matches, so nothing was run");
        }
        preview.steps.iter().for_each(|step| warn(&step.notes));
        let execution = run::launch(client, workflow, &start, self.idempotency_key.clone()).await?;
        let execution = run::follow(execution, client, run::Progress::brief()).await?;
        outcomes::print_all(client, execution.id, *format).await?;
        let is_clean = execution.state == ExecutionState::Succeeded && execution.failed_nodes == 0;
        Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn read_inputs(given: &[String]) -> anyhow::Result<JsonObject> {
    let mut inputs = JsonObject::new();
    for text in given {
        let (name, value) = run::read_parameter(text)?;
        ensure!(inputs.insert(format!("{INPUT_PREFIX}{name}"), value).is_none(), "{name} is given twice");
    }
    Ok(inputs)
}

fn read_script(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    // This reads enough to exceed the limit even in UTF-16.
    File::open(path)?.take(2 * CommandCall::MAX_BYTES as u64 + 4).read_to_end(&mut bytes)?;
    let text = thenward_files::decode(&bytes)?.into_owned();
    CommandCall::check_text(&text).map_err(anyhow::Error::msg)?;
    Ok(text)
}

fn task_row(FleetTask { task, nodes }: &FleetTask) -> Vec<String> {
    let parameters: Vec<_> = task.parameters.keys().map(String::as_str).collect();
    vec![task.name.clone(), nodes.to_string(), parameters.join(","), task.description.clone().unwrap_or_default()]
}
