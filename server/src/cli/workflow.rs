//! `thenward workflow`: files in Git, checked and applied by CI.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use reqwest::{Method, RequestBuilder, header};
use thenward_model::core::list::List;
use thenward_model::core::name::{InvalidName, NameKind};
use thenward_model::executions::checker::{self, Library, MAX_FILE_BYTES};
use thenward_model::executions::execution::{Execution, ExecutionId, ExecutionState};
use thenward_model::executions::workflow::{Problem, WorkflowSummary, as_text};

use super::client::{Client, ServerError, path_segment};
use super::output::{Format, print, table_with_headings, time};
use super::run::Wait;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the saved workflows
    List,
    /// Check workflow files for problems, without a server. The files may extend and run each other
    Check {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Save workflow files on the server. An unchanged file creates no new version
    Apply {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Save the files even if that breaks other saved workflows, or replaces a built-in workflow
        #[arg(long)]
        force: bool,
    },
    /// Print a workflow's file
    Export {
        #[arg(value_parser = workflow_name)]
        name: String,
    },
    /// Start a workflow, and print its execution's id
    Run {
        #[command(flatten)]
        options: super::run::Options,
        /// Wait for the execution to end, and exit with 0 only if it succeeded
        #[arg(long)]
        wait: bool,
    },
    /// List the newest executions
    Executions { workflow: Option<String> },
    /// Print the output of an execution's nodes so far, grouping nodes whose output is the same
    Output { execution: ExecutionId },
    /// Approve a step that is waiting for approval
    Approve(Decision),
    /// Refuse approval, which fails the step
    Refuse(Decision),
    /// Pause an execution, so that it starts on no more nodes
    Pause { execution: ExecutionId },
    /// Continue a paused execution, or a failed one from where it stopped
    Resume { execution: ExecutionId },
    /// Run a step again on one node that failed, even after the execution has ended
    Retry { execution: ExecutionId, step: String, node: String },
    /// Stop an execution's jobs, and run its clean-up
    Cancel { execution: ExecutionId },
}

#[derive(clap::Args)]
pub struct Decision {
    execution: ExecutionId,
    /// The step that is waiting for approval. Naming it ensures that the decision cannot apply to a later step
    step: String,
    /// A note to record with the decision
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

struct WorkflowSource {
    path: PathBuf,
    name: String,
    text: String,
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<ExitCode> {
        let control = async |id: ExecutionId, verb: &str| {
            let execution: Execution = client.post(&format!("executions/{id}/{verb}"), &serde_json::json!({})).await?;
            format.print(&execution, || execution_table(std::slice::from_ref(&execution)))
        };
        match self {
            Self::Check { files } => return Ok(check(&read_all(&files)?)),
            Self::Apply { files, force } => return apply(read_all(&files)?, force, client).await,
            Self::Run { options, wait } => {
                let wait = if wait { Wait::UntilEnd } else { Wait::No };
                return options.run(wait, client, format).await;
            }
            Self::List => {
                let all: Vec<WorkflowSummary> = client.get_all("workflows", &()).await?;
                format.print(&all, || {
                    table_with_headings(&["NAME", "VERSION", "LAST", "DESCRIPTION"], &all, workflow_row)
                })?;
            }
            Self::Export { name } => print(&client.get_text(&format!("workflows/{name}?format=yaml")).await?)?,
            Self::Executions { workflow } => {
                let query = [("workflow", workflow)];
                let newest: List<Execution> =
                    client.call(Method::GET, "executions", |request| request.query(&query)).await?;
                format.print(&newest.items, || execution_table(&newest.items))?;
            }
            Self::Output { execution } => super::outcomes::print_all(client, execution, format).await?,
            Self::Approve(decision) => decision.send("approve", client, format).await?,
            Self::Refuse(decision) => decision.send("refuse", client, format).await?,
            Self::Pause { execution } => control(execution, "pause").await?,
            Self::Resume { execution } => control(execution, "resume").await?,
            Self::Retry { execution, step, node } => {
                control(execution, &format!("steps/{}/nodes/{}/retry", path_segment(&step), path_segment(&node)))
                    .await?;
            }
            Self::Cancel { execution } => control(execution, "cancel").await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Decision {
    async fn send(self, verb: &str, client: &Client, format: Format) -> anyhow::Result<()> {
        let path = format!("executions/{}/steps/{}/{verb}", self.execution, path_segment(&self.step));
        let execution: Execution = client.post(&path, &serde_json::json!({ "note": self.note })).await?;
        format.print(&execution, || execution_table(std::slice::from_ref(&execution)))
    }
}

fn workflow_row(item: &WorkflowSummary) -> Vec<String> {
    let last = item
        .last_state
        .map(|state| state.describe(item.last_failed_nodes) + &item.last_mode.describe())
        .unwrap_or_default();
    vec![item.name.clone(), item.version.to_string(), last, item.description.clone().unwrap_or_default()]
}

fn execution_table(all: &[Execution]) -> String {
    let row = |item: &Execution| {
        let is_waiting = item.is_scheduled && item.state == ExecutionState::Running;
        vec![
            item.id.to_string(),
            item.workflow.clone(),
            if is_waiting { "scheduled".into() } else { item.state.to_string() },
            time(item.starts_at.filter(|_| is_waiting).or(Some(item.started_at))),
            item.started_by.clone(),
            item.failed_nodes.to_string(),
            item.mode.describe().trim().to_owned(),
        ]
    };
    table_with_headings(&["ID", "WORKFLOW", "STATE", "STARTED", "BY", "FAILED_NODES", "MODE"], all, row)
}

fn workflow_name(text: &str) -> Result<String, InvalidName> {
    NameKind::Workflow.check(text).map(|()| text.to_owned())
}

fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<WorkflowSource>> {
    let sources = paths.iter().map(|path| read(path)).collect::<anyhow::Result<Vec<_>>>()?;
    let mut seen = HashMap::new();
    for source in &sources {
        if let Some(other) = seen.insert(&source.name, &source.path) {
            bail!("{} and {} are both named “{}”", other.display(), source.path.display(), source.name);
        }
    }
    Ok(sources)
}

/// Reads one workflow. If its text gives no name, the workflow is named after the file.
fn read(path: &Path) -> anyhow::Result<WorkflowSource> {
    let mut bytes = Vec::new();
    // This reads enough to exceed the limit even in UTF-16, so that the checker reports a file that is too large.
    let reading = File::open(path).and_then(|file| file.take(2 * MAX_FILE_BYTES as u64 + 4).read_to_end(&mut bytes));
    reading.map_err(|error| anyhow!("Cannot read {}: {error}", path.display()))?;
    let text = checker::decode(&bytes).map_err(|problem| anyhow!("{}", describe_problem(path, &problem)))?;
    let own_name =
        checker::to_json(&text).map(|document| as_text(&document["name"])).ok().filter(|name| !name.is_empty());
    let name = own_name.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into_owned());
    Ok(WorkflowSource { path: path.to_owned(), name, text })
}

fn describe_problem(path: &Path, problem: &Problem) -> String {
    format!("{}:{}:{}: {problem}", path.display(), problem.line, problem.column)
}

/// Prints every problem in the files, which may use each other.
fn check(sources: &[WorkflowSource]) -> ExitCode {
    let library = Library(sources.iter().map(|source| (source.name.clone(), (0, source.text.clone()))).collect());
    let mut code = ExitCode::SUCCESS;
    for WorkflowSource { path, name, text } in sources {
        for problem in checker::check(text, Some(name), &library).problems {
            eprintln!("{}", describe_problem(path, &problem));
            code = ExitCode::FAILURE;
        }
    }
    code
}

/// Saves each file after the files that it uses, and stops at the first that the server refuses.
async fn apply(mut sources: Vec<WorkflowSource>, force: bool, client: &Client) -> anyhow::Result<ExitCode> {
    while !sources.is_empty() {
        let uses_unsaved = |source: &WorkflowSource| {
            Library::named_in(&source.text).iter().any(|used| sources.iter().any(|other| other.name == *used))
        };
        let next = sources.iter().position(|source| !uses_unsaved(source)).unwrap_or(0);
        let WorkflowSource { path, name, text } = sources.remove(next);
        NameKind::Workflow.check(&name).map_err(|error| anyhow!("{}: {error}", path.display()))?;
        let also_saving = sources
            .iter()
            .filter(|other| !Library::named_in(&other.text).is_empty())
            .map(|other| &*other.name)
            .collect::<Vec<_>>()
            .join(",");
        let with_file = |request: RequestBuilder| {
            let request = request.query(&[("force", force.to_string()), ("also_saving", also_saving)]);
            request.header(header::CONTENT_TYPE, "application/yaml").body(text)
        };
        match client.send(Method::PUT, &format!("workflows/{name}"), with_file).await {
            Ok(saved) => {
                let etag = saved.headers().get(header::ETAG).context("No ETag")?;
                println!("{name} is at version {}", etag.to_str()?.trim_matches('"'));
            }
            Err(error) => {
                let problems = error.downcast_ref::<ServerError>().map(|error| &error.problems[..]).unwrap_or_default();
                if problems.is_empty() {
                    return Err(error);
                }
                for problem in problems {
                    eprintln!("{}", describe_problem(&path, problem));
                }
                return Ok(ExitCode::FAILURE);
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
