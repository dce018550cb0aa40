//! `thenward workflow`: files in Git, checked and applied by CI.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use reqwest::{Method, header};
use thenward_model::core::name::NameKind;
use thenward_model::executions::checker::{self, Library, MAX_FILE_BYTES};
use thenward_model::executions::execution::{Execution, ExecutionId};
use thenward_model::executions::workflow::{Problem, WorkflowSummary, as_text};

use super::client::{Client, Refusal};
use super::output::{Format, headed, print, time};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the saved workflows
    List,
    /// Find every problem in these files, with no server. They may extend and run each other
    Check {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Save these files on the server. One that has not changed makes no new version
    Apply {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Print a workflow's file
    Export {
        #[arg(value_parser = name)]
        name: String,
    },
    /// Start a workflow, and print its execution's id
    Run {
        #[command(flatten)]
        options: super::run::Options,
        /// Follow it to its end, and exit with 0 only if it succeeded
        #[arg(long)]
        wait: bool,
    },
    /// List the newest executions
    Executions { workflow: Option<String> },
    /// Start no further node of an execution
    Pause { execution: ExecutionId },
    /// Continue a paused execution, or a failed one from where it stopped
    Resume { execution: ExecutionId },
    /// Stop an execution's jobs, and run its clean-up
    Cancel { execution: ExecutionId },
}

struct Source {
    path: PathBuf,
    name: String,
    text: String,
}

impl Command {
    /// Answers whether all went well.
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<bool> {
        let control = async |id: ExecutionId, verb: &str| {
            let execution: Execution = client.post(&format!("executions/{id}/{verb}"), &()).await?;
            format.print(&execution, || executions(std::slice::from_ref(&execution)))
        };
        match self {
            Self::Check { files } => return Ok(check(&read_all(&files)?)),
            Self::Apply { files } => return apply(read_all(&files)?, client).await,
            Self::Run { options, wait } => return options.run(wait, client, format).await,
            Self::List => {
                let all: Vec<WorkflowSummary> = client.all("workflows", &()).await?;
                format.print(&all, || headed(&["NAME", "VERSION", "LAST", "DESCRIPTION"], &all, summary))?;
            }
            Self::Export { name } => {
                print(
                    &client
                        .send(Method::GET, &format!("workflows/{name}?format=yaml"), |request| request)
                        .await?
                        .text()
                        .await?,
                )?;
            }
            Self::Executions { workflow } => {
                let newest =
                    client.send(Method::GET, "executions", |request| request.query(&[("workflow", workflow)])).await?;
                let newest: thenward_model::core::list::List<Execution> = client.read(newest).await?;
                format.print(&newest.items, || executions(&newest.items))?;
            }
            Self::Pause { execution } => control(execution, "pause").await?,
            Self::Resume { execution } => control(execution, "resume").await?,
            Self::Cancel { execution } => control(execution, "cancel").await?,
        }
        Ok(true)
    }
}

fn summary(it: &WorkflowSummary) -> Vec<String> {
    let last = it.last_state.map(|state| state.to_string()).unwrap_or_default();
    vec![it.name.clone(), it.version.to_string(), last, it.description.clone().unwrap_or_default()]
}

fn executions(all: &[Execution]) -> String {
    let row = |it: &Execution| {
        vec![
            it.id.to_string(),
            it.workflow.clone(),
            it.state.to_string(),
            time(Some(it.started_at)),
            it.started_by.clone(),
        ]
    };
    headed(&["ID", "WORKFLOW", "STATE", "STARTED", "BY"], all, row)
}

fn name(text: &str) -> Result<String, thenward_model::core::name::InvalidName> {
    NameKind::Workflow.check(text).map(|()| text.to_owned())
}

fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<Source>> {
    let sources = paths.iter().map(|path| read(path)).collect::<anyhow::Result<Vec<_>>>()?;
    let mut seen = HashMap::new();
    for source in &sources {
        if let Some(other) = seen.insert(&source.name, &source.path) {
            bail!("{} and {} are both named “{}”", other.display(), source.path.display(), source.name);
        }
    }
    Ok(sources)
}

/// A file that does not name itself is named after the file.
fn read(path: &Path) -> anyhow::Result<Source> {
    let mut bytes = Vec::new();
    // Enough to be past the limit even as UTF-16, and then the checker says so.
    let reading = File::open(path).and_then(|file| file.take(2 * MAX_FILE_BYTES as u64 + 4).read_to_end(&mut bytes));
    reading.map_err(|error| anyhow!("Cannot read {}: {error}", path.display()))?;
    let text = checker::decode(&bytes).map_err(|problem| anyhow!("{}", located(path, &problem)))?;
    let own = checker::to_json(&text).map(|document| as_text(&document["name"])).ok().filter(|name| !name.is_empty());
    let name = own.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into_owned());
    Ok(Source { path: path.to_owned(), name, text })
}

fn located(path: &Path, problem: &Problem) -> String {
    format!("{}:{}:{}: {problem}", path.display(), problem.line, problem.column)
}

fn check(sources: &[Source]) -> bool {
    let library = Library(sources.iter().map(|source| (source.name.clone(), (0, source.text.clone()))).collect());
    let mut is_good = true;
    for Source { path, name, text } in sources {
        let problems = checker::check(text, Some(name), &library).problems;
        problems.iter().for_each(|problem| eprintln!("{}", located(path, problem)));
        is_good &= problems.is_empty();
    }
    is_good
}

/// Each after those that it uses. It stops at the first that is refused.
async fn apply(mut sources: Vec<Source>, client: &Client) -> anyhow::Result<bool> {
    while !sources.is_empty() {
        let uses_another = |source: &Source| {
            Library::named_in(&source.text).iter().any(|used| sources.iter().any(|other| other.name == *used))
        };
        let Source { path, name, text } =
            sources.remove(sources.iter().position(|source| !uses_another(source)).unwrap_or(0));
        NameKind::Workflow.check(&name).map_err(|error| anyhow!("{}: {error}", path.display()))?;
        match client
            .send(Method::PUT, &format!("workflows/{name}"), |request| {
                request.header(header::CONTENT_TYPE, "application/yaml").body(text)
            })
            .await
        {
            Ok(saved) => println!(
                "{name} is at version {}",
                saved.headers().get(header::ETAG).context("No ETag")?.to_str()?.trim_matches('"')
            ),
            Err(error) => {
                let Some(refusal) = error.downcast_ref::<Refusal>().filter(|refusal| !refusal.problems.is_empty())
                else {
                    return Err(error);
                };
                refusal.problems.iter().for_each(|problem| eprintln!("{}", located(&path, problem)));
                return Ok(false);
            }
        }
    }
    Ok(true)
}
