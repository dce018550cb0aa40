//! `thenward workflow`: files in Git, checked and applied by CI.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use reqwest::{Method, header};
use thenward_model::checker::{self, Library, MAX_FILE_BYTES};
use thenward_model::execution::{Execution, ExecutionState};
use thenward_model::name::NameKind;
use thenward_model::start::Start;
use thenward_model::workflow::{Problem, as_text};

use super::client::{Client, Refusal};

const POLL: Duration = Duration::from_millis(500);
/// An execution outlives a restart of the server, so waiting for one does too.
const LONGEST_OUTAGE: Duration = Duration::from_secs(300);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find every problem in these files, with no server. They may extend and run each other
    Check {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Save these files on the server. One that has not changed makes no new version
    Apply {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        client: Client,
    },
    /// Print a workflow's file
    Export {
        #[arg(value_parser = name)]
        name: String,
        #[command(flatten)]
        client: Client,
    },
    /// Start a workflow, and print its execution's id
    Run(Run),
}

#[derive(clap::Args)]
pub struct Run {
    #[arg(value_parser = name)]
    name: String,
    /// A parameter. NAME alone takes the environment variable of that name, which suits a secret
    #[arg(long = "param", value_name = "NAME[=VALUE]")]
    parameters: Vec<String>,
    /// Run only what can say what it would change
    #[arg(long)]
    noop: bool,
    /// Run each step's stop actions, dependants first
    #[arg(long)]
    reverse: bool,
    /// A second run with the same key gives the first one's execution
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Follow it to its end, and exit with 0 only if it succeeded
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    client: Client,
}

struct Source {
    path: PathBuf,
    name: String,
    text: String,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let is_good = match self {
            Self::Check { files } => check(&read_all(&files)?),
            Self::Apply { files, client } => apply(read_all(&files)?, &client).await?,
            Self::Export { name, client } => {
                print!(
                    "{}",
                    client
                        .send(Method::GET, &format!("workflows/{name}?format=yaml"), |request| request)
                        .await?
                        .text()
                        .await?
                );
                true
            }
            Self::Run(run) => start(run).await?,
        };
        Ok(if is_good { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn name(text: &str) -> Result<String, thenward_model::name::InvalidName> {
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

async fn start(Run { name, parameters, noop, reverse, idempotency_key, wait, client }: Run) -> anyhow::Result<bool> {
    let parameter = |given: &String| match given.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), value.into())),
        None => std::env::var(given)
            .map(|value| (given.clone(), value.into()))
            .map_err(|_| anyhow!("--param {given} has no value, and no variable has that name")),
    };
    let start = Start {
        parameters: parameters.iter().map(parameter).collect::<anyhow::Result<_>>()?,
        noop,
        reverse,
        ..Start::default()
    };
    let prepare = |request: reqwest::RequestBuilder| {
        idempotency_key.into_iter().fold(request.json(&start), |request, key| request.header("idempotency-key", key))
    };
    let execution: Execution =
        client.send(Method::POST, &format!("workflows/{name}/executions"), prepare).await?.json().await?;
    println!("{}", execution.id);
    eprintln!("{}", client.url(&format!("executions/{}", execution.id)));
    if wait { follow(execution, &client).await } else { Ok(true) }
}

async fn follow(mut execution: Execution, client: &Client) -> anyhow::Result<bool> {
    let (mut said, mut heard_at) = (HashMap::new(), Instant::now());
    loop {
        let steps = execution.steps.iter().map(|step| (step.name.clone(), step.state.to_string(), &step.reason));
        for (subject, state, reason) in
            steps.chain([(format!("#{}", execution.id), execution.state.to_string(), &execution.reason)])
        {
            // What a node wrote must not be able to steer the terminal.
            let reason = reason
                .as_ref()
                .map(|reason| format!(". {}", reason.replace(char::is_control, " ")))
                .unwrap_or_default();
            let line = format!("{subject}: {state}{reason}");
            if said.insert(subject, line.clone()).as_ref() != Some(&line) {
                eprintln!("{line}");
            }
        }
        if execution.state.has_ended() {
            return Ok(execution.state == ExecutionState::Succeeded);
        }
        tokio::time::sleep(POLL).await;
        match client.send(Method::GET, &format!("executions/{}", execution.id), |request| request).await {
            Ok(response) => (execution, heard_at) = (response.json().await.unwrap_or(execution), Instant::now()),
            Err(error)
                if heard_at.elapsed() > LONGEST_OUTAGE
                    || error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.status < 500) =>
            {
                return Err(error);
            }
            Err(_) => {}
        }
    }
}
